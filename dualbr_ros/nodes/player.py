"""The player: one clock that triggers both cameras, to show a simulation or a recording."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from builtin_interfaces.msg import Time
from pydantic import Field
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.pairing import VIEWS, View, stamp_offset_ns
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE, Rig
from dualbr_ros.nodes import topics
from dualbr_ros.nodes.camera import CameraOutput
from dualbr_ros.nodes.parameters import declare_parameters
from dualbr_ros.nodes.process import POLL_S, WorkerNode
from dualbr_ros.recordings.camera_info import CameraInfo
from dualbr_ros.recordings.clips import ClipRecording
from dualbr_ros.recordings.recording import Pair

MAX_PAUSE_S = 5.0  # a longer gap in a bag is a jump of its clock, and not worth sitting through
LAST_PAIR_S = 10.0  # to wait for the last pair, which best effort may have lost
SETTLE_S = 0.5  # a subscriber learns of a publisher a little later than the other way round
MAX_SIMULATION_BYTES = 1 << 32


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
    scenario: str = Field("standard", description="For `sim`: the scenario.")
    seed: int = Field(0, ge=0, le=2**31 - 1, description="For `sim`: the scene's seed.")
    width: int = Field(640, ge=MIN_SIDE, le=MAX_SIDE, description="For `sim`: the image width.")
    height: int = Field(480, ge=MIN_SIDE, le=MAX_SIDE, description="For `sim`: the image height.")
    pairs: int = Field(20, ge=1, le=10000, description="For `sim`: how many pairs to render.")


class Player(WorkerNode):
    """Hosts `gs_camera` and `rs_camera`, and hands each its image of a pair at the same moment."""

    def __init__(self) -> None:
        super().__init__("player")
        self._given = given = declare_parameters(self, PlayerParameters)
        if not given.rig:
            raise InputError(f"{self.get_name()}: set the parameter rig")
        self._rig = Rig.load(given.rig)
        self._period_ns = round(self._rig.frame_period * 1e9)
        self._cameras = {view: self._add_camera(view) for view in VIEWS}
        self._sent: Time | None = None
        self._finished: Time | None = None
        self._progress = threading.Condition()
        self.create_subscription(Header, topics.DONE, self._on_done, topics.latched())
        self._clock_topic = None
        if self.get_parameter("use_sim_time").value:
            self._clock_topic = self.create_publisher(Clock, "/clock", topics.reliable())

    def work(self) -> None:
        pairs = self._open()
        self._wait_until(self._reconstruction_listens)
        self.stopping.wait(SETTLE_S)
        self.get_logger().info("playing")
        for pair in self._paced(self._laps(pairs)):
            self._trigger(pair)
            if self._given.lockstep:
                self._wait_until(self._caught_up)
        self._wait_until(self._caught_up, LAST_PAIR_S)

    def _add_camera(self, view: View) -> CameraOutput:
        name = f"{view}_camera"
        # The process's own arguments would give this node the player's name.
        node = Node(name, cli_args=["--ros-args", "-r", f"__node:={name}"])
        self.parts.append(node)
        return CameraOutput(
            node, view, topics.latched() if self._given.lockstep else topics.reliable()
        )

    def _open(self) -> Iterable[Pair]:
        given = self._given
        if given.source == "files":
            return ClipRecording(given.gs_path, given.rs_path, self._rig)
        if given.source == "replay":
            from dualbr_ros.recordings.bags import BagRecording

            return BagRecording(
                given.bag,
                self._rig,
                gs_topic=given.gs_topic or None,
                rs_topic=given.rs_topic or None,
            )
        return self._simulate()

    def _simulate(self) -> list[Pair]:
        """Render everything first: rendering on the way would take the solver's CPU time."""
        from dualbr_ros.simulate import Simulator  # its compiler is slow to import

        given = self._given
        size, what = (
            (given.width, given.height),
            f"{given.pairs} pairs of {given.width}×{given.height}",
        )
        if given.pairs * 2 * given.width * given.height * 3 > MAX_SIMULATION_BYTES:
            raise InputError(f"{what} are more than the limit of {MAX_SIMULATION_BYTES >> 30} GiB")
        simulator = Simulator(self._rig, given.scenario, size=size, seed=given.seed)
        info = CameraInfo.pinhole(*size, simulator.intrinsics)
        self.get_logger().info(f"rendering {what}")
        return [
            Pair(simulator.gs(i), simulator.rs(i), simulator.stamp_ns(i), camera_info=info)
            for i in range(given.pairs)
            if not self.stopping.is_set()
        ]

    def _laps(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """A bag keeps its stamps, which step back at each lap. Other sources count on from now."""
        origin_ns = 0 if self._given.source == "replay" else time.time_ns()
        while not self.stopping.is_set():
            for pair in pairs:
                yield replace(pair, stamp_ns=origin_ns + pair.stamp_ns)
            if not self._given.loop:
                return
            if origin_ns:  # leave a pair out, so that no motion is carried over the cut
                origin_ns += pair.stamp_ns + 2 * self._period_ns

    def _paced(self, pairs: Iterator[Pair]) -> Iterator[Pair]:
        """Each pair when it is due. Lost time is not made up, as a burst would only be dropped."""
        due_s, last_ns = time.monotonic(), None
        for pair in pairs:
            if last_ns is not None:
                step_ns = pair.stamp_ns - last_ns if pair.stamp_ns > last_ns else self._period_ns
                pause_s = min(step_ns / 1e9, max(MAX_PAUSE_S, self._rig.frame_period))
                due_s = max(due_s + pause_s / self._given.rate, time.monotonic())
            if self.stopping.wait(due_s - time.monotonic()):
                return
            yield pair
            last_ns = pair.stamp_ns

    def _trigger(self, pair: Pair) -> None:
        if self._clock_topic:  # an image exists once its exposure is over
            now_ns = pair.stamp_ns + round(self._rig.gs.exposure * 1e9)
            self._clock_topic.publish(Clock(clock=topics.to_time(now_ns)))
        gs_ns, rs_ns = (pair.stamp_ns - stamp_offset_ns(self._rig, view) for view in VIEWS)
        self._sent = topics.to_time(gs_ns)
        self._cameras["gs"].publish(pair.gs, gs_ns, pair.frame_id, pair.camera_info)
        same_lens = self._given.source == "sim"
        self._cameras["rs"].publish(pair.rs, rs_ns, info=pair.camera_info if same_lens else None)

    def _on_done(self, header: Header) -> None:
        with self._progress:
            self._finished = header.stamp
            self._progress.notify()

    def _caught_up(self) -> bool:
        return bool(self._finished == self._sent)

    def _reconstruction_listens(self) -> bool:
        """Whether the node that reports on `done` has warmed up. A viewer does not count."""
        done = self.get_publishers_info_by_topic(self.resolve_topic_name(topics.DONE))
        workers = {(info.node_namespace, info.node_name) for info in done}
        return all(
            any(
                (info.node_namespace, info.node_name) in workers
                for info in self.get_subscriptions_info_by_topic(camera.topics.images.topic_name)
            )
            for camera in self._cameras.values()
        )

    def _wait_until(self, condition: Callable[[], bool], limit_s: float = float("inf")) -> None:
        deadline_s = time.monotonic() + limit_s
        with self._progress:
            while not (condition() or self.stopping.is_set() or time.monotonic() > deadline_s):
                self._progress.wait(POLL_S)
