"""The player: one clock that triggers both cameras, to show a simulation or a recording."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, takewhile
from typing import Literal

from pydantic import Field
from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.pairing import VIEWS, View, stamp_offset_ns
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE, Rig
from dualbr_ros.nodes.base.diagnostics import Reporter, Status
from dualbr_ros.nodes.base.parameters import declare_parameters
from dualbr_ros.nodes.base.process import WorkerNode
from dualbr_ros.nodes.camera import CameraOutput
from dualbr_ros.nodes.messages import topics
from dualbr_ros.nodes.player.lockstep import LockstepBarrier
from dualbr_ros.pipeline.troubles import OK
from dualbr_ros.recordings.clips import ClipRecording
from dualbr_ros.recordings.recording import Pair

MAX_PAUSE_S = 5.0  # a longer gap in a bag is a jump of its clock, and not worth sitting through
LAST_PAIR_S = 10.0  # to wait for the last pair, which best effort may have lost


class PlayerParameters(Settings):
    source: Literal["sim", "files", "replay"] = Field("sim", description="What to play.")
    rig: str = Field("", description="The rig file.")
    gs_path: str = Field("", description="For `files`: the GS video, image folder or image.")
    rs_path: str = Field("", description="For `files`: the RS video, image folder or image.")
    bag: str = Field("", description="For `replay`: the bag.")
    gs_topic: str = Field("", description="The GS topic in the bag. Empty to have it found.")
    rs_topic: str = Field("", description="The RS topic in the bag. Empty to have it found.")
    rate: float = Field(1.0, ge=0.001, le=1000, description="The speed. 1 is as recorded.")
    loop: bool = Field(False, description="Play again at the end.")
    lockstep: bool = Field(False, description="Also wait until the pair before is done.")
    companions: str = Field("", description="Nodes that lockstep waits for too, space-separated.")
    duration: float = Field(0.0, ge=0, le=1e7, description="End after these seconds. 0 for never.")
    scenario: str = Field("standard", description="For `sim`: the scenario.")
    seed: int = Field(0, ge=0, le=2**31 - 1, description="For `sim`: the scene's seed.")
    width: int = Field(640, ge=MIN_SIDE, le=MAX_SIDE, description="For `sim`: the image width.")
    height: int = Field(480, ge=MIN_SIDE, le=MAX_SIDE, description="For `sim`: the image height.")
    pairs: int = Field(0, ge=0, le=10000, description="For `sim`: how many pairs. 0 for one lap.")
    lap: float = Field(15.0, ge=1, le=500, description="For `sim`: seconds for a lap of the hall.")


class Player(WorkerNode):
    """Hosts `gs_camera` and `rs_camera`, and hands each its image of a pair at the same moment."""

    def __init__(self) -> None:
        super().__init__("player")
        self._given = given = declare_parameters(self, PlayerParameters)
        if not given.rig:
            raise InputError(f"{self.get_name()}: set the parameter rig")
        self._rig = Rig.load(given.rig)
        self._cameras = {view: self._add_camera(view) for view in VIEWS}
        self._barrier = LockstepBarrier(self, given.companions.split() if given.lockstep else [])
        self._played = self._cuts = 0
        self._clock_topic = None
        if self.get_parameter("use_sim_time").value:
            self._clock_topic = self.create_publisher(Clock, "/clock", topics.reliable())
        self._reporter = Reporter(self, self._status)

    def work(self) -> None:
        pairs, seamless = self._open()
        first = next(laps := self._laps(pairs, seamless))  # compiles and fails while others start
        self._barrier.wait_until_ready(
            [camera.topics.images for camera in self._cameras.values()], self._given.lockstep
        )
        self.get_logger().info("playing")
        origin_ns = 0 if self._given.source == "replay" else time.time_ns()
        for pair in self._paced(chain([first], laps)):
            self._trigger(replace(pair, stamp_ns=origin_ns + pair.stamp_ns))
            if self._given.lockstep:
                self._barrier.wait_until_done()
        if not self._given.lockstep:
            self._barrier.wait_until_done(LAST_PAIR_S)

    def close(self) -> None:
        self._reporter.publish()

    def _add_camera(self, view: View) -> CameraOutput:
        name = f"{view}_camera"
        # The process's own arguments would give this node the player's name.
        node = Node(name, cli_args=["--ros-args", "-r", f"__node:={name}"])
        self.parts.append(node)
        return CameraOutput(
            node, view, topics.latched() if self._given.lockstep else topics.reliable()
        )

    def _open(self) -> tuple[Iterable[Pair], bool]:
        """The pairs, and whether the first one follows on from the last."""
        given = self._given
        if given.source == "files":
            return ClipRecording(given.gs_path, given.rs_path, self._rig), False
        if given.source == "replay":
            from dualbr_ros.recordings.bags import BagRecording

            gs, rs = given.gs_topic or None, given.rs_topic or None
            return BagRecording(given.bag, self._rig, gs_topic=gs, rs_topic=rs), False
        from dualbr_ros.nodes.player.drive import Drive  # its compiler is slow to import

        size = given.width, given.height
        drive = Drive(self._rig, given.scenario, size, given.seed, given.lap, given.pairs)
        if given.loop:
            drive.keep()
            if given.duration:  # a timed run measures the nodes, so rendering is not part of it
                self.get_logger().info(f"rendering {len(drive)} pairs")
                return list(takewhile(lambda _: not self.stopping.is_set(), drive)), drive.seamless
            self.get_logger().info(
                f"the first {len(drive)} pairs come as fast as they are rendered"
            )
        return drive, drive.seamless

    def _laps(self, pairs: Iterable[Pair], seamless: bool) -> Iterator[Pair]:
        """A bag keeps its stamps, which step back at each lap. Other sources count on."""
        start_ns = 0
        while True:
            for count, pair in enumerate(pairs, 1):  # noqa: B007
                yield replace(pair, stamp_ns=start_ns + pair.stamp_ns)
            if not self._given.loop:
                return
            if self._given.source != "replay":
                # At a cut a pair is left out, so that no motion is carried over it.
                self._cuts += not seamless
                start_ns += pair.stamp_ns + (1 if seamless else 2) * self._rig.period_ns
            elif count == 1:
                raise InputError("a bag of one pair cannot loop, as its stamp would repeat")

    def _paced(self, pairs: Iterator[Pair]) -> Iterator[Pair]:
        """Each pair when it is due. Lost time is not made up, as a burst would only be dropped."""
        due_s, last_ns = time.monotonic(), None
        end_s = due_s + (self._given.duration or math.inf)
        for pair in pairs:
            if last_ns is not None:
                step_ns = (
                    pair.stamp_ns - last_ns if pair.stamp_ns > last_ns else self._rig.period_ns
                )
                pause_s = min(step_ns / 1e9, max(MAX_PAUSE_S, self._rig.frame_period))
                due_s = max(due_s + pause_s / self._given.rate, time.monotonic())
            if due_s > end_s or self.stopping.wait(due_s - time.monotonic()):
                return
            yield pair
            last_ns = pair.stamp_ns

    def _trigger(self, pair: Pair) -> None:
        if self._clock_topic:  # an image exists once its exposure is over
            now_ns = pair.stamp_ns + round(self._rig.gs.exposure * 1e9)
            self._clock_topic.publish(Clock(clock=topics.to_time(now_ns)))
        gs_ns, rs_ns = (pair.stamp_ns - stamp_offset_ns(self._rig, view) for view in VIEWS)
        self._barrier.expect(gs_ns)
        self._cameras["gs"].publish(pair.gs, gs_ns, pair.frame_id, pair.camera_info)
        same_lens = self._given.source == "sim"
        self._cameras["rs"].publish(pair.rs, rs_ns, info=pair.camera_info if same_lens else None)
        self._played += 1

    def _status(self) -> Status:
        state = "playing" if self._played else "waiting for the other nodes"
        return Status(OK, state, {"pairs": self._played, "cuts": self._cuts})
