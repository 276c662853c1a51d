"""Recordings without stamps: each camera is a video, a folder of images or one image."""

import heapq
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.capture import open_capture
from dualbr_ros.imaging.pairing import View, stamp_offset_ns
from dualbr_ros.imaging.pixels import ImageDecoder
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.recording import Frame, Recording

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}


class Clip:
    """One camera's images. Iterating gives uint8 arrays, BGR or grey, and can be repeated."""

    def __init__(self, path: str | Path, *, bits: int | None = None) -> None:
        self.path = Path(path)
        self._bits = bits
        self.files: list[Path] = []  # none for a video
        if not self.path.exists():
            raise InputError(f"{path}: no such file or folder")
        if self.path.is_dir():
            self.files = images_in(self.path)
            if not self.files:
                raise InputError(f"{path}: no images here ({', '.join(sorted(IMAGE_SUFFIXES))})")
        elif self.path.suffix.lower() in IMAGE_SUFFIXES:
            self.files = [self.path]
        # A video's count is what its header claims.
        self.count = len(self.files) or max(int(self._open().get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (decode() for decode in self.decoders())

    def decoders(self) -> Iterator[Callable[[], np.ndarray]]:
        """For each image, a function that returns it, so that a bad file does not end the rest."""
        if self.files:
            decoder = ImageDecoder(self._bits)
            yield from (partial(_read_image, file, decoder) for file in self.files)
            return
        capture = self._open()
        while (image := capture.read()[1]) is not None:
            yield partial(np.asarray, image)

    def _open(self) -> cv2.VideoCapture:
        # An absolute path, so that FFmpeg cannot take the name for a protocol.
        capture = open_capture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise InputError(f"{self.path}: not a video or an image that can be read")
        return capture


class ClipRecording(Recording):
    """Image i of the GS clip and of the RS clip are the pair that starts at i frame periods.

    A truth clip comes from a camera that starts with the first exposure and runs at `truth_fps`.
    With `truth_in_exposure` it instead holds evenly spaced frames of each exposure, and no others.
    """

    def __init__(
        self,
        gs: str | Path,
        rs: str | Path,
        rig: Rig,
        *,
        truth: str | Path | None = None,
        truth_fps: float | None = None,
        truth_in_exposure: bool = False,
        bits: int | None = None,
    ) -> None:
        self._gs, self._rs = Clip(gs, bits=bits), Clip(rs, bits=bits)
        counts = self._gs.count, self._rs.count
        if self._gs.files and self._rs.files and counts[0] != counts[1]:
            raise InputError(
                f"{gs} has {counts[0]} images and {rs} has {counts[1]}: "
                "they are paired in the order of their names, so none may be missing"
            )
        super().__init__(str(gs), rig, expected_pairs=min(counts) or None)
        self._truth = Clip(truth, bits=bits) if truth else None
        if self._truth:
            self.has_truth = True
            self._truth_ns = self._truth_clock(self._truth, truth_fps, truth_in_exposure)

    def frames(self) -> Iterator[Frame]:
        """Every image, in the order of time."""
        streams = [self._view("gs", self._gs), self._view("rs", self._rs)]
        if self._truth:
            decoders = enumerate(self._truth.decoders())
            streams.append(Frame("truth", self._truth_ns(i), decode) for i, decode in decoders)
        return heapq.merge(*streams, key=self._time_ns)

    def _view(self, view: View, clip: Clip) -> Iterator[Frame]:
        count = 0
        for count, decode in enumerate(clip.decoders(), 1):
            yield self.numbered(view, count - 1, decode)
        if 0 < count < clip.count:
            self.warn(f"{clip.path} is cut off: {count} of its {clip.count} frames can be read")

    def _time_ns(self, frame: Frame) -> int:
        if frame.stream == "truth":
            return frame.stamp_ns
        return frame.stamp_ns + stamp_offset_ns(self.rig, frame.stream)

    def _truth_clock(
        self, truth: Clip, fps: float | None, in_exposure: bool
    ) -> Callable[[int], int]:
        """A function from the number of a true frame to its instant."""
        if fps:
            return lambda index: round((index + 0.5) / fps * 1e9)
        pairs = max(self._gs.count, 1)
        per_pair, left_over = divmod(truth.count, pairs)
        if left_over or not per_pair:
            raise InputError(
                f"{truth.path} has {truth.count} frames, which is no multiple of {pairs} pairs: "
                "give its camera's rate with --truth-fps"
            )
        exposure, period = self.rig.gs.exposure, self.rig.frame_period
        per_exposure = per_pair * exposure / period
        # Frames that tile both the period and the exposure come from a camera locked to the rig.
        if not in_exposure and abs(per_exposure - round(per_exposure)) > 0.01:
            raise InputError(
                f"{truth.path} has {per_pair} frames a pair: pass --truth-in-exposure if they all "
                f"lie within the exposure, or --truth-fps {per_pair / period:g} if they fill the "
                "frame period"
            )
        step_ns = (exposure if in_exposure else period) * 1e9 / per_pair
        return lambda i: i // per_pair * self.rig.period_ns + round((i % per_pair + 0.5) * step_ns)


def images_in(folder: Path) -> list[Path]:
    """A folder's image files, in natural order, without hidden ones."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
    return sorted((file for file in files if not file.name.startswith(".")), key=natural_order)


def natural_order(path: Path) -> list[str | int]:
    """A sort key under which frame_2 comes before frame_10."""
    parts = re.split(r"([0-9]+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read_image(file: Path, decoder: ImageDecoder) -> np.ndarray:
    try:
        return decoder.decompress(file.read_bytes())
    except (InputError, OSError) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', error)}") from None
