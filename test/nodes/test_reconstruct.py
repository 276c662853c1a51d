"""The reconstruction node, fed by drivers that are not ours, and that go wrong in every way.

One graph lives through all the faults. After each, its output has to come back by itself.
"""

import os
import random
import re
import resource
import signal
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from dualbr_ros.graph import PROFILE_VARIABLES
from dualbr_ros.imaging.pixels import fill_image, header_stamp_ns, image_array
from dualbr_ros.nodes.messages.topics import latched, to_time

PERIOD_NS = 50_000_000
RS_LATE_NS = 30_000_000  # more than the slop, so that pairing needs the rig's offset
SCENES = 3
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

# A subscriber in a process of its own, which prints the width of each sharp frame.
VIEWER = """
import rclpy
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("viewer")
node.create_subscription(Image, "/dualbr/sharp/image_raw", lambda m: print(m.width, flush=True), 20)
rclpy.spin(node)
"""


@dataclass(frozen=True)
class Fault:
    """How the drivers behave. The defaults are healthy."""

    rs_loss: float = 0.0
    rs_lag: int = 0  # pairs by which its images arrive late, with the right stamps
    rs_offset_ns: int = 0
    stride: int = 1  # frame periods from one pair to the next
    pause_s: float = PERIOD_NS / 1e9
    images: object = lambda gs, rs: (gs, rs)
    fields: dict = field(default_factory=dict)
    wire: object = lambda message: message


