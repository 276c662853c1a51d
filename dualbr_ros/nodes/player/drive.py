"""A simulated drive, as the player shows it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.simulate import SCENARIOS, Simulator


@dataclass(frozen=True)
class Route:
    """All that decides a drive's images."""

    rig: Rig
    scenario: str
    size: tuple[int, int]
    seed: int
    lap_s: float

    def simulator(self) -> Simulator:
        known = SCENARIOS.get(self.scenario)
        scenario = replace(known, lap_s=self.lap_s) if known else self.scenario
        return Simulator(self.rig, scenario, size=self.size, seed=self.seed)


class Drive:
    """`pairs` pairs, or one lap of the hall if that is 0. Each is rendered when it is asked for."""

    def __init__(self, route: Route, pairs: int) -> None:
        self.route, self.simulator = route, route.simulator()
        self._lap_pairs = max(round(route.lap_s / route.rig.frame_period), 1)
        self.count = pairs or self._lap_pairs
        self._info = CameraInfo.pinhole(*route.size, self.simulator.intrinsics)

    def __iter__(self) -> Iterator[Pair]:
        sim = self.simulator
        return (self.pair(index, sim.gs(index), sim.rs(index)) for index in range(self.count))

    def is_seamless(self, pairs: int) -> bool:
        """Whether the first pair follows on from this many."""
        return pairs % self._lap_pairs == 0

    def pair(self, index: int, gs: np.ndarray, rs: np.ndarray) -> Pair:
        sim = self.simulator
        return Pair(gs, rs, sim.stamp_ns(index), camera_info=self._info, gyro=sim.gyro(index))
