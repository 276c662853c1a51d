"""The first map: from two views that are far enough apart, and those that came before."""

from collections import deque
from typing import NamedTuple

import numpy as np

from dualbr_ros.imaging.lens import BODY_FROM_OPTICAL
from dualbr_ros.perception.slam import bundle, geometry, mapping, two_views
from dualbr_ros.perception.slam.features import Features
from dualbr_ros.perception.slam.locate import Locator
from dualbr_ros.perception.slam.map import NONE, Map, View
from dualbr_ros.perception.slam.matching import Pairs, match_anywhere

HELD_VIEWS = 12  # a camera that swings away comes back to one of them, with a wide baseline
ALIKE_SHARE = 0.45  # a view with more matches in the last one held adds nothing to it
TRIED_VIEWS = 3  # for each image, the oldest that overlap it
MIN_KEYFRAMES = 3  # two views alone can agree on a wrong map


class _Shot(NamedTuple):
    number: int
    features: Features
    stamp_ns: int


class Starter:
    """Holds some earlier views, until a later one shows parallax over most of the image."""

    def __init__(self) -> None:
        self._held: deque[_Shot] = deque(maxlen=HELD_VIEWS)

    def __call__(self, features: Features, stamp_ns: int, focal_px: float) -> Map | None:
        """A map whose last keyframe is this view, once there can be one."""
        held = list(self._held)
        now = _Shot(held[-1].number + 1 if held else 0, features, stamp_ns)
        matches = [match_anywhere(each.features.descriptors, features.descriptors) for each in held]
        overlapping = [i for i, (a, _) in enumerate(matches) if len(a) >= two_views.MIN_LANDMARKS]
        draft = None
        for index in overlapping[:TRIED_VIEWS]:
            if draft := _from_two(held[index], now, matches[index], focal_px):
                others = held[:index] + held[index + 1 :]
                shots = [held[index], now, *_add_others(draft, others, focal_px)]
                if len(shots) >= MIN_KEYFRAMES:
                    return _in_order(draft, shots)
                break
        if draft or not held or len(matches[-1][0]) < ALIKE_SHARE * len(features):
            self._held.append(now)
        return None


def _from_two(first: _Shot, last: _Shot, matches: Pairs, focal_px: float) -> Map | None:
    a, b = matches
    rays_a, rays_b = first.features.rays[a], last.features.rays[b]
    relation = two_views.relate(rays_a, rays_b, last.features.cells[b], focal_px)
    if relation is None:
        return None
    draft = Map()
    landmarks = draft.add_landmarks(relation.points)
    for shot, matched, pose in ((first, a, np.eye(4)), (last, b, relation.a_from_b)):
        unmatched = View(shot.features, pose, np.full(len(shot.features), NONE))
        draft.observe(
            draft.add_keyframe(unmatched, shot.stamp_ns), matched[relation.good], landmarks
        )
    return draft


def _add_others(draft: Map, shots: list[_Shot], focal_px: float) -> list[_Shot]:
    """Make keyframes of the shots that can be located. Each may bring another within reach."""
    locator, waiting, added = Locator(draft, focal_px), shots[::-1], []
    while True:
        missed = []
        for shot in waiting:
            if view := locator.follow(shot.features, draft.keyframes[-1]):
                index = draft.add_keyframe(view, shot.stamp_ns)
                mapping.triangulate(draft, index, focal_px)
                bundle.adjust(draft, index, focal_px)
                added.append(shot)
            else:
                missed.append(shot)
        if len(missed) == len(waiting):
            return added
        waiting = missed


def _in_order(draft: Map, shots: list[_Shot]) -> Map:
    """The same map, with its keyframes in the order of their shots and its origin at the first."""
    keyframes = [draft.keyframes[index] for index in np.argsort([shot.number for shot in shots])]
    world_from_draft = BODY_FROM_OPTICAL @ np.linalg.inv(keyframes[0].world_from_camera)
    map_ = Map()
    map_.add_landmarks(
        geometry.transform(world_from_draft, draft.positions[: len(draft.observers)])
    )
    for each in keyframes:
        view = View(each.features, world_from_draft @ each.world_from_camera, each.landmarks)
        map_.index_place(map_.add_keyframe(view, each.stamp_ns))
    return map_
