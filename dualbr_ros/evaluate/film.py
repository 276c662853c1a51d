"""A slow-motion film of the even output, beside what the GS camera shows in the same time."""

import base64
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from dualbr_ros.evaluate.album import data_uri, shrunk
from dualbr_ros.perception.flow import colour
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.recordings.video_file import VideoWriter

FILM_PAIRS = 12
MAX_FRAMES = 400
MAX_SIDE_PX = 640
SLOWDOWN = 10
PLAYBACK_HZ = 1, 50  # the least and the most; a browser shows every frame of that
CRF = 23


class Film(NamedTuple):
    uri: str  # of an H.264 video
    poster: str  # its first picture
    camera_hz: float
    output_hz: float
    slowdown: float


def side_by_side(earlier: Pair, pair: Pair, frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    """Each frame up to the end of `pair`, with the GS image that was latest then on its left."""
    for frame in frames:
        held = pair.gs if frame.stamp_ns >= pair.stamp_ns else earlier.gs
        yield np.hstack([colour(shrunk(image, MAX_SIDE_PX)) for image in (held, frame.image)])


class Filming:
    """Encodes pictures that are 1/`output_hz` apart as they come, while they keep their size."""

    def __init__(self, camera_hz: float, output_hz: float) -> None:
        self._camera_hz, self._output_hz = camera_hz, output_hz
        self._playback_hz = float(np.clip(output_hz / SLOWDOWN, *PLAYBACK_HZ))
        self._folder = TemporaryDirectory(prefix="dualbr-")
        self._path = Path(self._folder.name, "film.mp4")
        self._video = VideoWriter(self._path, self._playback_hz, crf=CRF)
        self._first: np.ndarray | None = None
        self._count = 0

    def add(self, pictures: Iterable[np.ndarray]) -> None:
        for picture in islice(pictures, MAX_FRAMES - self._count):
            self._first = picture if self._first is None else self._first
            if picture.shape == self._first.shape:
                self._video.write(picture)
                self._count += 1

    def finish(self) -> Film | None:
        """The film, if it has any pictures."""
        with self._folder:
            with self._video:  # leaving it writes the end of the file
                if self._first is None:
                    return None
            uri = "data:video/mp4;base64," + base64.b64encode(self._path.read_bytes()).decode()
        slowdown = self._output_hz / self._playback_hz
        return Film(uri, data_uri(self._first), self._camera_hz, self._output_hz, slowdown)
