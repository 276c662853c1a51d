"""The reconstruction node: pair the two views, reconstruct the newest pair, publish its frames."""

import importlib.util
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field
from rclpy.duration import Duration
from rclpy.impl.implementation_singleton import rclpy_implementation
from sensor_msgs import msg
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.pairing import VIEWS, Match, StampPairing, View
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns
from dualbr_ros.imaging.rig import MAX_FRAMES, Rig
from dualbr_ros.nodes import ledger, topics
from dualbr_ros.nodes.diagnostics import LOG_PERIOD_S, Reporter
from dualbr_ros.nodes.parameters import declare_parameters
from dualbr_ros.nodes.process import PATIENCE_S, POLL_S, WorkerNode
from dualbr_ros.reconstruct.reconstructor import Moment, Reconstructor
from dualbr_ros.recordings.camera_info import CameraInfo

WARM_UP_ROWS = 480  # for a rig that does not give its height


class ReconstructParameters(Settings):
    rig: str = Field("", description="The rig file.")
    method: str = Field("physics", description="`physics` or `network`.")
    preset: str = Field("realtime", description="`realtime` or `quality`, for `physics`.")
    weights: str = Field("", description="A checkpoint for `network`. Empty for the shipped one.")
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    frames: int = Field(9, ge=1, le=MAX_FRAMES, description="Sharp frames for each pair.")
    threads: int = Field(0, ge=0, le=1024, description="CPU threads. 0 for one on each core.")
    slop: float = Field(
        0.0,
        ge=0,
        le=10,
        description="Seconds by which a pair's stamps may differ. 0 for a quarter frame period.",
    )
    lockstep: bool = Field(False, description="Take the player's pairs reliably, and skip none.")


@dataclass(frozen=True)
class _Job:
    pair: Match[msg.Image]
    arrived_s: float  # on the monotonic clock, as stamps may come from another