class Drivers:
    """A reliable GS driver and a best-effort RS driver. Pair i shows scene i % SCENES."""

    def __init__(self, start, probe, simulator, folder, **arguments):
        rs = simulator.rig.rs.model_copy(update={"stamp_offset": -RS_LATE_NS / 1e9})
        simulator.rig.model_copy(update={"rs": rs}).save(folder / "rig.yaml")
        self.probe, self.index, self.fault = probe, 100_000, Fault()
        self.scenes = [(simulator.gs(7 * i), simulator.rs(7 * i)) for i in range(SCENES)]
        self.mid = probe.heard["mid/image_raw"]
        self._gs = probe.node.create_publisher(Image, "/cam0/image", 10)
        self._rs = probe.node.create_publisher(Image, "/cam1/image", qos_profile_sensor_data)
        probe.listen(DiagnosticArray, "/diagnostics")
        topics = {"gs_topic": "/cam0/image", "rs_topic": "/cam1/image"}
        self.graph = start(source="topics", rig=folder / "rig.yaml", **topics, **arguments)
        self._turn, self._over = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        self._thread.join()

    def _run(self):
        chance = random.Random(0)
        while not self._over.wait(self.fault.pause_s):
            with self._turn:
                fault = self.fault
                self.index += fault.stride
                self._send(0, self.index, 0)
                if chance.random() >= fault.rs_loss:
                    self._send(1, self.index - fault.rs_lag, RS_LATE_NS + fault.rs_offset_ns)

    def _send(self, view, index, late_ns):
        header = Header(stamp=to_time(index * PERIOD_NS + late_ns), frame_id="cam0")
        image = self.fault.images(*self.scenes[index % SCENES])[view]
        message = fill_image(Image(header=header), image)
        for name, value in self.fault.fields.items():
            setattr(message, name, value)
        (self._gs, self._rs)[view].publish(self.fault.wire(message))

    def change(self, fault, jump=0):
        with self._turn:
            self.fault, self.index = fault, self.index + jump

    @contextmanager
    def suffering(self, **how):
        """Have a fault for a while. After it the frames come back, none stale and none twice."""
        seen = len(self.mid)
        self.change(replace(Fault(), **how))
        try:
            yield
        finally:
            self.change(Fault())
        self.fresh_frames()
        indices = [header_stamp_ns(message) // PERIOD_NS for message in self.mid[seen:]]
        assert (np.diff(indices) > 0).all()

    def fresh_frames(self, count=2):
        """The next middle frames of pairs that are yet to be sent. Each shows its own scene."""
        seen, first = len(self.mid), self.index + 1

        def fresh():
            now = range(first, self.index + 1)
            return [m for m in self.mid[seen:] if header_stamp_ns(m) // PERIOD_NS in now]

        self.graph.wait_until(lambda: len(fresh()) >= count, "fresh frames")
        for message in (frames := fresh()):
            errors = [np.abs(grey(image_array(message)) - grey(gs)).mean() for gs, _ in self.scenes]
            assert np.argmin(errors) == header_stamp_ns(message) // PERIOD_NS % SCENES
        return frames

    def says(self, pattern, level=None):
        """The next status that matches. A trouble is in the log as well."""
        seen = len(self.probe.statuses("reconstruct"))

        def found():
            statuses = self.probe.statuses("reconstruct")[seen:]
            return [status for status in statuses if re.search(pattern, text(status))]

        self.graph.wait_until(found, f"the status {pattern!r}")
        assert level is None or found()[0].level >= level
        return found()[0]


def grey(image):
    return np.atleast_3d(cv2.resize(image, (16, 12), interpolation=cv2.INTER_AREA)).mean(axis=2)


def values(status):
    return {value.key: value.value for value in status.values}


def text(status):
    return f"{status.message} {values(status).get('state', '')}"


def enlarged(times):
    return lambda *views: [cv2.resize(view, None, fx=times, fy=times) for view in views]


@pytest.fixture(scope="module")
def drivers(lasting, simulator, tmp_path_factory):
    start, probe = lasting
    folder = tmp_path_factory.mktemp("drivers")
    with Drivers(start, probe, simulator, folder, threads=1) as drivers:
        drivers.graph.wait_for_log("ready: pairing /cam0/image with /cam1/image")
        drivers.says("idle: no output has a subscriber")
        probe.listen(Image, "mid/image_raw")
        drivers.fresh_frames()
        yield drivers


def test_it_warms_up_with_realtime_and_stamps_the_middle_of_the_exposure(drivers):
    frames, log = drivers.fresh_frames(25), drivers.graph.log
    assert re.search("warming up on .*: physics, preset realtime.*ready", log, re.DOTALL)
    assert {header_stamp_ns(message) % PERIOD_NS for message in frames} == {9_000_000}
    assert {message.header.frame_id for message in frames} == {"cam0"}
    assert not re.search("swapped|too far apart|QoS|fall back", log), "a false alarm"


def test_a_camera_that_stops_is_named(drivers):
    with drivers.suffering(rs_loss=1.0):
        drivers.says("/cam1/image is silent for .* s, though probe offers it: check", ERROR)
    assert "/cam1/image is silent" in drivers.graph.log


def test_lost_frames_cost_only_their_own_pairs(drivers):
    with drivers.suffering(rs_loss=0.2):
        drivers.fresh_frames(15)
    assert int(values(drivers.says(""))["gs unpaired: no partner within the slop"]) > 0


def test_a_view_that_arrives_late_still_finds_its_partner(drivers):
    with drivers.suffering(rs_lag=6):
        drivers.fresh_frames(8)


def test_stamps_that_are_apart_are_measured(drivers):
    with drivers.suffering(rs_offset_ns=18_000_000):
        remedy = r"RS minus GS is \+18.0 ms, over the slop of 12.5 ms.*stamp_offset to -0.0480"
        drivers.says(f"too far apart to pair: {remedy}", ERROR)


def test_a_rate_that_is_not_the_rigs_is_named(drivers):
    with drivers.suffering(stride=2):
        drivers.says("does not fit the rig: GS stamps are 100.0 ms apart, but frame_period", WARN)


def test_swapped_cameras_are_named(drivers):
    with drivers.suffering(images=lambda gs, rs: (rs, gs)):
        drivers.says("the cameras look swapped", WARN)


def test_a_covered_lens_gives_the_gs_image_and_says_so(drivers):
    with drivers.suffering(images=lambda gs, rs: (gs, np.zeros_like(rs))):
        drivers.says("the frames fall back to the GS image", WARN)
        message = drivers.fresh_frames(1)[0]
        gs, _ = drivers.scenes[header_stamp_ns(message) // PERIOD_NS % SCENES]
        assert np.array_equal(image_array(message), gs)
    assert "fall back to the GS image" in drivers.graph.log


def test_time_that_jumps_back_is_followed(drivers):
    seen = len(drivers.mid)
    drivers.change(Fault(), jump=-50_000)
    drivers.fresh_frames(5)
    steps = np.diff([header_stamp_ns(message) for message in drivers.mid[seen - 1 :]])
    assert (steps <= 0).sum() == 1


def twelve_bit_grey(*views):
    return [cv2.cvtColor(view, cv2.COLOR_BGR2GRAY).astype(np.uint16) << 4 | 8 for view in views]


@pytest.mark.parametrize(
    ("images", "expected"), [(enlarged(1.5), (240, "bgr8")), (twelve_bit_grey, (160, "mono8"))]
)
def test_size_and_encoding_may_change(drivers, images, expected):
    with drivers.suffering(images=images):
        assert {(m.width, m.encoding) for m in drivers.fresh_frames()} == {expected}
    assert (drivers.mid[-1].width, drivers.mid[-1].encoding) == (160, "bgr8")


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"fields": {"encoding": "nv99"}}, "GS view: the encoding 'nv99' is not supported"),
        ({"fields": {"height": 121}}, "needs 58080 bytes, but has 57600"),
        ({"fields": {"height": 2**31, "width": 2**30}}, "over 8192 pixels a side"),
        ({"images": lambda gs, rs: (gs, rs[:100])}, "160×120 colour and the RS image 160×100"),
    ],
)
def test_a_malformed_image_is_named(drivers, fault, complaint):
    with drivers.suffering(**fault):
        drivers.says(f"dropped a pair: .*{complaint}", ERROR)
    assert "[ERROR]" in drivers.graph.log


def test_a_message_that_is_cut_short_does_no_harm(drivers):
    with drivers.suffering(wire=lambda message: serialize_message(message)[:100]):
        sent = drivers.index
        drivers.graph.wait_until(lambda: drivers.index > sent + 5, "some to be sent")


