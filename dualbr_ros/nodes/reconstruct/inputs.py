"""The reconstruction node's inputs: two cameras' topics, paired, and watched for what is wrong."""

import importlib.util
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs import msg

from dualbr_ros.imaging.pairing import VIEWS, Match, StampPairing, View
from dualbr_ros.imaging.pixels import header_stamp_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.nodes.messages import topics
from dualbr_ros.pipeline.symptoms import WINDOW, StampWatch
from dualbr_ros.pipeline.troubles import ERROR, WARN, Trouble
from dualbr_ros.recordings.camera_info import CameraInfo

MAX_LAG = 20  # images by which one view may arrive after the other: a second at 20 Hz
IMAGE_TYPE = "sensor_msgs/msg/Image"


class Inputs:
    """Subscribes when it is made, and calls `on_pair` on the executor's thread."""

    def __init__(
        self,
        node: Node,
        rig: Rig,
        qos: Callable[[], QoSProfile],
        slop: float,
        on_pair: Callable[[Match[msg.Image]], None],
    ) -> None:
        self.camera_info = _lens_info(rig)  # the GS camera's latest
        self._node, self._rig, self._on_pair = node, rig, on_pair
        self._pairing = _pairing_class()(rig, slop=slop, depth=MAX_LAG)
        self._stamps = StampWatch(rig, time.monotonic())
        self._since_pair = dict.fromkeys(VIEWS, 0)  # images since the last pair
        self._skew_ns = 0
        node.create_subscription(msg.CameraInfo, "gs/camera_info", self._on_info, qos())
        self._subscriptions = {
            view: node.create_subscription(
                msg.Image,
                f"{view}/image_raw",
                partial(self._on_image, view),
                qos(),
                qos_overriding_options=topics.OVERRIDABLE,
            )
            for view in VIEWS
        }
        self.topics = {view: each.topic_name for view, each in self._subscriptions.items()}

    def finish(self) -> None:
        """Count the images that still wait for a partner."""
        self._pairing.finish()

    def values(self) -> dict[str, object]:
        """The figures for `/diagnostics`."""
        values: dict[str, object] = {"pairing": type(self._pairing).__name__}
        for view in VIEWS:
            values[f"{view} rate (Hz)"] = f"{self._stamps.rate_hz(view, time.monotonic()):.1f}"
            values[f"{view} images"] = self._stamps.images[view]
            values[f"{view} missing"] = self._stamps.missing[view]
        for (view, cause), count in self._pairing.unpaired.items():
            values[f"{view} unpaired: {cause}"] = count
        return values | {"rs minus gs stamp (ms)": f"{self._skew_ns / 1e6:.2f}"}

    def troubles(self) -> Iterator[Trouble]:
        """What is wrong with the inputs now."""
        silent = {view: self._stamps.silence_s(view, time.monotonic()) for view in VIEWS}
        for view in VIEWS:
            if silence_s := silent[view]:
                cause = self._why_silent(view)
                text = f"{self.topics[view]} is silent for {silence_s:.0f} s, {cause}"
                yield Trouble(f"{view} silent", ERROR, text)
            elif (period_s := self._stamps.wrong_period_s(view)) is not None:
                text = (
                    f"the timing does not fit the rig: {view.upper()} stamps are "
                    f"{period_s * 1e3:.1f} ms apart, but frame_period is "
                    f"{self._rig.frame_period:g} s: correct it or the trigger, unless images "
                    "get lost"
                )
                yield Trouble(f"{view} period", WARN, text)
        unpaired = min(self._since_pair.values()) >= WINDOW and not any(silent.values())
        if unpaired and (offset_s := self._stamps.offset_s()) is not None:
            text = (
                f"stamps are too far apart to pair: RS minus GS is {offset_s * 1e3:+.1f} ms, over "
                f"the slop of {self._pairing.slop_ns / 1e6:.1f} ms: if one trigger drives both, "
                f"set rs.stamp_offset to {self._rig.rs.stamp_offset - offset_s:.4f} in the rig file"
            )
            yield Trouble("offset", ERROR, text)

    def _why_silent(self, view: View) -> str:
        publishers = self._node.get_publishers_info_by_topic(self.topics[view])
        if not publishers:
            return f"and has no publisher: start the driver, or set {view}_topic"
        for publisher in publishers:
            if publisher.topic_type != IMAGE_TYPE:
                return f"as it is a {publisher.topic_type}: republish it as a raw Image"
            if clash := topics.mismatch(
                publisher.qos_profile, self._subscriptions[view].qos_profile
            ):
                return (
                    f"from a QoS mismatch with {publisher.node_name} ({clash}): change "
                    f"qos_overrides.{self.topics[view]}.subscription, or the driver's QoS"
                )
        return (
            f"though {publishers[0].node_name} offers it: check the camera and its trigger, and "
            "give the driver the DDS profile for large images"
        )

    def _on_info(self, message: msg.CameraInfo) -> None:
        info = CameraInfo.from_message(message)
        self.camera_info = info if any(info.k) else _lens_info(self._rig)

    def _on_image(self, view: View, message: msg.Image) -> None:
        stamp_ns = header_stamp_ns(message)
        self._stamps.add(view, stamp_ns, time.monotonic())
        self._since_pair[view] += 1
        if pair := self._pairing.add(view, stamp_ns, message):
            self._since_pair, self._skew_ns = dict.fromkeys(VIEWS, 0), pair.skew_ns
            self._on_pair(pair)


def _lens_info(rig: Rig) -> CameraInfo | None:
    """The rig's GS lens, which stands in for a driver that has no calibration."""
    if not rig.gs.lens:
        return None
    lens = rig.gs.lens.as_lens()
    return replace(
        CameraInfo.pinhole(*lens.size, lens.matrix), distortion_model=lens.model, d=lens.d
    )


def _pairing_class() -> type[StampPairing[msg.Image]]:
    """Every ROS distribution has `message_filters`. The wheels do not."""
    if not importlib.util.find_spec("message_filters"):
        return StampPairing
    from dualbr_ros.nodes.reconstruct.pairing import FilterPairing

    return FilterPairing