class Reconstruct(WorkerNode):
    """Callbacks only pair images. One pair waits for the worker, and a newer one replaces it."""

    def __init__(self) -> None:
        super().__init__("reconstruct")
        self._given = given = declare_parameters(self, ReconstructParameters)
        if not given.rig:
            raise InputError(f"{self.get_name()}: set the parameter rig")
        self._rig = Rig.load(given.rig)
        self._pairing = _pairing_class()(self._rig, slop=given.slop)
        self._decode = {view: ImageDecoder() for view in VIEWS}
        self._info: CameraInfo | None = None
        self._job: _Job | None = None
        self._job_changed = threading.Condition()
        self._ledger = ledger.Ledger()

        self._sharp = topics.CameraPublisher(self, "sharp", topics.reliable(2 * given.frames))
        self._mid = topics.CameraPublisher(self, "mid", topics.reliable())
        self._velocity = topics.ImagePublisher(self, "velocity", topics.reliable())
        self._confidence = topics.ImagePublisher(self, "confidence", topics.reliable())
        outputs = (self._sharp, self._mid, self._velocity, self._confidence)
        self._outputs = [publisher for output in outputs for publisher in output.publishers]
        self._done = self.create_publisher(Header, topics.DONE, topics.latched())
        self._reporter = Reporter(
            self, lambda: self._ledger.report(self._pairing.unpaired), Path(given.rig).stem
        )

    def work(self) -> None:
        reconstructor = self._warmed_up()
        self._subscribe()
        while not self.stopping.is_set():
            with self._job_changed:
                self._job_changed.wait_for(lambda: self._job, POLL_S)
                job, self._job = self._job, None
            if job:
                self._process(reconstructor, job)
                self._done.publish(job.pair.gs.header)

    def close(self) -> None:
        self._reporter.publish()
        for publisher in (self._sharp.images, self._mid.images):
            publisher.wait_for_all_acked(Duration(seconds=PATIENCE_S))
        if summary := self._ledger.summary():
            self.get_logger().info(summary)

    def _warmed_up(self) -> Reconstructor:
        """Made on the worker's thread, as a limit on CPU threads binds the one that sets it."""
        given, log = self._given, self.get_logger()
        reconstructor = Reconstructor(
            self._rig,
            method=given.method,
            preset=given.preset,
            frames=given.frames,
            device=given.device,
            weights=given.weights or None,
            threads=given.threads or None,
        )
        log.info(f"warming up on {reconstructor.device}: {reconstructor.description}")
        rows = self._rig.rs.rows or WARM_UP_ROWS
        reconstructor.warm_up((rows, rows, 3))
        self._ledger.ready(
            method=reconstructor.description,
            device=str(reconstructor.device),
            pairing=type(self._pairing).__name__,
        )
        return reconstructor

    def _subscribe(self) -> None:
        """Only now do the cameras have a subscriber, which is what the player waits for."""
        qos = topics.latched if self._given.lockstep else topics.best_effort
        self.create_subscription(msg.CameraInfo, "gs/camera_info", self._on_info, qos())
        names = [
            self.create_subscription(
                msg.Image,
                f"{view}/image_raw",
                partial(self._on_image, view),
                qos(),
                qos_overriding_options=topics.OVERRIDABLE,
            ).topic_name
            for view in VIEWS
        ]
        self.get_logger().info(f"ready: pairing {' with '.join(names)}")

    def _on_info(self, message: msg.CameraInfo) -> None:
        self._info = CameraInfo.from_message(message)

    def _on_image(self, view: View, message: msg.Image) -> None:
        self._ledger.count(f"{view} images")
        if pair := self._pairing.add(view, header_stamp_ns(message), message):
            self._ledger.count("pairs")
            with self._job_changed:
                if self._job:
                    self._ledger.count(ledger.BUSY)
                self._job = _Job(pair, time.monotonic())
                self._job_changed.notify()

    def _process(self, reconstructor: Reconstructor, job: _Job) -> None:
        """Reconstruct and publish one pair, and account for it whatever happens."""
        log, pair = self.get_logger(), job.pair
        wanted = any(output.get_subscription_count() for output in self._outputs)
        if not (wanted or self._given.lockstep):
            log.info("idle until sharp, mid, velocity or confidence has a subscriber", once=True)
            self._ledger.count(ledger.UNWANTED)
            return
        started_s = time.monotonic()
        try:
            moment = reconstructor(self._image("gs", pair), self._image("rs", pair), pair.stamp_ns)
            solved_s = time.monotonic()
            self._publish(moment, pair.gs.header.frame_id)
        except InputError as error:
            log.error(f"dropped a pair: {error}", throttle_duration_sec=LOG_PERIOD_S)
            self._ledger.count(ledger.BAD, str(error))
            return
        except rclpy_implementation.RCLError as error:  # DDS has no room for a reliable message
            log.error(f"could not publish: {error}", throttle_duration_sec=LOG_PERIOD_S)
            self._ledger.count(ledger.UNDELIVERED)
            return
        self._ledger.time(solve_s=solved_s - started_s, latency_s=time.monotonic() - job.arrived_s)
        self._ledger.count(ledger.RECONSTRUCTED if moment.explained else ledger.FELL_BACK)
        if not moment.explained:
            log.warning(
                "no motion explains both views, so the frames fall back to the GS image: "
                "is a lens covered, or the rig file wrong?",
                throttle_duration_sec=LOG_PERIOD_S,
            )

    def _image(self, view: View, pair: Match[msg.Image]) -> np.ndarray:
        try:
            return self._decode[view](getattr(pair, view))
        except InputError as error:
            raise InputError(f"{view.upper()} view: {error}") from None

    def _publish(self, moment: Moment, frame_id: str) -> None:
        headers = [Header(stamp=topics.to_time(ns), frame_id=frame_id) for ns in moment.times]
        for frame, header in zip(moment.frames, headers, strict=True):
            self._sharp.publish(frame, header, self._info)
        middle = len(headers) // 2
        self._mid.publish(moment.frames[middle], headers[middle], self._info)
        self._velocity.publish(moment.velocity, headers[middle])
        self._confidence.publish(cv2.convertScaleAbs(moment.confidence, alpha=255), headers[middle])


def _pairing_class() -> type[StampPairing[msg.Image]]:
    """Every ROS distribution has `message_filters`. The wheels do not."""
    if not importlib.util.find_spec("message_filters"):
        return StampPairing
    from dualbr_ros.nodes.pairing import FilterPairing

    return FilterPairing
