"""How a shake bends the RS view, which shows the gyro's timing to a fraction of a millisecond."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualbr_ros.reconstruct.checks import kernels
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.patches import fit_patches
from dualbr_ros.reconstruct.checks.robust import Fit, robust_fit
from dualbr_ros.reconstruct.checks.timing import PARALLAX_PX
from dualbr_ros.reconstruct.gyro.optics import at_points
from dualbr_ros.reconstruct.measurement import GyroPrior

LEAST_PATCHES = 12  # twice the unknowns of the plane
OFFSET_PX = 0.05  # the least σ of a patch's
FREE = 100.0  # σ of an unknown that is left to the fit


@dataclass(frozen=True)
class Wobble:
    """The offsets of N patches, of which a plane accounts for the alignment and a steady motion."""

    offsets: np.ndarray  # N×2 pixels
    covariance: np.ndarray  # N×2×2
    plane: np.ndarray  # N×2×6
    times: np.ndarray  # N×rows: of each patch's rows, from 0 to 1 along a prior's table of shake
    size: np.ndarray  # the image's width and height in those pixels

    @classmethod
    def of(cls, glimpse: Glimpse, prior: GyroPrior) -> Wobble | None:
        """The prior only starts the fit. None if too few patches are found."""
        size, centres, rig = glimpse.size, glimpse.centres, glimpse.measurement.rig
        patches = fit_patches(glimpse, at_points(prior.velocity, centres / size) * size)
        good = patches.found
        if good.sum() < LEAST_PATCHES:
            return None
        noise = np.diag([OFFSET_PX**2 + PARALLAX_PX**2 * (rig.stereo is not None), OFFSET_PX**2])
        plane = np.c_[np.ones(len(centres)), centres / size - 0.5]
        rows = glimpse.rs_rows(centres + patches.offsets)[good, None]
        rows = rows + (np.arange(kernels.SIDE) + 0.5 - kernels.RADIUS) / size[1]
        scan = rig.scan(glimpse.rs_height)
        times = (scan.top + scan.sweep * rows - scan.span[0]) / (scan.span[1] - scan.span[0])
        covariance = patches.covariance[good, :2, :2] + noise
        return cls(
            patches.offsets[good], covariance, np.kron(np.eye(2), plane[good, None]), times, size
        )

    def share_of(self, prior: GyroPrior) -> tuple[float, float]:
        """How much of a prior's shake is there, where 1 is all, and the standard error of that."""
        fit = self._fit(np.dstack([self.plane, self._predicted(prior)]), self.offsets)
        return float(fit.values[-1]), float(fit.errors[-1])

    def cost_of(self, prior: GyroPrior) -> float:
        """The negative log-likelihood of a prior's shake."""
        return self._fit(self.plane, self.offsets - self._predicted(prior)).cost

    def _predicted(self, prior: GyroPrior) -> np.ndarray:
        knots = np.linspace(0, 1, prior.shake.shape[1])
        means = [np.interp(self.times, knots, axis).mean(axis=1) for axis in prior.shake]
        return np.stack(means, axis=1) * self.size

    def _fit(self, design: np.ndarray, target: np.ndarray) -> Fit:
        return robust_fit(design, target, self.covariance, np.full(design.shape[2], FREE))
