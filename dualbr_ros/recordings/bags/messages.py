"""Topics and messages, in the one form that every kind of bag is brought into."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
HEADER = "std_msgs/msg/Header"


@dataclass(frozen=True)
class Topic:
    """A topic, with what a bag stores about it."""

    name: str
    type: str
    language: str = ""  # of the definition: ros2msg, ros2idl, ros1msg, or empty if there is none
    definition: str = ""
    qos: str = ""  # the publishers' profiles, as rosbag2's YAML


class Message(NamedTuple):
    """A serialized message."""

    topic: Topic
    recorded_ns: int  # on the recorder's clock, which need not be that of the stamps
    data: bytes | memoryview


@cache
def standard_types() -> Typestore:
    """ROS 2's own message types. Those that we read and write are the same in every release."""
    return get_typestore(Stores.ROS2_HUMBLE)


@cache
def ros1_types(topic: Topic) -> Typestore:
    """The types that turn a ROS 1 topic into ROS 2 messages, whose header has no `seq`."""
    if topic.type in (IMAGE, COMPRESSED_IMAGE, CAMERA_INFO):
        return standard_types()
    store = get_typestore(Stores.EMPTY)
    ours = {HEADER: standard_types().fielddefs[HEADER]}
    store.register(get_types_from_msg(topic.definition, topic.type) | ours)
    return store


def sibling_info(image_topic: str) -> str:
    """The `camera_info` topic that goes with an image topic."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
