"""The SLAM node: images in; odometry, a map and TF out."""

from __future__ import annotations

import importlib.util
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from nav_msgs.msg import Odometry
from pydantic import Field
from sensor_msgs.msg import Imu

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.imu import force_in, rate_in
from dualbr_ros.imaging.pixels import header_stamp_ns
from dualbr_ros.imaging.rig import Rig, mounted
from dualbr_ros.imaging.transforms import pose_of
from dualbr_ros.nodes import topics
from dualbr_ros.nodes.base.companion import (
    CONFIDENCE,
    DISPARITY,
    MOVING,
    VELOCITY,
    Companion,
    CompanionParameters,
    SyncedImage,
)
from dualbr_ros.nodes.base.diagnostics import LOG_PERIOD_S, Status
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.slam.outputs import SlamOutputs
from dualbr_ros.nodes.slam.tf_frames import FrameNames, Tree
from dualbr_ros.output import dated, written_whole
from dualbr_ros.perception import slam as core
from dualbr_ros.perception.slam.odometry_buffer import OdometryBuffer
from dualbr_ros.pipeline import priority
from dualbr_ros.pipeline.other_sensors import NO_MOUNTING, WRONG_MOUNTING
from dualbr_ros.pipeline.stages import locate, warm_up_slam
from dualbr_ros.pipeline.troubles import OK, WARN

if TYPE_CHECKING:
    from dualbr_ros.nodes.slam.tf_tree import RobotTree

FRAME_NAME = r"^[^/\s]\S*$"  # as tf2 takes them
SETTLE_S = 2.0  # to hear of the robot's transforms before adding to them


class SlamParameters(CompanionParameters):
    backlog: int = Field(
        10, ge=1, le=256, description="Images that may wait for a keyframe's work, or for masks."
    )
    rig: str = Field("", description="A rig file, in place of `baseline` and of the IMU on TF.")
    map: str = Field("", description="A saved map to start from. Empty for a new one.")
    predict: bool = Field(True, description="Use `imu`, `accel` and `velocity`.")
    output_dir: str = Field(".", description="Where the services save.")
    publish_tf: bool = Field(True, description="Broadcast transforms, if `tf2_ros` is installed.")
    map_frame: str = Field("map", pattern=FRAME_NAME, description="The frame of the map.")
    odom_frame: str = Field("odom", pattern=FRAME_NAME, description="The frame of odometry.")
    base_frame: str = Field(
        "",
        pattern=f"^$|{FRAME_NAME}",
        description="The robot's body, on which the camera is mounted. Empty for a free camera.",
    )
    transform_tolerance: float = Field(
        0.0, ge=0, le=10, description="Seconds by which transforms from `map_frame` are post-dated."
    )


