"""The reconstruction node's outputs: each `Result` as topics."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from std_msgs.msg import Float64, Header

from dualbr_ros.errors import InputError
from dualbr_ros.graph.dds import SEGMENT_BYTES
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.nodes import topics
from dualbr_ros.nodes.base.diagnostics import status_array
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.pipeline.counts import Outcome
from dualbr_ros.pipeline.triggers import Trigger
from dualbr_ros.pipeline.troubles import WARN, Trouble
from dualbr_ros.reconstruct.settings import MAX_FRAMES

if TYPE_CHECKING:
    from dualbr_ros.pipeline.reconstruction import Result

BURST_DEPTH = MAX_FRAMES  # a queue cannot grow later, and `frames` and `output_rate` can
STATUS_DEPTH = 32
COARSENESS = 4  # pixels to one of the coarse velocity's, which is still finer than the solver's
REPAIR_S = 4.0  # Fast DDS offers what was lost again every 3 s
GLANCE = Duration(seconds=0.01)


class NodeOutputs:
    """The pipeline's `Sink`. Nothing is drawn for a topic that has no subscriber."""

    def __init__(self, node: WorkerNode, frames: int, lockstep: bool) -> None:
        self._node, self._name = node, node.get_fully_qualified_name()
        self.mid = topics.CameraPublisher(node, "mid", topics.reliable())
        self._status = node.create_publisher(
            DiagnosticArray,
            "reconstruct/status",
            topics.reliable(STATUS_DEPTH),
            qos_overriding_options=topics.OVERRIDABLE,
        )
        self._sharp, self._uniform = (
            topics.CameraPublisher(node, name, topics.reliable(max(BURST_DEPTH, 2 * frames)))
            for name in ("sharp", "uniform")
        )
        names = "confidence", topics.COARSE_VELOCITY, "velocity"
        self._maps = {name: topics.ImagePublisher(node, name, topics.reliable()) for name in names}
        self._rest = [*self._maps.values(), self._sharp, self._uniform]
        self._done = node.create_publisher(Header, topics.DONE, topics.latched())
        self._calibration_problem = ""
        self._lockstep, self._in_flight = lockstep, 0.0

    def offer_disparity(self, baseline_m: float) -> None:
        """Advertise a stereo rig's topics, before the first pair."""
        baseline = self._node.create_publisher(Float64, topics.BASELINE, topics.latched())
        baseline.publish(Float64(data=baseline_m))
        output = topics.ImagePublisher(self._node, "disparity", topics.reliable())
        self._maps["disparity"], self._rest = output, [*self._rest, output]

    @property
    def wanted(self) -> bool:
        return self.mid.wanted or bool(self._status.get_subscription_count()) or self.rest_wanted

    @property
    def rest_wanted(self) -> bool:
        return any(output.wanted for output in self._rest)

    def send_first(self, trigger: Trigger, result: Result) -> None:
        header = _header(result.mid_ns, trigger)
        if self.mid.wanted:
            self.mid.publish(result.mid, header, self._info(trigger, result))
        if self._status.get_subscription_count():
            self._status.publish(status_array(result.status, self._name, header))

    def send_rest(self, trigger: Trigger, result: Result) -> None:
        info = self._info(trigger, result)
        for name, output in self._maps.items():
            if output.wanted:
                output.publish(_map(result, name), _header(result.mid_ns, trigger))
        if self._sharp.wanted:
            for stamp_ns, image in result.sharp():
                self._send_frame(self._sharp, image, _header(stamp_ns, trigger), info)
        if self._uniform.wanted:
            for frame in result.uniform:
                self._send_frame(self._uniform, frame.image, _header(frame.stamp_ns, trigger), info)

    def done(self, trigger: Trigger, outcome: Outcome) -> None:
        stamp = topics.to_time((trigger.gs or trigger).stamp_ns)
        header = Header(stamp=stamp, frame_id=trigger.frame_id * outcome.gave_output)
        self._node.insist(self._done.publish, header)

    def flush(self, timeout_s: float) -> None:
        """Wait until reliable subscribers have all frames, unless one has stalled."""
        deadline_s = time.monotonic() + timeout_s
        for output in (self._uniform, self._sharp, self.mid):
            while not output.images.wait_for_all_acked(GLANCE) and time.monotonic() < deadline_s:
                time.sleep(0)  # rclpy waits without letting other threads run

    def troubles(self) -> Iterator[Trouble]:
        """A calibration that is left out, and each subscriber that asks for too much."""
        if problem := self._calibration_problem:
            text = f"the outputs' camera_info is uncalibrated, as {problem}: calibrate at this size"
            yield Trouble("calibration", WARN, text)
        images = (each for output in (self.mid, *self._rest) for each in output.publishers)
        for publisher in (self._status, *images):
            topic = publisher.topic_name
            if self._node.count_subscribers(topic) == publisher.get_subscription_count():
                continue
            for other in self._node.get_subscriptions_info_by_topic(topic):
                if clash := topics.mismatch(publisher.qos_profile, other.qos_profile):
                    text = (
                        f"{other.node_name} gets nothing on {topic}, from a QoS mismatch "
                        f"({clash}): change its QoS, or qos_overrides.{topic}.publisher"
                    )
                    yield Trouble(f"QoS of {topic}", WARN, text)

    def _send_frame(
        self,
        output: topics.CameraPublisher,
        image: np.ndarray,
        header: Header,
        info: CameraInfo | None,
    ) -> None:
        """Publish a frame. In lockstep, wait before the queue or the shared memory overflows."""
        output.publish(image, header, info)
        self._in_flight += max(image.nbytes / SEGMENT_BYTES, 1 / BURST_DEPTH)
        if self._lockstep and self._in_flight > 0.5:
            self.flush(REPAIR_S)
            self._in_flight = 0.0

    def _info(self, trigger: Trigger, result: Result) -> CameraInfo | None:
        height, width = result.solution.shape[:2]
        try:
            info = trigger.camera_info and _fitted(trigger.camera_info, (width, height))
        except InputError as error:
            self._calibration_problem = str(error)
            return None
        self._calibration_problem = ""
        return info


_fitted = lru_cache(maxsize=1)(CameraInfo.fitted)


def _map(result: Result, topic: str) -> np.ndarray:
    if topic != topics.COARSE_VELOCITY:
        return result.map(topic)
    height, width = result.solution.shape[:2]
    return result.solution.sampled_velocity(height // COARSENESS, width // COARSENESS)


def _header(stamp_ns: int, trigger: Trigger) -> Header:
    return Header(stamp=topics.to_time(stamp_ns), frame_id=trigger.frame_id)
