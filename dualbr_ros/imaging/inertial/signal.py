"""A sensor's clean samples over a stretch of time, and the rotation that a gyro's add up to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy.spatial.transform import Rotation

MAX_GAP_S = 0.03  # between two samples, so an IMU needs 35 Hz or more
MAX_GAP_STEPS = 4  # of its usual ones; a longer dropout could hide a shake
OTHER_CLOCK_S = 0.5  # samples that are further off have stopped, or are on another clock


class Fault(Enum):
    """Why samples cannot serve for a span. Each value says so, with the remedy."""

    AHEAD = "the IMU's stamps are {ahead_s:.1f} s ahead of the images': set imu.time_offset"
    STOPPED = "the IMU's last sample is {behind_s:.1f} s old: check its driver, and imu.time_offset"
    LATE = (
        "the IMU is late: its samples end {behind_s:.3f} s before the shutters close: shorten its "
        "driver's batches, or check imu.time_offset"
    )
    GAPS = "the IMU's samples leave gaps: run it at 200 Hz or more, and see that none are lost"
    CLIPPED = "the IMU clips at the end of its range: set a wider range in its driver"


@dataclass(frozen=True, eq=False)
class Signal:
    """Two or more samples, on the cameras' clock and in the GS optical frame's axes."""

    stamps_ns: np.ndarray  # N, rising
    values: np.ndarray  # N×3
    clipped: np.ndarray | None = None  # N booleans

    def less(self, bias: np.ndarray) -> Signal:
        return replace(self, values=self.values - bias)

    def fault(self, start_ns: int, end_ns: int) -> Fault | None:
        """None if true samples reach to within a step of both instants, with no gap between."""
        stamps, step = self.stamps_ns, self.step_ns
        ahead_ns, behind_ns = int(stamps[0]) - start_ns, end_ns - int(stamps[-1])
        if max(ahead_ns, behind_ns) > OTHER_CLOCK_S * 1e9:
            return Fault.AHEAD if ahead_ns > behind_ns else Fault.STOPPED
        if behind_ns > step:
            return Fault.LATE
        within = (stamps[1:] > start_ns) & (stamps[:-1] < end_ns)
        gap_ns = np.diff(stamps)[within].max(initial=step)
        if ahead_ns > step or gap_ns > min(MAX_GAP_S * 1e9, MAX_GAP_STEPS * step):
            return Fault.GAPS
        if self.clipped is not None and (self.clipped[1:] | self.clipped[:-1])[within].any():
            return Fault.CLIPPED
        return None

    def explain(self, fault: Fault, start_ns: int, end_ns: int) -> str:
        """The fault of that span, in one line."""
        first_ns, last_ns = self.stamps_ns[[0, -1]].tolist()
        ahead_s, behind_s = (first_ns - start_ns) / 1e9, (end_ns - last_ns) / 1e9
        return str(fault.value.format(ahead_s=ahead_s, behind_s=behind_s))

    def at(self, origin_ns: int, seconds: np.ndarray) -> np.ndarray:
        """The T×3 values at T times after an instant. The first and last hold beyond the ends."""
        times = (self.stamps_ns - origin_ns) / 1e9
        return np.column_stack([np.interp(seconds, times, axis) for axis in self.values.T])

    def rotations(self, origin_ns: int, seconds: np.ndarray) -> np.ndarray:
        """A gyro's orientation at T times after an instant, as T×3 rotation vectors from its own.

        Each takes rays at its time to rays at the origin.
        """
        times, wanted = (self.stamps_ns - origin_ns) / 1e9, np.append(seconds, 0)
        knots = np.union1d(times.clip(wanted.min(), wanted.max()), wanted)
        steps_s = np.diff(knots, prepend=knots[0])
        turns = self._sharpened.at(origin_ns, knots - steps_s / 2) * steps_s[:, None]
        so_far = np.array(list(accumulate(Rotation.from_rotvec(turns).as_matrix(), np.dot)))
        found = so_far[np.searchsorted(knots, wanted)]
        return np.asarray(Rotation.from_matrix(found[-1].T @ found[:-1]).as_rotvec())

    @cached_property
    def step_ns(self) -> int:
        """The usual time from one sample to the next."""
        steps = np.sort(np.diff(self.stamps_ns))
        return int(steps[(len(steps) - 1) // 2])

    @cached_property
    def _sharpened(self) -> Signal:
        """Straight lines between samples would cut the peaks off a shake, by this much."""
        rates = self.values.copy()
        rates[1:-1] -= np.diff(self.values, 2, axis=0) / 12
        return replace(self, values=rates)
