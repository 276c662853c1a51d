"""What a recording holds for SLAM beside its images: an IMU, and the robot's odometry."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualbr_ros.errors import InputError, argument
from dualbr_ros.imaging.pixels import header_stamp_ns
from dualbr_ros.imaging.rig import Imu, mounted
from dualbr_ros.imaging.transforms import pose_matrix
from dualbr_ros.perception.slam import Slam
from dualbr_ros.perception.slam.odometry_buffer import OdometryBuffer
from dualbr_ros.recordings.bags.source import BagSource
from dualbr_ros.recordings.camera import CameraImage
from dualbr_ros.recordings.source import NO_TOPIC, Source

ODOMETRY = "nav_msgs/msg/Odometry"
USUAL_NAME = "odom"  # others may be ground truth, or what this package has published
WRONG_MOUNTING = (
    "the IMU is left out, as it tells of another motion than the images: check its frame on TF, or "
    "imu.rotation and imu.time_offset in the rig file"
)
NO_MOUNTING = (
    "the accelerometer is not used, as neither TF nor the rig file's imu says how it is mounted"
)


class OtherSensors:
    """`imu` is the rig file's, whose keys win over the recording's /tf_static."""

    def __init__(self, source: Source, imu: Imu | None, odom_topic: str | None) -> None:
        self._source, self._mounting = source, mounted(imu, source.camera_from_imu)
        self._poses: Iterator[tuple[str, Any]] = iter(())
        self._wheels, self._read_ns, self._base = OdometryBuffer(), list[int](), ""
        if isinstance(source, BagSource):
            found = source.all_topics.named(ODOMETRY, odom_topic)
            found = [name for name in found if odom_topic or name.rpartition("/")[2] == USUAL_NAME]
            self._poses = source.bag.read(found if len(found) == 1 else ())
        elif odom_topic not in (None, NO_TOPIC):
            raise InputError(f"{source.name} is no bag, so it has no {argument('odom_topic')}")

    def feed(self, slam: Slam, frame: CameraImage) -> dict[str, np.ndarray]:
        """Give SLAM the IMU's samples for an image. Returns the odometry for its `track`."""
        slam.mounting = self._mounting
        for rate in frame.gyro:
            slam.imu.add_gyro(*rate)
        for force in frame.accel:
            slam.imu.add_accel(*force)
        if frame.accel and not self._mounting:
            self._source.warn(NO_MOUNTING)
        if slam.backend.smoother.disagrees:
            self._source.warn(WRONG_MOUNTING)
        # Two poses have to lie beyond the image, as one stamp may be wild.
        while min(self._read_ns, default=0) <= frame.stamp_ns and (it := next(self._poses, None)):
            self._add_pose(it[1])
        mount = None
        if frame.frame_id and frame.frame_id.lstrip("/") == self._base:
            mount = np.eye(4)
        elif isinstance(self._source, BagSource):
            mount = self._source.transforms.lookup(self._base, frame.frame_id)
        return self._wheels.of_camera(frame.stamp_ns, mount)

    def _add_pose(self, odometry: Any) -> None:
        pose, self._base = odometry.pose.pose, odometry.child_frame_id.lstrip("/")
        if (matrix := pose_matrix(pose.position, pose.orientation)) is not None:
            self._read_ns = [*self._read_ns[-1:], header_stamp_ns(odometry)]
            self._wheels.add(self._read_ns[-1], matrix)
