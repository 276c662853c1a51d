"""The map: keyframes, landmarks, and which sees which. Both are known by their index.

It is an atlas, as in ORB-SLAM3: a camera that is lost begins a new submap, and two become one when
they meet. A submap is known by its first keyframe.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from dualbr_ros.perception.slam.features import Features
from dualbr_ros.perception.slam.geometry import in_camera, moved, scale_of, stretched, transform
from dualbr_ros.perception.slam.odometry_buffer import Reading
from dualbr_ros.perception.slam.places import PlaceIndex, distinct
from dualbr_ros.perception.slam.scale import Scale

MAX_KEYFRAMES = 4000
LINKS = 3  # from a keyframe to those that share most with it, in the essential graph
NEAREST = 20  # one landmark in this many may be wrongly close
NONE = -1  # in place of a landmark, for a feature that has none
LANDMARK = np.dtype(
    [
        ("position", float, 3),
        ("descriptor", np.uint8, 32),
        ("expected", np.int32),  # in how many frames it should have been in view
        ("found", np.int32),
    ]
)


@dataclass
class PosedFrame:
    """An image that has a place in the map."""

    features: Features
    world_from_camera: np.ndarray
    landmarks: np.ndarray  # one for each feature, or NONE

    @property
    def matched(self) -> np.ndarray:
        """The features that have a landmark."""
        return np.flatnonzero(self.landmarks != NONE)

    @property
    def seen(self) -> np.ndarray:
        """The landmarks of the matched features."""
        return self.landmarks[self.landmarks != NONE]

    @property
    def centre(self) -> np.ndarray:
        return self.world_from_camera[:3, 3]


@dataclass
class Keyframe(PosedFrame):
    """A view that the map keeps."""

    index: int
    stamp_ns: int
    submap: int
    links: list[int] = field(default_factory=list)  # its edges in the essential graph
    reading: Reading | None = None  # of the robot's odometry
    stretch: float = 1.0  # by which closing loops has scaled its surroundings
    scale: Scale | None = None  # as measured here
    up: np.ndarray = field(default_factory=lambda: np.zeros(3))  # in its axes, 1/σ rad long


@dataclass(frozen=True)
class RelativePose:
    """A pose relative to a keyframe, so that it follows the map's corrections."""

    keyframe: int
    keyframe_from_camera: np.ndarray  # before any stretch


