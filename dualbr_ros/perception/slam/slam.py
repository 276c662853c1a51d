"""The algorithm, from an image to a pose."""

from collections import deque
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception.slam import bundle, loops, map_file, mapping, scale
from dualbr_ros.perception.slam.features import Detector, Features
from dualbr_ros.perception.slam.geometry import stretched
from dualbr_ros.perception.slam.locate import Locator, covariance
from dualbr_ros.perception.slam.map import Anchored, Keyframe, Map, View
from dualbr_ros.perception.slam.odometry import Odometry, Twist
from dualbr_ros.perception.slam.start import Starter
from dualbr_ros.perception.slam.trajectory import Trajectory

MAX_POSES = 500_000  # of the trajectory: seven hours at 20 Hz. The oldest go first
YOUNG_KEYFRAMES = 5  # a map that is lost with no more than these may be wrong, and is given up
YOUNG_PATIENCE_FRAMES = 10


class State(Enum):
    INITIALISING = "initialising"
    TRACKING = "tracking"
    LOST = "lost"


@dataclass(frozen=True)
class Estimate:
    """What one image gave. It has poses only while tracking.

    Poses are 4×4, of the optical frame. `map` has its origin at the first keyframe, with x along
    its axis and z up in its image. A pose in `map` jumps when a loop closes; one in `odom` drifts.
    """

    state: State
    map_from_camera: np.ndarray | None = None
    odom_from_camera: np.ndarray | None = None
    covariance: np.ndarray | None = None  # 6×6 in `odom`: position, then rotation
    twist: Twist | None = None
    metric: bool = False  # whether lengths are in metres
    inliers: int = 0


