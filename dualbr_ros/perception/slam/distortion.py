"""What a calibration has left of the lens's radial distortion, learnt while mapping.

One camera cannot tell a little distortion from a change of scale: 3 pixels at the image's edge
shrink the map by a fifth in a quarter turn.
"""

from dataclasses import dataclass

import numpy as np

from dualbr_ros.perception.slam import bundle, reprojection
from dualbr_ros.perception.slam.features import radial_shift
from dualbr_ros.perception.slam.map import Keyframe, Map

# Information is in pixels² for a coefficient of 1.
PRIOR_INFORMATION = 1e4
MIN_INFORMATION = 5e3  # a straight drive gives less, and what it gives is biased
ENOUGH_INFORMATION = 1e6
NEW_SHARE = 0.3  # of a window's information: the rest was in the windows before
MAX_COEFFICIENT = 0.05


@dataclass
class ResidualDistortion:
    """A recursive estimate of k₁."""

    coefficient: float = 0.0
    information: float = PRIOR_INFORMATION

    def update(self, map_: Map, window: list[Keyframe], focal_px: float) -> None:
        """Learn from a window of keyframes, and correct their rays."""
        self._correct(window)
        if self.information >= ENOUGH_INFORMATION or len(window) < 3:
            return
        problem = bundle.Bundle.of(map_, window, len(window) - 1)
        information, gradient = reprojection.marginalise(
            problem.poses, problem.points, problem.seen, radial_shift(problem.seen.rays), focal_px
        )
        if information >= MIN_INFORMATION:
            better = self.coefficient - gradient / (information + self.information)
            self.coefficient = float(np.clip(better, -MAX_COEFFICIENT, MAX_COEFFICIENT))
            self.information += NEW_SHARE * information
            self._correct(window)

    def _correct(self, window: list[Keyframe]) -> None:
        for keyframe in window:
            keyframe.features = keyframe.features.corrected(self.coefficient)
