"""The reconstruction node: pair the two views, reconstruct the newest pair, publish its frames."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field
from sensor_msgs import msg
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.pairing import VIEWS, Match, View
from dualbr_ros.imaging.pixels import ImageDecoder
from dualbr_ros.imaging.rig import MAX_FRAMES, Rig
from dualbr_ros.nodes.base.diagnostics import Reporter, Status
from dualbr_ros.nodes.base.parameters import LIVE, declare_parameters
from dualbr_ros.nodes.base.process import POLL_S, RCLError, WorkerNode
from dualbr_ros.nodes.messages import topics
from dualbr_ros.nodes.reconstruct.inputs import Inputs
from dualbr_ros.nodes.reconstruct.outputs import Outputs
from dualbr_ros.pipeline import counts
from dualbr_ros.pipeline.symptoms import SwapWatch, gpu_driver_is_installed
from dualbr_ros.pipeline.troubles import WARN, Trouble
from dualbr_ros.reconstruct.reconstructor import Reconstructor

WARM_UP_ROWS = 480  # for a rig that does not give its height
SWAPPED = Trouble(
    "swapped",
    WARN,
    "the cameras look swapped, as the GS view is the sharper one: exchange the two topics or "
    "devices, or focus the RS camera",
)
IDLE_GPU = Trouble(
    "idle GPU",
    WARN,
    "the CPU is in use although NVIDIA's driver is installed: install a torch with CUDA for this "
    "machine, or set device to cpu",
)


class ReconstructParameters(Settings):
    rig: str = Field("", description="The rig file.")
    method: str = Field("physics", description="`physics` or `network`.")
    preset: str = Field("realtime", description="`realtime` or `quality`.", json_schema_extra=LIVE)
    weights: str = Field("", description="A checkpoint for `network`. Empty for the shipped one.")
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    frames: int = Field(
        9, ge=1, le=MAX_FRAMES, description="Sharp frames for each pair.", json_schema_extra=LIVE
    )
    gs_exposure: float = Field(
        0.0, ge=0, le=1, description="Seconds. 0 for the rig's.", json_schema_extra=LIVE
    )
    rs_exposure: float = Field(
        0.0, ge=0, le=1, description="Seconds for one row. 0 for the rig's.", json_schema_extra=LIVE
    )
    bits: int = Field(
        0, ge=0, le=16, description="Bits in use in a 16-bit image. 0 to find them from the values."
    )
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
        self._given = given = declare_parameters(self, ReconstructParameters, self._reconfigure)
        if not given.rig:
            raise InputError(f"{self.get_name()}: set the parameter rig")
        if 0 < given.bits < 8:
            raise InputError(f"{self.get_name()}: bits should be 0, or 8 to 16, not {given.bits}")
        self._rig = Rig.load(given.rig)
        self._reconstructor = self._made_for(given)
        self._decode = {view: ImageDecoder(given.bits or None) for view in VIEWS}
        self._job: _Job | None = None
        self._paused = False
        self._changed = threading.Condition()  # guards those two
        self._counts, self._swaps = counts.PairCounts(), SwapWatch()

        self._inputs: Inputs | None = None
        self._outputs = Outputs(self, given.frames, stereo=bool(self._rig.stereo))
        self._done = self.create_publisher(Header, topics.DONE, topics.latched())
        self.create_service(SetBool, "reconstruct/pause", self._on_pause)
        self._reporter = Reporter(self, self._status, Path(given.rig).stem)

    def work(self) -> None:
        inputs = self._get_ready()
        while not self.stopping.is_set():
            if job := self._next_job():
                outcome, detail = self._attempt(job, inputs)
                self._counts.count(outcome, detail)
                gave_frames = outcome in (counts.RECONSTRUCTED, counts.FELL_BACK)
                gs = job.pair.gs.header
                self._done.publish(Header(stamp=gs.stamp, frame_id=gs.frame_id * gave_frames))

    def close(self) -> None:
        if self._inputs:
            self._inputs.finish()
        self._counts.close()
        self._reporter.publish()
        self._outputs.flush()
        if summary := self._counts.summary():
            self.get_logger().info(summary)

    def _made_for(self, given: ReconstructParameters) -> Reconstructor:
        return Reconstructor(
            _with_exposures(self._rig, given.gs_exposure, given.rs_exposure),
            method=given.method,
            preset=given.preset,
            frames=given.frames,
            device=given.device,
            weights=given.weights or None,
            threads=given.threads or None,
        )

    def _reconfigure(self, given: ReconstructParameters) -> None:
        """The worker takes the new `Reconstructor` with its next pair."""
        self._reconstructor = new = self._made_for(given)
        self.get_logger().info(f"changed to {new.description}, {new.frames} frames")

    def _get_ready(self) -> Inputs:
        """Warm up, and only then subscribe, which is what the player waits for."""
        given, reconstructor = self._given, self._reconstructor
        self.get_logger().info(f"warming up on {reconstructor.device}: {reconstructor.description}")
        lens, rows = self._rig.gs.lens, self._rig.rs.rows or WARM_UP_ROWS
        width, height = lens.resolution if lens else (rows, rows)
        reconstructor.warm_up((height, width, 3))
        qos = topics.latched if given.lockstep else topics.best_effort
        self._inputs = inputs = Inputs(self, self._rig, qos, given.slop, self._on_pair)
        self.ready(f"pairing {' with '.join(inputs.topics.values())}")
        return inputs

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        with self._changed:
            self._paused = request.data
            self._changed.notify()
        response.success, response.message = True, "paused" if request.data else "resumed"
        self.get_logger().info(response.message)
        return response

    def _on_pair(self, pair: Match[msg.Image]) -> None:
        self._counts.count("pairs")
        with self._changed:
            if self._paused and not self._given.lockstep:  # in lockstep the player pauses with us
                self._counts.count(counts.PAUSED)
                return
            if self._job:
                self._counts.count(counts.BUSY)
            self._job = _Job(pair, time.monotonic())
            self._changed.notify()

    def _next_job(self) -> _Job | None:
        def may_start() -> bool:
            return bool(self._job) and not (self._paused and self._given.lockstep)

        with self._changed:
            if not self._changed.wait_for(may_start, POLL_S):
                return None
            job, self._job = self._job, None
        return job

    def _attempt(self, job: _Job, inputs: Inputs) -> tuple[str, str]:
        """Reconstruct and publish one pair. Returns its outcome, and a detail for the user."""
        if not (self._outputs.wanted or self._given.lockstep):
            self.get_logger().info("idle until an output has a subscriber", once=True)
            return counts.UNWANTED, ""
        pair, reconstruct, started_s = job.pair, self._reconstructor, time.monotonic()
        try:
            gs, rs = (self._image(view, pair) for view in VIEWS)
            moment = reconstruct(gs, rs, pair.stamp_ns)
            self._outputs.publish(moment, pair.gs.header.frame_id, inputs.camera_info)
            self._swaps.add(gs, rs, started_s)
        except InputError as error:
            return counts.BAD, str(error)
        except RCLError as error:  # DDS has no room for a reliable message
            return counts.UNDELIVERED, str(error)
        except (MemoryError, RuntimeError, cv2.error) as error:
            # Torch on the CPU and OpenCV have no type for it. After anything else, start afresh.
            if not isinstance(error, MemoryError) and "memory" not in str(error).lower():
                raise
            size = f"{pair.gs.width}×{pair.gs.height}"
            return counts.NO_MEMORY, f"{reconstruct.frames} frames of {size}"
        now_s = time.monotonic()
        self._counts.time(work_s=now_s - started_s, latency_s=now_s - job.arrived_s)
        return counts.RECONSTRUCTED if moment.explained else counts.FELL_BACK, ""

    def _image(self, view: View, pair: Match[msg.Image]) -> np.ndarray:
        try:
            return self._decode[view](getattr(pair, view))
        except InputError as error:
            raise InputError(f"{view.upper()} view: {error}") from None

    def _status(self) -> Status:
        reconstructor, (values, troubles) = self._reconstructor, self._counts.report()
        values = {"method": reconstructor.description, "device": reconstructor.device, **values}
        if not self._inputs:
            return Status(WARN, "warming up", values)
        state = "running" if self._outputs.wanted else "idle: no output has a subscriber"
        return self._reporter.judge(
            [*self._troubles(self._inputs), *troubles],
            "paused" if self._paused else state,
            values | self._inputs.values(),
        )

    def _troubles(self, inputs: Inputs) -> Iterator[Trouble]:
        if not self._given.lockstep:  # there, the cameras are silent whenever they wait for us
            yield from inputs.troubles()
        yield from self._outputs.troubles()
        if self._swaps.swapped:
            yield SWAPPED
        on_cpu = self._reconstructor.device.type == "cpu"
        if on_cpu and self._given.device == "auto" and gpu_driver_is_installed():
            yield IDLE_GPU


def _with_exposures(rig: Rig, gs_s: float, rs_s: float) -> Rig:
    """The rig with those exposures that are not 0."""
    given = zip(VIEWS, (gs_s, rs_s), strict=True)
    return rig.changed(**{view: {"exposure": seconds} for view, seconds in given if seconds})
