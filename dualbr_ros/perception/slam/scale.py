"""Metres per map unit, from a stereo rig's depth or from a robot's odometry."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from dualbr_ros.perception.slam.map import Keyframe, Map

MIN_DEPTHS = 20
MIN_TRAVEL_M = 0.3  # over less, odometry's noise and the camera's lever arm would show
HISTORY = 20  # keyframes, among which one that far back is sought
MIN_MEASUREMENTS = 3  # so that the median outvotes a bad one
LOCAL_KEYFRAMES = 30  # over which the map's unit drifts little


def from_depths(map_: Map, keyframe: Keyframe, depths_m: np.ndarray) -> float:
    """Compare the depths of a keyframe's landmarks with measured ones. NaN if too few are known."""
    known = np.flatnonzero(np.isfinite(depths_m) & (depths_m > 0))
    if len(known) < MIN_DEPTHS:
        return np.nan
    nearer = known[np.argsort(depths_m[known])[: len(known) // 2]]  # stereo is best close by
    return float(np.median(depths_m[nearer] / map_.depths(keyframe)[nearer]))


class Odometer:
    """Compares the distance between keyframes with that between odometry's positions."""

    def __init__(self) -> None:
        self._visited: deque[tuple[Keyframe, np.ndarray]] = deque(maxlen=HISTORY)

    def __call__(self, keyframe: Keyframe, position_m: np.ndarray) -> float:
        """NaN until the camera has come far enough."""
        self._visited.appendleft((keyframe, position_m))
        for earlier, earlier_m in self._visited:
            travel_m = np.linalg.norm(position_m - earlier_m)
            travel = np.linalg.norm(keyframe.centre - earlier.centre)
            if travel_m >= MIN_TRAVEL_M and travel > 0:
                return float(travel_m / travel)
        return np.nan


def consensus(keyframes: Sequence[Keyframe]) -> float | None:
    """What these keyframes have measured, if enough have."""
    measured = np.array([keyframe.metres_per_unit for keyframe in keyframes])
    measured = measured[np.isfinite(measured)]
    return float(np.median(measured)) if len(measured) >= MIN_MEASUREMENTS else None
