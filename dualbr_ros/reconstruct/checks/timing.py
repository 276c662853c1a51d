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

import math
from dataclasses import dataclass, replace

import numpy as np

from dualbr_ros.reconstruct.checks import kernels
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.patches import fit_patches
from dualbr_ros.reconstruct.checks.robust import Fit, median, robust_fit
from dualbr_ros.reconstruct.checks.travel import LEAST_PATCHES, Travel

LEAST_STREAK_PX = 1.4  # of the median; a shorter one cannot be told from a soft lens
LEAST_COSINE = 0.3  # between a streak and its travel; below this, the motion turned too sharply
HEAD_START = 0.75  # of the expected streak; the fit lengthens one more readily than it shortens one
LEAST_SKEW_PX = 3.0  # from top to bottom, for the skew to show the streaks' direction
OFFSET_FLOOR_PX, STREAK_FLOOR = 0.04, 0.03  # what a patch's fit does not know that it lacks
# The σ of the views' shift in pixels, turn, zoom and shear, and of the middle row's time and the
# sweep in exposures.
PRIOR = np.array([5.0, 5.0, 0.02, 0.02, 0.0015, 3.0, 100.0])
WOBBLE_PX = 1.0  # σ of a shake, before it is seen
PARALLAX_PX = 30.0  # σ of a patch's, so that offsets along a baseline count for nothing
PARALLAX_CHANGE_PX = 0.5  # σ from one pair to the next, as other things come into a patch
# An exposure by travel is this far off in smooth motion, and more by the square of the change in
# velocity, which one end alone does not show.
SMOOTH_ERROR, ROUGH_ERROR, UNKNOWN_CHANGE = 0.05, 0.3, 0.7
FEW_ERROR = 0.8  # from the fewest patches, which may each hold a moving thing and a still one
SMEAR_PX = 0.5, 1.5  # that passes for a streak: through a beam splitter, and with parallax


@dataclass(frozen=True)
class Streaks:
    """One pair's blur, and the skew that goes with it. Both may have the wrong sign, together."""

    vectors: np.ndarray  # N×2 pixels; 0 for a patch without a clear one
    offsets: np.ndarray  # N×2 pixels
    covariance: np.ndarray  # N×2×2, of an offset about what its streak predicts
    rows: np.ndarray  # N: of the RS sensor, from −½ at its top to ½
    rs_height: int
    stereo: bool
    sweep: float = 0.0  # as in `Scan`
    error: float = 0.0  # the sweep's standard error, as a share of it
    shake: float = 0.0  # how far the offsets stray from a straight skew, as a share of it

    @classmethod
    def of(cls, glimpse: Glimpse, guess: np.ndarray) -> Streaks | None:
        """Measure from N×2 rough streaks, whose signs are kept. None if too little moves."""
        moving = np.hypot(*guess.T) > LEAST_STREAK_PX / 3
        if moving.sum() < LEAST_PATCHES:
            return None
        patches = fit_patches(glimpse, HEAD_START * _along_skew(glimpse, guess))
        along, lengths = (patches.streaks * guess).sum(axis=1), np.hypot(*patches.streaks.T)
        good = patches.found & moving & (lengths > LEAST_STREAK_PX / 3)
        good &= np.abs(along) > LEAST_COSINE * lengths * np.hypot(*guess.T)
        if good.sum() < LEAST_PATCHES or median(lengths[good]) < LEAST_STREAK_PX:
            return None
        rows = glimpse.rs_rows(glimpse.centres + patches.offsets) - 0.5
        floor = OFFSET_FLOOR_PX**2 + (STREAK_FLOOR * lengths[:, None, None]) ** 2
        covariance = patches.covariance[:, 2:, 2:] * rows[:, None, None] ** 2 + floor * np.eye(2)
        return cls(
            patches.streaks * (np.sign(along) * good)[:, None],
            patches.offsets,
            covariance + patches.covariance[:, :2, :2],
            rows,
            glimpse.rs_height,
            glimpse.measurement.rig.stereo is not None,
        )._with_sweep(glimpse)

    @property
    def good(self) -> np.ndarray:
        return np.asarray(self.vectors.any(axis=1))

    @property
    def length(self) -> float:
        """Of the median streak."""
        return median(np.hypot(*self.vectors[self.good].T))

    def along(self, travel: Travel) -> Streaks:
        """With the sign that agrees with a travel."""
        sign = 1 if (self.vectors * travel.moved).sum() >= 0 else -1
        return replace(self, vectors=sign * self.vectors, sweep=sign * self.sweep)

    @property
    def _by_time(self) -> np.ndarray:
        """The offsets' derivatives by the middle row's time and by the sweep: N×2×2."""
        return np.dstack([self.vectors, self.vectors * self.rows[:, None]])

    def _with_sweep(self, glimpse: Glimpse) -> Streaks:
        """Fit the offsets with an alignment and each row's time."""
        x, y = (glimpse.centres - glimpse.size / 2).T
        one, zero, good = np.ones_like(x), np.zeros_like(x), self.good
        alignment = np.array([[one, zero, -y, x, y], [zero, one, x, y, zero]]).transpose(2, 0, 1)
        design = np.dstack([alignment, self._by_time])[good]
        covariance = self.covariance[good] + np.diag([self.stereo * PARALLAX_PX**2, 0])
        fit = robust_fit(design, self.offsets[good], covariance, PRIOR)
        sweep = float(fit.values[-1])
        stated = glimpse.measurement.rig.scan(self.rs_height).sweep
        skew = self.length * max(abs(sweep), abs(stated) / 2) / 12**0.5  # root mean square
        left = self.offsets[good] - design @ fit.values
        shake = _wobble(self.rows[good], left, covariance) / skew

        # A streak also holds the spread of its patch's rows, and lacks the RS view's own blur.
        measurement = glimpse.measurement
        rs_blur = min(measurement.rig.rs.exposure * abs(sweep) / measurement.readout, 0.7)
        spread = min(abs(sweep), 4) * kernels.SIDE / glimpse.size[1]
        overstated = float(np.sqrt(1 + spread**2 - rs_blur**2))
        return replace(
            self,
            vectors=self.vectors / overstated,
            sweep=sweep * overstated,
            error=math.hypot(_error(fit), shake),
            shake=shake,
        )


