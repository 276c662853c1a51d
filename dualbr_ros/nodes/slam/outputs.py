"""The SLAM node's topics."""

import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovariance, TwistWithCovariance
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from dualbr_ros.nodes.base.diagnostics import Status, status_array
from dualbr_ros.nodes.messages import poses, topics
from dualbr_ros.nodes.messages.clouds import point_cloud
from dualbr_ros.nodes.messages.records import Record, to_record
from dualbr_ros.nodes.slam.tf_frames import Placement
from dualbr_ros.perception.slam import Estimate, Slam
from dualbr_ros.perception.slam.geometry import transform

BURST = 32  # messages, so that a subscriber keeps up with the full-rate stream
MAP_PERIOD_S = 0.5
MAP_SHARE = 0.05  # of the time; a large map is published less often, and never slows tracking
UNKNOWN_VARIANCE = 1e6


class SlamOutputs:
    def __init__(self, node: Node) -> None:
        def publisher(kind: type, name: str, depth: int) -> Publisher:
            return node.create_publisher(
                kind,
                f"slam/{name}",
                topics.reliable(depth),
                qos_overriding_options=topics.OVERRIDABLE,
            )

        self._name = node.get_fully_qualified_name()
        self._odometry = publisher(Odometry, "odometry", BURST)
        self._pose = publisher(PoseStamped, "pose", BURST)
        self._state = publisher(DiagnosticArray, "state", BURST)
        self._epoch = publisher(Record, "epoch", BURST)
        self._path = publisher(Path, "path", 1)
        self._points = publisher(PointCloud2, "points", 1)
        self._map_due_s = 0.0

    def state(self, status: Status, header: Header) -> None:
        self._state.publish(status_array(status, self._name, header))

    def epoch(self, estimate: Estimate, origin: int, level: bool, image: Header) -> None:
        """Which poses fit together, whether they are in metres, and whether z is up."""
        values = {"origin": origin, "epoch": int(estimate.epoch), "metric": bool(estimate.metric)}
        self._epoch.publish(to_record(values | {"level": level}, self._name, image.stamp))

    def odometry(self, estimate: Estimate, placement: Placement, image: Header) -> None:
        assert estimate.odom_from_camera is not None
        turn = np.kron(np.eye(2), placement.frame_from_slam[:3, :3])
        pose = PoseWithCovariance(
            pose=poses.to_pose(placement.frame_from_slam @ estimate.odom_from_camera),
            covariance=(turn @ estimate.covariance @ turn.T).ravel(),
        )
        twist = TwistWithCovariance(covariance=UNKNOWN_VARIANCE * np.eye(6).ravel())
        if estimate.twist:
            twist.twist = poses.to_twist(estimate.twist.rates)
            twist.covariance = estimate.twist.covariance.ravel()
        header = Header(stamp=image.stamp, frame_id=placement.odom_frame)
        self._odometry.publish(
            Odometry(header=header, child_frame_id=placement.camera_frame, pose=pose, twist=twist)
        )

    def pose(self, estimate: Estimate, placement: Placement, image: Header) -> None:
        pose = poses.to_pose(placement.frame_from_slam @ estimate.map_from_camera)
        header = Header(stamp=image.stamp, frame_id=placement.map_frame)
        self._pose.publish(PoseStamped(header=header, pose=pose))

    def map(self, slam: Slam, placement: Placement, image: Header) -> None:
        """The path and the points, if it is time for them."""
        if (started_s := time.monotonic()) < self._map_due_s:
            return
        header = Header(stamp=image.stamp, frame_id=placement.map_frame)
        if self._path.get_subscription_count():
            path = slam.path()
            matrices = placement.frame_from_slam @ path.map_from_camera
            self._path.publish(poses.to_path(path.stamps_ns, matrices, header))
        if self._points.get_subscription_count():
            points = transform(placement.frame_from_slam, slam.points())
            self._points.publish(point_cloud(points, header))
        self._map_due_s = started_s + max(MAP_PERIOD_S, (time.monotonic() - started_s) / MAP_SHARE)
