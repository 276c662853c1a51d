"""Loop closure: recognise an old place, and take the drift in pose and scale out of the map."""

from dataclasses import dataclass

import numpy as np

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.locate import Locator
from dualbr_ros.perception.slam.map import NONE, Map, View
from dualbr_ros.perception.slam.pose_graph import spread

RECENT = 10  # keyframes that are too young to close a loop with
MIN_TWINS = 15  # features that have both an old and a new landmark, which give the scale
MAX_DISAGREEMENT = 0.1  # of the scene's depth, between two keyframes' views of one loop


@dataclass(frozen=True)
class Loop:
    """A keyframe, and where it belongs among older landmarks."""

    keyframe: int
    recognised: View
    old_from_new: np.ndarray  # a similarity


class LoopFinder:
    """Believes in a loop once two keyframes in a row have seen the same one."""

    def __init__(self, map_: Map) -> None:
        self._map = map_
        self._suspected: Loop | None = None

    def __call__(self, index: int, locator: Locator) -> Loop | None:
        suspected, self._suspected = self._suspected, self._sighting(index, locator)
        loop, keyframe = self._suspected, self._map.keyframes[index]
        if not (suspected and loop):
            return None
        points = self._map.positions[keyframe.seen]
        a, b = (geometry.transform(each.old_from_new, points) for each in (suspected, loop))
        tolerance = MAX_DISAGREEMENT * self._map.depth(loop.recognised)
        if np.median(np.linalg.norm(a - b, axis=1)) > tolerance:
            return None
        self._suspected = None
        return loop

    def _sighting(self, index: int, locator: Locator) -> Loop | None:
        map_, keyframe = self._map, self._map.keyframes[index]
        connected = frozenset([*map_.covisible(keyframe), *range(index - RECENT, index + 1)])
        old = locator.recognise(keyframe.features, connected, tries=1)
        if old is None:
            return None
        _, in_old, in_new = np.intersect1d(old.matched, keyframe.matched, return_indices=True)
        if len(in_old) < MIN_TWINS:
            return None
        scale = np.median(map_.depths(old)[in_old] / map_.depths(keyframe)[in_new])
        resize = np.diag([scale, scale, scale, 1])
        return Loop(
            index, old, old.world_from_camera @ resize @ np.linalg.inv(keyframe.world_from_camera)
        )


def close(map_: Map, loop: Loop) -> None:
    """Bend the map so that the loop's ends meet, and join their landmarks."""
    old = map_.covisible(loop.recognised, 3)
    corrections = spread(map_, loop.keyframe, old, loop.old_from_new)
    owners = np.array([max(observers, default=0) for observers in map_.observers])
    points = map_.positions[: len(owners)]
    points[:] = (
        np.einsum("nij,nj->ni", corrections[owners, :3, :3], points) + corrections[owners, :3, 3]
    )
    for keyframe, correction in zip(map_.keyframes, corrections, strict=True):
        keyframe.world_from_camera = geometry.moved(correction, keyframe.world_from_camera)
        keyframe.stretch *= geometry.scale_of(correction)
        keyframe.metres_per_unit /= geometry.scale_of(correction)

    keyframe = map_.keyframes[loop.keyframe]
    for feature, landmark in zip(loop.recognised.matched, loop.recognised.seen, strict=True):
        if not map_.observers[landmark] or loop.keyframe in map_.observers[landmark]:
            continue
        if keyframe.landmarks[feature] == NONE:
            map_.observe(loop.keyframe, np.array([feature]), np.array([landmark]))
        else:
            map_.merge(keyframe.landmarks[feature], into=landmark)
