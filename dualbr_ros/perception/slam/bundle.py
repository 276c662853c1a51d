"""Local bundle adjustment. Its size is bounded, whatever the map's."""

from typing import NamedTuple

import numpy as np

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.map import Map
from dualbr_ros.perception.slam.mapping import MAX_ERROR_PX
from dualbr_ros.perception.slam.reprojection import Observations, bundle_adjust

FREE_KEYFRAMES = 6
FIXED_KEYFRAMES = 8  # further ones that tie the window to the rest of the map
ITERATIONS = 3  # a keyframe stays in the window for several rounds


class Problem(NamedTuple):
    """A window of keyframes as arrays."""

    poses: np.ndarray
    landmarks: np.ndarray
    points: np.ndarray
    seen: Observations

    @classmethod
    def of(cls, map_: Map, window: list[int], free: int) -> "Problem":
        """With the landmarks that one of the first `free` keyframes sees, and another too."""
        keyframes = [map_.keyframes[each] for each in window]
        sightings = [each.seen for each in keyframes]
        cameras = np.repeat(np.arange(len(window)), list(map(len, sightings)))
        sighted = np.concatenate(sightings)
        rays = np.concatenate([each.features.rays[each.matched] for each in keyframes])
        order = np.argsort(sighted * len(window) + cameras)
        starts = np.flatnonzero(np.diff(sighted[order], prepend=-1))
        counts = np.diff(starts, append=len(order))
        movable = (counts > 1) & (cameras[order[starts]] < free)
        used, landmarks = order[np.repeat(movable, counts)], sighted[order[starts[movable]]]
        points = np.repeat(np.arange(len(landmarks)), counts[movable])
        poses = np.array([each.world_from_camera for each in keyframes])
        seen = Observations(cameras[used], points, rays[used])
        return cls(poses, landmarks, map_.positions[landmarks], seen)


def window_round(map_: Map, index: int) -> list[int]:
    """A keyframe and its neighbours, the nearest first. The oldest, maybe the origin, is last."""
    window = map_.covisible(map_.keyframes[index], FREE_KEYFRAMES + FIXED_KEYFRAMES)
    oldest = min(window, default=index)
    return [*(each for each in window if each != oldest), oldest]


def adjust(map_: Map, window: list[int], focal_px: float, iterations: int = ITERATIONS) -> None:
    """Refine a window's nearest keyframes and their landmarks, and drop what then disagrees."""
    if not (free := min(FREE_KEYFRAMES, len(window) - 1)):
        return
    poses, landmarks, points, seen = Problem.of(map_, window, free)
    poses, points = bundle_adjust(poses, points, seen, free, focal_px, iterations)
    map_.positions[landmarks] = points
    for index, pose in zip(window[:free], poses, strict=False):
        map_.keyframes[index].world_from_camera = pose.copy()
    wrong = ~(
        geometry.misses(poses[seen.cameras], points[seen.points], seen.rays) * focal_px
        < MAX_ERROR_PX
    )
    for camera, landmark in zip(seen.cameras[wrong], landmarks[seen.points[wrong]], strict=True):
        map_.forget(window[camera], landmark)
