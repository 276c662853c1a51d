"""The reconstruction node's inputs: two cameras' topics, paired, and watched for what is wrong."""

import importlib.util
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sensor_msgs import msg
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.exposures import Exposed, ExposureJoin, Report
from dualbr_ros.imaging.nearest_pairing import NearestPairing
from dualbr_ros.imaging.pairing import VIEWS, Pairing, StampPairing
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import View, assuming, start_offset_ns
from dualbr_ros.imaging.transports import SAME_STAMPS, is_video
from dualbr_ros.imaging.video import PacketDecoder
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.nodes.base.sensor_input import IMAGE_TYPES, SensorInput
from dualbr_ros.nodes.base.shared_memory import shortage
from dualbr_ros.nodes.messages import topics
from dualbr_ros.nodes.reconstruct.imu import ImuInput
from dualbr_ros.nodes.reconstruct.metadata import MetadataInput
from dualbr_ros.pipeline.live import Trigger
from dualbr_ros.pipeline.symptoms import WINDOW, StampWatch
from dualbr_ros.pipeline.triggers import Images, Triggers
from dualbr_ros.pipeline.troubles import ERROR, WARN, Trouble

MAX_LAG = 20  # images by which one view may arrive after the other: a second at 20 Hz


class _Image(NamedTuple):
    header: Header
    pixels: Any  # the message, or the array if a video had to be decoded at once


