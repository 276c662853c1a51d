"""The simulator as a recording. It alone knows the true depth, masks and poses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.recordings.camera_info import CameraInfo
from dualbr_ros.recordings.recording import Frame, Recording
from dualbr_ros.simulate import Simulator


class SimulatedRecording(Recording):
    """The first `pairs` of a drive, each with `frames` true frames, rendered as they are read."""

    def __init__(self, name: str, simulator: Simulator, pairs: int, frames: int) -> None:
        super().__init__(name, simulator.rig, expected_pairs=pairs)
        self.has_truth = True
        self._simulator, self._pairs, self._frames = simulator, pairs, frames

    def frames(self) -> Iterator[Frame]:
        """Every image, in the order of time."""
        simulator = self._simulator
        info = CameraInfo.pinhole(*simulator.size, simulator.intrinsics)
        for index in range(self._pairs):
            yield replace(
                self.numbered("gs", index, partial(simulator.gs, index)), camera_info=info
            )
            yield self.numbered("rs", index, partial(simulator.rs, index))
            times_ns = self.rig.frame_times_ns(simulator.stamp_ns(index), self._frames)
            for number, time_ns in enumerate(times_ns):
                yield Frame("truth", time_ns, partial(self._true_image, index, number))

    def true_percept(self, index: int) -> Percept:
        """What there is to perceive in the middle frame of a pair."""
        instant = self._simulator.instant(index, self._phase(self._frames // 2))
        return Percept(instant.depth, instant.labels, instant.world_from_camera)

    def _true_image(self, index: int, number: int) -> np.ndarray:
        return self._simulator.instant(index, self._phase(number)).image

    def _phase(self, number: int) -> float:
        return (number + 0.5) / self._frames
