"""The even output of a `Stream`: its scores, and a slow-motion film of it beside the camera."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import NamedTemporaryFile

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.means import Figures, top_level
from dualbr_ros.evaluate.metrics.blind import sharpness_gain
from dualbr_ros.evaluate.metrics.reference import Metrics, TruthSet
from dualbr_ros.evaluate.saved_frames import data_uri, shrunk
from dualbr_ros.evaluate.scoring import BLURRED
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.recordings.recording import Pair, Recording, Truth
from dualbr_ros.recordings.video_file import VideoWriter

EXPOSURE, BETWEEN = "exposure", "between"
FILM_FRAMES = 400
FILM_SIDE_PX = 640
SLOWDOWN = 10
PLAYBACK_HZ = 1, 50  # the least and the most; a browser shows every frame of that
CRF = 23


def score_stream(
    recording: Recording,
    earlier: Pair,
    pair: Pair,
    streams: Mapping[str, Sequence[Frame]],
    metrics: Metrics,
) -> Figures:
    """Return the figures of each method's frames, which all lie in `pair` or all before it.

    The GS image that is nearest in time stands for the camera alone.
    """
    if not (times := sorted({each.stamp_ns for frames in streams.values() for each in frames})):
        return {}
    part = EXPOSURE if times[0] >= pair.stamp_ns else BETWEEN
    truth, switch_ns = _truth(recording, pair, times), (times[0] + pair.stamp_ns) // 2
    sources = {BLURRED: {ns: earlier.gs if ns < switch_ns else pair.gs for ns in times}}
    sources |= {name: {f.stamp_ns: f.image for f in own} for name, own in streams.items() if own}
    figures: Figures = {part: {}}
    for source, images in sources.items():
        reference, middle_ns = TruthSet([*images], truth, metrics), [*images][len(images) // 2]
        figures[part][source] = own = top_level(reference.score([*images.values()], ["ssim"]))
        own["sharpness_gain"] = sharpness_gain(images[middle_ns], sources[BLURRED][middle_ns])
        if reference.gaps_ms:
            figures["truth_gap_ms"] = fmean(reference.gaps_ms)
    return figures


def _truth(recording: Recording, pair: Pair, times_ns: Sequence[int]) -> Sequence[Truth]:
    if isinstance(recording, SimulatedRecording):
        return recording.truth_at(pair, times_ns)
    if times_ns[0] >= pair.stamp_ns:
        return pair.truth
    truth = []
    for frame in pair.truth_between:
        with suppress(InputError):  # a damaged one costs only its own frame's score
            truth.append(Truth(frame.stamp_ns, frame.decode()))
    return [true for true in truth if true.image.shape[:2] == pair.gs.shape[:2]]


def side_by_side(earlier: Pair, pair: Pair, frames: Iterable[Frame]) -> Iterator[np.ndarray]:
    """Yield each frame up to the end of `pair`, with the latest GS image on its left."""
    for frame in frames:
        held = pair.gs if frame.stamp_ns >= pair.stamp_ns else earlier.gs
        yield np.hstack([shrunk(image, FILM_SIDE_PX) for image in (held, frame.image)])


class Film:
    """Encodes pictures that are 1/`output_hz` apart as they come, while they keep their size."""

    def __init__(self, camera_hz: float, output_hz: float) -> None:
        playback_hz = float(np.clip(output_hz / SLOWDOWN, *PLAYBACK_HZ))
        self._about = {"camera_hz": camera_hz, "output_hz": output_hz, "playback_hz": playback_hz}
        self._file = NamedTemporaryFile(prefix="dualbr-")  # noqa: SIM115
        self._video = VideoWriter(Path(self._file.name), playback_hz, crf=CRF)
        self._first, self._count = np.empty(0), 0

    def add(self, pictures: Iterable[np.ndarray]) -> None:
        for picture in islice(pictures, FILM_FRAMES - self._count):
            self._first = self._first if self._count else picture
            if picture.shape == self._first.shape:
                self._video.write(picture)
                self._count += 1

    def finish(self) -> Figures:
        """Return the rates, and the URIs of the H.264 video and its first picture, if any."""
        with self._file:
            with self._video:  # leaving it writes the end of the file
                if not self._count:
                    return {}
            uri = "data:video/mp4;base64," + base64.b64encode(self._file.read()).decode()
        return self._about | {"uri": uri, "poster": data_uri(self._first)}
