"""4×4 poses as ROS messages, and back."""

import numpy as np
from geometry_msgs.msg import (
    Point,
    Pose,
    PoseStamped,
    Quaternion,
    Transform,
    TransformStamped,
    Twist,
    Vector3,
)
from nav_msgs.msg import Path
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.nodes.messages.topics import to_time
from dualbr_ros.nodes.slam.tf_frames import Link


def header(stamp_ns: int, frame_id: str) -> Header:
    return Header(stamp=to_time(stamp_ns), frame_id=frame_id)


def to_pose(matrix: np.ndarray) -> Pose:
    return Pose(position=Point(**_named(matrix[:3, 3])), orientation=_quaternion(matrix))


def to_transform(link: Link, stamp_ns: int) -> TransformStamped:
    matrix = link.parent_from_child
    return TransformStamped(
        header=header(stamp_ns, link.parent),
        child_frame_id=link.child,
        transform=Transform(
            translation=Vector3(**_named(matrix[:3, 3])), rotation=_quaternion(matrix)
        ),
    )


def to_twist(rates: np.ndarray) -> Twist:
    """From three linear and then three angular rates."""
    return Twist(linear=Vector3(**_named(rates[:3])), angular=Vector3(**_named(rates[3:])))


def to_path(stamps_ns: np.ndarray, matrices: np.ndarray, newest: Header) -> Path:
    steps = zip(stamps_ns.tolist(), matrices, strict=True)
    return Path(
        header=newest,
        poses=[
            PoseStamped(header=header(stamp_ns, newest.frame_id), pose=to_pose(matrix))
            for stamp_ns, matrix in steps
        ],
    )


def from_pose(pose: Pose) -> np.ndarray:
    return _matrix(pose.position, pose.orientation)


def from_transform(transform: Transform) -> np.ndarray:
    return _matrix(transform.translation, transform.rotation)


def _matrix(shift: Point | Vector3, turn: Quaternion) -> np.ndarray:
    numbers = np.array([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
    if not (np.isfinite(numbers).all() and 0.5 < np.abs(numbers[3:]).sum() < 4):
        raise InputError("a pose should have finite numbers and a unit quaternion")
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3]
    return matrix


def _quaternion(matrix: np.ndarray) -> Quaternion:
    return Quaternion(**_named(Rotation.from_matrix(matrix[:3, :3]).as_quat()))


def _named(numbers: np.ndarray) -> dict[str, float]:
    return dict(zip("xyzw", numbers.tolist(), strict=False))
