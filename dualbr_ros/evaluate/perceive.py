"""The perception chain, run on each source of one recording's images in turn."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.tasks import Poses
from dualbr_ros.pipeline.perceiver import Maps, Perceiver, Percept
from dualbr_ros.recordings.recording import Pair, Recording


class Perception:
    """Gives each source its own `Perceiver`."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._perceivers = defaultdict[str, Perceiver](lambda: Perceiver(recording.rig, fuse=False))
        self._numbers = defaultdict[str, list[int]](list)  # of the pairs that each has been given

    def __call__(
        self, number: int, pair: Pair, images: Mapping[str, np.ndarray], maps: Mapping[str, Maps]
    ) -> tuple[dict[str, Percept], Percept | None]:
        """What is seen in each source's image of a pair, and what is true, where that is known."""
        recording, seen = self._recording, {}
        if not (pair.camera_info and pair.camera_info.calibrated):
            raise InputError("--tasks needs the GS camera's calibration: give --camera-info")
        stamp_ns = pair.stamp_ns + round((pair.gs_exposure or recording.rig.gs.exposure) / 2 * 1e9)
        for source, image in images.items():
            perceive = self._perceivers[source]
            self._numbers[source].append(number)
            for sample in pair.gyro:
                perceive.add_gyro(*sample)
            seen[source] = perceive(image, stamp_ns, pair.camera_info, maps.get(source))
        if isinstance(recording, SimulatedRecording):
            return seen, recording.true_percept(number)
        return seen, None

    def poses(self) -> dict[str, Poses]:
        """Each source's whole path, with the corrections that came after each pose."""
        poses = {}
        for source, perceiver in self._perceivers.items():
            path = perceiver.trajectory()
            numbers = np.array(self._numbers[source])[path.numbers].tolist()
            poses[source] = dict(zip(numbers, path.map_from_camera, strict=True))
        return poses
