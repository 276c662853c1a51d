"""What the smoother remembers of the states that have left it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.inertial import OWN, SHARED, NavState
from dualbr_ros.perception.slam.reprojection import Normal

ANY = 1e3  # the σ of what nothing is known of


class MarginalPrior(NamedTuple):
    """A Gaussian on one state and the calibration, about the values that they once had."""

    motion: NavState
    shared: np.ndarray
    hessian: np.ndarray
    gradient: np.ndarray

    def at(self, motion: NavState, shared: np.ndarray) -> Normal:
        moved = np.linalg.solve(self.motion.world_from_camera, motion.world_from_camera)
        others = motion.velocity - self.motion.velocity, shared - self.shared
        change = np.concatenate([moved[:3, 3], geometry.rotation_vector(moved), *others])
        gradient = self.gradient + self.hessian @ change
        return Normal(change @ (self.gradient + gradient), self.hessian, gradient)

    def passed_on(
        self, old: NavState, new: NavState, shared: np.ndarray, seen: Normal, link: Normal | None
    ) -> MarginalPrior:
        """The prior on the next state, by marginalising this one with its two terms."""
        size = 2 * OWN + SHARED
        hessian, gradient = np.eye(size) / ANY**2, np.zeros(size)
        terms = (np.r_[:OWN, 2 * OWN : size], self.at(old, shared)), (np.arange(6), seen)
        for at, term in (*terms, (np.arange(size), link)):
            if term:
                hessian[at[:, None], at] += term.hessian
                gradient[at] += term.gradient
        gain = np.linalg.solve(hessian[:OWN, :OWN], hessian[:OWN, OWN:]).T
        hessian = hessian[OWN:, OWN:] - gain @ hessian[:OWN, OWN:]
        return MarginalPrior(new, shared.copy(), hessian, gradient[OWN:] - gain @ gradient[:OWN])

    def widened(self, variances: np.ndarray) -> MarginalPrior:
        """The prior after a random walk of the calibration."""
        fading = np.linalg.inv(np.eye(OWN + SHARED) + self.hessian * np.pad(variances, (OWN, 0)))
        hessian = fading @ self.hessian
        return self._replace(hessian=(hessian + hessian.T) / 2, gradient=fading @ self.gradient)
