"""Depth from where two cameras with known poses see the same points.

A pixel x of the first view, at inverse depth ρ, lies at H·x + ρ·e in the second. H is the
homography of the rotation between them, and e is the epipole.
"""

import math
from typing import NamedTuple

import numpy as np

from dualbr_ros.compiled import jit
from dualbr_ros.perception.flow import OUTSIDE

MIN_DEPTH_RATIO = 0.1  # of the second view's depth to the first's; keeps quotients finite


class Triangulation(NamedTuple):
    """What one other view says of each pixel's depth."""

    inverse: np.ndarray  # the inverse depth that fits best
    gain_px: np.ndarray  # how far the point moves in that view for each unit of inverse depth
    off_line_px: np.ndarray  # how far the match is from where any depth would put it


class EpipolarGeometry:
    """Two pinhole views. Its methods take fields of positions, and H×W float32 inverse depths."""

    def __init__(self, intrinsics: np.ndarray, second_from_first: np.ndarray) -> None:
        rotation, translation = second_from_first[:3, :3], second_from_first[:3, 3]
        self.baseline = float(np.linalg.norm(translation))
        self.homography = intrinsics @ rotation @ np.linalg.inv(intrinsics)
        columns = np.column_stack([self.homography, intrinsics @ translation])
        self._rows = tuple(map(tuple, columns.tolist()))  # which the kernels keep in registers

    def predict(self, inverse: np.ndarray) -> np.ndarray:
        """Where each pixel of the first view is in the second."""
        return np.asarray(_predict(*self._rows, inverse))

    def bring_back(self, inverse: np.ndarray) -> np.ndarray:
        """The inverse depth in the first view of pixels that have this one in the second."""
        rows, columns = (np.arange(side, dtype=np.float32) for side in inverse.shape)
        across, down, offset, forward = self._rows[2]
        ahead = across * columns + (down * rows + offset)[:, None]
        return inverse * ahead / np.maximum(1 - inverse * forward, np.float32(MIN_DEPTH_RATIO))

    def triangulate(self, positions: np.ndarray) -> Triangulation:
        """The depth of each pixel, found at these positions in the second view."""
        return Triangulation(*_triangulate(*self._rows, positions))


_Row = tuple[float, float, float, float]  # of [H e]


@jit(error_model="numpy")
def _predict(a: _Row, b: _Row, c: _Row, inverse: np.ndarray) -> np.ndarray:
    out = np.empty((*inverse.shape, 2), np.float32)
    for y in range(inverse.shape[0]):
        for x in range(inverse.shape[1]):
            rho = inverse[y, x]
            w = _dot(c, x, y, rho)
            out[y, x, 0] = _dot(a, x, y, rho) / w if w > 1e-6 else OUTSIDE
            out[y, x, 1] = _dot(b, x, y, rho) / w if w > 1e-6 else OUTSIDE
    return out


@jit(error_model="numpy")
def _triangulate(a: _Row, b: _Row, c: _Row, positions: np.ndarray) -> np.ndarray:
    out = np.empty((3, *positions.shape[:2]), np.float32)
    for y in range(positions.shape[0]):
        for x in range(positions.shape[1]):
            u, v, w = positions[y, x, 0], positions[y, x, 1], _dot(c, x, y, 0.0)
            along_u, along_v = a[3] - u * c[3], b[3] - v * c[3]
            rest_u, rest_v = u * w - _dot(a, x, y, 0.0), v * w - _dot(b, x, y, 0.0)
            length = math.sqrt(along_u**2 + along_v**2) + 1e-12
            inverse = (along_u * rest_u + along_v * rest_v) / length**2
            ratio = max(w + inverse * c[3], MIN_DEPTH_RATIO)
            out[0, y, x], out[1, y, x] = inverse, length / ratio
            out[2, y, x] = abs(along_u * rest_v - along_v * rest_u) / (length * ratio)
    return out


@jit(inline="always")
def _dot(row: _Row, x: int, y: int, inverse: float) -> float:
    return row[0] * x + row[1] * y + row[2] + row[3] * inverse
