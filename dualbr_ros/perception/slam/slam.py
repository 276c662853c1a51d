"""The algorithm, from an image to a pose."""

from collections import deque
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.inertial import ImuBuffer
from dualbr_ros.imaging.lens import BODY_FROM_OPTICAL, Lens
from dualbr_ros.imaging.rig import Imu
from dualbr_ros.perception.slam import bundle, geometry, map_file, mapping, scale, tracking
from dualbr_ros.perception.slam.backend import Backend
from dualbr_ros.perception.slam.distortion import ResidualDistortion
from dualbr_ros.perception.slam.estimate import SlamEstimate, State
from dualbr_ros.perception.slam.features import Detector
from dualbr_ros.perception.slam.initialisation import DraftMap, Initialiser, NewFrame, adopt
from dualbr_ros.perception.slam.map import Keyframe, Map, PosedFrame, RelativePose
from dualbr_ros.perception.slam.odometry import Odometry
from dualbr_ros.perception.slam.odometry_buffer import Reading, next_reading, step_between
from dualbr_ros.perception.slam.recognition import is_convincing, recognise
from dualbr_ros.perception.slam.tracking import Localiser, PredictedRays
from dualbr_ros.perception.slam.trajectory import Trajectory

MAX_POSES = 500_000  # of the trajectory: seven hours at 20 Hz. The oldest go first
YOUNG_KEYFRAMES = 5  # a submap that is lost with no more than these may be wrong, and is given up
NO_NUMBER = -1  # a keyframe of a saved map is none of the images
LOST_FRAMES = 10  # after which the camera may be anywhere


class _Tracked(NamedTuple):
    frame: NewFrame
    view: PosedFrame


