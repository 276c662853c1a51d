"""What the images say of the shutters' timing.

A point that moves with velocity v shows it three times over:

    its travel between two GS images    v · interval
    its streak in the GS image          v · exposure
    its offset in the RS image          v · (the time of its row − the middle of the exposure)

The offsets over the streaks give the sweep, which is readout / exposure. That is precise, as both
are of one instant, but cannot say which of the two has changed, nor which way time runs. The travel
says both, as far as the motion is smooth.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dualbr_ros.reconstruct.checks import kernels
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.patches import Patches, fit_patches
from dualbr_ros.reconstruct.checks.robust import median, robust_fit
from dualbr_ros.reconstruct.checks.travel import LEAST_PATCHES, Travel

LEAST_STREAK_PX = 1.2  # a shorter one cannot be told from a soft lens
LEAST_COSINE = 0.3  # between a streak and its travel; below this, the motion turned too sharply
OFFSET_FLOOR_PX, STREAK_FLOOR = 0.04, 0.03  # what a patch's fit does not know that it lacks
# The σ of the views' shift in pixels, turn, zoom and shear, and of the middle row's time and the
# sweep in exposures.
PRIOR = np.array([5.0, 5.0, 0.02, 0.02, 0.001, 0.5, 100.0])
PARALLAX_PX = 30.0  # σ of a patch's, so that offsets along a baseline count for nothing
SMOOTH_ERROR, ROUGH_ERROR = 0.06, 0.3  # of an exposure by travel; the latter times the change²


@dataclass(frozen=True)
class Streaks:
    """One pair's blur, and the skew that goes with it. Both may have the wrong sign, together."""

    vectors: np.ndarray  # N×2 pixels; 0 for a patch without a clear one
    sweep: float  # as in `Scan`
    error: float  # the sweep's standard error, as a share of it

    @classmethod
    def of(cls, glimpse: Glimpse, guess: np.ndarray) -> Streaks | None:
        """Measure from N×2 rough streaks, whose signs are kept. None if too little moves."""
        lengths = np.hypot(*guess.T)
        moving = lengths > LEAST_STREAK_PX / 2
        if moving.sum() < LEAST_PATCHES:
            return None
        patches = fit_patches(glimpse, guess)
        along, found = (patches.streaks * guess).sum(axis=1), np.hypot(*patches.streaks.T)
        good = patches.found & moving & (found > LEAST_STREAK_PX)
        good &= np.abs(along) > LEAST_COSINE * found * lengths
        if good.sum() < LEAST_PATCHES:
            return None
        vectors = patches.streaks * (np.sign(along) * good)[:, None]
        sweep, error = _sweep(glimpse, replace(patches, streaks=vectors), good)

        # A streak also holds the spread of its patch's rows, and lacks the RS view's own blur.
        rig = glimpse.measurement.rig
        rs_blur = min(rig.rs.exposure * abs(sweep) / glimpse.measurement.readout, 0.7)
        spread = min(abs(sweep), 4) * kernels.SIDE / glimpse.size[1]
        overstated = float(np.sqrt(1 + spread**2 - rs_blur**2))
        return cls(vectors / overstated, sweep * overstated, error / max(abs(sweep), 1e-6))

    def along(self, travel: Travel) -> Streaks:
        """With the sign that agrees with a travel."""
        sign = 1 if (self.vectors * travel.moved).sum() >= 0 else -1
        return Streaks(sign * self.vectors, sign * self.sweep, self.error)


def exposure_by_travel(travel: Travel, *ends: Streaks) -> tuple[float, float] | None:
    """Seconds, and the error as a share, from the streaks at one or both ends of a travel."""
    good = travel.found & np.all([end.vectors.any(axis=1) for end in ends], axis=0)
    if good.sum() < LEAST_PATCHES:
        return None
    as_complex = np.array([1, 1j])
    ratios = [
        (end.vectors[good] @ as_complex) / (travel.moved[good] @ as_complex + 1e-9) for end in ends
    ]
    # On a curve, the travel is a chord, and a streak's angle to it is half the curve's.
    turns = [median(np.angle(each)) for each in ratios]
    shares = [
        median(np.abs(each)) * np.sinc(turn / np.pi)
        for each, turn in zip(ratios, turns, strict=True)
    ]
    change = (max(shares) - min(shares)) / sum(shares) if len(ends) > 1 else 0.7
    error = SMOOTH_ERROR + ROUGH_ERROR * (change**2 + max(np.abs(turns)) ** 2 / 2)
    return float(travel.interval * sum(shares) / len(shares)), float(error)


def _sweep(glimpse: Glimpse, patches: Patches, good: np.ndarray) -> tuple[float, float]:
    """Fit the offsets with an alignment and each row's time. Returns the sweep and its error."""
    centres, offsets, streaks = glimpse.centres[good], patches.offsets[good], patches.streaks[good]
    x, y = (centres - glimpse.size / 2).T
    rows = glimpse.rs_rows(centres + offsets) - 0.5
    one, zero = np.ones_like(x), np.zeros_like(x)
    alignment = np.array([[one, zero, -y, x, y], [zero, one, x, y, zero]]).transpose(2, 0, 1)
    design = np.dstack([alignment, streaks, streaks * rows[:, None]])

    floor = OFFSET_FLOOR_PX**2 + STREAK_FLOOR**2 * np.square(streaks).sum(axis=1)
    covariance = patches.covariance[good]
    covariance = covariance[:, :2, :2] + covariance[:, 2:, 2:] * np.square(rows)[:, None, None]
    covariance += floor[:, None, None] * np.eye(2)
    covariance[:, 0, 0] += PARALLAX_PX**2 * (glimpse.measurement.rig.stereo is not None)
    fit = robust_fit(design, offsets, covariance, PRIOR)
    return float(fit.values[-1]), float(fit.errors[-1])
