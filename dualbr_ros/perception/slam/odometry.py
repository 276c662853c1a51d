"""A pose that never jumps: the sum of the steps between frames (REP 105's `odom`)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from dualbr_ros.perception.slam.geometry import stretched


class Twist(NamedTuple):
    """The mean motion since the last pose, in the camera's axes."""

    rates: np.ndarray  # three lengths a second, then three radians a second
    covariance: np.ndarray  # 6×6


class Odometry:
    """Takes steps and covariances in the map's unit, which is `per_unit` of its own."""

    def __init__(self, odom_from_camera: np.ndarray, per_unit: float) -> None:
        self.odom_from_camera, self.per_unit = odom_from_camera, per_unit
        self._rates: np.ndarray | None = None
        self._elapsed_s = 0.0

    def restart(self, odom_from_camera: np.ndarray) -> None:
        """Go on from this pose, as the unit has changed."""
        self.odom_from_camera, self._rates = odom_from_camera, None

    def advance(self, last_from_camera: np.ndarray, elapsed_s: float) -> None:
        step = stretched(last_from_camera, self.per_unit)
        self.odom_from_camera = self.odom_from_camera @ step
        self._rates, self._elapsed_s = None, elapsed_s
        if elapsed_s > 0:
            turn = Rotation.from_matrix(step[:3, :3])
            shift = (turn.inv().apply(step[:3, 3]) + step[:3, 3]) / 2  # in the axes halfway
            self._rates = np.concatenate([shift, turn.as_rotvec()]) / elapsed_s

    def covariance(self, in_camera: np.ndarray) -> np.ndarray:
        """A pose's covariance, turned into the axes of `odom`."""
        return self._converted(in_camera, self.odom_from_camera[:3, :3])

    def twist(self, in_camera: np.ndarray) -> Twist | None:
        """None for the first pose, and where the stamps step back."""
        if self._rates is None:
            return None
        return Twist(self._rates, 2 * self._converted(in_camera, np.eye(3)) / self._elapsed_s**2)

    def _converted(self, covariance: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        change = np.kron(np.diag([self.per_unit, 1]), rotation)
        return change @ covariance @ change.T
