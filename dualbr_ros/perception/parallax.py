"""Depth from where two cameras with known poses see the same points."""

from typing import NamedTuple

import numpy as np

from dualbr_ros.perception import flow


class Sighting(NamedTuple):
    """What one other view says of each pixel."""

    inverse: np.ndarray  # the inverse depth that fits best
    gain_px: np.ndarray  # how far the point moves in that view for each unit of inverse depth
    off_line_px: np.ndarray  # how far the match is from where any depth would put it


class Baseline:
    """Two pinhole views. A pixel x at inverse depth ρ lies at H·x + ρ·e in the second."""

    def __init__(self, intrinsics: np.ndarray, second_from_first: np.ndarray) -> None:
        rotation, translation = second_from_first[:3, :3], second_from_first[:3, 3]
        self.length = float(np.linalg.norm(translation))
        self.homography = intrinsics @ rotation @ np.linalg.inv(intrinsics)
        self._epipole = (intrinsics @ translation).tolist()

    def predict(self, pixels: np.ndarray, inverse: np.ndarray | float) -> np.ndarray:
        """Where these pixels of the first view are in the second, at this inverse depth."""
        shift = np.multiply.outer(inverse, self._epipole, dtype=pixels.dtype)
        return flow.flatten(flow.lift(self.homography, pixels) + shift)

    def bring_back(self, pixels: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """The inverse depth in the first view of pixels that have this one in the second."""
        ahead = flow.lift(self.homography[2:], pixels)
        return inverse * ahead / np.maximum(1 - inverse * self._epipole[2], np.float32(0.1))

    def triangulate(self, pixels: np.ndarray, positions: np.ndarray) -> Sighting:
        """The depth of pixels that were found at these positions in the second view."""
        far, (ex, ey, ez) = flow.lift(self.homography, pixels), self._epipole
        x, y = positions[..., 0], positions[..., 1]
        along_x, along_y = ex - x * ez, ey - y * ez
        rest_x, rest_y = x * far[..., 2] - far[..., 0], y * far[..., 2] - far[..., 1]
        length = np.sqrt(along_x**2 + along_y**2) + np.float32(1e-12)
        inverse = (along_x * rest_x + along_y * rest_y) / length / length
        scale = np.maximum(far[..., 2] + inverse * ez, np.float32(0.1))
        off_line = np.abs(along_x * rest_y - along_y * rest_x) / length
        return Sighting(inverse, length / scale, off_line / scale)
