"""How the camera turned during a stretch of time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualbr_ros.compiled import jit

MAX_GAP_S = 0.03  # between two samples, so an IMU needs 35 Hz or more
MAX_GAP_STEPS = 4  # of its usual ones; a longer dropout could hide a shake
INSTANTS = (np.arange(16) + 0.5) / 16  # that stand for a span of time


@dataclass(frozen=True, eq=False)
class Turn:
    """Two or more samples, on the cameras' clock and about the GS optical frame's axes."""

    stamps_ns: np.ndarray  # N, rising
    rates: np.ndarray  # N×3 rad/s, less the bias

    def covers(self, start_ns: int, end_ns: int) -> bool:
        """Whether the samples reach to within a step of both instants, with no gap between."""
        stamps, step = self.stamps_ns, self._step_ns
        gaps = np.diff(stamps)[(stamps[1:] > start_ns) & (stamps[:-1] < end_ns)]
        reaches = int(stamps[0]) - step <= start_ns and end_ns <= int(stamps[-1]) + step
        return reaches and max(gaps.max(initial=0), step) <= min(
            MAX_GAP_S * 1e9, MAX_GAP_STEPS * step
        )

    def since(self, origin_ns: int, seconds: np.ndarray) -> np.ndarray:
        """The orientation at T times after an instant, as T×3 rotation vectors from its own.

        Each takes rays at its time to rays at the origin.
        """
        times = (self.stamps_ns - origin_ns) / 1e9
        return _integrate(times, self._sharpened, np.asarray(seconds, float))

    def between(self, earlier_ns: tuple[int, int], later_ns: tuple[int, int]) -> np.ndarray:
        """The rotation vector from the mean orientation during one span to that during another."""
        origin_ns = sum(earlier_ns) // 2
        spans = (np.array([earlier_ns, later_ns]) - origin_ns) / 1e9
        seconds = spans[:, :1] + (spans[:, 1:] - spans[:, :1]) * INSTANTS
        before, after = self.since(origin_ns, seconds.ravel()).reshape(2, -1, 3).mean(axis=1)
        return np.asarray(after - before)

    @cached_property
    def _step_ns(self) -> int:
        steps = np.sort(np.diff(self.stamps_ns))
        return int(steps[(len(steps) - 1) // 2])

    @cached_property
    def _sharpened(self) -> np.ndarray:
        """Straight lines between samples would cut the peaks off a shake, by this much."""
        rates = self.rates.copy()
        rates[1:-1] -= np.diff(self.rates, 2, axis=0) / 12
        return rates


@jit()
def _integrate(times: np.ndarray, rates: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Rotation vectors from time 0 to each wanted one, for rates joined by straight lines."""
    at_samples = [(1.0, 0.0, 0.0, 0.0)]
    for index in range(len(times) - 1):
        at_samples.append(_advance(at_samples, times, rates, index, times[index + 1]))
    w, x, y, z = _advance(at_samples, times, rates, _before(times, 0.0), 0.0)
    from_first = (w, -x, -y, -z)
    vectors = np.empty((len(wanted), 3))
    for k, time in enumerate(wanted):
        w, x, y, z = _product(
            from_first, _advance(at_samples, times, rates, _before(times, time), time)
        )
        sine = np.sqrt(x * x + y * y + z * z) + 1e-300
        scale = 2 * np.arctan2(sine, w) / sine
        vectors[k, 0], vectors[k, 1], vectors[k, 2] = scale * x, scale * y, scale * z
    return vectors


Quaternion = tuple[float, float, float, float]  # w, x, y, z


@jit()
def _before(times: np.ndarray, time: float) -> int:
    """The sample that starts the step with this time in it, or else the nearest step."""
    return min(max(int(np.searchsorted(times, time)) - 1, 0), len(times) - 2)


@jit()
def _advance(
    at_samples: list[Quaternion], times: np.ndarray, rates: np.ndarray, index: int, time: float
) -> Quaternion:
    """The orientation at a time, from that at a sample, by the midpoint rule."""
    seconds = time - times[index]
    share = min(max(seconds / 2 / (times[index + 1] - times[index]), 0.0), 1.0)
    x = seconds * (rates[index, 0] + share * (rates[index + 1, 0] - rates[index, 0]))
    y = seconds * (rates[index, 1] + share * (rates[index + 1, 1] - rates[index, 1]))
    z = seconds * (rates[index, 2] + share * (rates[index + 1, 2] - rates[index, 2]))
    angle = np.sqrt(x * x + y * y + z * z) + 1e-300
    scale = np.sin(angle / 2) / angle
    return _product(at_samples[index], (np.cos(angle / 2), scale * x, scale * y, scale * z))


@jit()
def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )
