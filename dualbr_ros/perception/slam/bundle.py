"""Local bundle adjustment. Its size is bounded, whatever the map's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.map import Keyframe, Map, PosedFrame
from dualbr_ros.perception.slam.mapping import MAX_ERROR_PX
from dualbr_ros.perception.slam.reprojection import Adjusted, Observations, Terms, bundle_adjust

FREE_KEYFRAMES = 6
FIXED_KEYFRAMES = 8  # further ones that tie the window to the rest of the map
ITERATIONS = 3  # a keyframe stays in the window for several rounds


class Bundle(NamedTuple):
    """A window of views as arrays."""

    poses: np.ndarray
    landmarks: np.ndarray
    points: np.ndarray
    seen: Observations

    @classmethod
    def of(cls, map_: Map, views: Sequence[PosedFrame], free: int) -> "Bundle":
        """With the landmarks that one of the first `free` views sees.

        One that fewer than two keyframes see has no depth here. It stays, for the other views.
        """
        sightings = [each.seen for each in views]
        cameras = np.repeat(np.arange(len(views)), list(map(len, sightings)))
        sighted = np.concatenate(sightings)
        rays = np.concatenate([each.features.rays[each.matched] for each in views])
        order = np.argsort(sighted * len(views) + cameras)
        starts = np.flatnonzero(np.diff(sighted[order], prepend=-1))
        counts = np.diff(starts, append=len(order))
        kept = np.array([isinstance(each, Keyframe) for each in views], int)[cameras[order]]
        keyframes = np.add.reduceat(kept, starts)
        wanted = ((keyframes > 1) | (counts > keyframes)) & (cameras[order[starts]] < free)
        used, landmarks = order[np.repeat(wanted, counts)], sighted[order[starts[wanted]]]
        points = np.repeat(np.arange(len(landmarks)), counts[wanted])
        poses = np.array([each.world_from_camera for each in views])
        seen = Observations(cameras[used], points, rays[used], (keyframes[wanted] < 2)[points])
        return cls(poses, landmarks, map_.positions[landmarks], seen)


def window_round(map_: Map, index: int) -> list[Keyframe]:
    """A keyframe and its neighbours, the nearest first. The oldest, maybe the origin, is last."""
    window = map_.covisible(map_.keyframes[index], FREE_KEYFRAMES + FIXED_KEYFRAMES)
    oldest = min(window, default=index)
    return [map_.keyframes[each] for each in (*(it for it in window if it != oldest), oldest)]


def movable(window: Sequence[Keyframe]) -> list[PosedFrame]:
    return list(window[: min(FREE_KEYFRAMES, len(window) - 1)])


def around(map_: Map, views: Sequence[PosedFrame]) -> list[Keyframe]:
    """The other keyframes that see most of these views' landmarks."""
    taken, landmarks = set(map(id, views)), np.unique(np.concatenate([it.seen for it in views]))
    sharing = (map_.keyframes[index] for index in map_.covisible(landmarks))
    return [each for each in sharing if id(each) not in taken][:FIXED_KEYFRAMES]


def adjust_round(map_: Map, index: int, focal_px: float, iterations: int = ITERATIONS) -> None:
    """Refine the keyframes nearest to this one, by their images alone."""
    window = window_round(map_, index)
    if free := movable(window):
        adjust(map_, free, window[len(free) :], focal_px, iterations)


def adjust(
    map_: Map,
    free: Sequence[PosedFrame],
    fixed: Sequence[PosedFrame],
    focal_px: float,
    iterations: int,
    terms: Terms | None = None,
    unknowns: np.ndarray | None = None,
    max_cost: float = np.inf,
) -> Adjusted | None:
    """Refine some views and their landmarks, and drop the sightings that then disagree.

    If the other terms cost more than `max_cost`, nothing is changed.
    """
    views = [*free, *fixed]
    poses, landmarks, points, seen = Bundle.of(map_, views, len(free))
    found = bundle_adjust(poses, points, seen, len(free), focal_px, iterations, terms, unknowns)
    if not found.cost <= max_cost:
        return None
    map_.positions[landmarks] = found.points
    for view, pose in zip(free, found.poses, strict=False):
        view.world_from_camera = pose.copy()
    misses = geometry.misses(found.poses[seen.cameras], found.points[seen.points], seen.rays)
    wrong = ~(misses * focal_px < MAX_ERROR_PX)
    for camera, landmark in zip(seen.cameras[wrong], landmarks[seen.points[wrong]], strict=True):
        if isinstance(view := views[camera], Keyframe):
            map_.forget(view.index, landmark)
    return found
