"""The reconstruction node: pair the two views, hand them to the pipeline, and publish."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
from std_srvs.srv import SetBool

from dualbr_ros.errors import InputError, is_out_of_memory
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import assuming
from dualbr_ros.nodes.base.diagnostics import Reporter
from dualbr_ros.nodes.base.lifecycle import ManagedNode
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.base.process import POLL_S, TIMEOUT_S, RCLError
from dualbr_ros.nodes.base.shared_memory import shortage
from dualbr_ros.nodes.reconstruct.imu import ImuInput
from dualbr_ros.nodes.reconstruct.inputs import Inputs
from dualbr_ros.nodes.reconstruct.outputs import REPAIR_S, Outputs
from dualbr_ros.nodes.reconstruct.parameters import ReconstructParameters
from dualbr_ros.nodes.reconstruct.survey import LiveSurvey
from dualbr_ros.pipeline.counts import Outcome
from dualbr_ros.pipeline.live import LivePipeline, Trigger
from dualbr_ros.pipeline.symptoms import gpu_driver_is_installed
from dualbr_ros.pipeline.troubles import WARN, Status, Trouble
from dualbr_ros.reconstruct.settings import ReconstructSettings

if TYPE_CHECKING:
    from dualbr_ros.pipeline.reconstruction import Reconstruction

COMPILING_SHAPE = 120, 160, 3  # for the first warm-up, if the rig does not give the real size
DISCOVERY_S = 10.0  # for a companion that the player has seen to show up here too
IDLE_GPU = Trouble(
    "GPU",
    WARN,
    "the CPU is in use although NVIDIA's driver is installed: install a torch with CUDA for this "
    "machine, or set device to cpu",
)


class Reconstruct(ManagedNode):
    def __init__(self) -> None:
        super().__init__("reconstruct")
        self._given = given = declare_parameters(self, ReconstructParameters, self._change)
        if 0 < given.bits < 8:
            raise InputError(f"{self.get_name()}: bits should be 0, or 8 to 16, not {given.bits}")
        self._rig = Rig.load(given.rig) if given.rig else None
        self._inputs: Inputs | None = None  # once the rig is known
        self._survey: LiveSurvey | None = None
        self._settings = self._checked(given)
        self._loading = threading.Lock()  # one set of settings is loaded at a time
        self._paused = self._greeted = False
        self._gpu_trouble: Trouble | None = None

        bits, lockstep = given.bits or None, given.lockstep
        self._outputs = Outputs(self, given.frames, lockstep)
        self._pipeline = LivePipeline(
            self._outputs, bits=bits, lockstep=lockstep, undelivered=(RCLError,)
        )
        if self._rig:
            self._connect(self._rig)
        self.create_service(SetBool, "reconstruct/pause", self._on_pause)
        self._reporter = Reporter(self, self._status, Path(given.rig).stem)

    def work(self) -> None:
        for worker in self._pipeline.workers:
            self.spawn(worker.run, self.stopping)
        self.start()
        self.stopping.wait()

    def configure(self) -> None:
        if cause := shortage():
            self.get_logger().warning(f"large images may get lost, as {cause}")
        if not self._rig:
            self._connect(self._first_rig())
        with self._loading:
            self._pipeline.reconstruction = loaded = self._load(self._settings)
        if self._given.device == "auto" and loaded.reconstructor.device.type == "cpu":
            self._gpu_trouble = _why_no_gpu()

    def activate(self) -> str:
        assert self._inputs
        self._inputs.open()
        return f"pairing {' with '.join(self._inputs.topics.values())}"

    def deactivate(self) -> None:
        assert self._inputs
        self._inputs.close()
        self._pipeline.drain()

    def cleanup(self) -> None:
        with self._loading:
            self._pipeline.release()

    def close(self) -> None:
        with self.intake.lock:
            if self._inputs:
                self._inputs.finish()
        self._pipeline.drain(0)
        self._reporter.publish()
        self._outputs.flush(REPAIR_S if self._given.lockstep else TIMEOUT_S)
        if (totals := self._pipeline.counts.totals())["pairs"]:
            self.get_logger().info(", ".join(f"{count} {what}" for what, count in totals.items()))

    def _first_rig(self) -> Rig:
        """From the bag that is replayed, or else from the cameras, as soon as they publish."""
        given, log = self._given, self.get_logger()
        if given.bag:
            from dualbr_ros.nodes.base.replayed import open_bag

            bag = open_bag(given, None)
            rig, origins = bag.rig, bag.origins
        else:
            log.info("without a rig file, the cameras' topics have to give one")
            self._survey = LiveSurvey(self)
            rig, origins, warnings = self._survey.first_rig(given.stamp)
            for warning in warnings:
                log.warning(warning)
        log.info("first rig: " + "; ".join(f"{key} ({origin})" for key, origin in origins.items()))
        return rig

    def _connect(self, rig: Rig) -> None:
        given, self._rig = self._given, rig
        if rig.stereo:
            self._outputs.offer_disparity()
        imu = ImuInput(self, rig, given.lockstep, self._pipeline.add_gyro)
        bits, lockstep = given.bits or None, given.lockstep
        self._inputs = Inputs(
            self, rig, imu, self._on_trigger, slop=given.slop, bits=bits, lockstep=lockstep
        )

    def _checked(self, given: ReconstructParameters) -> ReconstructSettings:
        if self._rig:
            assuming(self._rig, given.gs_exposure, given.rs_exposure)
        return given.settings

    def _load(self, settings: ReconstructSettings) -> Reconstruction:
        """Warmed up, at the size of the images if that is known."""
        from dualbr_ros.pipeline.reconstruction import Reconstruction

        assert self._rig
        assert self._inputs
        loaded, lens = Reconstruction(self._rig, settings), self._rig.gs.lens
        reconstructor = loaded.reconstructor
        # OpenCV's idle threads spin, and the solver needs a core of its own while frames are drawn.
        cv2.setNumThreads(max(min(cv2.getNumThreads(), cv2.getNumberOfCPUs() - 1), 1))
        self.get_logger().info(f"warming up on {reconstructor.device}: {reconstructor.description}")
        likely = (*lens.resolution[::-1], 3) if lens else COMPILING_SHAPE
        loaded.warm_up(self._pipeline.shape or likely)
        self._inputs.assume(settings.gs_exposure, settings.rs_exposure)
        return loaded

    def _change(self, given: ReconstructParameters) -> None:
        """Accept new settings. The old ones serve until these are warm."""
        self._settings = self._checked(given)
        self.spawn(self._reload)

    def _reload(self) -> None:
        with self._loading:
            settings, in_use = self._settings, self._pipeline.reconstruction
            if not in_use or in_use.settings == settings:
                return
            try:
                self._pipeline.reconstruction = loaded = self._load(settings)
            except Exception as error:
                if not (isinstance(error, InputError) or is_out_of_memory(error)):
                    raise
                self.get_logger().error(f"keeping the earlier settings: {error}")
                return
        description = loaded.reconstructor.description
        self.get_logger().info(f"changed to {description}, {settings.frames} frames")

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._paused = request.data
        self._pipeline.solver.hold(self._paused and self._given.lockstep)  # and so the player
        response.success, response.message = True, "paused" if request.data else "resumed"
        self.get_logger().info(response.message)
        return response

    def _on_trigger(self, trigger: Trigger) -> None:
        if self._paused and not self._given.lockstep:
            self._pipeline.solver.refuse(Outcome.PAUSED)
        elif self._given.lockstep and not self._greeted:
            self._greeted = True
            self.spawn(self._put_once_connected, trigger)
        else:
            self._pipeline.put(trigger)

    def _put_once_connected(self, trigger: Trigger) -> None:
        """Discovery is not mutual at once, and a companion would never get the first frame."""
        deadline_s, topic = time.monotonic() + DISCOVERY_S, self._outputs.mid.images.topic_name
        while time.monotonic() < deadline_s and not self.stopping.is_set():
            names = {each.node_name for each in self.get_subscriptions_info_by_topic(topic)}
            if names.issuperset(self._given.companions.split()):
                break
            self.stopping.wait(POLL_S)
        self._pipeline.put(trigger)

    def _status(self) -> Status:
        values, troubles = self._pipeline.report()
        if loaded := self._pipeline.reconstruction:
            reconstructor = loaded.reconstructor
            values = {"method": reconstructor.description, "device": reconstructor.device, **values}
        if not self._inputs:
            awaited = " and ".join(self._survey.awaited if self._survey else ())
            return Status(WARN, self.state + f": waiting for {awaited}" * bool(awaited), values)
        with self.intake.lock:
            values |= self._inputs.values()
            if not self._inputs.is_open:
                return Status(WARN, self.state, values)
            troubles = [*self._inputs.troubles(), *troubles]
        state = "running" if self._outputs.wanted else "idle: no output has a subscriber"
        return self._reporter.judge(
            [*troubles, *self._troubles()], "paused" if self._paused else state, values
        )

    def _troubles(self) -> Iterator[Trouble]:
        yield from self._outputs.troubles()
        if self._gpu_trouble:
            yield self._gpu_trouble


def _why_no_gpu() -> Trouble | None:
    from dualbr_ros.reconstruct.devices import driver_trouble

    if cause := driver_trouble():
        return Trouble("GPU", WARN, f"the CPU is in use, as {cause}")
    return IDLE_GPU if gpu_driver_is_installed() else None
