"""The reconstruction node's outputs: a `Moment` as topics."""

from collections.abc import Iterator

import cv2
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Header

from dualbr_ros.nodes.base.process import TIMEOUT_S
from dualbr_ros.nodes.messages import topics
from dualbr_ros.pipeline.troubles import WARN, Trouble
from dualbr_ros.reconstruct.reconstructor import Moment
from dualbr_ros.recordings.camera_info import CameraInfo

LEAST_SHARP_DEPTH = 18  # two bursts at the default count, which may be asked for later


class Outputs:
    """`sharp`, `mid`, `velocity`, `confidence`, and on a stereo rig `disparity`."""

    def __init__(self, node: Node, frames: int, stereo: bool) -> None:
        self._node = node
        burst = topics.reliable(max(2 * frames, LEAST_SHARP_DEPTH))
        self._sharp = topics.CameraPublisher(node, "sharp", burst)
        self._mid = topics.CameraPublisher(node, "mid", topics.reliable())
        names = ["velocity", "confidence", *["disparity"] * stereo]
        self._maps = {name: topics.ImagePublisher(node, name, topics.reliable()) for name in names}
        outputs = (self._sharp, self._mid, *self._maps.values())
        self._publishers = [publisher for output in outputs for publisher in output.publishers]

    @property
    def wanted(self) -> bool:
        """Whether anything subscribes."""
        return any(publisher.get_subscription_count() for publisher in self._publishers)

    def publish(self, moment: Moment, frame_id: str, info: CameraInfo | None) -> None:
        """What a control loop waits for goes first, and the burst after it."""
        headers = [Header(stamp=topics.to_time(ns), frame_id=frame_id) for ns in moment.times]
        middle = len(headers) // 2
        self._mid.publish(moment.frames[middle], headers[middle], info)
        maps = {
            "velocity": moment.velocity,
            "confidence": cv2.convertScaleAbs(moment.confidence, alpha=255),
            "disparity": moment.disparity,
        }
        for name, publisher in self._maps.items():
            if (values := maps[name]) is not None:
                publisher.publish(values, headers[middle])
        for frame, header in zip(moment.frames, headers, strict=True):
            self._sharp.publish(frame, header, info)

    def flush(self) -> None:
        """Give subscribers a moment to get the last frames."""
        for publisher in (self._sharp.images, self._mid.images):
            publisher.wait_for_all_acked(Duration(seconds=TIMEOUT_S))

    def troubles(self) -> Iterator[Trouble]:
        """Each subscriber that asks for more than an output offers, and so gets nothing."""
        for publisher in self._publishers:
            topic = publisher.topic_name
            for other in self._node.get_subscriptions_info_by_topic(topic):
                if clash := topics.mismatch(publisher.qos_profile, other.qos_profile):
                    text = (
                        f"{other.node_name} gets nothing on {topic}, from a QoS mismatch "
                        f"({clash}): change its QoS, or qos_overrides.{topic}.publisher"
                    )
                    yield Trouble(f"QoS of {topic}", WARN, text)
