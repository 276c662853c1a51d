"""Metres a unit of the map, with its uncertainty, from measured depths or a robot's odometry."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dualbr_ros.perception.slam.odometry_buffer import Reading

MAX_METRIC_SIGMA = 0.05  # of a scale by which lengths may be called metres
CALIBRATION_SIGMA = 0.02  # of a wheel's radius or a baseline, which no mean takes out
MIN_DEPTHS = 20
MIN_TRAVEL_M = 0.3  # over less, odometry's noise and the camera's lever arm would show
MIN_MEASUREMENTS = 3  # so that the median outvotes a bad one
SIGMA_PER_MAD = 1.48


class Scale(NamedTuple):
    value: float  # metres a unit
    sigma: float  # as a share of that

    @property
    def metric(self) -> bool:
        return self.sigma <= MAX_METRIC_SIGMA


def fused(*scales: Scale | None) -> Scale | None:
    """The mean of independent measurements, weighed by their variances."""
    if not (known := [each for each in scales if each]):
        return None
    values, sigmas = np.transpose(known)
    mean = np.average(np.log(values), weights=sigmas**-2)
    return Scale(float(np.exp(mean)), float(np.sum(sigmas**-2) ** -0.5))


def consensus(scales: Iterable[Scale | None]) -> Scale | None:
    """The weighted median of what keyframes have measured, if enough have.

    They share their sensor's errors, so it is no surer than each of the best few.
    """
    if len(known := sorted(each for each in scales if each)) < MIN_MEASUREMENTS:
        return None
    values, sigmas = np.transpose(known)
    weights = sigmas**-2 / np.sum(sigmas**-2)
    value = _median(values, weights)
    scatter = SIGMA_PER_MAD * _median(abs(values / value - 1), weights) * np.linalg.norm(weights)
    return Scale(value, float(max(np.sort(sigmas)[MIN_MEASUREMENTS - 1], scatter)))


def from_depths(depths: np.ndarray, depths_m: np.ndarray, inverse_sigma: float) -> Scale | None:
    """Compare landmarks' depths with measured ones, whose inverses may all be off by this σ."""
    known = np.flatnonzero(np.isfinite(depths_m) & (depths_m > 0) & (depths > 0))
    if len(known) < MIN_DEPTHS:
        return None
    count = max(len(known) // 8, MIN_DEPTHS // 2)
    # Stereo is best close by. Choosing by one depth alone would pick where that errs to the near.
    nearer = known[np.argsort((depths * depths_m)[known])[:count]]
    sigma = np.hypot(CALIBRATION_SIGMA, inverse_sigma * np.median(depths_m[nearer]))
    return Scale(float(np.median(depths_m[nearer] / depths[nearer])), float(sigma))


def from_odometry(path: Sequence[tuple[np.ndarray, Reading | None]]) -> Scale | None:
    """Compare the way to the last of some positions with odometry's, once it is long enough."""
    *earlier, (centre, now) = path
    for before, then in earlier[::-1]:
        if now and then and now.run == then.run:
            travel_m = np.linalg.norm(now.position_m - then.position_m)
            if travel_m >= MIN_TRAVEL_M and (travel := np.linalg.norm(centre - before)) > 0:
                return Scale(float(travel_m / travel), CALIBRATION_SIGMA)
    return None


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    return float(np.interp(0.5, np.cumsum(weights[order]) - weights[order] / 2, values[order]))
