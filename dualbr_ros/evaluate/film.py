"""A slow-motion film of the even output, beside what the GS camera shows in the same time."""

import base64
from collections.abc import Iterable, Iterator, Sequence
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
MAX_FILM_FRAMES = 400
MAX_SIDE_PX = 640
PLAYBACK_HZ = 50  # at most; a browser shows every frame of this
CRF = 25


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


def encode(pictures: Sequence[np.ndarray], camera_hz: float, output_hz: float) -> Film:
    """Pictures of one size, which are 1/`output_hz` apart."""
    playback_hz = min(output_hz, PLAYBACK_HZ)
    with TemporaryDirectory(prefix="dualbr-") as folder:
        path = Path(folder, "film.mp4")
        with VideoWriter(path, playback_hz, crf=CRF) as video:
            for picture in pictures:
                video.write(picture)
        uri = "data:video/mp4;base64," + base64.b64encode(path.read_bytes()).decode()
    return Film(uri, data_uri(pictures[0]), camera_hz, output_hz, output_hz / playback_hz)
