"""Meeting an old place: close the loop if it is in the same submap, and else merge the two."""

from dataclasses import dataclass

import gtsam
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.map import LINKS, NONE, Map, PosedFrame
from dualbr_ros.perception.slam.recognition import recognise
from dualbr_ros.perception.slam.tracking import Localiser

RECENT = 10  # keyframes that are too young to close a loop with
MIN_TWINS = 15  # features that have both an old and a new landmark, which give the scale
MAX_DISAGREEMENT = 0.1  # of the scene's depth, between two keyframes' views of one loop
MAX_DRIFT = 0.25  # of the shortest way through the map from one end of a loop to the other
MAX_TURN_DRIFT = 0.5  # rad
ITERATIONS, HELD_SIGMA = 10, 1e-6  # of the pose graph, and of its first node


@dataclass(frozen=True)
class Loop:
    """A keyframe, and where it belongs among older landmarks."""

    keyframe: int
    recognised: PosedFrame
    old: list[int]  # the keyframes there, the nearest first
    old_from_new: np.ndarray  # a similarity


class LoopFinder:
    """Believes in a loop once two keyframes in a row have seen the same one."""

    def __init__(self) -> None:
        self._suspected: Loop | None = None

    def __call__(self, index: int, localiser: Localiser) -> Loop | None:
        map_, suspected, loop = localiser.map, self._suspected, _sighting(index, localiser)
        self._suspected = loop
        if not (suspected and loop):
            return None
        points = map_.positions[map_.keyframes[index].seen]
        a, b = (geometry.transform(each.old_from_new, points) for each in (suspected, loop))
        tolerance = MAX_DISAGREEMENT * map_.depth(loop.recognised)
        if np.median(np.linalg.norm(a - b, axis=1)) > tolerance:
            return None
        self._suspected = None
        return loop if joins_submaps(map_, loop) or _could_be_drift(map_, loop) else None


def joins_submaps(map_: Map, loop: Loop) -> bool:
    return map_.keyframes[loop.keyframe].submap != map_.keyframes[loop.old[0]].submap


def close(map_: Map, loop: Loop) -> None:
    """Bend a submap so that the loop's ends meet."""
    members = map_.members(map_.keyframes[loop.keyframe].submap)
    keyframes = [map_.keyframes[index] for index in members]
    before = np.array([each.world_from_camera * [*[map_.depth(each)] * 3, 1] for each in keyframes])
    known = _edges(map_, members)
    new = np.searchsorted(members, [(each, loop.keyframe) for each in loop.old])
    a_from_b = np.concatenate(
        [
            np.linalg.solve(before[known[:, 0]], before[known[:, 1]]),
            np.linalg.solve(before[new[:, 0]], loop.old_from_new @ before[new[:, 1]]),
        ]
    )
    after = optimise_pose_graph(before, np.concatenate([known, new]), a_from_b)
    map_.correct(members, after @ np.linalg.inv(before))
    _fuse(map_, loop)


def merge(map_: Map, loop: Loop) -> None:
    """Move the younger of two submaps into the older."""
    ours, theirs = (map_.keyframes[index].submap for index in (loop.keyframe, loop.old[0]))
    members = map_.members(max(ours, theirs))
    map_.correct(members, loop.old_from_new if ours > theirs else np.linalg.inv(loop.old_from_new))
    for index in members:
        map_.keyframes[index].submap = min(ours, theirs)
    _fuse(map_, loop)