class Map:
    """Keyframes and landmarks, in a unit of about the depth of the scene where it began."""

    def __init__(self) -> None:
        self.keyframes: list[Keyframe] = []
        self.landmarks = np.zeros(1024, LANDMARK)  # with room to grow
        self.observers: list[dict[int, int]] = []  # of each landmark: keyframe → feature
        self.places = PlaceIndex()

    @property
    def positions(self) -> np.ndarray:
        return self.landmarks["position"]

    @property
    def full(self) -> bool:
        return len(self.keyframes) >= MAX_KEYFRAMES

    @property
    def submaps(self) -> list[int]:
        return [index for index, each in enumerate(self.keyframes) if each.submap == index]

    def members(self, submap: int) -> list[int]:
        return [index for index, each in enumerate(self.keyframes) if each.submap == submap]

    def add_keyframe(self, view: PosedFrame, stamp_ns: int, submap: int) -> int:
        index, unmatched = len(self.keyframes), np.full(len(view.features), NONE, np.int32)
        links = self.covisible(view, LINKS)
        seen = view.features, view.world_from_camera, unmatched
        self.keyframes.append(Keyframe(*seen, index, stamp_ns, submap, links))
        self.observe(index, view.matched, view.seen)
        return index

    def add_landmarks(self, positions: np.ndarray) -> np.ndarray:
        landmarks = len(self.observers) + np.arange(len(positions))
        self.observers += [{} for _ in positions]
        while len(self.landmarks) < len(self.observers):
            self.landmarks = np.concatenate([self.landmarks, np.zeros_like(self.landmarks)])
        self.positions[landmarks] = positions
        return landmarks

    def observe(self, index: int, features: np.ndarray, landmarks: np.ndarray) -> None:
        """Note that a keyframe's free features show landmarks, which take on their appearance."""
        keyframe = self.keyframes[index]
        keyframe.landmarks[features] = landmarks
        self.landmarks["descriptor"][landmarks] = keyframe.features.descriptors[features]
        for feature, landmark in zip(features.tolist(), landmarks.tolist(), strict=True):
            self.observers[landmark][index] = feature

    def index_place(self, index: int) -> None:
        """Make a keyframe's place known by the look of its landmarks."""
        keyframe = self.keyframes[index]
        self.places.add(index, keyframe.features.descriptors[keyframe.matched])

    def forget(self, index: int, landmark: int) -> None:
        """Take back one observation. A landmark goes once it has fewer than two."""
        observers = self.observers[landmark]
        if len(observers) <= 2:
            self.remove(landmark)
        else:
            self.keyframes[index].landmarks[observers.pop(index)] = NONE

    def remove(self, landmark: int) -> None:
        for index, feature in self.observers[landmark].items():
            self.keyframes[index].landmarks[feature] = NONE
        self.observers[landmark] = {}

    def merge(self, landmark: int, into: int) -> None:
        """Make one landmark of two that are the same corner."""
        observers = self.observers[landmark]
        self.remove(landmark)
        for index, feature in observers.items():
            if self.observers[into].setdefault(index, feature) == feature:
                self.keyframes[index].landmarks[feature] = into

    def truncate(self, count: int) -> None:
        """Remove the keyframes from `count` on, which are a submap, and their landmarks."""
        for landmark in self.seen_from(range(count, len(self.keyframes))).tolist():
            self.remove(landmark)
        del self.keyframes[count:]
        self.places.truncate(count)

    def correct(self, indices: list[int], new_from_old: np.ndarray) -> None:
        """Move the keyframes of a submap and their landmarks, by one similarity or by one each."""
        corrections = np.broadcast_to(new_from_old, (len(indices), 4, 4))
        before = self.positions.copy()
        for index, correction in zip(indices, corrections, strict=True):
            keyframe, scale = self.keyframes[index], scale_of(correction)
            self.positions[keyframe.seen] = transform(correction, before[keyframe.seen])
            keyframe.world_from_camera = moved(correction, keyframe.world_from_camera)
            keyframe.stretch *= scale
            if keyframe.scale:
                keyframe.scale = Scale(keyframe.scale.value / scale, keyframe.scale.sigma)

    def covisible(self, seen: PosedFrame | np.ndarray, most: int | None = None) -> list[int]:
        """The keyframes that see a view's landmarks, or these, those that see most first."""
        landmarks = seen.seen if isinstance(seen, PosedFrame) else seen
        shared = Counter(chain.from_iterable(map(self.observers.__getitem__, landmarks.tolist())))
        return [index for index, _ in shared.most_common(most)]

    def seen_from(self, keyframes: Iterable[int]) -> np.ndarray:
        """The landmarks that any of these keyframes sees."""
        seen = [self.keyframes[index].seen for index in keyframes]
        return distinct(np.concatenate([np.empty(0, int), *seen]))

    def depths(self, view: PosedFrame) -> np.ndarray:
        """The depths of a view's landmarks, along its axis."""
        return in_camera(view.world_from_camera, self.positions[view.seen])[:, 2]

    def depth(self, view: PosedFrame) -> float:
        """How far the scene is from a view: a harmonic mean, which scenery does not sway."""
        depths = np.sort(abs(self.depths(view)))
        if not len(depths):
            return 1.0
        return float(1 / np.mean(1 / np.maximum(depths, depths[len(depths) // NEAREST])))

    def relative_to(self, index: int, world_from_camera: np.ndarray) -> RelativePose:
        keyframe = self.keyframes[index]
        relative = np.linalg.solve(keyframe.world_from_camera, world_from_camera)
        return RelativePose(index, stretched(relative, 1 / keyframe.stretch))

    def world_from(self, pose: RelativePose) -> np.ndarray:
        keyframe = self.keyframes[pose.keyframe]
        return keyframe.world_from_camera @ stretched(pose.keyframe_from_camera, keyframe.stretch)
