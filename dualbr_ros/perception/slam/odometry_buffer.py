"""A robot's own odometry: read at the instant of an image, and as a check on what SLAM believes."""

from collections import deque
from typing import NamedTuple

import numpy as np

from dualbr_ros.perception.slam.geometry import rigid, rotation_vector

KEPT = 2000  # ten seconds at 200 Hz
MAX_GAP_NS = 250_000_000  # between the two readings that are used
MAX_AHEAD_NS = 100_000_000  # an image may be this much newer than the last reading
MAX_SPEED_M_S = 70.0  # odometry that is faster has been reset
MIN_STEP_S = 0.01


class OdometryBuffer:
    """A robot's latest poses, which one thread may add while another asks."""

    def __init__(self) -> None:
        self._poses: deque[tuple[int, np.ndarray]] = deque(maxlen=KEPT)

    def add(self, stamp_ns: int, odom_from_base: np.ndarray) -> None:
        if self._poses and stamp_ns < self._poses[-1][0]:
            self._poses.clear()
        if not self._poses or stamp_ns > self._poses[-1][0]:
            self._poses.append((stamp_ns, odom_from_base))

    def of_camera(
        self, stamp_ns: int, base_from_camera: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        """For `Slam.track`: the camera's pose or, without its mounting, the base's position."""
        poses = self._poses.copy()
        if len(poses) < 2 or not poses[0][0] <= stamp_ns <= poses[-1][0] + MAX_AHEAD_NS:
            return {}
        while len(poses) > 2 and poses[-2][0] > stamp_ns:
            poses.pop()
        (before_ns, before), (after_ns, after) = poses[-2], poses[-1]
        if after_ns - before_ns > MAX_GAP_NS:
            return {}
        share = (stamp_ns - before_ns) / (after_ns - before_ns)
        step = np.linalg.solve(before, after)
        odom_from_base = before @ rigid(share * rotation_vector(step), share * step[:3, 3])
        if base_from_camera is None:
            return {"position_m": odom_from_base[:3, 3]}
        return {"odom_from_camera": odom_from_base @ base_from_camera}


class Reading(NamedTuple):
    """Where odometry has the camera. Only readings of one run can be compared."""

    run: int
    stamp_ns: int
    position_m: np.ndarray
    travelled_m: float
    odom_from_camera: np.ndarray | None  # if the camera's mount is known


def next_reading(
    last: Reading | None, stamp_ns: int, position_m: np.ndarray, odom_from_camera: np.ndarray | None
) -> Reading:
    """The reading after `last`: in a new run if the stamps step back or the position leaps."""
    if last is None:
        return Reading(0, stamp_ns, position_m, 0.0, odom_from_camera)
    step_m = np.linalg.norm(position_m - last.position_m)
    elapsed_s = (stamp_ns - last.stamp_ns) / 1e9
    broken = elapsed_s < 0 or step_m > MAX_SPEED_M_S * max(elapsed_s, MIN_STEP_S)
    travelled_m = last.travelled_m + float(step_m)
    return Reading(last.run + bool(broken), stamp_ns, position_m, travelled_m, odom_from_camera)


def step_between(then: Reading | None, now: Reading | None) -> np.ndarray | None:
    """The camera's `then_from_now` in metres, if the readings tell it."""
    if not (then and now) or then.run != now.run:
        return None
    if then.odom_from_camera is None or now.odom_from_camera is None:
        return None
    return np.linalg.solve(then.odom_from_camera, now.odom_from_camera)
