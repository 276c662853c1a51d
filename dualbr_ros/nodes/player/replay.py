"""A bag's other topics, played between its pairs, so that a replay can drive a whole stack."""

import re
from collections.abc import Callable, Iterator, Sequence

from rclpy.exceptions import InvalidTopicNameException
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.nodes.messages import topics
from dualbr_ros.recordings.bags import BagRecording
from dualbr_ros.recordings.bags.messages import Message, Topic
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
    """Each topic keeps its name and its bytes. The IMU's messages go to `imu` too."""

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
        imu = {name for name in self._publishers if name == self._recording.imu_topic}
        self._imu, self._rest = (
            _Tape(self._recording.bag.messages(names) if names else iter(()))
            for names in (imu, self._publishers.keys() - imu)
        )

    def play_before(self, pair: Pair | None, wait: Callable[[int], bool]) -> None:
        """Play what was recorded before a pair, or else all that is left, and that pair's gyro.

        `wait` takes the time of recording, and says whether to go on.
        """
        while tapes := [tape for tape in (self._imu, self._rest) if tape.next]:
            tape = min(tapes, key=lambda tape: tape.recorded_ns)
            if (pair and tape.recorded_ns > (pair.recorded_ns or 0)) or not wait(tape.recorded_ns):
                break
            self._publish(tape.take())
        while pair and pair.gyro and (message := self._imu.next):
            too_late = message.recorded_ns > (pair.recorded_ns or 0) + MAX_GYRO_LEAD_NS
            if (
                too_late
                or not 0 < topics.serialized_stamp_ns(message.data) <= pair.gyro[-1].stamp_ns
            ):
                break
            self._publish(self._imu.take())

    def _advertise(self, topic: Topic, name: str) -> None:
        node, log = self._node, self._node.get_logger()
        if not (kind := topics.message_class(topic.type)):
            log.warning(f"{name} is not replayed, as its type {topic.type} is not installed")
            return
        qos = QoSProfile(depth=topics.IMU_DEPTH if topic.type.endswith("/Imu") else 100)
        if LATCHED.search(topic.qos) or name.endswith("/tf_static"):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        names = {name}
        if topic.name == self._recording.imu_topic:
            names.add(node.resolve_topic_name("imu"))
        elif topic.name == self._recording.accel_topic:
            names.add(node.resolve_topic_name("accel"))
        try:
            self._publishers[topic.name] = [node.create_publisher(kind, it, qos) for it in names]
        except (InvalidTopicNameException, RuntimeError):
            log.warning(f"{name!r} is not replayed, as ROS 2 refuses that name or its type")

    def _publish(self, message: Message) -> None:
        for publisher in self._publishers[message.topic.name]:
            self._node.insist(publisher.publish, bytes(message.data))


class _Tape:
    """Messages, with a look at the next one."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self.next = next(messages, None)

    @property
    def recorded_ns(self) -> int:
        assert self.next
        return self.next.recorded_ns

    def take(self) -> Message:
        assert self.next
        message, self.next = self.next, next(self._messages, None)
        return message
