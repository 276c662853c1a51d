"""The algorithm, from an image to a pose."""

from collections import deque
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.perception.lens import Lens
from dualbr_ros.perception.slam import bundle, loops, map_file, mapping, scale
from dualbr_ros.perception.slam.features import Detector, Features
from dualbr_ros.perception.slam.geometry import stretched
from dualbr_ros.perception.slam.locate import Locator
from dualbr_ros.perception.slam.map import Anchored, Map, View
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
    metric: bool = False  # whether lengths are in metres
    inliers: int = 0


class Slam:
    """Maps what one camera sees, and finds the camera in that map. Use it from one thread."""

    def __init__(self, lens: Lens, map_path: str | Path | None = None) -> None:
        self.lens, self._detect = lens, Detector(lens)
        self._focal_px = self._detect.lens.focal_px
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
        self._check(image)
        features = self._detect(image, confidence, moving)
        if not self.map.keyframes:
            view = self._initialise(features, stamp_ns)
        else:
            view = self._locator.follow(features, self._last) if self._last else None
            view = view or self._locator.recognise(features)
        if view is None:
            return self._without_pose()

        self._advance_odometry(view)
        if not self.map.full and mapping.is_new(self.map, view):
            view = self._extend_map(view, stamp_ns)
            self._measure_scale(depth_m, position_m)
        return self._with_pose(view, stamp_ns)

    def reset(self) -> None:
        """Forget the map and the trajectory."""
        self._begin(Map())

    @property
    def metric(self) -> bool:
        return self._metres_per_unit is not None

    def trajectory(self) -> Trajectory:
        """Every tracked frame's pose, with all corrections since."""
        stamps_ns = np.array([stamp_ns for stamp_ns, _ in self._history], np.int64)
        poses = np.array([self.map.world_from(pose) for _, pose in self._history])
        return Trajectory(stamps_ns, self._to_output(poses.reshape(-1, 4, 4)), self.metric)

    def keyframes(self) -> Trajectory:
        """The keyframes' poses, in the order in which they were made."""
        stamps_ns = np.array([each.stamp_ns for each in self.map.keyframes], np.int64)
        poses = np.array([each.world_from_camera for each in self.map.keyframes])
        return Trajectory(stamps_ns, self._to_output(poses.reshape(-1, 4, 4)), self.metric)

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
        self._start, self._locator = Starter(), Locator(map_, self._focal_px)
        self._find_loop = loops.LoopFinder(map_, self._locator)
        self._odometer, self._metres_per_unit = scale.Odometer(), scale.consensus(map_.keyframes)
        self._odom_per_unit = self._metres_per_unit or 1.0
        self._odom_from_camera: np.ndarray | None = None
        self._history: deque[tuple[int, Anchored]] = deque(maxlen=MAX_POSES)
        self._last: View | None = None
        self._frames_lost = 0

    def _initialise(self, features: Features, stamp_ns: int) -> View | None:
        map_ = self._start(features, stamp_ns, self._focal_px)
        if map_ is None:
            return None
        self._begin(map_)
        first, second = map_.keyframes
        map_.index_place(0)
        map_.index_place(1)
        self._history.append((first.stamp_ns, map_.anchor(0, first.world_from_camera)))
        return second

    def _extend_map(self, view: View, stamp_ns: int) -> View:
        index = self.map.add_keyframe(view, stamp_ns)
        mapping.cull(self.map, index)
        mapping.triangulate(self.map, index, self._focal_px)
        bundle.adjust(self.map, index, self._focal_px)
        if loop := self._find_loop(index):
            loops.close(self.map, loop)
            bundle.adjust(self.map, index, self._focal_px)
            self.loops_closed += 1
        self.map.index_place(index)
        return self.map.keyframes[index]

    def _measure_scale(self, depth_m: np.ndarray | None, position_m: np.ndarray | None) -> None:
        keyframes, was_metric = self.map.keyframes, self.metric
        newest = keyframes[-1]
        if depth_m is not None:
            depths_m = self._detect.sample(depth_m, newest.features.rays[newest.matched])
            newest.metres_per_unit = scale.from_depths(self.map, newest, depths_m)
        elif position_m is not None:
            newest.metres_per_unit = self._odometer(newest, np.array(position_m, float))
        self._metres_per_unit = scale.consensus(keyframes)
        local = scale.consensus(keyframes[-scale.LOCAL_KEYFRAMES :])
        self._odom_per_unit = local or self._metres_per_unit or 1.0
        if self.metric and not was_metric:
            self._odom_from_camera = self._to_output(newest.world_from_camera)

    def _advance_odometry(self, view: View) -> None:
        """Add the step since the last pose, which is measured within one state of the map."""
        if self._odom_from_camera is None:
            self._odom_from_camera = self._to_output(view.world_from_camera)
        else:
            step = np.linalg.solve(
                self.map.world_from(self._history[-1][1]), view.world_from_camera
            )
            self._odom_from_camera = self._odom_from_camera @ stretched(step, self._odom_per_unit)

    def _with_pose(self, view: View, stamp_ns: int) -> Estimate:
        nearest = self.map.covisible(view, 1)
        if not nearest or self._odom_from_camera is None:  # adjustment left it no landmark
            return self._without_pose()
        self._history.append((stamp_ns, self.map.anchor(nearest[0], view.world_from_camera)))
        self._last, self._frames_lost = view, 0
        to_odom = np.kron(np.diag([self._odom_per_unit, 1]), self._odom_from_camera[:3, :3])
        return Estimate(
            State.TRACKING,
            self._to_output(view.world_from_camera),
            self._odom_from_camera,
            to_odom @ self._locator.covariance(view) @ to_odom.T,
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

    def _check(self, image: np.ndarray) -> None:
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
            raise InputError(
                f"an image should be uint8, H×W×3 or H×W, not {image.dtype} {image.shape}"
            )
        if image.shape[1::-1] != self.lens.size:
            raise InputError(
                "the image is {}×{}, but the calibration is for {}×{}".format(
                    *image.shape[1::-1], *self.lens.size
                )
            )
