"""Motion blur that is constant in each block of an image."""

from __future__ import annotations

import cv2
import numpy as np

from dualbr_ros.reconstruct.deconvolve import loops
from dualbr_ros.reconstruct.deconvolve.loops import BLOCK_HEIGHT, BLOCK_WIDTH


def blocks(height: int, width: int) -> tuple[int, int]:
    """The rows and columns of blocks that cover an image."""
    return -(-height // BLOCK_HEIGHT), -(-width // BLOCK_WIDTH)


class Blur:
    """A weighted sum of shifted copies of a plane."""

    def __init__(self, shifts: np.ndarray, weights: np.ndarray) -> None:
        """rows×columns×T×2 whole pixels, x then y, and their weights. `FUSED` divides T."""
        rows, columns = shifts.shape[:2]
        self._size = rows * BLOCK_HEIGHT, columns * BLOCK_WIDTH
        self._reach = reach = int(np.abs(shifts).max())
        stride = self._size[1] + 2 * reach
        top, left = np.ogrid[: self._size[0] : BLOCK_HEIGHT, : self._size[1] : BLOCK_WIDTH]
        corners = ((top + reach) * stride + left + reach)[..., None]
        steps = shifts.astype(np.int64) @ (1, stride)
        self._taps, self._mirrored_taps = corners + steps, corners - steps
        self._weights = np.ascontiguousarray(weights, np.float32)

    @classmethod
    def straight(cls, travel: np.ndarray) -> Blur:
        """Of even motion by rows×columns×2 pixels, centred on each pixel.

        It steps by whole pixels along the nearer axis. Across that it interpolates cubically, since
        a blur that linear interpolation adds would be removed too, and leave jagged lines.
        """
        steep = np.abs(travel[..., 1:]) > np.abs(travel[..., :1])
        along, across = np.split(np.where(steep, travel[..., ::-1], travel), 2, axis=-1)
        length = np.abs(along).clip(min=1)
        reach = int(np.ceil(length.max() / 2 - 0.5))
        major = np.arange(-reach, reach + 1)
        covered = (length / 2 + 0.5 - np.abs(major)).clip(0, 1) / length
        line = (major * np.copysign(1, along) * across / length)[..., None]
        minor = np.floor(line) + np.arange(-1, 3)
        weights = covered[..., None] * _catmull_rom(np.abs(minor - line))
        shifts = np.stack(np.broadcast_arrays(major[:, None], minor), axis=-1)
        shifts = np.where(steep[..., None, None], shifts[..., ::-1], shifts)
        return cls(shifts.reshape(*travel.shape[:2], -1, 2), weights.reshape(*travel.shape[:2], -1))

    @classmethod
    def along(cls, path: np.ndarray) -> Blur:
        """Of a stay of equal length at each of rows×columns×T×2 shifts, to the nearest pixel."""
        return cls(path.round(), np.full(path.shape[:3], 1 / path.shape[2]))

    def __call__(self, plane: np.ndarray) -> np.ndarray:
        """A float32 plane of whole blocks, blurred. Its border is repeated."""
        return self._sum(plane, self._taps, cv2.BORDER_REPLICATE)

    def adjoint(self, plane: np.ndarray) -> np.ndarray:
        """Give each blurred pixel back to those that it was made of."""
        return self._sum(plane, self._mirrored_taps, cv2.BORDER_CONSTANT)

    def _sum(self, plane: np.ndarray, taps: np.ndarray, border: int) -> np.ndarray:
        reach, result = self._reach, np.empty(self._size, np.float32)
        padded = cv2.copyMakeBorder(plane, reach, reach, reach, reach, border)
        loops.correlate(padded.ravel(), padded.shape[1], taps, self._weights, result)
        return result


def _catmull_rom(distance: np.ndarray) -> np.ndarray:
    near = (1.5 * distance - 2.5) * distance**2 + 1
    return np.where(distance < 1, near, -0.5 * (distance - 1) * (distance - 2) ** 2)
