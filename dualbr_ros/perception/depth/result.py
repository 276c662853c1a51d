"""What every depth back end gives."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow
from dualbr_ros.perception.pinhole import check_size


@dataclass(frozen=True)
class DepthMap:
    """How near each pixel of an image is."""

    inverse: np.ndarray  # H×W float32, 1 / depth along the optical axis; NaN where unknown
    metric: bool  # whether depth is in metres; otherwise its scale is arbitrary

    @property
    def depth(self) -> np.ndarray:
        """H×W float32 depth, NaN where it is unknown or too far to tell."""
        return 1 / np.where(self.inverse > 0, self.inverse, np.float32(np.nan))

    def points(
        self, image: np.ndarray, lens: Lens, stride: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """N×3 points in the optical frame, of every `stride`-th known pixel, and their BGR."""
        check_size(image, lens)
        some = np.s_[::stride, ::stride]
        points = _rays(lens, stride) * self.depth[some][..., None]
        known = np.isfinite(points).all(axis=2)
        return points[known], flow.colour(image)[some][known]


@lru_cache(maxsize=1)
def _rays(lens: Lens, stride: int) -> np.ndarray:
    rays = lens.normalise(flow.grid(lens.size[::-1])[::stride, ::stride])
    return np.dstack([rays, np.ones(rays.shape[:2])]).astype(np.float32)
