"""The subscriptions to a camera and to the gyro, and a survey of what they send."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile
from sensor_msgs import msg

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.exposures import METADATA_TYPES, metadata_topics
from dualbr_ros.imaging.feed import CameraFeed, RawImage, Role
from dualbr_ros.imaging.imu import GyroSample, rate_in
from dualbr_ros.imaging.pairing import VIEWS
from dualbr_ros.imaging.pixels import header_stamp_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.survey import RigSurvey
from dualbr_ros.imaging.transforms import StaticTransforms
from dualbr_ros.nodes import topics
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.nodes.base.sensor_input import SensorInput
from dualbr_ros.pipeline.triggers import SILENT_S
from dualbr_ros.pipeline.troubles import ERROR, WARN, Trouble

SURVEYED_IMAGES = 20  # of each camera
GRACE_S = 3.0  # after those, for a calibration or a mounting that has not come yet


class CameraInput:
    """One camera's subscriptions. While they are open, `on_image` runs on the intake's thread."""

    def __init__(
        self,
        node: WorkerNode,
        view: Role,
        on_image: Callable[[RawImage], None],
        qos: QoSProfile,
        bits: int | None,
        period_s: float,
    ) -> None:
        self._on_image, self._problem, self._has_reports = on_image, "", False
        listen = partial(SensorInput, node, qos=qos)
        self.images = listen(msg.Image, f"{view}/image_raw", self._on_message, any_transport=True)
        self.infos = listen(msg.CameraInfo, f"{view}/camera_info", self._on_info)
        usual, *others = metadata_topics(self.images.topic)
        self._reports = listen(None, usual, self._on_report, stand_ins=others, types=METADATA_TYPES)
        self.inputs = [self.infos, self._reports, self.images]
        self.feed = CameraFeed(view, self.images.topic, bits, period_s, patience=1)

    def finish(self) -> None:
        """Hand on the images that still wait."""
        self._hand_on(self.feed.finish())

    def troubles(self) -> Iterator[Trouble]:
        topic, problem, self._problem = self.images.topic, self._problem, ""
        if problem:
            yield Trouble(f"{topic} video", ERROR, f"{topic}: {problem}")
        if package := self._reports.missing_package:
            text = f"the exposures of {topic} are not read: install {package} here"
            yield Trouble(f"{topic} metadata", WARN, text)

    def _on_message(self, message: Any) -> None:
        if self._reports.subscription and not self._has_reports:  # the first may be overtaken too
            self.feed.exposures.timely = self._has_reports = True
        try:
            images = self.feed.add_image(message)
        except InputError as error:
            self._problem, images = str(error), []
        self._hand_on(images)

    def _on_info(self, message: msg.CameraInfo) -> None:
        self.feed.add_info(CameraInfo.from_message(message))

    def _on_report(self, message: Any) -> None:
        self._hand_on(self.feed.add_metadata(message))

    def _hand_on(self, images: list[RawImage]) -> None:
        for image in images:
            self._on_image(image)


class ImuInput:
    """The gyro's subscription. It needs a GS lens, which turns rates into pixels."""

    def __init__(
        self, node: WorkerNode, rig: Rig, lockstep: bool, on_sample: Callable[[GyroSample], None]
    ) -> None:
        self.samples, self._heard_s = 0, -SILENT_S
        self._latest_ns, self._offset_ns = -math.inf, rig.imu.time_offset_ns if rig.imu else 0
        self._node, self._on_sample, self._usable = node, on_sample, bool(rig.gs.lens)
        qos = (topics.reliable if lockstep else topics.best_effort)(topics.IMU_DEPTH)
        self._input = SensorInput(node, msg.Imu, "imu", self._on_message, qos)
        self.inputs = [self._input] * self._usable
        remapped = self._input.topic != node.resolve_topic_name("imu", only_expand=True)
        self._asked_for = remapped or bool(rig.imu)

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heard_s < SILENT_S

    def is_behind(self, stamp_ns: int) -> bool:
        """Whether it is in use, and has yet to reach this time on the cameras' clock."""
        if not self._usable or self._latest_ns + self._offset_ns >= stamp_ns:
            return False
        return bool(self._node.count_publishers(self._input.topic))

    def troubles(self) -> Iterator[Trouble]:
        """Yield why an expected IMU is not heard. One that is heard is judged by the estimator."""
        if not self._asked_for or self.samples:
            return
        if not self._usable:
            text = f"{self._input.topic} is not used: the gyro needs gs.lens in the rig file"
        elif not self._node.count_publishers(self._input.topic):
            text = f"{self._input.topic} has no publisher: start the IMU's driver, or set imu_topic"
        else:
            return
        yield Trouble("no IMU", WARN, text)

    def _on_message(self, message: msg.Imu) -> None:
        if rate := rate_in(message):
            self.samples, self._heard_s = self.samples + 1, time.monotonic()
            self._on_sample(GyroSample(header_stamp_ns(message), rate))
            self._latest_ns = header_stamp_ns(message)


def surveyed(node: WorkerNode, bits: int | None, on_wait: Callable[[list[str]], None]) -> RigSurvey:
    """Listen until both cameras have sent enough. `on_wait` hears which topics are awaited."""

    def on_imu(message: msg.Imu) -> None:
        survey.imu_frame_id = message.header.frame_id

    def has_enough() -> bool:
        few = (view for view in VIEWS if len(survey.stamps_ns[view]) < SURVEYED_IMAGES)
        on_wait(awaited := [cameras[view].images.topic for view in few])
        return not awaited

    qos, transforms = topics.best_effort(), StaticTransforms()
    cameras = {it: CameraInput(node, it, lambda raw: survey.add(raw), qos, bits, 0) for it in VIEWS}
    survey = RigSurvey({view: camera.feed for view, camera in cameras.items()}, transforms)
    inputs = [*cameras["gs"].inputs, *cameras["rs"].inputs]
    inputs.append(SensorInput(node, msg.Imu, "imu", on_imu, qos))
    if kind := topics.message_class("tf2_msgs/msg/TFMessage"):
        inputs.append(SensorInput(node, kind, "/tf_static", transforms.add, topics.static()))
    with ExitStack() as listening:
        for each in inputs:
            each.open()
            listening.callback(each.close)
        if not node.wait_until(has_enough):
            raise InputError("it has no rig, as the cameras sent too few images")
        node.wait_until(lambda: survey.is_complete, GRACE_S)
    return survey
