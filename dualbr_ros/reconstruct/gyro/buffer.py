"""The latest gyro samples, which one thread adds while another reads."""

import math
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from dualbr_ros.errors import InputError

MAX_SAMPLES = 1 << 16  # a minute at 1 kHz, in 2 MiB
MAX_RATE = 1e4  # rad/s; far beyond any gyro, even one that reports degrees
STEP_BACK_NS = 500_000_000  # an older sample than this is no straggler: time has started again


class GyroBuffer:
    """Samples in the order of their stamps, as the IMU gave them. The oldest make room."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stamps_ns, self._rates = array("q"), array("d")

    def add(self, stamp_ns: int, rate: Iterable[float]) -> None:
        """Take a sample. One with the stamp of an earlier one is ignored."""
        try:
            stamp_ns, (x, y, z) = int(stamp_ns), map(float, rate)
        except (TypeError, ValueError, OverflowError):
            raise InputError("a gyro sample should be a stamp in ns and three numbers") from None
        if not (math.hypot(x, y, z) < MAX_RATE and abs(stamp_ns) < 2**63):
            raise InputError(f"no gyro measures ({x:g}, {y:g}, {z:g}) rad/s at {stamp_ns} ns")
        with self._lock:
            stamps, rates = self._stamps_ns, self._rates
            if stamps and stamp_ns < stamps[-1] - STEP_BACK_NS:
                del stamps[:], rates[:]
            if len(stamps) == MAX_SAMPLES:
                del stamps[: MAX_SAMPLES // 8], rates[: 3 * (MAX_SAMPLES // 8)]
            place = bisect_left(stamps, stamp_ns)
            if place == len(stamps) or stamps[place] != stamp_ns:
                stamps.insert(place, stamp_ns)
                rates[3 * place : 3 * place] = array("d", (x, y, z))

    def around(self, start_ns: int, end_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the N stamps and N×3 rates in a span, and of two more on each side."""
        with self._lock:
            first = max(bisect_left(self._stamps_ns, start_ns) - 2, 0)
            end = bisect_right(self._stamps_ns, end_ns) + 2
            stamps, rates = self._stamps_ns[first:end], self._rates[3 * first : 3 * end]
        return np.array(stamps, np.int64), np.array(rates).reshape(-1, 3)
