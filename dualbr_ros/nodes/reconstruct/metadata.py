"""A camera's reports of its exposures, from whichever driver publishes them."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

from dualbr_ros.imaging.exposures import FLIR, REALSENSE, Report, metadata_topics, read_report
from dualbr_ros.imaging.pixels import in_ns
from dualbr_ros.imaging.timing import View
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.nodes.messages import topics
from dualbr_ros.nodes.messages.records import Record, from_record
from dualbr_ros.pipeline.troubles import WARN, Trouble

RECORD = "rcl_interfaces/msg/ParameterEvent"  # the player's, which needs no driver's package
REVIEW_S = 0.5


class MetadataInput:
    """It subscribes once a topic beside the images has a publisher of a type that it knows."""

    def __init__(
        self,
        node: WorkerNode,
        view: View,
        image_topic: str,
        on_report: Callable[[Report], None],
        qos: QoSProfile,
        on_found: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._view, self._qos = node, view, qos
        self._candidates = metadata_topics(image_topic)
        self._on_report, self._on_found = on_report, on_found
        self._subscription: Subscription | None = None
        self._review_s, self._unread = 0.0, ""

    def open(self) -> None:
        with self._node.intake.lock:
            self._node.intake.chores.append(self._review)

    def close(self) -> None:
        with self._node.intake.lock:
            self._node.intake.chores.remove(self._review)
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def troubles(self) -> Iterator[Trouble]:
        if self._unread and not self._subscription:
            yield Trouble(f"{self._view} metadata", WARN, self._unread)

    def _review(self) -> None:
        if self._subscription or time.monotonic() < self._review_s:
            return
        self._review_s, self._unread = time.monotonic() + REVIEW_S, ""
        for topic in self._candidates:
            for publisher in self._node.get_publishers_info_by_topic(topic):
                if (name := publisher.topic_type) not in (REALSENSE, FLIR, RECORD):
                    continue
                if kind := topics.message_class(name):
                    self._on_found()
                    subscribe = self._node.create_subscription
                    self._subscription = subscribe(kind, topic, self._on_message, self._qos)
                    return
                package = name.partition("/")[0]
                self._unread = f"the exposures on {topic} are not read: install {package} here"

    def _on_message(self, message: Any) -> None:
        if not isinstance(message, Record):
            self._on_report(read_report(message, self._view))
            return
        seconds = from_record(message).get("exposure")
        known = isinstance(seconds, float) and seconds > 0
        self._on_report(Report(in_ns(message.stamp), seconds if known else None))
