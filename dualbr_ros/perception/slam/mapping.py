"""How the map grows: when a view becomes a keyframe, and which landmarks come and go with it."""

import numpy as np
from scipy.spatial import KDTree

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.map import NONE, Map, View
from dualbr_ros.perception.slam.matching import match_anywhere

MAX_ERROR_PX = 2.5
MIN_PARALLAX = np.radians(0.4)  # at 4 px, a landmark's depth is known to about a fifth
KEYFRAME_STEP = 0.1  # of the scene's depth; this far from every keyframe, a view is new
KEYFRAME_TURN = 0.6  # rad; and so it is if turned this far
WEAK_INLIERS = 160  # with fewer, keyframes come sooner in proportion
NEARBY = 10  # keyframes among which a view's partners and its likes are sought
PARTNERS = 3
MIN_BASELINE = 0.015  # of the scene's depth
VOTERS = 9  # the matches round a corner that decide whether it lies on something that moves
TRIAL_FRAMES = 5  # in view, before a landmark is judged
MIN_FOUND_SHARE = 0.25
PROVEN_OBSERVERS = 4  # with this many keyframes, a landmark that is missed is only hidden


def is_new(map_: Map, view: View) -> bool:
    """Whether no keyframe stands for this view. So a place that is mapped adds no more."""
    poses = np.array([map_.keyframes[i].world_from_camera for i in map_.covisible(view, NEARBY)])
    steps = np.linalg.norm(poses[:, :3, 3] - view.centre, axis=1) / map_.depth(view)
    turns = np.arccos(np.clip(poses[:, :3, 2] @ view.world_from_camera[:3, 2], -1, 1))
    novelty = np.min(steps / KEYFRAME_STEP + turns / KEYFRAME_TURN)
    return bool(novelty > min(1, len(view.seen) / WEAK_INLIERS))


def cull(map_: Map, index: int) -> None:
    """Remove the landmarks round a keyframe that are seldom where they should be."""
    around = map_.seen_from(map_.covisible(map_.keyframes[index], NEARBY))
    expected, found = (map_.landmarks[count][around] for count in ("expected", "found"))
    for landmark in around[(expected >= TRIAL_FRAMES) & (found < MIN_FOUND_SHARE * expected)]:
        if len(map_.observers[landmark]) < PROVEN_OBSERVERS:
            map_.remove(landmark)


def triangulate(map_: Map, index: int, focal_px: float) -> None:
    """Make landmarks of a keyframe's free features that its neighbours see too."""
    keyframe = map_.keyframes[index]
    shortest = MIN_BASELINE * map_.depth(keyframe)
    partners = [
        other
        for other in map_.covisible(keyframe, NEARBY)
        if np.linalg.norm(map_.keyframes[other].centre - keyframe.centre) > shortest
    ]
    for other in partners[:PARTNERS]:
        ours, theirs, points = _still_points(keyframe, map_.keyframes[other], focal_px)
        landmarks = map_.add_landmarks(points)
        map_.observe(other, theirs, landmarks)
        map_.observe(index, ours, landmarks)


def _still_points(a: View, b: View, focal_px: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The free features of two views that match and stand still, and their points.

    A match whose rays miss each other has moved. Some corners of a moving object meet by chance,
    so a match is left out as well if most of those round it miss.
    """
    free_a, free_b = (np.flatnonzero(view.landmarks == NONE) for view in (a, b))
    i, j = match_anywhere(a.features.descriptors[free_a], b.features.descriptors[free_b])
    ours, theirs = free_a[i], free_b[j]
    rays_a, rays_b = a.features.rays[ours], b.features.rays[theirs]
    points, parallax = geometry.triangulate(
        a.world_from_camera, rays_a, b.world_from_camera, rays_b
    )
    meet = geometry.meet(
        a.world_from_camera,
        rays_a,
        b.world_from_camera,
        rays_b,
        points,
        MAX_ERROR_PX / 2 / focal_px,
    )
    wide = parallax > MIN_PARALLAX

    voters = np.concatenate([rays_a, a.features.rays[a.matched]])
    moving = np.concatenate([wide & ~meet, np.zeros(len(a.matched), bool)])
    _, round_it = KDTree(voters).query(rays_a, range(1, min(VOTERS, len(voters)) + 1))
    good = meet & wide & (moving[round_it].mean(axis=1) < 0.5)
    return ours[good], theirs[good], points[good]