def optimise_pose_graph(nodes: np.ndarray, edges: np.ndarray, a_from_b: np.ndarray) -> np.ndarray:
    """K×4×4 nodes that best fit what was measured along E×2 edges (a, b). The first one stays.

    A node is a similarity (Strasdat, Montiel and Davison, 2010): a keyframe's pose, scaled to its
    scene's depth, so that any error counts for about as much as it moves the image.
    """
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for index, node in enumerate(nodes):
        values.insert(index, _similarity(node))
    held, unit = (gtsam.noiseModel.Isotropic.Sigma(7, sigma) for sigma in (HELD_SIGMA, 1.0))
    graph.add(gtsam.PriorFactorSimilarity3(0, _similarity(nodes[0]), held))
    for (a, b), measured in zip(edges.tolist(), a_from_b, strict=True):
        graph.add(gtsam.BetweenFactorSimilarity3(a, b, _similarity(measured), unit))
    settings = gtsam.LevenbergMarquardtParams()
    settings.setMaxIterations(ITERATIONS)
    settings.setAbsoluteErrorTol(0)
    found = gtsam.LevenbergMarquardtOptimizer(graph, values, settings).optimize()
    matrices = np.array([found.atSimilarity3(index).matrix() for index in range(len(nodes))])
    return np.asarray(matrices / matrices[:, 3:, 3:])


def _similarity(matrix: np.ndarray) -> gtsam.Similarity3:
    """GTSAM's takes x to s·(R·x + t)."""
    scale = geometry.scale_of(matrix)
    return gtsam.Similarity3(gtsam.Rot3(matrix[:3, :3] / scale), matrix[:3, 3] / scale, scale)


def _sighting(index: int, localiser: Localiser) -> Loop | None:
    map_, keyframe = localiser.map, localiser.map.keyframes[index]
    recent = range(max(index - RECENT, 0), index + 1)
    ours = [each for each in recent if map_.keyframes[each].submap == keyframe.submap]
    connected = frozenset([*map_.covisible(keyframe), *ours])
    view = recognise(localiser, keyframe.features, keyframe.reading, connected, tries=1)
    if view is None:
        return None
    _, in_old, in_new = np.intersect1d(view.matched, keyframe.matched, return_indices=True)
    if len(in_old) < MIN_TWINS:
        return None
    scale = np.median(map_.depths(view)[in_old] / map_.depths(keyframe)[in_new])
    old = [each for each in map_.covisible(view) if each not in connected][:LINKS]
    similarity = geometry.similarity_moving(
        keyframe.world_from_camera, view.world_from_camera, scale
    )
    return Loop(index, view, old, similarity)


def _could_be_drift(map_: Map, loop: Loop) -> bool:
    """Whether tracking can have erred this far. If not, it is another place that looks alike."""
    keyframe, count = map_.keyframes[loop.keyframe], len(map_.keyframes)
    a, b = _edges(map_, list(range(count))).T
    centres = np.array([each.centre for each in map_.keyframes])
    lengths = sparse.csr_matrix(
        (np.linalg.norm(centres[a] - centres[b], axis=1), (a, b)), (count, count)
    )
    way = dijkstra(lengths, directed=False, indices=loop.keyframe)[loop.old[0]]
    shift = np.linalg.norm(loop.recognised.centre - keyframe.centre)
    return bool(shift <= MAX_DRIFT * way and geometry.angle_of(loop.old_from_new) <= MAX_TURN_DRIFT)


def _edges(map_: Map, members: list[int]) -> np.ndarray:
    """The essential graph of whole submaps, as E×2 places in `members`."""
    edges = [(index, other) for index in members for other in map_.keyframes[index].links]
    return np.searchsorted(members, np.reshape(edges, (-1, 2)))


def _fuse(map_: Map, loop: Loop) -> None:
    """Join the landmarks that the loop's ends have in common."""
    keyframe = map_.keyframes[loop.keyframe]
    keyframe.links += loop.old
    for feature, landmark in zip(loop.recognised.matched, loop.recognised.seen, strict=True):
        if not map_.observers[landmark] or loop.keyframe in map_.observers[landmark]:
            continue
        if keyframe.landmarks[feature] == NONE:
            map_.observe(loop.keyframe, np.array([feature]), np.array([landmark]))
        else:
            map_.merge(keyframe.landmarks[feature], into=landmark)
