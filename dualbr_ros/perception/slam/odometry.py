"""A pose that never jumps: the sum of the steps between frames (REP 105's `odom`)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from dualbr_ros.perception.slam.geometry import stretched

MAX_SPEED_GAIN = 3.0  # from one step to the next,
MAX_SPEED_JUMP = 1.0  # and this many depths of the scene a second on top
MIN_STEP_S = 0.05  # a shorter step is judged as if it had taken this long


class Twist(NamedTuple):
    """The mean motion since the last pose, in the camera's axes."""

    rates: np.ndarray  # three lengths a second, then three radians a second
    covariance: np.ndarray  # 6×6


class Odometry:
    """Takes steps and covariances in the map's unit, which is `per_unit` of its own.

    It stands still for a step that was not seen, which `map` → `odom` then makes up for.
    """

    def __init__(self) -> None:
        self.odom_from_camera, self.per_unit = np.eye(4), 1.0
        self.epoch = 0  # counts the breaks, across which its poses say nothing of the motion
        self._rates: np.ndarray | None = None
        self._elapsed_s, self._speed = 0.0, np.inf

    def restart(self, odom_from_camera: np.ndarray) -> None:
        """Go on from this pose, in a frame of another name."""
        self.odom_from_camera = odom_from_camera
        self.skip()

    def skip(self) -> None:
        self._rates = None
        self.epoch += 1

    def advance(self, last_from_camera: np.ndarray, elapsed_s: float, depth: float) -> None:
        """Add a step, unless it is a leap to another view of a scene this deep."""
        before = self._speed
        self._speed = np.linalg.norm(last_from_camera[:3, 3]) / depth / max(elapsed_s, MIN_STEP_S)
        if self._speed > MAX_SPEED_GAIN * before + MAX_SPEED_JUMP:
            self._speed = MAX_SPEED_GAIN * before + MAX_SPEED_JUMP
            self.skip()
            return
        step = stretched(last_from_camera, self.per_unit)
        self.odom_from_camera = self.odom_from_camera @ step
        self._rates, self._elapsed_s = None, elapsed_s
        if elapsed_s > 0:
            turn = Rotation.from_matrix(step[:3, :3])
            shift = (turn.inv().apply(step[:3, 3]) + step[:3, 3]) / 2  # in the axes halfway
            self._rates = np.concatenate([shift, turn.as_rotvec()]) / elapsed_s

    def travel(self, elapsed_s: float) -> np.ndarray:
        """The shift in this time at the last speed, in the camera's axes and the map's unit."""
        return np.zeros(3) if self._rates is None else self._rates[:3] * elapsed_s / self.per_unit

    def covariance(self, in_camera: np.ndarray) -> np.ndarray:
        """A pose's covariance, turned into the axes of `odom`."""
        return self._converted(in_camera, self.odom_from_camera[:3, :3])

    def twist(self, in_camera: np.ndarray) -> Twist | None:
        """None for the first pose of an epoch, and where the stamps step back."""
        if self._rates is None:
            return None
        return Twist(self._rates, 2 * self._converted(in_camera, np.eye(3)) / self._elapsed_s**2)

    def _converted(self, covariance: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        change = np.zeros((6, 6))
        change[:3, :3], change[3:, 3:] = self.per_unit * rotation, rotation
        return change @ covariance @ change.T
