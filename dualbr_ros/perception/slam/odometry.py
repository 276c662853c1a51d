"""A pose that never jumps: the sum of the steps between frames (REP 105's `odom`)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from dualbr_ros.perception.slam import geometry

MAX_SPEED_GAIN = 3.0  # from one step to the next,
MAX_SPEED_JUMP = 1.0  # and this many depths of the scene a second on top
MIN_STEP_S = 0.05  # a shorter step is judged as if it had taken this long
LEVELLING_S = 3.0  # the time constant with which it turns upright
TILT = np.array([0, 0, 0, 1.0, 1.0, 0])  # of a pose's six numbers in `odom`
# σ that is added while the view changes by one: a turn of a radian, or travel by the scene's depth.
DRIFT_TURN = 0.005  # rad
DRIFT_SHIFT = 0.008  # of the scene's depth


class Twist(NamedTuple):
    """The mean motion since the last pose, in the camera's axes."""

    rates: np.ndarray  # three lengths a second, then three radians a second
    covariance: np.ndarray  # 6×6


class Odometry:
    """Adds up steps and their covariances, in the map's unit, which is `per_unit` of its own.

    It stands still for a step that was not seen, which `map` → `odom` then makes up for.
    """

    def __init__(self) -> None:
        self.odom_from_camera, self.per_unit = np.eye(4), 1.0
        self.scale_sigma = 0.0  # of `per_unit`, as a share
        self.epoch = 0  # counts the breaks, across which its poses say nothing of the motion
        self._rates: np.ndarray | None = None
        self._elapsed_s, self._speed = 0.0, np.inf
        self._drift = np.zeros((6, 6))
        self._misscaled = np.zeros(3)  # how far one σ of the scale has moved it

    def restart(self, odom_from_camera: np.ndarray, tilt_sigma: float) -> None:
        """Go on from this pose, in a frame of another name."""
        self.odom_from_camera, self._drift = odom_from_camera, np.diag(TILT * tilt_sigma**2)
        self._misscaled = self.scale_sigma * odom_from_camera[:3, 3]
        self.skip()

    def skip(self) -> None:
        self._rates = None
        self.epoch += 1

    def advance(self, last_from_camera: np.ndarray, elapsed_s: float, depth: float) -> None:
        """Add a step, unless it is a leap to another view of a scene this deep."""
        before, travel = self._speed, np.linalg.norm(last_from_camera[:3, 3]) / depth
        self._speed = travel / max(elapsed_s, MIN_STEP_S)
        if self._speed > MAX_SPEED_GAIN * before + MAX_SPEED_JUMP:
            self._speed = MAX_SPEED_GAIN * before + MAX_SPEED_JUMP
            self.skip()
            return
        step = geometry.stretched(last_from_camera, self.per_unit)
        turn = Rotation.from_matrix(step[:3, :3])
        self._spread(self.odom_from_camera[:3, :3] @ step[:3, 3], travel + turn.magnitude(), depth)
        self.odom_from_camera = self.odom_from_camera @ step
        self._rates, self._elapsed_s = None, elapsed_s
        if elapsed_s > 0:
            shift = (turn.inv().apply(step[:3, 3]) + step[:3, 3]) / 2  # in the axes halfway
            self._rates = np.concatenate([shift, turn.as_rotvec()]) / elapsed_s

    def correct(self, tracked_from_adjusted: np.ndarray) -> None:
        """Take in what bundle adjustment has made of the last step. It is no part of the twist."""
        if self._rates is not None:
            step = geometry.stretched(tracked_from_adjusted, self.per_unit)
            self.odom_from_camera = self.odom_from_camera @ step

    def level(self, up: np.ndarray, sigma: float) -> None:
        """Turn a little towards having z up, which is this direction in the camera's axes."""
        if self._rates is not None:
            share = min(self._elapsed_s / LEVELLING_S, 1)
            turn = geometry.rigid(share * np.cross(self.odom_from_camera[2, :3], up), np.zeros(3))
            self.odom_from_camera, kept = self.odom_from_camera @ turn.T, 1 - share * TILT
            self._drift = np.outer(kept, kept) * self._drift + np.diag((1 - kept**2) * sigma**2)

    def travel(self, elapsed_s: float) -> np.ndarray:
        """The shift in this time at the last speed, in the camera's axes and the map's unit."""
        return np.zeros(3) if self._rates is None else self._rates[:3] * elapsed_s / self.per_unit

    def covariance(self, in_camera: np.ndarray) -> np.ndarray:
        """A pose's covariance in `odom`: its own given the map, the drift's and the scale's."""
        covariance = self._converted(in_camera, self.odom_from_camera[:3, :3]) + self._drift
        covariance[:3, :3] += np.outer(self._misscaled, self._misscaled)
        return np.asarray(covariance)

    def twist(self, in_camera: np.ndarray) -> Twist | None:
        """The last step's rates. None at the start of an epoch, and where stamps step back."""
        if self._rates is None:
            return None
        covariance = 2 * self._converted(in_camera, np.eye(3)) / self._elapsed_s**2
        covariance[:3, :3] += self.scale_sigma**2 * np.outer(self._rates[:3], self._rates[:3])
        return Twist(self._rates, covariance)

    def _spread(self, shift: np.ndarray, change: float, depth: float) -> None:
        swing = np.eye(6)
        swing[:3, 3:] = np.cross(shift, np.eye(3))  # an error of heading moves all that follows
        sigmas = np.repeat([DRIFT_SHIFT * depth * self.per_unit, DRIFT_TURN], 3)
        self._drift = swing @ self._drift @ swing.T + np.diag(sigmas**2 * change)
        self._misscaled = self._misscaled + self.scale_sigma * shift

    def _converted(self, covariance: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        change = np.kron(np.diag([self.per_unit, 1]), rotation)
        return change @ covariance @ change.T
