"""Writing one MCAP file that `ros2 bag`, Foxglove and `rosbags` open."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import CompressionType, Writer

from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pixels import image_fields
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import header_stamps_ns
from dualbr_ros.recordings.bags.messages import (
    CAMERA_INFO,
    IMAGE,
    IMU,
    NO_ESTIMATE,
    Message,
    Topic,
    build,
    header,
    ros1_types,
    sibling_info,
    standard_types,
)
from dualbr_ros.recordings.recording import Pair

NAMESPACE = "/dualbr"  # the live graph's default
GS_FRAME = "gs_optical_frame"
RS_FRAME = "rs_optical_frame"
IMU_FRAME = "imu_link"
IMU_TOPIC = f"{NAMESPACE}/imu"


class BagWriter:
    """A context manager. The file gets its index only if the block succeeds."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        # Not compressed, as with `ros2 bag record`: noisy images shrink little, and slowly.
        self._writer = Writer(self._file, compression=CompressionType.NONE)
        self._writer.start(profile="ros2")
        self._channels: dict[Topic, int] = {}

    def __enter__(self) -> BagWriter:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._file:
            if error_type is None:
                self._writer.finish()

    def write(self, message: Message) -> None:
        """Add a message that is serialized for ROS 2."""
        topic, recorded_ns, data = message
        if topic not in self._channels:
            language, definition = _definition(topic)
            schema = self._writer.register_schema(topic.type, language, definition.encode())
            about = {"offered_qos_profiles": topic.qos}
            self._channels[topic] = self._writer.register_channel(topic.name, "cdr", schema, about)
        self._writer.add_message(self._channels[topic], recorded_ns, bytes(data), recorded_ns)

    def write_message(self, topic: str, message: Any, recorded_ns: int) -> None:
        """Add a message from `messages.build`."""
        data = standard_types().serialize_cdr(message, message.__msgtype__)
        self.write(Message(Topic(topic, message.__msgtype__), max(recorded_ns, 0), data))

    def write_array(self, topic: str, array: np.ndarray, head: Any, recorded_ns: int) -> None:
        """Add an `Image` with this header, in the encoding that holds the array."""
        self.write_message(topic, build(IMAGE, head, **image_fields(array)), recorded_ns)

    def write_info(self, topic: str, info: CameraInfo, head: Any, recorded_ns: int) -> None:
        matrices = (np.array(values, float) for values in (info.d, info.k, info.r, info.p))
        roi = build("sensor_msgs/msg/RegionOfInterest", *info.roi)
        fields = info.height, info.width, info.distortion_model, *matrices, *info.binning, roi
        self.write_message(topic, build(CAMERA_INFO, head, *fields), recorded_ns)

    def write_image(
        self,
        camera: str,
        image: np.ndarray,
        stamp_ns: int,
        frame_id: str,
        info: CameraInfo | None = None,
        recorded_ns: int | None = None,
    ) -> None:
        """Add `/dualbr/<camera>/image_raw` and its `camera_info`, uncalibrated if none is given."""
        recorded_ns = stamp_ns if recorded_ns is None else recorded_ns
        name, head = image_topic(camera), header(stamp_ns, frame_id)
        info = info or CameraInfo(width=image.shape[1], height=image.shape[0])
        self.write_info(sibling_info(name), info, head, recorded_ns)
        self.write_array(name, image, head, recorded_ns)

    def write_gyro(self, sample: GyroSample, recorded_ns: int) -> None:
        """Add a message of an IMU that measures neither its orientation nor its acceleration."""
        unknown, absent = np.zeros(9), np.array([NO_ESTIMATE, *[0.0] * 8])
        vector = partial(build, "geometry_msgs/msg/Vector3")
        fields = (
            *(build("geometry_msgs/msg/Quaternion", 0, 0, 0, 1), absent),
            *(vector(*sample.rate), unknown, vector(0, 0, 0), absent),
        )
        message = build(IMU, header(sample.stamp_ns, IMU_FRAME), *fields)
        self.write_message(IMU_TOPIC, message, recorded_ns)


def image_topic(camera: str) -> str:
    """The name that the live graph gives to this camera's images by default."""
    return f"{NAMESPACE}/{camera}/image_raw"


def write_pairs(path: Path, pairs: Iterable[Pair], rig: Rig) -> None:
    """Write both views, the gyro and the truth, stamped as this rig's cameras would stamp them."""
    with BagWriter(path) as bag:
        for pair in pairs:
            gs_frame, info = pair.frame_id or GS_FRAME, pair.camera_info
            gs_ns, rs_ns = header_stamps_ns(rig, pair.stamp_ns, pair.timing)
            for sample in pair.gyro:
                bag.write_gyro(sample, sample.stamp_ns + (rig.imu.time_offset_ns if rig.imu else 0))
            bag.write_image("gs", pair.gs, gs_ns, gs_frame, info, pair.stamp_ns)
            bag.write_image("rs", pair.rs, rs_ns, RS_FRAME, info, pair.stamp_ns)
            for truth in pair.truth:
                bag.write_image("truth", truth.image, truth.stamp_ns, gs_frame, info)


def _definition(topic: Topic) -> tuple[str, str]:
    """The language and text that describe a topic's type to ROS 2."""
    if topic.language.startswith("ros2"):
        return topic.language, topic.definition
    store = ros1_types(topic) if topic.language == "ros1msg" else standard_types()
    if topic.type not in store.types:
        return "", ""
    return "ros2msg", store.generate_msgdef(topic.type, ros_version=2)[0]