class Slam:
    """Maps what one camera sees, and finds the camera in that map. Use it from one thread.

    `lens` may be set later, and changed between images: the map holds rays, not pixels.
    """

    def __init__(self, lens: Lens | None = None, map_path: str | Path | None = None) -> None:
        self.lens = lens
        self._begin(map_file.load(map_path) if map_path else Map())

    def track(
        self,
        image: np.ndarray,
        stamp_ns: int,
        *,
        confidence: np.ndarray | None = None,
        moving: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
        position_m: np.ndarray | None = None,
    ) -> Estimate:
        """Take the next uint8 image, BGR or grey.

        Pixels are left out where `confidence`, 0 to 1, is low, and where `moving` is not 0.
        A depth image, or the camera's position by other odometry, gives the map its scale.
        """
        if self.lens is None:
            raise InputError("SLAM needs the camera's calibration")
        detector = Detector(self.lens)
        features = detector(image, confidence, moving)
        focal_px = detector.lens.focal_px
        if not self.map.keyframes:
            view = self._initialise(features, stamp_ns, focal_px)
        else:
            locator = Locator(self.map, focal_px)
            view = locator.follow(features, self._last) if self._last else None
            view = view or locator.recognise(features)
        if view is None:
            return self._without_pose()

        odometry = self._advance_odometry(view, stamp_ns)
        if not self.map.full and mapping.is_new(self.map, view):
            view = self._extend_map(view, stamp_ns, focal_px)
        if view is (keyframe := self.map.keyframes[-1]):
            if depth_m is not None:
                depths_m = detector.sample(depth_m, view.features.rays[view.matched])
                keyframe.metres_per_unit = scale.from_depths(self.map, keyframe, depths_m)
            elif position_m is not None:
                keyframe.metres_per_unit = self._odometer(keyframe, np.array(position_m, float))
            self._settle_scale(odometry)
        return self._with_pose(view, stamp_ns, odometry)

    def reset(self) -> None:
        """Forget the map and the trajectory."""
        self._begin(Map())

    @property
    def metric(self) -> bool:
        return self._metres_per_unit is not None

    def trajectory(self) -> Trajectory:
        """Every tracked frame's pose, with all corrections since."""
        return self._in_map([(ns, self.map.world_from(pose)) for ns, pose in self._history])

    def path(self) -> Trajectory:
        """The keyframes in the order in which they were made, and then the latest pose."""
        poses = [(each.stamp_ns, each.world_from_camera) for each in self.map.keyframes]
        if self._last and self._last is not self.map.keyframes[-1]:
            poses.append((self._history[-1][0], self._last.world_from_camera))
        return self._in_map(poses)

    def points(self) -> np.ndarray:
        """The landmarks, N×3, in `map`."""
        alive = self.map.seen_from(range(len(self.map.keyframes)))
        return self.map.positions[alive] * (self._metres_per_unit or 1)

    def save_map(self, path: Path) -> None:
        if not self.map.keyframes:
            raise InputError("there is no map yet")
        map_file.save(self.map, path)

    def _begin(self, map_: Map) -> None:
        self.map, self.loops_closed = map_, 0
        self._start, self._find_loop = Starter(), loops.LoopFinder(map_)
        self._odometer, self._metres_per_unit = scale.Odometer(), scale.consensus(map_.keyframes)
        self._odometry: Odometry | None = None
        self._history: deque[tuple[int, Anchored]] = deque(maxlen=MAX_POSES)
        self._last: View | None = None
        self._frames_lost = 0

    def _initialise(self, features: Features, stamp_ns: int, focal_px: float) -> View | None:
        map_ = self._start(features, stamp_ns, focal_px)
        if map_ is None:
            return None
        self._begin(map_)
        *earlier, now = map_.keyframes
        for index, each in enumerate(earlier):
            self._history.append((each.stamp_ns, map_.anchor(index, each.world_from_camera)))
        return now

    def _extend_map(self, view: View, stamp_ns: int, focal_px: float) -> Keyframe:
        index = self.map.add_keyframe(view, stamp_ns)
        mapping.cull(self.map, index)
        mapping.triangulate(self.map, index, focal_px)
        bundle.adjust(self.map, index, focal_px)
        if loop := self._find_loop(index, Locator(self.map, focal_px)):
            loops.close(self.map, loop)
            bundle.adjust(self.map, index, focal_px)
            self.loops_closed += 1
        self.map.index_place(index)
        return self.map.keyframes[index]

    def _settle_scale(self, odometry: Odometry) -> None:
        """The map has one scale. Odometry follows the scale nearby, so it drifts less."""
        keyframes, was_metric = self.map.keyframes, self.metric
        self._metres_per_unit = scale.consensus(keyframes)
        local = scale.consensus(keyframes[-scale.LOCAL_KEYFRAMES :])
        odometry.per_unit = local or self._metres_per_unit or 1.0
        if self.metric and not was_metric:
            odometry.restart(self._to_output(keyframes[-1].world_from_camera))

    def _advance_odometry(self, view: View, stamp_ns: int) -> Odometry:
        """Add the step since the last pose, which is measured within one state of the map."""
        if self._odometry is None:
            start = self._to_output(view.world_from_camera)
            self._odometry = Odometry(start, self._metres_per_unit or 1.0)
        elif self._history:
            last_ns, last = self._history[-1]
            step = np.linalg.solve(self.map.world_from(last), view.world_from_camera)
            self._odometry.advance(step, (stamp_ns - last_ns) / 1e9)
        return self._odometry

    def _with_pose(self, view: View, stamp_ns: int, odometry: Odometry) -> Estimate:
        nearest = self.map.covisible(view, 1)
        if not nearest:  # adjustment left it no landmark
            return self._without_pose()
        self._history.append((stamp_ns, self.map.anchor(nearest[0], view.world_from_camera)))
        self._last, self._frames_lost = view, 0
        in_camera = covariance(self.map, view)
        return Estimate(
            State.TRACKING,
            self._to_output(view.world_from_camera),
            odometry.odom_from_camera,
            odometry.covariance(in_camera),
            odometry.twist(in_camera),
            self.metric,
            len(view.seen),
        )

    def _without_pose(self) -> Estimate:
        self._frames_lost += 1
        young = 0 < len(self.map.keyframes) <= YOUNG_KEYFRAMES and bool(self._history)
        if young and self._frames_lost > YOUNG_PATIENCE_FRAMES:
            self.reset()
        state = State.LOST if self.map.keyframes else State.INITIALISING
        return Estimate(state, metric=self.metric)

    def _to_output(self, world_from_camera: np.ndarray) -> np.ndarray:
        return stretched(world_from_camera, self._metres_per_unit or 1)

    def _in_map(self, poses: list[tuple[int, np.ndarray]]) -> Trajectory:
        stamps_ns = np.array([stamp_ns for stamp_ns, _ in poses], np.int64)
        matrices = np.reshape([pose for _, pose in poses], (-1, 4, 4))
        return Trajectory(stamps_ns, self._to_output(matrices), self.metric)
