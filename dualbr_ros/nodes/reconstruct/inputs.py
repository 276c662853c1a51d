"""The reconstruction node's inputs: two cameras' topics, paired, and watched for what is wrong."""

import importlib.util
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from dualbr_ros.graph.dds import shortage
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.feed import RawImage
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pairing import VIEWS, NearestPairing, Pairing, StampPairing
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import View, assuming, start_offset_ns
from dualbr_ros.imaging.transports import SAME_STAMPS, are_unset
from dualbr_ros.nodes import topics
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.nodes.reconstruct.parameters import ReconstructParameters
from dualbr_ros.nodes.reconstruct.sensors import CameraInput, ImuInput
from dualbr_ros.pipeline.stamps import WINDOW, StampWatch
from dualbr_ros.pipeline.triggers import Trigger, Triggers
from dualbr_ros.pipeline.troubles import ERROR, WARN, Trouble

MAX_LAG = 20  # images by which one view may arrive after the other: a second at 20 Hz


class NodeInputs:
    """The node's subscriptions. While they are open, `on_trigger` runs on the intake's thread."""

    def __init__(
        self,
        node: WorkerNode,
        rig: Rig,
        given: ReconstructParameters,
        on_trigger: Callable[[Trigger], None],
        on_gyro: Callable[[GyroSample], None],
    ) -> None:
        self._node, self._rig, self._on_trigger = node, rig, on_trigger
        self._lockstep, self._played, self.is_open = given.lockstep, given.played, False
        self._triggers = Triggers(_pairing(rig, given.slop, given.lockstep))
        self._stamps = {view: StampWatch(rig, view) for view in VIEWS}
        self._missing = 0  # at the last report
        self._latest_ns = {view: deque[int](maxlen=SAME_STAMPS) for view in VIEWS}
        qos = topics.latched() if given.lockstep else topics.best_effort()
        how = qos, given.bits or None, rig.frame_period
        self._cameras = {it: CameraInput(node, it, partial(self._add, it), *how) for it in VIEWS}
        self.topics = {view: camera.images.topic for view, camera in self._cameras.items()}
        self._gs, rs = self._cameras.values()
        self._imu = ImuInput(node, rig, given.lockstep, on_gyro)
        self._all = [*self._imu.inputs, *self._gs.inputs, *rs.inputs]
        self._all.remove(rs.infos)

    @property
    def camera_info(self) -> CameraInfo | None:
        """The GS driver's, or the rig's GS lens for a driver that has no calibration."""
        if self._gs.feed.calibrated or not self._rig.gs.lens:
            return self._gs.feed.camera_info
        lens = self._rig.gs.lens.as_lens()
        pinhole = CameraInfo.pinhole(*lens.size, lens.matrix)
        return replace(pinhole, distortion_model=lens.model, d=lens.d)

    @property
    def heard(self) -> bool:
        """Whether any image has come yet."""
        return any(stamps.images for stamps in self._stamps.values())

    def has_all_for(self, trigger: Trigger) -> bool:
        """Whether the calibration and the gyro's samples are in, as far as they are offered."""
        if not self._gs.feed.camera_info and self._node.count_publishers(self._gs.infos.topic):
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
            for stamps in self._stamps.values():
                stamps.restart()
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
        for camera in self._cameras.values():
            camera.finish()
        self._hand_on(self._triggers.finish())

    def values(self) -> dict[str, object]:
        """The figures for `/diagnostics`."""
        triggers = self._triggers
        values: dict[str, object] = {"pairing": type(triggers.pairing).__name__}
        for view, stamps in self._stamps.items():
            values[f"{view} rate (Hz)"] = f"{stamps.rate_hz():.1f}"
            values[f"{view} images"], values[f"{view} missing"] = stamps.images, stamps.missing
            values[f"{view} alone"] = triggers.alone[view]
        for (view, cause), count in triggers.pairing.unpaired.items():
            values[f"{view} unpaired: {cause}"] = count
        values["imu samples"] = self._imu.samples
        return values | {"rs minus gs stamp (ms)": f"{triggers.skew_ns / 1e6:.2f}"}

    def troubles(self) -> Iterator[Trouble]:
        """What is wrong with the inputs now."""
        for camera in self._cameras.values():
            yield from camera.troubles()
        if self._lockstep:  # there, the cameras are silent whenever they wait for us
            return
        yield from self._imu.troubles()
        gs, rs = self._stamps.values()
        missing, self._missing = self._missing, gs.missing + rs.missing
        if self._missing > missing and (cause := shortage()):
            yield Trouble("shared memory", WARN, f"images get lost, and {cause}")
        for view, stamps in self._stamps.items():
            if (silence_s := stamps.silence_s()) and not self._played:  # a player may be ending
                absent = f"and has no publisher: start the driver, or set {view}_topic"
                cause = self._cameras[view].images.why_silent() or absent
                text = f"{self.topics[view]} is silent for {silence_s:.0f} s, {cause}"
                yield Trouble(f"{view} silent", ERROR, text)
            elif are_unset(self._latest_ns[view]):
                text = (
                    f"{self.topics[view]} has no stamps, or always the same, so its images are "
                    "stamped as they arrive, which jitters: make the driver fill in header.stamp"
                )
                yield Trouble(f"{view} stamps", WARN, text)
            elif (period_s := stamps.wrong_period_s()) is not None:
                text = (
                    f"the timing does not fit the rig: {view.upper()} stamps are "
                    f"{period_s * 1e3:.1f} ms apart, but frame_period is "
                    f"{self._rig.frame_period:g} s: correct it or the trigger, unless images "
                    "get lost"
                )
                yield Trouble(f"{view} period", WARN, text)
        if min(self._triggers.since_pair.values()) >= WINDOW and gs.rate_hz() and rs.rate_hz():
            offset_s, slop_ms = rs.offset_s(gs), self._triggers.pairing.slop_ns / 1e6
            text = (
                f"stamps are too far apart to pair: RS minus GS is {offset_s * 1e3:+.1f} ms, over "
                f"the slop of {slop_ms:.1f} ms: if one trigger drives both, set rs.stamp_offset "
                f"to {self._rig.rs.stamp_offset - offset_s:.4f} in the rig file, and else "
                "triggered to false"
            )
            yield Trouble("offset", ERROR, text)

    def _add(self, view: View, image: RawImage) -> None:
        self._latest_ns[view].append(image.stamp_ns)
        if are_unset(self._latest_ns[view]) and not self._lockstep:
            start_ns = self._node.get_clock().now().nanoseconds - round(self._rig.gs.exposure * 1e9)
            image = replace(image, stamp_ns=start_ns - start_offset_ns(self._rig, view))
        self._stamps[view].add(image.stamp_ns)
        may_be_alone = not self._lockstep and (view == "gs" or self._imu.alive)
        self._hand_on(self._triggers.add(view, image, time.monotonic(), may_be_alone))

    def _hand_on(self, triggers: list[Trigger]) -> None:
        for each in triggers:
            frame_id = each.gs.frame_id if each.gs else self._gs.feed.frame_id or "gs_optical_frame"
            self._on_trigger(replace(each, frame_id=frame_id, camera_info=self.camera_info))


def _pairing(rig: Rig, slop: float, lockstep: bool) -> Pairing[RawImage]:
    if not rig.triggered:
        return NearestPairing(rig, RawImage.height, depth=MAX_LAG, eager=True, prepaired=lockstep)
    if not importlib.util.find_spec("message_filters"):  # every ROS distribution has it
        return StampPairing(rig, slop=slop, depth=MAX_LAG)
    from dualbr_ros.nodes.reconstruct.pairing import FilterPairing

    return FilterPairing(rig, slop=slop, depth=MAX_LAG)
