"""Depth from where two cameras with known poses see the same points.

A pixel x of the first view, at inverse depth ρ, lies at H·x + ρ·e in the second. H is the
homography of the turn between them, and e is the epipole.
"""

import math
from typing import NamedTuple

import numpy as np

from dualbr_ros.compiled import jit
from dualbr_ros.perception.flow import OUTSIDE

MIN_DEPTH_RATIO = 0.1  # of the second view's depth to the first's; keeps quotients finite

Vector = tuple[float, float, float]


class Sighting(NamedTuple):
    """What one other view says of each pixel."""

    inverse: np.ndarray  # the inverse depth that fits best
    gain_px: np.ndarray  # how far the point moves in that view for each unit of inverse depth
    off_line_px: np.ndarray  # how far the match is from where any depth would put it


class Baseline:
    """Two pinhole views. Its methods take fields of positions, and H×W float32 inverse depths."""

    def __init__(self, intrinsics: np.ndarray, second_from_first: np.ndarray) -> None:
        rotation, translation = second_from_first[:3, :3], second_from_first[:3, 3]
        self.length = float(np.linalg.norm(translation))
        self.homography = intrinsics @ rotation @ np.linalg.inv(intrinsics)
        self._epipole = tuple((intrinsics @ translation).tolist())

    def predict(self, inverse: np.ndarray, stride: int = 1) -> np.ndarray:
        """Where every `stride`-th pixel of the first view is in the second."""
        positions = np.empty((*inverse.shape, 2), np.float32)
        _predict(self.homography, self._epipole, inverse, stride, positions)
        return positions

    def bring_back(self, inverse: np.ndarray) -> np.ndarray:
        """The inverse depth in the first view of pixels that have this one in the second."""
        rows, columns = (np.arange(side, dtype=np.float32) for side in inverse.shape)
        across, down, offset = self.homography[2].tolist()
        ahead = across * columns + (down * rows + offset)[:, None]
        ratio = np.maximum(1 - inverse * self._epipole[2], np.float32(MIN_DEPTH_RATIO))
        return inverse * ahead / ratio

    def triangulate(self, positions: np.ndarray, stride: int = 1) -> Sighting:
        """The depth of every `stride`-th pixel, found at these positions in the second view."""
        found = np.empty((3, *positions.shape[:2]), np.float32)
        _triangulate(self.homography, self._epipole, positions, stride, found)
        return Sighting(*found)


@jit(error_model="numpy", inline="always")
def project(far: Vector, epipole: Vector, inverse: float) -> tuple[float, float]:
    """Where a pixel is in the second view, given `far`, which is H·x."""
    w = far[2] + inverse * epipole[2]
    if w < 1e-6:
        return OUTSIDE, OUTSIDE
    return (far[0] + inverse * epipole[0]) / w, (far[1] + inverse * epipole[1]) / w


@jit(error_model="numpy", inline="always")
def intersect(far: Vector, epipole: Vector, x: float, y: float) -> Vector:
    """The `Sighting` of one pixel that was found at (x, y)."""
    along_x, along_y = epipole[0] - x * epipole[2], epipole[1] - y * epipole[2]
    rest_x, rest_y = x * far[2] - far[0], y * far[2] - far[1]
    length = math.sqrt(along_x**2 + along_y**2) + 1e-12
    inverse = (along_x * rest_x + along_y * rest_y) / length**2
    ratio = max(far[2] + inverse * epipole[2], MIN_DEPTH_RATIO)
    return inverse, length / ratio, abs(along_x * rest_y - along_y * rest_x) / (length * ratio)


@jit(inline="always")
def _lift(h: np.ndarray, x: int, y: int) -> Vector:
    return (
        h[0, 0] * x + h[0, 1] * y + h[0, 2],
        h[1, 0] * x + h[1, 1] * y + h[1, 2],
        h[2, 0] * x + h[2, 1] * y + h[2, 2],
    )


@jit(error_model="numpy")
def _predict(
    homography: np.ndarray, epipole: Vector, inverse: np.ndarray, stride: int, out: np.ndarray
) -> None:
    for y in range(inverse.shape[0]):
        for x in range(inverse.shape[1]):
            far = _lift(homography, x * stride, y * stride)
            out[y, x, 0], out[y, x, 1] = project(far, epipole, inverse[y, x])


@jit(error_model="numpy")
def _triangulate(
    homography: np.ndarray, epipole: Vector, positions: np.ndarray, stride: int, out: np.ndarray
) -> None:
    for y in range(positions.shape[0]):
        for x in range(positions.shape[1]):
            far = _lift(homography, x * stride, y * stride)
            found = intersect(far, epipole, positions[y, x, 0], positions[y, x, 1])
            out[0, y, x], out[1, y, x], out[2, y, x] = found
