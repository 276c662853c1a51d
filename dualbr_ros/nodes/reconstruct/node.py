"""The reconstruction node: pair the two views, hand them to the pipeline, and publish."""

from __future__ import annotations

import importlib.util
import shutil
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
from std_srvs.srv import SetBool

from dualbr_ros.errors import InputError, is_out_of_memory
from dualbr_ros.graph.dds import shortage
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import assuming
from dualbr_ros.nodes.base.diagnostics import Reporter
from dualbr_ros.nodes.base.lifecycle import ManagedNode
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.base.process import TIMEOUT_S
from dualbr_ros.nodes.reconstruct.inputs import NodeInputs
from dualbr_ros.nodes.reconstruct.outputs import REPAIR_S, NodeOutputs
from dualbr_ros.nodes.reconstruct.parameters import ReconstructParameters
from dualbr_ros.nodes.reconstruct.sensors import surveyed
from dualbr_ros.output import dated
from dualbr_ros.pipeline.counts import Outcome
from dualbr_ros.pipeline.live import LivePipeline
from dualbr_ros.pipeline.triggers import Trigger
from dualbr_ros.pipeline.troubles import WARN, Status, Trouble
from dualbr_ros.reconstruct.settings import ReconstructSettings

if TYPE_CHECKING:
    from dualbr_ros.nodes.reconstruct.rs_frame import RsFrame
    from dualbr_ros.pipeline.reconstruction import Reconstruction

COMPILING_SHAPE = 120, 160, 3  # for the first warm-up, if the rig does not give the real size
DISCOVERY_S = 10.0  # for a companion that the player has seen to show up here too
OVERTAKEN_S = 1.0  # for what the player sent before a pair's images


