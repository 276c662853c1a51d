"""Metres per map unit, from a stereo rig's depth or from a robot's odometry."""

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


def from_odometry(map_: Map, index: int) -> float:
    """Compare the way from an earlier keyframe with odometry's. NaN until it is long enough."""
    keyframe, now = map_.keyframes[index], map_.keyframes[index].reading
    for earlier in map_.keyframes[max(index - HISTORY, 0) : index][::-1]:
        then = earlier.reading
        if now and then and now.run == then.run and earlier.submap == keyframe.submap:
            travel_m = np.linalg.norm(now.position_m - then.position_m)
            travel = np.linalg.norm(keyframe.centre - earlier.centre)
            if travel_m >= MIN_TRAVEL_M and travel > 0:
                return float(travel_m / travel)
    return np.nan


def consensus(map_: Map, submap: int, latest: int = 0) -> float | None:
    """What a submap's keyframes have measured, or its `latest` ones, if enough have."""
    own = [each.metres_per_unit for each in map_.keyframes if each.submap == submap]
    measured = np.array(own[-latest:])
    measured = measured[np.isfinite(measured)]
    return float(np.median(measured)) if len(measured) >= MIN_MEASUREMENTS else None
