"""Another node of the graph, as seen by one that may have to wait for it."""

import time
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Header

REVIEW_S = 0.5  # between looks at who speaks; a restart takes longer


class Peer:
    """The node that says on `<name>/done` which images it has finished."""

    def __init__(
        self, node: Node, name: str, on_done: Callable[[Header], None], qos: QoSProfile
    ) -> None:
        self._node, self._on_done = node, on_done
        self._known: set[bytes] = set()
        self._review_s = 0.0
        self._topic = node.create_subscription(Header, f"{name}/done", self._heard, qos).topic_name

    @property
    def attending(self) -> bool:
        """False once it has ended. After a restart, which loses images, false until it speaks."""
        publishers = self._publishers()
        self._known = self._known or publishers
        return bool(publishers) and publishers <= self._known

    @property
    def at_work(self) -> bool:
        """Whether a companion is attending and active, so that it will finish the next frame."""
        return self.attending and self.listens(self._node.resolve_topic_name("mid/image_raw"))

    def listens(self, topic: str) -> bool:
        """Whether it subscribes to this fully resolved topic."""
        speakers = self._node.get_publishers_info_by_topic(self._topic)
        listeners = self._node.get_subscriptions_info_by_topic(topic)
        names = {(each.node_namespace, each.node_name) for each in speakers}
        return any((each.node_namespace, each.node_name) in names for each in listeners)

    def _publishers(self) -> set[bytes]:
        infos = self._node.get_publishers_info_by_topic(self._topic)
        return {bytes(info.endpoint_gid) for info in infos}

    def _heard(self, header: Header) -> None:
        if (now_s := time.monotonic()) >= self._review_s:
            self._known, self._review_s = self._publishers(), now_s + REVIEW_S
        self._on_done(header)
