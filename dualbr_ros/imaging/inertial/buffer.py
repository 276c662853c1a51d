"""The latest samples of an IMU, which any thread may add while another reads."""

import math
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.inertial import cleaning
from dualbr_ros.imaging.inertial.signal import Signal
from dualbr_ros.imaging.rig import Imu

GRAVITY = 9.80665  # m/s²
MAX_SAMPLES = 1 << 16  # a minute at 1 kHz, in 2 MiB
MAX_VALUE = 1e4  # far beyond any sensor, even a gyro that reports degrees
MIN_FORCE = 1e-9  # a gyro's own topic has zeros there
STEP_BACK_NS = 500_000_000  # an older sample than this is no straggler
QUORUM = 4  # samples in a row that outvote the stamps before them
CONTEXT = 64  # samples on each side of a span, by which those within it are judged
MIN_RATE_SPIKE = 0.5  # rad/s
MIN_FORCE_SPIKE = 2.0  # g; less may be a footfall


class ImuBuffer:
    """Takes samples as the IMU gave them. Gives them on the cameras' clock, in the GS axes.

    `mounting` may be replaced at any time, and then applies to all samples.
    """

    def __init__(self, mounting: Imu | None = None) -> None:
        self.mounting = mounting or Imu()
        self._gyro, self._accel = _Samples("a gyro", 0), _Samples("an accelerometer", MIN_FORCE)
        self._has_turned = False
        self._sizes: set[float] = set()  # a driver without an accelerometer may send one constant
        self._votes = {1.0: 0, GRAVITY: 0}  # for what the accelerometer reads at rest

    def add_gyro(self, stamp_ns: int, rate: Iterable[float]) -> None:
        """Take rad/s. A value that no sensor measures, such as NaN, is skipped."""
        if self._gyro.add(stamp_ns, rate):
            self._has_turned = True

    def add_accel(self, stamp_ns: int, force: Iterable[float]) -> None:
        """Take m/s² or g, with gravity. A value that no sensor measures is skipped."""
        size = self._accel.add(stamp_ns, force)
        if size and len(self._sizes) < 2:
            self._sizes.add(size)
        for at_rest in self._votes:
            self._votes[at_rest] += at_rest / 2 < size < 2 * at_rest

    def rates(self, start_ns: int, end_ns: int) -> Signal | None:
        """The gyro's rad/s around a span, which they need not cover.

        None with fewer than two samples, or with only zeros, as an accelerometer's topic has.
        """
        if not self._has_turned:
            return None
        return self._signal(self._gyro, start_ns, end_ns, 1.0, MIN_RATE_SPIKE)

    def forces(self, start_ns: int, end_ns: int) -> Signal | None:
        """The accelerometer's m/s², likewise. None too if they lack gravity, or never vary."""
        at_rest = max(self._votes, key=self._votes.__getitem__)
        if not self._votes[at_rest] or len(self._sizes) < 2:
            return None
        unit, spike = GRAVITY / at_rest, MIN_FORCE_SPIKE * at_rest
        return self._signal(self._accel, start_ns, end_ns, unit, spike)

    def _signal(
        self, samples: "_Samples", start_ns: int, end_ns: int, unit: float, min_spike: float
    ) -> Signal | None:
        mounting = self.mounting
        offset_ns = mounting.time_offset_ns
        stamps, values = samples.around(start_ns - offset_ns, end_ns - offset_ns)
        if len(stamps) < 2:
            return None
        stamps = cleaning.evenly_spaced(stamps) + offset_ns
        kept = np.append(True, np.diff(stamps) > 0) & ~cleaning.spikes(values, min_spike)
        stamps, values = stamps[kept], values[kept]
        first, last = np.searchsorted(stamps, (start_ns, end_ns))
        near = slice(max(first - 3, 0), last + 3)
        if len(stamps[near]) < 2:
            return None
        turned = unit * values[near] @ mounting.camera_from_imu.T
        return Signal(stamps[near], turned, cleaning.clipped(values)[near])


class _Samples:
    """One sensor's samples in the order of their stamps. The oldest make room."""

    def __init__(self, name: str, least: float) -> None:
        self._name, self._least, self._lock = name, least, threading.Lock()
        self._stamps_ns, self._values = array("q"), array("d")
        self._overtaken: list[tuple[int, array[float]]] = []  # in a row, older than the newest

    def add(self, stamp_ns: int, vector: Iterable[float]) -> float:
        """Take a sample, and return its magnitude, which is 0 if it is skipped."""
        try:
            stamp_ns, (x, y, z) = int(stamp_ns), map(float, vector)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{self._name} sample should be a stamp in ns and three numbers"
            ) from None
        if not (self._least <= (size := math.hypot(x, y, z)) < MAX_VALUE and abs(stamp_ns) < 2**62):
            return 0.0
        with self._lock:
            self._take(stamp_ns, array("d", (x, y, z)))
        return size

    def around(self, start_ns: int, end_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the N stamps and N×3 values in a span, with their context."""
        with self._lock:
            first = max(bisect_left(self._stamps_ns, start_ns) - CONTEXT, 0)
            end = bisect_right(self._stamps_ns, end_ns) + CONTEXT
            stamps, values = self._stamps_ns[first:end], self._values[3 * first : 3 * end]
        return np.array(stamps, np.int64), np.array(values).reshape(-1, 3)

    def _take(self, stamp_ns: int, vector: "array[float]") -> None:
        stamps, overtaken = self._stamps_ns, self._overtaken
        if not stamps or stamp_ns >= stamps[-1]:
            overtaken.clear()
        else:
            overtaken.append((stamp_ns, vector))
        if not stamps or stamp_ns >= stamps[-1] - STEP_BACK_NS:
            self._insert(stamp_ns, vector)
        if len(overtaken) < QUORUM:
            return
        newest_ns = max(stamp_ns for stamp_ns, _ in overtaken)
        ahead = len(stamps) - bisect_right(stamps, newest_ns)
        if ahead < QUORUM:  # a few stamps lay in the future
            self._remove(len(stamps) - ahead, len(stamps))
        elif newest_ns < stamps[-1] - STEP_BACK_NS:  # the clock has started again
            self._remove(0, len(stamps))
        for sample in overtaken:
            self._insert(*sample)
        overtaken.clear()

    def _insert(self, stamp_ns: int, vector: "array[float]") -> None:
        """Samples of a burst may share a stamp. One that shares its values too came twice."""
        stamps, values = self._stamps_ns, self._values
        if len(stamps) == MAX_SAMPLES:
            self._remove(0, MAX_SAMPLES // 8)
        place = bisect_right(stamps, stamp_ns)
        twins = range(max(bisect_left(stamps, stamp_ns), place - CONTEXT), place)
        if not any(values[3 * twin : 3 * twin + 3] == vector for twin in twins):
            stamps.insert(place, stamp_ns)
            values[3 * place : 3 * place] = vector

    def _remove(self, first: int, end: int) -> None:
        del self._stamps_ns[first:end], self._values[3 * first : 3 * end]