def test_falling_behind_is_named_and_the_newest_pair_wins(drivers):
    with drivers.suffering(images=enlarged(3), pause_s=0.001):
        status = drivers.says(r"falling behind at \d+ ms a pair.*use preset realtime", WARN)
    assert int(values(status)["dropped: a newer pair came"]) > 0


def test_running_out_of_memory_costs_only_that_pair(drivers):
    node = drivers.graph.node("reconstruct")
    assert not drivers.probe.set("reconstruct", frames=64)
    limits = node.rlimit(resource.RLIMIT_DATA)
    node.rlimit(resource.RLIMIT_DATA, (node.memory_info().data + (400 << 20), limits[1]))
    with drivers.suffering(images=enlarged(16), pause_s=0.5):  # 940 MB of frames
        drivers.says("out of memory for 64 frames of 2560×1920: ask for fewer", ERROR)
    node.rlimit(resource.RLIMIT_DATA, limits)
    assert not drivers.probe.set("reconstruct", frames=9)


def test_a_viewer_without_our_dds_settings_gets_frames_and_may_stall_or_die(drivers, lasting):
    start, _ = lasting
    unset = [word for name in PROFILE_VARIABLES for word in ("-u", name)]
    with drivers.suffering(images=enlarged(4), pause_s=0.1):
        viewer = start(("env", *unset, sys.executable, "-c", VIEWER))
        viewer.wait_for_log("640\n", count=18)
        for ending in (signal.SIGSTOP, signal.SIGKILL):
            viewer.process.send_signal(ending)
            drivers.fresh_frames(10)


def test_a_subscriber_that_asks_for_too_much_is_named(drivers):
    node = drivers.probe.node
    greedy = node.create_subscription(Image, "confidence", lambda _: None, latched())
    drivers.says("probe gets nothing on /dualbr/confidence, from a QoS mismatch", WARN)
    node.destroy_subscription(greedy)


def test_settings_change_while_running_and_bad_ones_change_nothing(drivers):
    def phases_ns():
        return {header_stamp_ns(message) % PERIOD_NS for message in drivers.fresh_frames()}

    set_ = drivers.probe.set
    assert not set_("reconstruct", preset="quality", frames=2, gs_exposure=0.02)
    assert phases_ns() == {15_000_000}
    assert "preset should be" in set_("reconstruct", preset="fast", frames=4)
    assert "out of range" in set_("reconstruct", frames=65)
    assert "no longer than frame_period" in set_("reconstruct", gs_exposure=0.5)
    assert "read-only" in set_("reconstruct", method="network")
    assert phases_ns() == {15_000_000}
    assert values(drivers.says(""))["method"] == "physics, preset quality"
    assert not set_("reconstruct", preset="realtime", frames=9, gs_exposure=0.0)
    assert phases_ns() == {9_000_000}


def test_a_service_pauses_and_resumes(drivers):
    with drivers.suffering():
        assert drivers.probe.call(SetBool, "reconstruct/pause", SetBool.Request(data=True)).success
        first = drivers.index + 1
        drivers.says("paused")
        drivers.graph.wait_until(lambda: drivers.index > first + 20, "pairs to be sent")
        paused = range(first, drivers.index - 10)
        drivers.probe.call(SetBool, "reconstruct/pause", SetBool.Request(data=False))
    assert not [m for m in drivers.mid if header_stamp_ns(m) // PERIOD_NS in paused]


def test_after_all_that_every_image_is_accounted_for(drivers):
    """It ends the module's graph, so it comes after the others that use it."""
    assert drivers.graph.ctrl_c() == 0
    assert "starts again" not in drivers.graph.log
    time.sleep(0.2)
    figures = values(drivers.probe.statuses("reconstruct")[-1])

    def total(*starts):
        return sum(int(count) for key, count in figures.items() if key.startswith(starts))

    assert total("pairs") == total("reconstructed", "fell back", "dropped")
    for view in ("gs", "rs"):
        assert total(f"{view} images") == total("pairs", f"{view} unpaired")


def test_what_is_wrong_from_the_start_is_named_and_a_killed_node_returns(
    start, runner, probe, simulator, tmp_path, monkeypatch
):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    reliable = {"qos_overrides./cam1/image.subscription.reliability": "reliable"}
    arguments = {**runner, "parameters": {"reconstruct": reliable}}
    with Drivers(start, probe, simulator, tmp_path, **arguments) as drivers:
        status = drivers.says("/cam1/image is silent .* QoS mismatch with probe", ERROR)
        assert "the CPU is in use although NVIDIA's driver is installed" in status.message
        drivers.graph.node("reconstruct").kill()
        drivers.graph.wait_for_log("ready", count=2)
    assert drivers.graph.ctrl_c() == 0


def test_bad_parameters_are_refused_in_one_line(start, clip):
    parameters = {"frames": 0, "slop": "wide"}
    graph = start(source="topics", rig=clip["rig"], parameters={"reconstruct": parameters})
    assert graph.end() == 2
    (line,) = graph.log.splitlines()
    assert re.search("frames should be .* 1, not 0; slop should be .*'wide'", line)
