"""A bag's other topics, played between its pairs, so that a replay can drive a whole stack."""

import math
import re
from collections.abc import Callable, Sequence

from rclpy.exceptions import InvalidTopicNameException
from rclpy.publisher import Publisher

from dualbr_ros.nodes import topics
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.recordings.bags.messages import Message, MessageCursor, Topic
from dualbr_ros.recordings.bags.source import BagRecording
from dualbr_ros.recordings.recording import Pair

OF_EVERY_GRAPH = ("/clock", "/diagnostics", "/parameter_events", "/rosout")
# What the cameras and the reconstruction node publish, in the graph's namespace.
OF_OURS = (
    "(gs|rs|sharp|mid|uniform)/(image_raw|camera_info|metadata)",
    "velocity(/coarse)?|confidence|disparity|(reconstruct|player)/.*",
)
LATCHED = re.compile(r"durability: (1|transient_local)\b")  # in each version of rosbag2's YAML
MAX_GYRO_LEAD_NS = 10**9  # by which a recorder may have stored a sample after its pair


class Replay:
    """Publishes a bag's other topics as they are. The IMU's messages go to `imu` too."""

    def __init__(
        self, node: WorkerNode, recording: BagRecording, companions: Sequence[str]
    ) -> None:
        self._node, self._recording = node, recording
        self._publishers: dict[str, list[Publisher]] = {}
        ours = [*OF_OURS, *(f"{name}/(?!prompt$).*" for name in companions)]
        pattern = f"{re.escape(node.get_namespace().rstrip('/'))}/({'|'.join(ours)})"
        for topic in recording.bag.counts:
            name = "/" + topic.name.lstrip("/")
            is_ours = name in OF_EVERY_GRAPH or re.fullmatch(pattern, name)
            if not (is_ours or topic.name in (*recording.topics.values(), *self._publishers)):
                self._advertise(topic, name)
        self.rewind()

    def rewind(self) -> None:
        imu = {name for name in self._publishers if name == self._recording.imu.gyro}
        self._imu, self._rest = (
            MessageCursor(self._recording.bag.messages(names))
            for names in (imu, self._publishers.keys() - imu)
        )

    def play_before(self, pair: Pair | None, wait: Callable[[int], bool]) -> None:
        """Play what was recorded before a pair, or else all that is left, and that pair's gyro.

        `wait` takes the time of recording, and says whether to go on.
        """
        until_ns = pair.recorded_ns or 0 if pair else math.inf
        while message := (cursor := min(self._imu, self._rest, key=lambda it: it.recorded_ns)).next:
            if message.recorded_ns > until_ns or not wait(message.recorded_ns):
                break
            self._publish(cursor.take())
        while pair and pair.gyro and (message := self._imu.next):
            is_due = 0 < topics.serialized_stamp_ns(message.data) <= pair.gyro[-1].stamp_ns
            if not is_due or message.recorded_ns > until_ns + MAX_GYRO_LEAD_NS:
                break
            self._publish(self._imu.take())

    def _advertise(self, topic: Topic, name: str) -> None:
        node, log = self._node, self._node.get_logger()
        if not (kind := topics.message_class(topic.type)):
            log.warning(f"{name} is not replayed, as its type {topic.type} is not installed")
            return
        is_latched = LATCHED.search(topic.qos) or name.endswith("/tf_static")
        depth = topics.IMU_DEPTH if topic.type.endswith("/Imu") else 100
        qos = (topics.static if is_latched else topics.reliable)(depth)
        names = {name}
        if topic.name == self._recording.imu.gyro:
            names.add(node.resolve_topic_name("imu"))
        elif topic.name == self._recording.imu.accel:
            names.add(node.resolve_topic_name("accel"))
        try:
            self._publishers[topic.name] = [node.create_publisher(kind, it, qos) for it in names]
        except (InvalidTopicNameException, RuntimeError):
            log.warning(f"{name!r} is not replayed, as ROS 2 refuses that name or its type")

    def _publish(self, message: Message) -> None:
        for publisher in self._publishers[message.topic.name]:
            self._node.insist(publisher.publish, bytes(message.data))
