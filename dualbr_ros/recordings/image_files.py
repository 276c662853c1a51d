"""One camera's image files: a folder of them or of depth maps, a single one, or a TIFF stack."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.feed import Decode
from dualbr_ros.imaging.pixels import AS_STORED, ImageDecoder
from dualbr_ros.imaging.transports import check_size
from dualbr_ros.recordings.timeline import Timeline, in_order

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}
# OpenCV walks through all earlier pages to reach one, so pages are read many at a time.
PIXELS_AT_A_TIME = 1 << 24


class ImageFiles:
    """Image files in the order of their names, which may be stamps or numbers, and their pages."""

    def __init__(self, path: Path) -> None:
        self.files, self.timeline = in_order(images_in(path) if path.is_dir() else [path])
        if not self.files:
            raise InputError(f"{path}: no images here ({', '.join(sorted(IMAGE_SUFFIXES))})")
        self._pages: list[tuple[Path, int, int]] = []
        if len(_pages_of(self.files[0])) > 1:
            self._pages = [page for file in self.files for page in _pages_of(file)]
            self.timeline = Timeline(range(len(self._pages)))

    def images(self, bits: int | None, warn: Callable[[str], None]) -> Iterator[tuple[int, Decode]]:
        """Each image with its place in the timeline. A bad one raises only when it is decoded."""
        decoder = ImageDecoder(bits)
        batches = lru_cache(maxsize=1)(_read_pages)
        pages = [partial(_read_page, *page, batches, decoder) for page in self._pages]
        decoders = pages or [partial(_read_file, file, decoder) for file in self.files]
        decoder.depth.later = decoders
        return enumerate(decoders)


def images_in(folder: Path) -> list[Path]:
    """Return a folder's image files in any order, without hidden ones."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
    return [file for file in files if not file.name.startswith(".")]


def _pages_of(file: Path) -> list[tuple[Path, int, int]]:
    """The file, number and pixel count of each page of a TIFF, but for thumbnails."""
    sizes = []
    with suppress(Exception), warnings.catch_warnings():  # it is cut off, or no TIFF
        warnings.simplefilter("ignore")
        with Image.open(file, formats=["TIFF"]) as stack:
            for page in ImageSequence.Iterator(stack):
                sizes.append(page.size)
    for width, height in sizes:
        check_size(height, width)
    return [(file, i, size[0] * size[1]) for i, size in enumerate(sizes) if size == sizes[0]]


def _read_file(file: Path, decoder: ImageDecoder) -> np.ndarray:
    try:
        return decoder.decompress(file.read_bytes())
    except (InputError, OSError) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', error)}") from None


def _read_page(
    file: Path, number: int, pixels: int, batches: Callable[..., list], decoder: ImageDecoder
) -> np.ndarray:
    count = max(PIXELS_AT_A_TIME // pixels, 1)
    pages, place = batches(file, number - number % count, count), number % count
    if place >= len(pages):
        raise InputError(f"{file}: page {number + 1} is cut off or damaged")
    return decoder.develop(pages[place])


def _read_pages(file: Path, start: int, count: int) -> list[np.ndarray]:
    try:
        return list(cv2.imreadmulti(str(file), start, count, flags=AS_STORED)[1])
    except cv2.error:
        return []


def depth_maps(folder: Path) -> Iterator[np.ndarray]:
    """H×W float32 metres in the order of the names. Unknown depth is infinitely far.

    As in REP 118, a file holds floats in metres or 16-bit integers in millimetres.
    """
    files, _ = in_order(images_in(folder) or list(folder.glob("[!.]*.npy")))
    if not files:
        raise InputError(f"{folder}: no depth maps here (.png, .tiff or .npy)")
    for file in files:
        values = _read_depth(file)
        if values is None or values.ndim != 2 or values.dtype.char not in "Hefd":
            raise InputError(f"{file}: should be one channel of float metres or 16-bit millimetres")
        metres = values / 1000 if values.dtype.kind == "u" else values
        yield np.where(metres > 0, metres, np.inf).astype(np.float32)


def _read_depth(file: Path) -> np.ndarray | None:
    try:
        if file.suffix == ".npy":
            return np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))
        return cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_UNCHANGED)
    except (ValueError, EOFError, cv2.error):
        return None