class SlamNode(Companion):
    niceness = priority.SLAM

    def __init__(self) -> None:
        super().__init__("slam")
        self._given = given = declare_parameters(self, SlamParameters)
        if len({given.map_frame, given.odom_frame, given.base_frame}) < 3:
            raise InputError("slam: map_frame, odom_frame and base_frame should all differ")
        self.rig = Rig.load(given.rig) if given.rig else None
        self._imu = self.rig.imu if self.rig else None
        self._tree, self._settled_s = self._open_tree(), time.monotonic() + SETTLE_S
        self._frames = FrameNames(given.map_frame, given.odom_frame, given.base_frame)
        self._robot_poses, self._robot_frame = OdometryBuffer(), ""
        self._accel_frame: str | None = None  # once an accelerometer has been heard
        self._lock = threading.Lock()  # between the worker and the services, over what follows
        self._slam = core.Slam()
        self._frame_from_slam = np.eye(4)
        self._origin = time.time_ns()  # tells these epochs from those before a reset or a restart
        self._last_ns = 0
        self.condition = Status(WARN, core.State.INITIALISING.value)
        self._topics = SlamOutputs(self)
        self.create_subscription(Odometry, "odom", self._on_odometry, topics.best_effort())
        for action in (self._reset, self._save_map, self._save_trajectory):
            self.offer(f"slam/{action.__name__.lstrip('_')}", action)

    def configure(self) -> None:
        given = self._given
        with self._lock:
            path = Path(given.map).expanduser() if given.map else None
            self._slam = core.Slam(map_path=path, imu=self._imu)
        warm_up_slam()
        synced = [CONFIDENCE, MOVING, DISPARITY]
        if given.predict:
            synced.append(VELOCITY)
            qos = (topics.reliable if given.lockstep else topics.best_effort)(topics.IMU_DEPTH)
            self.create_subscription(Imu, "imu", self._on_imu, qos)
            self.create_subscription(Imu, "accel", self._on_accel, qos)
        self.listen(given, synced, backlog=given.backlog)

    def cleanup(self) -> None:
        self._reset()

    def process(self, frame: SyncedImage) -> None:
        seen = self.observation(frame)
        if self._tree and frame.stamp_ns < self._last_ns:
            self._tree.rewind()
        self._last_ns = frame.stamp_ns
        camera_from_base = self._pose_in_camera(self._robot_frame, frame)
        mount = None if camera_from_base is None else np.linalg.inv(camera_from_base)
        odometry = self._robot_poses.of_camera(frame.stamp_ns, mount)
        mounting = mounted(self._imu, self._pose_in_camera(self._accel_frame or "", frame))
        with self._lock:
            self._slam.mounting = mounting
            estimate = locate(self._slam, seen, **odometry)
            level = estimate.level or bool(estimate.metric and self._given.base_frame)
            self._topics.epoch(estimate, self._origin, level, frame.header)
            problem = ""
            if estimate.state is core.State.TRACKING:
                problem = self._publish(estimate, frame)
            self._report(estimate, problem)
        self._topics.state(self.condition, frame.header)

    def _open_tree(self) -> RobotTree | None:
        if importlib.util.find_spec("tf2_ros"):
            from dualbr_ros.nodes.slam.tf_tree import RobotTree

            return RobotTree(self)
        if self._given.base_frame:
            raise InputError("slam: base_frame needs TF: install ros-$ROS_DISTRO-tf2-ros-py")
        if self._given.publish_tf:
            self.get_logger().info("publishing no TF, as tf2_ros is not installed")
        return None

    def _on_odometry(self, message: Odometry) -> None:
        try:
            self._robot_poses.add(header_stamp_ns(message), pose_of(message.pose.pose))
            self._robot_frame = message.child_frame_id
        except InputError as error:
            self.get_logger().error(f"odom: {error}", throttle_duration_sec=LOG_PERIOD_S)

    def _on_imu(self, message: Imu) -> None:
        if rate := rate_in(message):
            self._slam.imu.add_gyro(header_stamp_ns(message), rate)
        self._on_accel(message)

    def _on_accel(self, message: Imu) -> None:
        if force := force_in(message):
            self._slam.imu.add_accel(header_stamp_ns(message), force)
            self._accel_frame = message.header.frame_id

    def _pose_in_camera(self, frame_id: str, frame: SyncedImage) -> np.ndarray | None:
        camera, other = frame.header.frame_id.lstrip("/"), frame_id.lstrip("/")
        if not (self._tree and camera and other) or camera == other:
            return None
        return self._tree.lookup(camera, other, frame.stamp_ns)

    def _publish(self, estimate: core.SlamEstimate, frame: SyncedImage) -> str:
        """Send a pose everywhere. Returns what keeps it off the robot's tree, if anything does."""
        in_map, in_odom = estimate.map_from_camera, estimate.odom_from_camera
        assert in_map is not None
        assert in_odom is not None
        pose = frame.header.frame_id.lstrip("/"), in_map, in_odom
        if estimate.metric:
            placement = self._frames.metric(
                *pose, self._tree or Tree(), frame.stamp_ns, estimate.level
            )
        else:
            placement = self._frames.unscaled(*pose)
        self._frame_from_slam = placement.frame_from_slam
        self._topics.pose(self._slam, estimate, placement, frame.stamp_ns)
        if not (self._tree and self._given.publish_tf) or time.monotonic() < self._settled_s:
            return ""
        for link in placement.links:
            lead_s = self._given.transform_tolerance * (link.parent == placement.map_frame)
            self._tree.send(frame.stamp_ns + round(lead_s * 1e9), [link])
        return placement.problem

    def _report(self, estimate: core.SlamEstimate, problem: str) -> None:
        scaled = estimate.inliers and estimate.metric
        values: dict[str, object] = {
            "scale": "metric" if estimate.metric else "arbitrary",
            "scale error": f"{estimate.scale_sigma:.1%}" if scaled else "",
            "level": estimate.level,
            "inliers": estimate.inliers,
            "keyframes": len(self._slam.map.keyframes),
            "submaps": len(self._slam.map.submaps),
            "epoch": estimate.epoch,
            "loops closed": self._slam.backend.loops_closed,
        }
        problems = [f"not on the robot's TF tree: {problem}"] if problem else []
        problems += ["the map is full, and grows no more"] if self._slam.map.full else []
        problems += [WRONG_MOUNTING] if self._slam.backend.smoother.disagrees else []
        if self._accel_frame is not None and not self._slam.mounting and estimate.inliers:
            problems.append(NO_MOUNTING)
        if problems:
            values["problem"] = "; ".join(problems)
            self.get_logger().warning(values["problem"], throttle_duration_sec=LOG_PERIOD_S)
        state, before = estimate.state, self.condition
        if (state.value, values["scale"]) != (before.message, before.values.get("scale")):
            self.get_logger().info(
                f"{state.value}; the scale is {values['scale']}", throttle_duration_sec=1
            )
        level = OK if state is core.State.TRACKING and not problems else WARN
        self.condition = Status(level, state.value, values)

    def _reset(self) -> str:
        with self._lock:
            self._slam.reset()
            self._origin = time.time_ns()
            self.condition = Status(WARN, core.State.INITIALISING.value)
        return "the map and the trajectory are forgotten"

    def _save_map(self) -> str:
        with self._lock:
            return self._save(self._slam.save_map, "map-{}.npz")

    def _save_trajectory(self) -> str:
        with self._lock:
            trajectory = self._slam.trajectory()
        if not trajectory:
            raise InputError("no frame has been tracked yet")
        moved = self._frame_from_slam @ trajectory.map_from_camera
        return self._save(replace(trajectory, map_from_camera=moved).write_tum, "trajectory-{}.txt")

    def _save(self, write: Callable[[Path], None], name: str) -> str:
        """Write a new file, named by the time, and return its path."""
        path = dated(self._given.output_dir, name)
        with written_whole(path) as draft:
            write(draft)
        return str(path)
