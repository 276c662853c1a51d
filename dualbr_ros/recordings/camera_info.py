"""A camera's calibration, as `sensor_msgs/CameraInfo` holds it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class CameraInfo:
    """The message without its header. Matrices are flat, row by row; zeros mean uncalibrated."""

    width: int
    height: int
    k: tuple[float, ...] = (0.0,) * 9
    r: tuple[float, ...] = (0.0,) * 9
    p: tuple[float, ...] = (0.0,) * 12
    distortion_model: str = ""
    d: tuple[float, ...] = ()
    binning: tuple[int, int] = (0, 0)
    roi: tuple[int, int, int, int, bool] = (0, 0, 0, 0, False)  # x, y, height, width, do_rectify

    @classmethod
    def pinhole(cls, width: int, height: int, intrinsics: np.ndarray) -> CameraInfo:
        """A camera with this 3×3 matrix and no distortion."""
        matrices = intrinsics, np.eye(3), np.hstack([intrinsics, np.zeros((3, 1))])
        k, r, p = (tuple(np.ravel(matrix).tolist()) for matrix in matrices)
        return cls(width, height, k, r, p, "plumb_bob", (0.0,) * 5)

    @classmethod
    def from_message(cls, message: Any) -> CameraInfo:
        """Read a message of rclpy or of `rosbags`."""
        k, r, p, d = (tuple(map(float, getattr(message, name))) for name in "krpd")
        roi = message.roi
        return cls(
            *(message.width, message.height, k, r, p, message.distortion_model, d),
            (message.binning_x, message.binning_y),
            (roi.x_offset, roi.y_offset, roi.height, roi.width, roi.do_rectify),
        )
