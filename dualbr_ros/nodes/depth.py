"""The depth node: images in; depth, a preview, point clouds and an occupancy grid out."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from pydantic import Field
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.nodes.base.companion import Companion, Frame, NetworkParameters, SyncedInput
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.base.saving import dated
from dualbr_ros.nodes.messages import poses, topics
from dualbr_ros.nodes.messages.clouds import occupancy_grid, point_cloud
from dualbr_ros.nodes.messages.records import Record, from_record
from dualbr_ros.perception.depth import DepthFusion, DepthMap, DepthPainter
from dualbr_ros.pipeline.stages import UNSCALED, DepthStage, Pose, View, warm_up
from dualbr_ros.pipeline.troubles import OK, WARN, Status

ODOMETRY = SyncedInput("slam/odometry", Odometry, timeout_s=2.0, companion="slam")
EPOCH = SyncedInput("slam/epoch", Record, timeout_s=2.0, companion="slam")
POSE = SyncedInput("slam/pose", PoseStamped, timeout_s=2.0, companion="slam")
MOVING = SyncedInput("moving", companion="segmentation")
DISPARITY = SyncedInput("disparity")
GRID_PERIOD_S = 1.0
GRID_SHARE = 0.1  # of the time; a large grid is published less often


class DepthParameters(NetworkParameters):
    backend: Literal["geometric", "depth_anything"] = Field(
        "geometric", description="Where depth comes from."
    )
    rig: str = Field("", description="The rig file, for a stereo baseline. Empty for none.")
    cloud_stride: int = Field(4, ge=1, le=64, description="Pixels from one point to the next.")
    fuse: bool = Field(
        False, description="For `geometric`: keep depth maps for a cloud and a grid."
    )
    output_dir: str = Field(".", description="Where those are saved.")


class Depth(Companion):
    """Each back end gives an image's depth, or None while it lacks an input."""

    _estimate: Callable[[Frame], DepthMap | None]

    def __init__(self) -> None:
        super().__init__("depth")
        self._given = given = declare_parameters(self, DepthParameters)
        if given.fuse and given.backend != "geometric":
            raise InputError(
                "depth: fuse needs the geometric back end, whose depth has SLAM's unit"
            )
        self._stereo = Rig.load(given.rig).stereo if given.rig else None
        self._relative, self._preview = (
            topics.ImagePublisher(self, f"depth/{name}", topics.reliable())
            for name in ("relative", "preview")
        )
        self._metres = topics.CameraPublisher(self, "depth", topics.reliable(), "image")
        self._points = self.create_publisher(
            PointCloud2,
            "depth/points",
            topics.reliable(),
            qos_overriding_options=topics.OVERRIDABLE,
        )
        if given.fuse:  # which needs every depth map, whoever subscribes
            self._grid = self.create_publisher(OccupancyGrid, "depth/grid", topics.latched())
        else:
            images = self._relative, self._preview, self._metres
            self.outputs = [self._points, *(each for it in images for each in it.publishers)]
        self.cleanup()

    def prepare(self) -> None:
        given, synced = self._given, []
        if given.backend == "depth_anything":
            from dualbr_ros.perception.depth.anything import DEFAULT_MODEL, DepthAnything

            network = DepthAnything(given.model or DEFAULT_MODEL, given.torch_device())
            self._estimate = lambda frame: network(frame.image)
        else:
            warm_up()
            synced += [DISPARITY] if self._stereo else []
            synced += [ODOMETRY, EPOCH, MOVING]
        if given.fuse:
            synced.append(POSE)
            self.create_service(Trigger, "depth/save_cloud", partial(_serve, self._save_cloud))
            self.create_service(Trigger, "depth/save_grid", partial(_serve, self._save_grid))
        self.listen(given, synced)

    def cleanup(self) -> None:
        self._forget_the_place()
        self._estimate, self._paint = self._from_geometry, DepthPainter()
        self._epoch: dict[str, object] = {}  # another package's odometry has none, and is metric
        self._latest = Status(OK, "running")

    def condition(self) -> Status:
        return self._latest

    def process(self, frame: Frame) -> None:
        if found := self._estimate(frame):
            known = np.isfinite(found.inverse[::4, ::4]).mean()
            scale = "metric" if found.metric else "arbitrary"
            self._latest = Status(OK, "running", {"scale": scale, "known": f"{known:.0%}"})
        else:
            lacking = DISPARITY if self._stereo else ODOMETRY
            self._latest = Status(WARN, f"waiting for {self.resolve_topic_name(lacking.topic)}")
            found = DepthMap(np.full(frame.image.shape[:2], np.nan, np.float32), metric=False)
        self._relative.publish(found.inverse, frame.header)
        if found.metric and self._metres.wanted:
            self._metres.publish(found.depth, frame.header, frame.camera_info)
        if self._preview.wanted:
            self._preview.publish(self._paint(found.depth), frame.header)
        if self._points.get_subscription_count() and (lens := frame.lens):
            points, colours = found.points(frame.image, lens, self._given.cloud_stride)
            frame_id = frame.header.frame_id + ("" if found.metric else UNSCALED)
            header = Header(stamp=frame.header.stamp, frame_id=frame_id)
            self._points.publish(point_cloud(points, header, colours))
        if (pose := frame.synced.get(POSE.topic)) and time.monotonic() > self._grid_due_s:
            self._publish_grid(pose.header)

    def _forget_the_place(self) -> None:
        self._fusion, self._grid_due_s = DepthFusion(), 0.0
        self._stage = DepthStage(self._stereo, self._fusion if self._given.fuse else None)

    def _publish_grid(self, header: Header) -> None:
        started_s = time.monotonic()
        if grid := self._fusion.grid():
            self._grid.publish(occupancy_grid(grid, header))
        self._grid_due_s = started_s + max(
            GRID_PERIOD_S, (time.monotonic() - started_s) / GRID_SHARE
        )

    def _from_geometry(self, frame: Frame) -> DepthMap | None:
        pose, disparity = self._pose(frame), frame.array(DISPARITY.topic, "32FC1")
        if disparity is None and not pose:
            return None
        view = View(frame.image, frame.stamp_ns, self.required_lens(frame), disparity=disparity)
        return self._stage(view, pose, frame.array(MOVING.topic, "mono16"))

    def _pose(self, frame: Frame) -> Pose | None:
        if record := frame.synced.get(EPOCH.topic):
            before, self._epoch = self._epoch, from_record(record)
            if before.get("origin") != self._epoch.get("origin"):
                self._forget_the_place()
        if (odometry := frame.synced.get(ODOMETRY.topic)) is None:
            return None
        metric = bool(self._epoch.get("metric", True))
        camera = frame.header.frame_id.lstrip("/") + ("" if metric else UNSCALED)
        if odometry.child_frame_id.lstrip("/") != camera:
            raise InputError(
                f"the pose is of {odometry.child_frame_id!r:.60}, "
                f"and should be of the image's frame, {camera!r:.60}"
            )
        epoch = odometry.header.frame_id, self._epoch.get("origin"), self._epoch.get("epoch")
        pose, in_map = frame.synced.get(POSE.topic), None
        if pose and metric and self._epoch.get("level"):
            in_map = poses.from_pose(pose.pose)
        return Pose(poses.from_pose(odometry.pose.pose), metric, epoch, in_map=in_map)

    def _save_cloud(self) -> Path:
        if not (cloud := self._fusion.cloud()):
            raise InputError("no depth has been seen from several poses yet")
        cloud.save(path := dated(self._given.output_dir, "cloud-{}.ply"))
        return path

    def _save_grid(self) -> Path:
        if not (grid := self._fusion.grid()):
            raise InputError("no floor has been seen from poses that are metric and level yet")
        grid.save(path := dated(self._given.output_dir, "grid-{}.yaml"))
        return path


def _serve(
    save: Callable[[], Path], _: Trigger.Request, response: Trigger.Response
) -> Trigger.Response:
    try:
        response.message, response.success = str(save()), True
    except (InputError, OSError) as error:
        response.message = str(error)
    return response
