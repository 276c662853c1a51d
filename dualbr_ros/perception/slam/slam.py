"""The algorithm, from an image to a pose."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import count
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import BODY_FROM_OPTICAL, Lens
from dualbr_ros.imaging.rig import Imu
from dualbr_ros.perception.slam import bundle, loops, map_file, mapping, prediction, scale
from dualbr_ros.perception.slam.distortion import ResidualDistortion
from dualbr_ros.perception.slam.features import Detector
from dualbr_ros.perception.slam.geometry import similarity_moving, stretched
from dualbr_ros.perception.slam.initialisation import Draft, Frame, Initialiser, adopt
from dualbr_ros.perception.slam.map import Map, RelativePose, View
from dualbr_ros.perception.slam.odometry import Odometry, Twist
from dualbr_ros.perception.slam.odometry_buffer import Reading, next_reading, step_between
from dualbr_ros.perception.slam.recognition import is_convincing, recognise
from dualbr_ros.perception.slam.tracking import Tracker, covariance
from dualbr_ros.perception.slam.trajectory import Trajectory

MAX_POSES = 500_000  # of the trajectory: seven hours at 20 Hz. The oldest go first
YOUNG_KEYFRAMES = 5  # a submap that is lost with no more than these may be wrong, and is given up
NO_NUMBER = -1  # a keyframe of a saved map is none of the images
LOST_FRAMES = 10  # after which the camera may be anywhere


class State(Enum):
    INITIALISING = "initialising"
    TRACKING = "tracking"
    LOST = "lost"


@dataclass(frozen=True)
class Estimate:
    """What one image gave. It has poses only while tracking.

    Poses are 4×4, of the optical frame. `map` has its origin at the first keyframe, with x along
    its axis and z up in its image. A pose in `map` jumps when a loop closes; one in `odom` drifts.
    Two poses in `odom` tell how the camera has moved only if they have the same `epoch`.
    """

    state: State
    map_from_camera: np.ndarray | None = None
    odom_from_camera: np.ndarray | None = None
    covariance: np.ndarray | None = None  # 6×6 in `odom`: position, then rotation
    twist: Twist | None = None
    metric: bool = False  # whether lengths are in metres
    inliers: int = 0
    epoch: int = 0
    number: int | None = None  # of a tracked image, among all that `track` was given


@dataclass(frozen=True)
class _Tracked:
    frame: Frame
    view: View


class Slam:
    """Maps what one camera sees, and finds the camera in that map. Use it from one thread.

    `lens` may be set later, and changed between images: the map holds rays, not pixels.
    """

    def __init__(
        self, lens: Lens | None = None, map_path: str | Path | None = None, imu: Imu | None = None
    ) -> None:
        self.lens = lens
        self._detector: Detector | None = None
        self._distortion = ResidualDistortion()
        self._gyro, self._odometry, self._numbers = (
            prediction.Gyro(imu or Imu()),
            Odometry(),
            count(),
        )
        self._begin(map_file.load(map_path) if map_path else Map())

    def add_gyro(self, stamp_ns: int, rate: Sequence[float] | np.ndarray) -> None:
        """Take rad/s as the IMU gave them, from any thread. `imu` says how it is mounted."""
        self._gyro.add(stamp_ns, np.asarray(rate, float))

    def track(
        self,
        image: np.ndarray,
        stamp_ns: int,
        *,
        confidence: np.ndarray | None = None,
        moving: np.ndarray | None = None,
        velocity: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
        position_m: np.ndarray | None = None,
        odom_from_camera: np.ndarray | None = None,
    ) -> Estimate:
        """Take the next uint8 image, BGR or grey, and maps of any size that cover the same view.

        Pixels are left out where `confidence` (0 to 1, or uint8) is low, and where `moving` is not
        0. `velocity`, in the image's pixels a second, tells where to look for the last corners.
        A depth image gives the map its scale. So does the camera's position or its whole pose by
        the robot's odometry, which also vetoes false loops.
        """
        if self.lens is None:
            raise InputError("SLAM needs the camera's calibration")
        if self._detector is None or self._detector.raw_lens != self.lens:
            self._detector, self._distortion = Detector(self.lens), ResidualDistortion()
        detector = self._detector
        features = detector(image, confidence, moving, velocity)
        features = features.corrected(self._distortion.coefficient)
        reading = self._read_odometry(stamp_ns, position_m, odom_from_camera)
        frame = Frame(next(self._numbers), features, stamp_ns, reading)
        tracker = Tracker(self.map, detector.lens.focal_px)

        if view := self._follow(frame, tracker):
            self._advance_odometry(frame, view)
        elif view := recognise(tracker, features, reading) or self._initialise(frame, tracker):
            self._resume_odometry(view)
        else:
            return self._without_pose(frame)

        if not self.map.full and mapping.is_new(self.map, view):
            view = self._extend_map(frame, view, tracker)
        if view is self.map.keyframes[-1]:
            rays = view.features.corrected(0).rays[view.matched]
            self._measure_scale(None if depth_m is None else detector.sample(depth_m, rays))
        return self._with_pose(frame, view)

    def reset(self) -> None:
        """Forget the map and the trajectory."""
        self._begin(Map())

    @property
    def metric(self) -> bool:
        """Whether the submap that the camera is in, or was last in, has a scale."""
        return self._submap in self._scaled

    def trajectory(self) -> Trajectory:
        """Every tracked frame's pose, with all corrections since."""
        return self._in_map(self._history)

    def path(self) -> Trajectory:
        """The current submap's keyframes, the oldest first, and then the latest pose."""
        poses = [
            (self.map.keyframes[index].stamp_ns, RelativePose(index, np.eye(4)), NO_NUMBER)
            for index in self.map.members(self._submap)
        ]
        if self._last and self._last.view is not self.map.keyframes[-1]:
            poses.append(self._history[-1])
        return self._in_map(poses)

    def points(self) -> np.ndarray:
        """The current submap's landmarks, N×3, in `map`."""
        return self.map.positions[self.map.seen_from(self.map.members(self._submap))] * self._unit

    def landmarks_in_view(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the last tracked image: N×2 pixels, and their depths in the unit of `odom`."""
        if self._last is None or self.lens is None:
            return np.empty((0, 2)), np.empty(0)
        view = self._last.view
        pixels = self.lens.project(view.features.corrected(0).rays[view.matched])
        return pixels, self.map.depths(view) * self._odometry.per_unit

    def save_map(self, path: Path) -> None:
        if not self.map.keyframes:
            raise InputError("there is no map yet")
        map_file.save(self.map, path)

    def _begin(self, map_: Map) -> None:
        self.map, self.loops_closed = map_, 0
        self._loaded, self._submap = len(map_.keyframes), 0
        self._initialiser, self._find_loop = Initialiser(), loops.LoopFinder()
        self._history: deque[tuple[int, RelativePose, int]] = deque(maxlen=MAX_POSES)
        self._last: _Tracked | None = None
        self._reading: Reading | None = None
        self._odometry_metric: bool | None = None  # None until it has a pose
        self._unit = 1.0  # of the map, in that of the output
        self._update_scale()

    def _read_odometry(
        self, stamp_ns: int, position_m: np.ndarray | None, odom_from_camera: np.ndarray | None
    ) -> Reading | None:
        position_m = position_m if odom_from_camera is None else odom_from_camera[:3, 3]
        if position_m is None:
            return None
        position_m = np.array(position_m, float)
        self._reading = next_reading(self._reading, stamp_ns, position_m, odom_from_camera)
        return self._reading

    def _follow(self, frame: Frame, tracker: Tracker) -> View | None:
        """Go on from the last pose. Long after it, that is a relocalisation like any other."""
        if (last := self._last) is None:
            return None
        view = tracker.follow(frame.features, last.view, self._predict(frame, last))
        if view and frame.number - last.frame.number > LOST_FRAMES:
            known = self.map.covisible(view, 1)[0]
            return view if is_convincing(tracker, view, known, frame.reading) else None
        return view

    def _predict(self, frame: Frame, last: _Tracked) -> prediction.Prediction | None:
        elapsed_s = (frame.stamp_ns - last.frame.stamp_ns) / 1e9
        if (step := self._gyro.turn(last.frame.stamp_ns, frame.stamp_ns)) is None:
            return prediction.by_velocity(last.view, frame.features, elapsed_s)
        step[:3, 3] = self._odometry.travel(elapsed_s)
        points = self.map.positions[last.view.seen]
        return prediction.by_pose(last.view.world_from_camera @ step, points, frame.features)

    def _initialise(self, frame: Frame, tracker: Tracker) -> View | None:
        """Begin a submap, and place in it the frames that have waited."""
        if self.map.full or not (draft := self._initialiser(frame, tracker.focal_px)):
            return None
        world_from_draft = self._place(draft)
        self._give_up_young_submap()
        indices = adopt(self.map, draft, world_from_draft)
        views: dict[int, tuple[int, View]] = {}
        for index, each in zip(indices, sorted(draft.keyframes), strict=True):
            self.map.keyframes[index].metres_per_unit = scale.from_odometry(self.map, index)
            views[each.number] = each.stamp_ns, self.map.keyframes[index]
        for each in draft.others[::-1]:
            _, later = views[min(number for number in views if number > each.number)]
            if view := tracker.follow(each.features, later):
                views[each.number] = each.stamp_ns, view
        for number in sorted(views)[:-1]:
            self._record(number, *views[number])
        return self.map.keyframes[-1]

    def _place(self, draft: Draft) -> np.ndarray:
        """Put a draft where the camera was lost, or where the robot's odometry has it since."""
        first = min(draft.keyframes)
        keyframe = draft.map.keyframes[draft.keyframes.index(first)]
        pose, depth = BODY_FROM_OPTICAL, 1.0
        if last := self._last:
            pose, depth = last.view.world_from_camera, self.map.depth(last.view)
            if (
                self.metric
                and (step := step_between(last.frame.reading, first.reading)) is not None
            ):
                pose = pose @ stretched(step, 1 / self._unit)
        return similarity_moving(
            keyframe.world_from_camera, pose, depth / draft.map.depth(keyframe)
        )

    def _give_up_young_submap(self) -> None:
        young = list(range(self._submap, len(self.map.keyframes)))
        if self._submap < self._loaded or not 0 < len(young) <= YOUNG_KEYFRAMES:
            return
        if self.map.members(self._submap) == young:
            kept = [each for each in self._history if each[1].keyframe < self._submap]
            self._history, self._last = deque(kept, MAX_POSES), None
            self.map.truncate(self._submap)
            self._submap = 0
            self._update_scale()

    def _extend_map(self, frame: Frame, view: View, tracker: Tracker) -> View:
        index = self.map.add_keyframe(view, frame.stamp_ns, self._submap)
        self.map.keyframes[index].reading = frame.reading
        mapping.cull(self.map, index)
        mapping.triangulate(self.map, index, tracker.focal_px)
        window = bundle.window_round(self.map, index)
        self._distortion.update(self.map, window, tracker.focal_px)
        bundle.adjust(self.map, window, tracker.focal_px)
        if loop := self._find_loop(index, tracker):
            if loops.joins_submaps(self.map, loop):
                loops.merge(self.map, loop)
                self._submap = self.map.keyframes[index].submap
                self._odometry.skip()  # the unit may have changed
            else:
                loops.close(self.map, loop)
                self.loops_closed += 1
            bundle.adjust(self.map, bundle.window_round(self.map, index), tracker.focal_px)
        self.map.index_place(index)
        return self.map.keyframes[index]

    def _measure_scale(self, depths_m: np.ndarray | None) -> None:
        """At the newest keyframe. A submap that gets its scale takes on the unit of the others."""
        map_, keyframe = self.map, self.map.keyframes[-1]
        if depths_m is None:
            keyframe.metres_per_unit = scale.from_odometry(map_, len(map_.keyframes) - 1)
        else:
            keyframe.metres_per_unit = scale.from_depths(map_, keyframe, depths_m)
        if self._scaled and not self.metric and (own := scale.consensus(map_, self._submap)):
            origin = map_.keyframes[self._submap].world_from_camera
            resize = similarity_moving(origin, origin, own / self._unit)
            map_.correct(map_.members(self._submap), resize)
            self._odometry.skip()
        self._update_scale()

    def _update_scale(self) -> None:
        """The map has one scale. Odometry follows the scale nearby, so it drifts less."""
        scales = {each: scale.consensus(self.map, each) for each in self.map.submaps}
        self._scaled = [each for each, measured in scales.items() if measured]
        self._unit = next(filter(None, scales.values()), self._unit)
        local = scale.consensus(self.map, self._submap, scale.LOCAL_KEYFRAMES)
        self._odometry.per_unit = local or self._unit

    def _advance_odometry(self, frame: Frame, view: View) -> None:
        """Add the step since the last frame, which is measured within one state of the map."""
        assert self._last
        if frame.number != self._last.frame.number + 1:
            self._odometry.skip()
            return
        step = np.linalg.solve(self._last.view.world_from_camera, view.world_from_camera)
        elapsed_s = (frame.stamp_ns - self._last.frame.stamp_ns) / 1e9
        self._odometry.advance(step, elapsed_s, self.map.depth(view))

    def _resume_odometry(self, view: View) -> None:
        """Go on where it stopped, in whichever submap the camera has turned up."""
        self._submap = self.map.keyframes[self.map.covisible(view, 1)[0]].submap
        self._find_loop = loops.LoopFinder()
        self._update_scale()
        self._odometry.skip()

    def _with_pose(self, frame: Frame, view: View) -> Estimate:
        if not len(view.seen):  # adjustment left it no landmark
            return self._without_pose(frame)
        self._record(frame.number, frame.stamp_ns, view)
        self._last, self._initialiser = _Tracked(frame, view), Initialiser()
        odometry, map_from_camera = self._odometry, stretched(view.world_from_camera, self._unit)
        if self._odometry_metric is None or self.metric > self._odometry_metric:
            self._odometry_metric = self.metric
            odometry.restart(map_from_camera)
        in_camera = covariance(self.map, view)
        return Estimate(
            State.TRACKING,
            map_from_camera,
            odometry.odom_from_camera,
            odometry.covariance(in_camera),
            odometry.twist(in_camera),
            self.metric,
            len(view.seen),
            odometry.epoch,
            frame.number,
        )

    def _without_pose(self, frame: Frame) -> Estimate:
        if self._last and frame.number - self._last.frame.number > LOST_FRAMES:
            self._give_up_young_submap()
        state = State.LOST if self.map.keyframes else State.INITIALISING
        return Estimate(state, metric=self.metric, epoch=self._odometry.epoch)

    def _record(self, number: int, stamp_ns: int, view: View) -> None:
        for nearest in self.map.covisible(view, 1):
            pose = self.map.relative_to(nearest, view.world_from_camera)
            self._history.append((stamp_ns, pose, number))

    def _in_map(self, poses: Sequence[tuple[int, RelativePose, int]]) -> Trajectory:
        stamps_ns = np.array([stamp_ns for stamp_ns, _, _ in poses], np.int64)
        numbers = np.array([number for _, _, number in poses], int)
        matrices = np.reshape([self.map.world_from(pose) for _, pose, _ in poses], (-1, 4, 4))
        submaps = np.array([self.map.keyframes[pose.keyframe].submap for _, pose, _ in poses], int)
        metric = self.metric and bool(np.isin(submaps, self._scaled).all())
        return Trajectory(stamps_ns, stretched(matrices, self._unit), metric, submaps, numbers)