def sharing_sweep(before: Streaks, now: Streaks) -> tuple[Streaks, Streaks]:
    """Two pairs in a row, with the sweep that the change between them shows, if that is clearer.

    The parallax of a floor looks like a skew, but it changes little from one pair to the next.
    """
    good = before.good & now.good
    if not now.stereo or good.sum() < LEAST_PATCHES:
        return before, now
    shift = np.broadcast_to(np.eye(2), now.covariance.shape)
    design = np.dstack([shift, now._by_time - before._by_time])
    covariance = before.covariance + now.covariance + np.diag([PARALLAX_CHANGE_PX**2, 0])
    change = now.offsets - before.offsets
    fit = robust_fit(design[good], change[good], covariance[good], PRIOR[[0, 1, -2, -1]])
    sweep, error = float(fit.values[-1]), math.hypot(_error(fit), before.shake, now.shake)
    if error > min(before.error, now.error):
        return before, now
    return replace(before, sweep=sweep, error=error), replace(now, sweep=sweep, error=error)


def exposure_by_travel(travel: Travel, *ends: Streaks) -> tuple[float, float]:
    """Seconds, and the error as a share, from the streaks at one or both ends of a travel."""
    shares, turns = zip(*(_share_of(travel, end) for end in ends), strict=True)
    change = (max(shares) - min(shares)) / sum(shares) if len(ends) > 1 else UNKNOWN_CHANGE
    error = SMOOTH_ERROR + ROUGH_ERROR * (change**2 + max(turns) ** 2 / 2)
    error += max(end.shake + (SMEAR_PX[end.stereo] / end.length) ** 2 for end in ends)
    error += FEW_ERROR * (LEAST_PATCHES / min(int(end.good.sum()) for end in ends)) ** 3
    return travel.interval * sum(shares) / len(shares), error


def _share_of(travel: Travel, end: Streaks) -> tuple[float, float]:
    """The typical streak's share of the path travelled, and its angle to the travel."""
    both = end.good & travel.found
    good = both if both.sum() >= LEAST_PATCHES else end.good
    ratios = _complex(end.vectors[good]) / (_complex(travel.moved[good]) + 1e-9)
    # On a curve, the travel is a chord, and a streak's angle to it is half the curve's.
    turn = min(abs(median(np.angle(ratios))), np.pi / 2)
    return median(np.abs(ratios)) * float(np.sinc(turn / np.pi)), turn


def _complex(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, 0] + 1j * vectors[:, 1]


def _along_skew(glimpse: Glimpse, guess: np.ndarray) -> np.ndarray:
    """Rough streaks, turned to a clear skew's direction. On a tight curve, the travel's is poor."""
    offsets, found = glimpse.rs_offsets
    if found.sum() < LEAST_PATCHES or glimpse.measurement.rig.stereo:
        return guess
    rows = glimpse.centres[found, 1] / glimpse.size[1]
    rows = rows - rows.mean()
    skew = complex(*rows @ offsets[found] / (rows @ rows + 1e-9))
    vectors = _complex(guess)
    mean = vectors.mean()
    if abs(skew) < LEAST_SKEW_PX or abs(mean) < vectors.std():
        return guess
    vectors *= np.exp(0.5j * np.angle((skew / mean) ** 2))  # by less than a right angle
    return np.c_[vectors.real, vectors.imag]


def _wobble(rows: np.ndarray, left: np.ndarray, covariance: np.ndarray) -> float:
    """The root mean square of the bend and the wave in what a skew leaves of N×2 offsets."""
    curves = np.linalg.qr(np.vander(rows, 4, increasing=True))[0][:, None, 2:] * len(rows) ** 0.5
    fit = robust_fit(np.kron(np.eye(2), curves), left, covariance, np.full(4, WOBBLE_PX))
    return math.sqrt((fit.values**2 - fit.errors**2).clip(0).sum())


def _error(fit: Fit) -> float:
    return float(fit.errors[-1] / max(abs(fit.values[-1]), 1e-6))
