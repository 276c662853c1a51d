"""A simulated drive, as the player shows it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.camera_info import CameraInfo
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.simulate import SCENARIOS, Simulator

MAX_KEPT_BYTES = 1 << 32


class Drive:
    """`pairs` pairs, or one lap of the hall if that is 0. Each is rendered when it is asked for."""

    def __init__(
        self, rig: Rig, scenario: str, size: tuple[int, int], seed: int, lap_s: float, pairs: int
    ) -> None:
        timed = replace(SCENARIOS[scenario], lap_s=lap_s) if scenario in SCENARIOS else scenario
        self.simulator = Simulator(rig, timed, size=size, seed=seed)
        lap_pairs = max(round(lap_s / rig.frame_period), 1)
        self._count = pairs or lap_pairs
        self.seamless = self._count % lap_pairs == 0
        self._info = CameraInfo.pinhole(*size, self.simulator.intrinsics)
        self._pair = self._render

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Pair]:
        return map(self._pair, range(self._count))

    def keep(self) -> None:
        """Keep the pairs, so that rendering takes no CPU time from the nodes after one pass."""
        width, height = self.simulator.size
        if self._count * 2 * width * height * 3 > MAX_KEPT_BYTES:
            raise InputError(
                f"{self._count} pairs of {width}×{height} are more than the "
                f"{MAX_KEPT_BYTES >> 30} GiB that a loop may keep: ask for fewer pairs"
            )
        self._pair = cache(self._render)

    def _render(self, index: int) -> Pair:
        sim = self.simulator
        return Pair(sim.gs(index), sim.rs(index), sim.stamp_ns(index), camera_info=self._info)
