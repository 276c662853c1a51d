"""A robot's own odometry, kept so that it can be read at the instant of an image."""

from collections import deque

import numpy as np

from dualbr_ros.perception.slam.geometry import transform

KEPT = 2000  # ten seconds at 200 Hz
MAX_GAP_NS = 250_000_000  # between the two readings that are used
MAX_AHEAD_NS = 100_000_000  # an image may be this much newer than the last reading


class Reckoning:
    """One thread may add readings while another asks."""

    def __init__(self) -> None:
        self._readings: deque[tuple[int, np.ndarray]] = deque(maxlen=KEPT)

    def add(self, stamp_ns: int, odom_from_base: np.ndarray) -> None:
        if self._readings and stamp_ns < self._readings[-1][0]:
            self._readings.clear()
        if not self._readings or stamp_ns > self._readings[-1][0]:
            self._readings.append((stamp_ns, odom_from_base))

    def position(self, stamp_ns: int, point_in_base: np.ndarray) -> np.ndarray | None:
        """Where a point of the robot was, if there are readings near enough to tell."""
        readings = self._readings.copy()
        if len(readings) < 2 or not readings[0][0] <= stamp_ns <= readings[-1][0] + MAX_AHEAD_NS:
            return None
        while len(readings) > 2 and readings[-2][0] > stamp_ns:
            readings.pop()
        (before_ns, before), (after_ns, after) = readings[-2], readings[-1]
        if after_ns - before_ns > MAX_GAP_NS:
            return None
        share = (stamp_ns - before_ns) / (after_ns - before_ns)
        return transform(before + share * (after - before), point_in_base)
