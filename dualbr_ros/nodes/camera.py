"""The camera driver: one node for each view, fed by a device of its own or by the player."""

from typing import Literal

import numpy as np
from pydantic import Field
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.pairing import View
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE
from dualbr_ros.nodes.devices import open_device
from dualbr_ros.nodes.parameters import declare_parameters
from dualbr_ros.nodes.process import WorkerNode
from dualbr_ros.nodes.topics import CameraPublisher, reliable, to_time
from dualbr_ros.recordings.camera_info import CameraInfo


class FrameParameters(Settings):
    frame_id: str = Field(
        "", description="The optical frame. Empty for a bag's own, or else `<view>_optical_frame`."
    )


class DeviceParameters(Settings):
    view: Literal["gs", "rs"] = Field("gs", description="Which of the rig's cameras this is.")
    device: str = Field("", description="A V4L2 device, or a GStreamer pipeline without its sink.")
    width: int = Field(640, ge=MIN_SIDE, le=MAX_SIDE, description="The width to ask a device for.")
    height: int = Field(480, ge=MIN_SIDE, le=MAX_SIDE, description="The height to ask it for.")


class CameraOutput:
    """What makes a node the camera of one view: its topics and its frame."""

    def __init__(self, node: Node, view: View, qos: QoSProfile) -> None:
        self.topics = CameraPublisher(node, view, qos)
        self._frame_id = declare_parameters(node, FrameParameters).frame_id
        self._view = view

    def publish(
        self, image: np.ndarray, stamp_ns: int, frame_id: str = "", info: CameraInfo | None = None
    ) -> None:
        frame_id = self._frame_id or frame_id or f"{self._view}_optical_frame"
        self.topics.publish(image, Header(stamp=to_time(stamp_ns), frame_id=frame_id), info)


class DeviceCamera(WorkerNode):
    """A real camera. Images are stamped as they arrive, by the ROS clock that both views share."""

    def __init__(self) -> None:
        super().__init__("camera")
        given = declare_parameters(self, DeviceParameters)
        if not given.device:
            raise InputError(f"{self.get_name()}: set the parameter device")
        self._output = CameraOutput(self, given.view, reliable())
        self._device = open_device(given.device, given.width, given.height)

    def work(self) -> None:
        while not self.stopping.is_set():
            image = self._device.read()
            self._output.publish(image, self.get_clock().now().nanoseconds)

    def close(self) -> None:
        self._device.close()
