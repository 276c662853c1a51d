"""The depth node: images in; depth, a preview and a point cloud out."""

import threading
from collections.abc import Callable
from typing import Literal

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from pydantic import Field
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.nodes.base.companion import (
    INFO_TOPIC,
    Companion,
    Frame,
    NetworkParameters,
    SyncedInput,
)
from dualbr_ros.nodes.base.diagnostics import Status
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.messages import poses, topics
from dualbr_ros.nodes.messages.clouds import point_cloud
from dualbr_ros.nodes.slam import tf_frames
from dualbr_ros.perception.depth import DepthMap, GeometricDepth, stereo_depth
from dualbr_ros.perception.pinhole import check_size
from dualbr_ros.pipeline.troubles import OK, WARN

ODOMETRY = SyncedInput("slam/odometry", Odometry, timeout_s=2.0, companion="slam")
DISPARITY = SyncedInput("disparity")


class DepthParameters(NetworkParameters):
    backend: Literal["geometric", "depth_anything"] = Field(
        "geometric", description="Where depth comes from."
    )
    rig: str = Field("", description="The rig file, for a stereo baseline. Empty for none.")
    cloud_stride: int = Field(4, ge=1, le=64, description="Pixels from one point to the next.")


class Depth(Companion):
    """Each back end gives an image's depth, or says what it is waiting for."""

    _estimate: Callable[[Frame], DepthMap | str]

    def __init__(self) -> None:
        super().__init__("depth")
        self._given = given = declare_parameters(self, DepthParameters)
        stereo = Rig.load(given.rig).stereo if given.rig else None
        self._baseline_m = stereo.baseline if stereo else 0.0
        self._geometric: dict[tuple[Lens, str], GeometricDepth] = {}  # for one lens and pose frame
        self._new_map = threading.Event()
        self._latest = Status(OK, "running")
        images = [
            topics.ImagePublisher(self, f"depth/{name}", topics.reliable())
            for name in ("relative", "image", "preview")
        ]
        self._relative, self._metres, self._preview = images
        self._points = self.create_publisher(
            PointCloud2,
            "depth/points",
            topics.reliable(),
            qos_overriding_options=topics.OVERRIDABLE,
        )
        self.outputs = [self._points, *(each.images for each in images)]

    def prepare(self) -> None:
        given = self._given
        if given.backend == "depth_anything":
            from dualbr_ros.perception.depth.anything import DEFAULT_MODEL, DepthAnything

            network = DepthAnything(given.model or DEFAULT_MODEL, given.torch_device())
            self._estimate, synced = lambda frame: network(frame.image), []
        elif self._baseline_m:
            self._estimate, synced = self._from_disparity, [DISPARITY]
        else:
            self._estimate, synced = self._from_poses, [ODOMETRY]
            self.create_subscription(
                DiagnosticArray, "slam/state", self._on_state, topics.reliable()
            )
        self.listen(given, synced)

    def condition(self) -> Status:
        return self._latest

    def process(self, frame: Frame) -> None:
        found = self._estimate(frame)
        if isinstance(found, str):
            self._latest = Status(WARN, f"waiting for {self.resolve_topic_name(found)}")
            found = DepthMap(np.full(frame.image.shape[:2], np.nan, np.float32), metric=False)
        else:
            scale, known = "metric" if found.metric else "arbitrary", np.isfinite(found.inverse)
            self._latest = Status(OK, "running", {"scale": scale, "known": f"{known.mean():.0%}"})
        self._relative.publish(found.inverse, frame.header)
        if found.metric:
            self._metres.publish(found.depth, frame.header)
        if self._preview.images.get_subscription_count():
            self._preview.publish(found.preview(), frame.header)
        if self._points.get_subscription_count() and (lens := frame.lens):
            points, colours = found.points(frame.image, lens, self._given.cloud_stride)
            frame_id = frame.header.frame_id + ("" if found.metric else tf_frames.UNSCALED)
            header = Header(stamp=frame.header.stamp, frame_id=frame_id)
            self._points.publish(point_cloud(points, header, colours))

    def _from_disparity(self, frame: Frame) -> DepthMap | str:
        if (disparity := frame.array(DISPARITY.topic, "32FC1")) is None:
            return DISPARITY.topic
        lens = self._calibration(frame)
        return stereo_depth(disparity, lens.k[0], self._baseline_m)

    def _from_poses(self, frame: Frame) -> DepthMap | str:
        if (odometry := frame.synced.get(ODOMETRY.topic)) is None:
            return ODOMETRY.topic
        if odometry.child_frame_id != frame.header.frame_id:
            raise InputError(
                f"the pose is of {odometry.child_frame_id!r:.60}, "
                f"and should be of the image's frame, {frame.header.frame_id!r:.60}"
            )
        lens, world = self._calibration(frame), odometry.header.frame_id
        if self._new_map.is_set() or (lens, world) not in self._geometric:
            self._new_map.clear()
            self._geometric = {(lens, world): GeometricDepth(lens)}
        pose, metric = poses.from_pose(odometry.pose.pose), tf_frames.is_metric(world)
        return self._geometric[lens, world](frame.image, frame.stamp_ns, pose, metric)

    def _calibration(self, frame: Frame) -> Lens:
        if (lens := frame.lens) is None:
            raise InputError(f"depth needs a calibration on {self.resolve_topic_name(INFO_TOPIC)}")
        check_size(frame.image, lens)
        return lens

    def _on_state(self, message: DiagnosticArray) -> None:
        """A new map has a new origin and a new unit, under the old frame's name."""
        if any(status.message == "initialising" for status in message.status):
            self._new_map.set()