class Inputs:
    """Between `open` and `close`, it calls `on_trigger` on the intake's thread."""

    def __init__(
        self,
        node: WorkerNode,
        rig: Rig,
        imu: ImuInput,
        on_trigger: Callable[[Trigger], None],
        *,
        slop: float,
        bits: int | None,
        lockstep: bool,
    ) -> None:
        self._node, self._rig, self._imu, self._on_trigger = node, rig, imu, on_trigger
        self._lockstep, self.is_open = lockstep, False
        self._triggers = Triggers(_pairing(rig, slop, lockstep))
        self._exposures = {view: ExposureJoin[_Image](rig.frame_period, 1) for view in VIEWS}
        self._stamps = StampWatch(rig, time.monotonic())
        self._videos = {view: PacketDecoder(bits) for view in VIEWS}
        self._lens = self.camera_info = _lens_info(rig)
        self.on_frames: Callable[[str, str], None] = lambda *_: None  # each pair's two frame_ids
        self._info_heard = False
        self._frame_id, self._missing = "gs_optical_frame", 0
        self._latest_ns = {view: deque[int](maxlen=SAME_STAMPS) for view in VIEWS}
        self._problems: dict[str, Trouble] = {}  # since the last report
        qos = topics.latched() if lockstep else topics.best_effort()
        self._images = {
            view: SensorInput(
                node,
                msg.Image,
                f"{view}/image_raw",
                partial(self._on_message, view),
                qos,
                any_transport=True,
            )
            for view in VIEWS
        }
        self._infos = SensorInput(node, msg.CameraInfo, "gs/camera_info", self._on_info, qos)
        self.topics = {view: each.topic for view, each in self._images.items()}
        self._metadata = [
            MetadataInput(
                node, view, topic, partial(self._on_report, view), qos, partial(self._expect, view)
            )
            for view, topic in self.topics.items()
        ]
        self._all: list[SensorInput | ImuInput | MetadataInput]
        self._all = [imu, self._infos, *self._metadata, *self._images.values()]

    @property
    def heard(self) -> bool:
        """Whether any image has come yet."""
        return bool(self._stamps.images.total())

    def has_all_for(self, trigger: Trigger) -> bool:
        """Whether the calibration and the gyro's samples are in, as far as they are offered."""
        if not self._info_heard and self._node.count_publishers(self._infos.topic):
            return False
        exposure_s = trigger.timing.get("gs_exposure") or self._rig.gs.exposure
        end_ns = trigger.stamp_ns + round(exposure_s * 1e9)
        if (rs_ns := trigger.timing.get("rs_stamp_ns")) is not None:  # its scan may come later
            end_ns = max(end_ns, rs_ns + self._rig.period_ns)
        return not self._imu.is_behind(end_ns)

    def assume(self, gs_exposure: float, rs_exposure: float) -> None:
        """Read the stamps by these exposures where none is reported. 0 is the rig's."""
        with self._node.intake.lock:
            self._triggers.pairing.rig = assuming(self._rig, gs_exposure, rs_exposure)

    def open(self) -> None:
        with self._node.intake.lock:
            self._stamps.restart(time.monotonic())
            for each in self._all:
                each.open()
            self.is_open = True

    def close(self) -> None:
        with self._node.intake.lock:
            for each in self._all:
                each.close()
            self.is_open = False
            self.finish()

    def finish(self) -> None:
        """Hand on or count the images that still wait."""
        for view in VIEWS:
            self._on_exposed(view, self._exposures[view].finish())
        self._hand_on(self._triggers.finish())

    def values(self) -> dict[str, object]:
        """The figures for `/diagnostics`."""
        triggers = self._triggers
        values: dict[str, object] = {"pairing": type(triggers.pairing).__name__}
        for view in VIEWS:
            values[f"{view} rate (Hz)"] = f"{self._stamps.rate_hz(view, time.monotonic()):.1f}"
            values[f"{view} images"] = self._stamps.images[view]
            values[f"{view} missing"] = self._stamps.missing[view]
            values[f"{view} alone"] = triggers.alone[view]
        for (view, cause), count in triggers.pairing.unpaired.items():
            values[f"{view} unpaired: {cause}"] = count
        values["imu samples"] = self._imu.samples
        return values | {"rs minus gs stamp (ms)": f"{triggers.skew_ns / 1e6:.2f}"}

    def troubles(self) -> Iterator[Trouble]:
        """What is wrong with the inputs now."""
        problems, self._problems = self._problems, {}
        yield from problems.values()
        if self._lockstep:  # there, the cameras are silent whenever they wait for us
            return
        yield from self._imu.troubles()
        for each in self._metadata:
            yield from each.troubles()
        missing, self._missing = self._missing, self._stamps.missing.total()
        if self._missing > missing and (cause := shortage()):
            yield Trouble("shared memory", WARN, f"images get lost, and {cause}")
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
        unpaired = min(self._triggers.since_pair.values()) >= WINDOW and not any(silent.values())
        if unpaired and (offset_s := self._stamps.offset_s()) is not None:
            slop_ms = self._triggers.pairing.slop_ns / 1e6
            text = (
                f"stamps are too far apart to pair: RS minus GS is {offset_s * 1e3:+.1f} ms, over "
                f"the slop of {slop_ms:.1f} ms: if one trigger drives both, set rs.stamp_offset "
                f"to {self._rig.rs.stamp_offset - offset_s:.4f} in the rig file, and else "
                "triggered to false"
            )
            yield Trouble("offset", ERROR, text)

    def _why_silent(self, view: View) -> str:
        subscription = self._images[view].subscription
        assert subscription
        publishers = self._node.get_publishers_info_by_topic(subscription.topic_name)
        if not publishers:
            return f"and has no publisher: start the driver, or set {view}_topic"
        for publisher in publishers:
            if (kind := publisher.topic_type) not in IMAGE_TYPES:
                return f"as it is a {kind}: republish it as an Image"
            if not topics.message_class(kind):
                return f"as it is a {kind}: install {kind.partition('/')[0]}"
            if clash := topics.mismatch(publisher.qos_profile, subscription.qos_profile):
                return (
                    f"from a QoS mismatch with {publisher.node_name} ({clash}): change "
                    f"qos_overrides.{self.topics[view]}.subscription, or the driver's QoS"
                )
        remedy = "check the camera and its trigger, and give the driver our DDS profile"
        return f"though {publishers[0].node_name} offers it: {shortage() or remedy}"

    def _on_info(self, message: msg.CameraInfo) -> None:
        info = CameraInfo.from_message(message).for_topic(self.topics["gs"])
        self.camera_info = info if info.calibrated else self._lens
        self._info_heard = True

    def _on_message(self, view: View, message: Any) -> None:
        stamp_ns = self._stamp(view, message)
        if not is_video(message):
            self._on_image(view, stamp_ns, _Image(message.header, message))
            return
        try:  # a packet cannot be left out, as the next ones build on it
            for packet, pixels in self._videos[view].push(message):
                self._on_image(view, header_stamp_ns(packet), _Image(packet.header, pixels))
        except InputError as error:
            self._note(Trouble(f"{view} video", ERROR, f"{self.topics[view]}: {error}"))

    def _stamp(self, view: View, message: Any) -> int:
        """Its own, unless the driver's stamps are 0 or frozen. Then it is given one."""
        latest_ns, stamp_ns = self._latest_ns[view], header_stamp_ns(message)
        latest_ns.append(stamp_ns)
        if self._lockstep or latest_ns.count(stamp_ns) < (SAME_STAMPS if stamp_ns else 2):
            return stamp_ns
        text = (
            f"{self.topics[view]} has no stamps, or always the same, so its images are stamped as "
            "they arrive, which jitters: make the driver fill in header.stamp"
        )
        self._note(Trouble(f"{view} stamps", WARN, text))
        start_ns = self._node.get_clock().now().nanoseconds - round(self._rig.gs.exposure * 1e9)
        stamp_ns = start_ns - start_offset_ns(self._rig, view)
        message.header.stamp = topics.to_time(stamp_ns)
        return stamp_ns

    def _on_image(self, view: View, stamp_ns: int, image: _Image) -> None:
        self._stamps.add(view, stamp_ns, time.monotonic())
        self._on_exposed(view, self._exposures[view].add(stamp_ns, image))

    def _expect(self, view: View) -> None:
        self._exposures[view].timely = True

    def _on_report(self, view: View, report: Report) -> None:
        self._on_exposed(view, self._exposures[view].report(report))

    def _on_exposed(self, view: View, images: list[Exposed[_Image]]) -> None:
        may_be_alone = not self._lockstep and (view == "gs" or self._imu.alive)
        for image in images:
            self._hand_on(self._triggers.add(view, image, time.monotonic(), may_be_alone))

    def _hand_on(self, triggers: list[Images[_Image]]) -> None:
        for found in triggers:
            self._frame_id = found.gs.header.frame_id if found.gs else self._frame_id
            if found.gs and found.rs:
                self.on_frames(self._frame_id, found.rs.header.frame_id)
            header_ns = header_stamp_ns(found.gs) if found.gs else found.stamp_ns
            gs, rs = (each and each.pixels for each in (found.gs, found.rs))
            about = self._frame_id, self.camera_info, header_ns, found.timing
            self._on_trigger(Trigger(gs, rs, found.stamp_ns, time.monotonic(), *about))

    def _note(self, trouble: Trouble) -> None:
        self._problems[trouble.kind] = trouble


def _lens_info(rig: Rig) -> CameraInfo | None:
    """The rig's GS lens, which stands in for a driver that has no calibration."""
    if not rig.gs.lens:
        return None
    lens = rig.gs.lens.as_lens()
    return replace(
        CameraInfo.pinhole(*lens.size, lens.matrix), distortion_model=lens.model, d=lens.d
    )


def _pairing(rig: Rig, slop: float, lockstep: bool) -> Pairing[_Image]:
    if not rig.triggered:
        return NearestPairing(rig, _height, depth=MAX_LAG, eager=True, prepaired=lockstep)
    if not importlib.util.find_spec("message_filters"):  # every ROS distribution has it
        return StampPairing(rig, slop=slop, depth=MAX_LAG)
    from dualbr_ros.nodes.reconstruct.pairing import FilterPairing

    return FilterPairing(rig, slop=slop, depth=MAX_LAG)


def _height(image: _Image) -> int:
    pixels = image.pixels
    return len(pixels if hasattr(pixels, "shape") else ImageDecoder(None)(pixels))