class Reconstruct(ManagedNode):
    def __init__(self) -> None:
        super().__init__("reconstruct")
        self._given = given = declare_parameters(self, ReconstructParameters, self._change)
        if 0 < given.bits < 8:
            raise InputError(f"{self.get_name()}: bits should be 0, or 8 to 16, not {given.bits}")
        self._rig = Rig.load(given.rig) if given.rig else None
        self._inputs: NodeInputs | None = None  # once the rig is known
        self._awaited: list[str] = []  # the topics that it is still to be made from
        self._rs_frame: RsFrame | None = None
        self._settings = self._checked(given)
        self._loading = threading.Lock()  # one set of settings is loaded at a time
        self._paused = self._greeted = False
        self._was_complete = True
        self._gpu_troubles: list[Trouble] = []
        self._outputs = NodeOutputs(self, given.frames, given.lockstep)
        self._pipeline = LivePipeline(self._outputs, given.lockstep)
        if self._rig:
            self._connect(self._rig)
        self.create_service(SetBool, "reconstruct/pause", self._on_pause)
        self.offer("reconstruct/save_rig", self._save_rig)
        self._reporter = Reporter(self, self._status, Path(given.rig).stem, "reconstruct/figures")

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
            loaded = self._load(self._settings)
        if self._given.device == "auto" and loaded.reconstructor.device.type == "cpu":
            self._gpu_troubles = _why_no_gpu()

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
        """Make a rig from the bag that is replayed, or else from the cameras once they publish."""
        given, log = self._given, self.get_logger()
        if given.bag:
            bag = given.open_bag(None)
            rig, origins = bag.rig, bag.origins
        else:
            log.info("without a rig file, the cameras' topics have to give one")
            survey = surveyed(self, given.bits or None, partial(setattr, self, "_awaited"))
            rig, origins = survey.first_rig(given.stamp), survey.origins
            for warning in survey.warnings:
                log.warning(warning)
        log.info("first rig: " + "; ".join(f"{key} ({origin})" for key, origin in origins.items()))
        return rig

    def _connect(self, rig: Rig) -> None:
        given, self._rig = self._given, rig
        if rig.stereo:
            self._outputs.offer_disparity(rig.stereo.baseline)
        self._inputs = NodeInputs(self, rig, given, self._on_trigger, self._pipeline.add_gyro)
        # Without a rig file, the mounting is from TF, or unknown.
        if given.publish_tf and given.rig and importlib.util.find_spec("tf2_msgs"):
            from dualbr_ros.nodes.reconstruct.rs_frame import RsFrame

            self._rs_frame = RsFrame(self, rig)

    def _checked(self, given: ReconstructParameters) -> ReconstructSettings:
        if self._rig:
            assuming(self._rig, given.gs_exposure, given.rs_exposure)
        return given.settings

    def _load(self, settings: ReconstructSettings, *, warm: bool = True) -> Reconstruction:
        """Make a reconstruction and, if `warm`, warm it up and put it to work."""
        from dualbr_ros.pipeline.reconstruction import Reconstruction

        assert self._rig
        assert self._inputs
        loaded, lens = Reconstruction(self._rig, settings), self._rig.gs.lens
        if not warm:
            return loaded
        reconstructor = loaded.reconstructor
        if not self._given.rig:
            reconstructor.doubt_rig()
        # OpenCV's idle threads spin, and the solver needs a core of its own while frames are drawn.
        cv2.setNumThreads(max(min(cv2.getNumThreads(), cv2.getNumberOfCPUs() - 1), 1))
        self.get_logger().info(f"warming up on {reconstructor.device}: {reconstructor.description}")
        likely = (*lens.resolution[::-1], 3) if lens else COMPILING_SHAPE
        loaded.warm_up(self._pipeline.shape or likely)
        self._inputs.assume(settings.gs_exposure, settings.rs_exposure)
        self._pipeline.reconstruction = loaded
        return loaded

    def _change(self, given: ReconstructParameters) -> None:
        """Accept new settings once they have been seen to work. The old ones serve until then."""
        # As a job, a warm-up does not hold up the end of the process.
        if refusal := self.spawn(self._try, self._checked(given)).result():
            raise InputError(refusal)

    def _try(self, settings: ReconstructSettings) -> str:
        """Load new settings, and return why they were not taken, if so."""
        with self._loading:
            if self._inputs and settings != self._settings:
                try:
                    loaded = self._load(settings, warm=bool(self._pipeline.reconstruction))
                except Exception as error:
                    if not (isinstance(error, InputError) or is_out_of_memory(error)):
                        raise
                    return str(error) or "out of memory"
                description = loaded.reconstructor.description
                self.get_logger().info(f"changed to {description}, {settings.frames} frames")
            self._settings = settings
        return ""

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._paused = request.data
        self._pipeline.solver.hold(self._paused and self._given.lockstep)  # and so the player
        response.success, response.message = True, "paused" if request.data else "resumed"
        self.get_logger().info(response.message)
        return response

    def _save_rig(self) -> Path:
        if not (loaded := self._pipeline.reconstruction):
            raise InputError(f"there is no rig to save while the node is {self.state}")
        loaded.reconstructor.learnt_rig.save(path := dated(self._given.output_dir, "rig-{}.yaml"))
        return path

    def _on_trigger(self, trigger: Trigger) -> None:
        if self._rs_frame and trigger.gs and trigger.rs:
            self._rs_frame.place(trigger.gs.frame_id, trigger.rs.frame_id)
        if self._given.lockstep:
            self.spawn(self._put_in_step, trigger)
        elif self._paused:
            self._pipeline.solver.refuse(Outcome.PAUSED)
        else:
            self._pipeline.put(trigger)

    def _put_in_step(self, trigger: Trigger) -> None:
        """Queue a pair once all else has come, so that no result depends on the messages' order."""
        inputs = self._inputs
        assert inputs
        if not self._greeted:  # discovery is not mutual at once
            self._greeted = True
            self.wait_until(self._companions_listen, DISCOVERY_S)
        # A gyro that has stopped is waited for only once.
        limit_s = OVERTAKEN_S if self._was_complete else 0
        self._was_complete = self.wait_until(partial(inputs.has_all_for, trigger), limit_s)
        self._pipeline.put(replace(trigger, camera_info=inputs.camera_info))

    def _companions_listen(self) -> bool:
        listeners = self.get_subscriptions_info_by_topic(self._outputs.mid.images.topic_name)
        return {each.node_name for each in listeners}.issuperset(self._given.companions.split())

    def _status(self) -> Status:
        values, troubles = self._pipeline.report()
        if loaded := self._pipeline.reconstruction:
            reconstructor = loaded.reconstructor
            values = {"method": reconstructor.description, "device": reconstructor.device, **values}
        if not self._inputs:
            awaited = " and ".join(self._awaited)
            return Status(WARN, self.state + f": waiting for {awaited}" * bool(awaited), values)
        own = [*self._outputs.troubles(), *self._gpu_troubles]
        with self.intake.lock:
            values |= self._inputs.values()
            if not self._inputs.is_open:
                return Status(WARN, self.state, values)
            if self._given.played and not self._inputs.heard:
                return self._reporter.judge(own, "waiting for the player", values)
            troubles = [*self._inputs.troubles(), *troubles, *own]
        state = "running" if self._outputs.wanted else "idle: no output has a subscriber"
        return self._reporter.judge(troubles, "paused" if self._paused else state, values)


def _why_no_gpu() -> list[Trouble]:
    from dualbr_ros.reconstruct.devices import driver_trouble

    if cause := driver_trouble():
        return [Trouble("GPU", WARN, f"the CPU is in use, as {cause}")]
    text = (
        "the CPU is in use although NVIDIA's driver is installed: install a torch with CUDA for "
        "this machine, or set device to cpu"
    )
    return [Trouble("GPU", WARN, text)] * any(map(shutil.which, ("nvidia-smi", "tegrastats")))