class Slam:
    """Maps what one camera sees, and finds the camera in that map. Use it from one thread.

    `lens` may be set later, and changed between images: the map holds rays, not pixels. So may
    `mounting`, the IMU's. Without one, only its gyro is used, as if it had the camera's axes.
    Any thread may add samples to `imu`.
    """

    def __init__(
        self, lens: Lens | None = None, map_path: str | Path | None = None, imu: Imu | None = None
    ) -> None:
        self.lens, self.mounting = lens, imu
        self._detector: Detector | None = None
        self._distortion = ResidualDistortion()
        self.imu, self._odometry, self._numbers = ImuBuffer(), Odometry(), count()
        self.reset(map_file.load(map_path) if map_path else None)

    def track(
        self,
        image: np.ndarray,
        stamp_ns: int,
        *,
        confidence: np.ndarray | None = None,
        moving: np.ndarray | None = None,
        velocity: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
        inverse_depth_sigma: float = 0.0,
        position_m: np.ndarray | None = None,
        odom_from_camera: np.ndarray | None = None,
    ) -> SlamEstimate:
        """Take the next uint8 image, BGR or grey, and maps of any size that cover the same view.

        Pixels are left out where `confidence` (0 to 1, or uint8) is low, and where `moving` is not
        0. `velocity`, in the image's pixels a second, tells where to look for the last corners.
        A depth image, whose inverse may be off by `inverse_depth_sigma` throughout, tells of the
        scale. So does the camera's position or its whole pose by the robot's odometry, which also
        vetoes false loops.
        """
        if self.lens is None:
            raise InputError("SLAM needs the camera's calibration")
        if self._detector is None or self._detector.raw_lens != self.lens:
            self._detector, self._distortion = Detector(self.lens), ResidualDistortion()
        detector, self.imu.mounting = self._detector, self.mounting or Imu()
        features = detector(image, confidence, moving, velocity)
        features = features.corrected(self._distortion.coefficient)
        reading = self._read_odometry(stamp_ns, position_m, odom_from_camera)
        frame = NewFrame(next(self._numbers), features, stamp_ns, reading)
        localiser = Localiser(self.map, detector.lens.focal_px)

        if view := self._follow(frame, localiser):
            self._advance_odometry(frame, view)
        elif view := self._relocalise(frame, localiser) or self._initialise(frame, localiser):
            self._odometry.skip()
        else:
            return self._without_pose(frame)

        backend, resizings = self.backend, self.backend.resizings
        if is_new := not self.map.full and mapping.is_new(self.map, view):
            view = self._extend_map(frame, view, localiser.focal_px)
        if isinstance(view, Keyframe):
            by_depth = None
            if depth_m is not None:
                depths_m = detector.sample(depth_m, view.features.corrected(0).rays[view.matched])
                by_depth = scale.from_depths(self.map.depths(view), depths_m, inverse_depth_sigma)
            backend.measure_scale(view, by_depth)
        tracked = view.world_from_camera
        backend.adjust(view, stamp_ns, localiser.focal_px, inertial=self.mounting is not None)
        self._odometry.correct(np.linalg.solve(tracked, view.world_from_camera))
        if is_new:
            backend.close_loop(self.map.keyframes[-1], localiser)
            self.map.index_place(len(self.map.keyframes) - 1)
        if backend.resizings != resizings:
            self._odometry.skip()
        return self._with_pose(frame, view, localiser.focal_px)

    def reset(self, map_: Map | None = None) -> None:
        """Forget the trajectory, and go on from this map or from none."""
        map_ = map_ or Map()
        self.map, self.backend, self._loaded = map_, Backend(map_, self.imu), len(map_.keyframes)
        self._initialiser = Initialiser()
        self._history: deque[tuple[int, RelativePose, int]] = deque(maxlen=MAX_POSES)
        self._last: _Tracked | None = None
        self._reading: Reading | None = None
        self._odometry_gauge: tuple[bool, bool] | None = None  # metric and level, with a pose

    @property
    def metric(self) -> bool:
        """Whether the submap that the camera is in, or was last in, has a scale."""
        return self.backend.metric

    @property
    def level(self) -> bool:
        """Whether that submap has z against gravity."""
        return self.backend.gauge.tilt_sigma(self.backend.submap) is not None

    def trajectory(self) -> Trajectory:
        """Every tracked frame's pose, with all corrections since."""
        return self._in_map(self._history)

    def path(self) -> Trajectory:
        """The current submap's keyframes, the oldest first, and then the latest pose."""
        poses = [
            (self.map.keyframes[index].stamp_ns, RelativePose(index, np.eye(4)), NO_NUMBER)
            for index in self.map.members(self.backend.submap)
        ]
        if self._last and self._last.view is not self.map.keyframes[-1]:
            poses.append(self._history[-1])
        return self._in_map(poses)

    def points(self) -> np.ndarray:
        """The current submap's landmarks, N×3, in `map`."""
        submap = self.backend.submap
        landmarks = self.map.seen_from(self.map.members(submap))
        return geometry.transform(
            self.backend.gauge.map_from_world(submap), self.map.positions[landmarks]
        )

    def save_map(self, path: Path) -> None:
        if not self.map.keyframes:
            raise InputError("there is no map yet")
        map_file.save(self.map, path)

    def _read_odometry(
        self, stamp_ns: int, position_m: np.ndarray | None, odom_from_camera: np.ndarray | None
    ) -> Reading | None:
        position_m = position_m if odom_from_camera is None else odom_from_camera[:3, 3]
        if position_m is None:
            return None
        position_m = np.array(position_m, float)
        self._reading = next_reading(self._reading, stamp_ns, position_m, odom_from_camera)
        return self._reading

    def _follow(self, frame: NewFrame, localiser: Localiser) -> PosedFrame | None:
        """Go on from the last pose. Long after it, that is a relocalisation like any other."""
        if (last := self._last) is None:
            return None
        view = localiser.follow(frame.features, last.view, self._predict(frame, last))
        if view and frame.number - last.frame.number > LOST_FRAMES:
            known = self.map.covisible(view, 1)[0]
            return view if is_convincing(localiser, view, known, frame.reading) else None
        return view

    def _predict(self, frame: NewFrame, last: _Tracked) -> PredictedRays | None:
        elapsed_s = (frame.stamp_ns - last.frame.stamp_ns) / 1e9
        if (pose := self.backend.smoother.predict(frame.stamp_ns)) is None:
            span, bias = (last.frame.stamp_ns, frame.stamp_ns), self.backend.smoother.gyro_bias
            if (step := tracking.turn_by_gyro(self.imu, *span, bias)) is None:
                return tracking.predict_by_velocity(last.view, frame.features, elapsed_s)
            step[:3, 3] = self._odometry.travel(elapsed_s)
            pose = last.view.world_from_camera @ step
        expected = geometry.project(pose, self.map.positions[last.view.seen])
        return PredictedRays(expected, frame.features.rays)

    def _relocalise(self, frame: NewFrame, localiser: Localiser) -> PosedFrame | None:
        if view := recognise(localiser, frame.features, frame.reading):
            self.backend.enter(self.map.keyframes[self.map.covisible(view, 1)[0]].submap)
        return view

    def _initialise(self, frame: NewFrame, localiser: Localiser) -> PosedFrame | None:
        """Begin a submap, and place in it the frames that have waited."""
        if self.map.full or not (draft := self._initialiser(frame, localiser.focal_px)):
            return None
        world_from_draft = self._place(draft)
        self._give_up_young_submap()
        indices = adopt(self.map, draft, world_from_draft)
        self.backend.enter(indices[0])
        views: dict[int, tuple[int, PosedFrame]] = {}
        for index, each in zip(indices, sorted(draft.keyframes), strict=True):
            self.backend.measure_scale(self.map.keyframes[index])
            views[each.number] = each.stamp_ns, self.map.keyframes[index]
        for each in draft.others[::-1]:
            _, later = views[min(number for number in views if number > each.number)]
            if view := localiser.follow(each.features, later):
                views[each.number] = each.stamp_ns, view
        still = {it.number: (it.stamp_ns, views[it.twin][1]) for it in draft.still}
        views = still | views
        for number in sorted(views)[:-1]:
            stamp_ns, view = views[number]
            self._record(number, stamp_ns, view)
            if self.mounting and number not in still:
                self.backend.add(view, stamp_ns, localiser.focal_px)
        return self.map.keyframes[-1]

    def _place(self, draft: DraftMap) -> np.ndarray:
        """Put a draft where the camera was lost, or where odometry or the IMU has it since."""
        first = min(draft.keyframes)
        keyframe = draft.map.keyframes[draft.keyframes.index(first)]
        pose, depth = BODY_FROM_OPTICAL, 1.0
        if last := self._last:
            pose, depth = last.view.world_from_camera, self.map.depth(last.view)
            step = step_between(last.frame.reading, first.reading)
            if self.metric and step is not None:
                pose = pose @ geometry.stretched(step, 1 / self.backend.gauge.unit)
            elif (reckoned := self.backend.smoother.predict(first.stamp_ns)) is not None:
                pose = reckoned
        stretch = depth / draft.map.depth(keyframe)
        return geometry.similarity_moving(keyframe.world_from_camera, pose, stretch)

    def _give_up_young_submap(self) -> None:
        submap = self.backend.submap
        young = list(range(submap, len(self.map.keyframes)))
        if submap < self._loaded or not 0 < len(young) <= YOUNG_KEYFRAMES:
            return
        if self.map.members(submap) == young:
            kept = [each for each in self._history if each[1].keyframe < submap]
            self._history, self._last = deque(kept, MAX_POSES), None
            self.map.truncate(submap)
            self.backend.enter(0)

    def _extend_map(self, frame: NewFrame, view: PosedFrame, focal_px: float) -> Keyframe:
        index = self.map.add_keyframe(view, frame.stamp_ns, self.backend.submap)
        self.map.keyframes[index].reading = frame.reading
        mapping.cull(self.map, index)
        mapping.triangulate(self.map, index, focal_px)
        self._distortion.update(self.map, bundle.window_round(self.map, index), focal_px)
        return self.map.keyframes[index]

    def _advance_odometry(self, frame: NewFrame, view: PosedFrame) -> None:
        """Add the step since the last frame, which is measured within one state of the map."""
        assert self._last
        if frame.number != self._last.frame.number + 1:
            self._odometry.skip()
            return
        step = np.linalg.solve(self._last.view.world_from_camera, view.world_from_camera)
        elapsed_s = (frame.stamp_ns - self._last.frame.stamp_ns) / 1e9
        self._odometry.advance(step, elapsed_s, self.map.depth(view))

    def _with_pose(self, frame: NewFrame, view: PosedFrame, focal_px: float) -> SlamEstimate:
        if not len(view.seen):  # adjustment left it no landmark
            return self._without_pose(frame)
        self._record(frame.number, frame.stamp_ns, view)
        backend, odometry, gauge = self.backend, self._odometry, self.backend.gauge
        self._last, self._initialiser = _Tracked(frame, view), Initialiser()
        odometry.per_unit, odometry.scale_sigma = backend.local_scale or (gauge.unit, 0.0)
        map_from_camera = geometry.moved(
            gauge.map_from_world(backend.submap), view.world_from_camera
        )
        had, tilt_sigma = self._odometry_gauge, gauge.tilt_sigma(backend.submap)
        level = tilt_sigma is not None
        if had is None or ((self.metric, level) > had and not had[0]):
            self._odometry_gauge = self.metric, level
            odometry.restart(map_from_camera, tilt_sigma or 0.0)
        elif tilt_sigma:
            odometry.level(map_from_camera[2, :3], tilt_sigma)
        in_camera = tracking.covariance(self.map, view, focal_px)
        return SlamEstimate(
            State.TRACKING,
            map_from_camera,
            odometry.odom_from_camera,
            odometry.covariance(in_camera),
            odometry.twist(in_camera),
            self.metric,
            len(view.seen),
            odometry.epoch,
            frame.number,
            level,
            odometry.scale_sigma or np.inf,
        )

    def _without_pose(self, frame: NewFrame) -> SlamEstimate:
        if self._last and frame.number - self._last.frame.number > LOST_FRAMES:
            self._give_up_young_submap()
        state = State.LOST if self.map.keyframes else State.INITIALISING
        return SlamEstimate(state, metric=self.metric, epoch=self._odometry.epoch)

    def _record(self, number: int, stamp_ns: int, view: PosedFrame) -> None:
        for nearest in self.map.covisible(view, 1):
            pose = self.map.relative_to(nearest, view.world_from_camera)
            self._history.append((stamp_ns, pose, number))

    def _in_map(self, poses: Sequence[tuple[int, RelativePose, int]]) -> Trajectory:
        stamps_ns = np.array([stamp_ns for stamp_ns, _, _ in poses], np.int64)
        numbers = np.array([number for _, _, number in poses], int)
        submaps = np.array([self.map.keyframes[pose.keyframe].submap for _, pose, _ in poses], int)
        gauge = self.backend.gauge
        frames = {each: gauge.map_from_world(each) for each in set(submaps.tolist())}
        matrices = [
            geometry.moved(frames[submap], self.map.world_from(pose))
            for submap, (_, pose, _) in zip(submaps, poses, strict=True)
        ]
        metric = self.metric and frames.keys() <= gauge.scales.keys()
        return Trajectory(stamps_ns, np.reshape(matrices, (-1, 4, 4)), metric, submaps, numbers)
