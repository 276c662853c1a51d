"""A first rig from the cameras' live topics, for a node that has no rig file."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs import msg

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.exposures import Report
from dualbr_ros.imaging.pairing import VIEWS
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns
from dualbr_ros.imaging.rig import Stamp
from dualbr_ros.imaging.survey import CameraSurvey, FirstRig, Survey
from dualbr_ros.imaging.timing import View
from dualbr_ros.imaging.transports import is_video
from dualbr_ros.nodes.base.process import POLL_S, WorkerNode
from dualbr_ros.nodes.base.sensor_input import SensorInput
from dualbr_ros.nodes.messages import topics
from dualbr_ros.nodes.reconstruct.metadata import MetadataInput

IMAGES = 20  # of each camera
MAX_KEPT = 300  # while the other camera is awaited
GRACE_S = 3.0  # after those, for a calibration or a mounting that has not come yet
STATIC_DEPTH = 100  # as in tf2's own listener


class LiveSurvey:
    """Listens to what the node will read, and to `rs/camera_info` and `/tf_static`."""

    def __init__(self, node: WorkerNode) -> None:
        self._node = node
        self._cameras = {
            view: CameraSurvey(node.resolve_topic_name(f"{view}/image_raw")) for view in VIEWS
        }
        self._survey = Survey(self._cameras["gs"], self._cameras["rs"])

    @property
    def awaited(self) -> list[str]:
        """The topics that have yet to send enough images."""
        return [each.topic for each in self._cameras.values() if len(each.stamps_ns) < IMAGES]

    def first_rig(self, stamp: Stamp | None) -> FirstRig:
        """Wait for both cameras, however long they take."""
        stopping = self._node.stopping
        with ExitStack() as listening:
            self._listen(listening)
            while self.awaited:
                if stopping.wait(POLL_S):
                    raise InputError(f"it has no rig, as {self.awaited[0]} sent too few images")
            deadline_s = time.monotonic() + GRACE_S
            while not self._is_complete() and time.monotonic() < deadline_s:
                stopping.wait(POLL_S)
        return self._survey.first_rig(stamp)

    def _listen(self, listening: ExitStack) -> None:
        node, qos = self._node, topics.best_effort()
        inputs: list[SensorInput | MetadataInput] = [
            SensorInput(node, msg.Imu, "imu", self._on_imu, topics.best_effort(topics.IMU_DEPTH))
        ]
        for view, camera in self._cameras.items():
            on_image, on_info = partial(self._on_image, view), partial(self._on_info, view)
            inputs += [
                SensorInput(
                    node, msg.Image, f"{view}/image_raw", on_image, qos, any_transport=True
                ),
                SensorInput(node, msg.CameraInfo, f"{view}/camera_info", on_info, qos),
                MetadataInput(node, view, camera.topic, partial(self._on_report, view), qos),
            ]
        for each in inputs:
            each.open()
            listening.callback(each.close)
        if kind := topics.message_class("tf2_msgs/msg/TFMessage"):
            latched = QoSProfile(depth=STATIC_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            links = node.create_subscription(
                kind, "/tf_static", self._survey.transforms.add, latched
            )
            listening.callback(node.destroy_subscription, links)

    def _is_complete(self) -> bool:
        gs, rs = self._cameras.values()
        with self._node.intake.lock:
            mounted = gs.pose_of(rs.frame_id, self._survey.transforms) is not None
        return mounted and bool(gs.info and rs.info)

    def _on_image(self, view: View, message: Any) -> None:
        camera = self._cameras[view]
        camera.stamps_ns = [*camera.stamps_ns[-MAX_KEPT:], header_stamp_ns(message)]
        camera.frame_id = message.header.frame_id
        if is_video(message):
            camera.size = camera.info.image_size if camera.info else None
        elif not camera.size:
            with suppress(InputError):
                camera.size = ImageDecoder(None)(message).shape[1::-1]

    def _on_info(self, view: View, message: msg.CameraInfo) -> None:
        camera, info = self._cameras[view], CameraInfo.from_message(message)
        if info.for_topic(camera.topic).calibrated:
            camera.info = info

    def _on_report(self, view: View, report: Report) -> None:
        camera = self._cameras[view]
        camera.reports = [*camera.reports[-MAX_KEPT:], report]

    def _on_imu(self, message: msg.Imu) -> None:
        self._survey.imu_frame_id = message.header.frame_id
