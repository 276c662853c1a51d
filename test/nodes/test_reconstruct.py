"""The reconstruction node, fed by drivers that are not ours, and that go wrong in every way.

One graph lives through all the faults. After each, its output has to come back by itself.
"""

import itertools
import os
import random
import re
import resource
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Vector3
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from dualbr_ros import Rig
from dualbr_ros.graph.dds import PROFILE_VARIABLES
from dualbr_ros.imaging.pixels import fill_image, header_stamp_ns, image_array
from dualbr_ros.imaging.transforms import pose_matrix
from dualbr_ros.nodes.topics import Record, from_record, latched, to_time
from dualbr_ros.reconstruct.settings import MAX_FRAMES

PERIOD_NS = 50_000_000
RS_LATE_NS = 30_000_000  # more than the slop, so that pairing needs the rig's offset
SCENES = 3
DEFAULT_DDS = ("env", *(word for name in PROFILE_VARIABLES for word in ("-u", name)))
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

# A reliable driver with a short queue, whose images each fit into one DDS message.
DRIVER = """
import time
import rclpy
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("driver")
cameras = [node.create_publisher(Image, f"/dualbr/{v}/image_raw", 5) for v in ("gs", "rs")]
image = Image(width=160, height=120, step=480, encoding="bgr8", data=bytes(57600))
while True:
    image.header.stamp = node.get_clock().now().to_msg()
    for camera in cameras:
        camera.publish(image)
    time.sleep(0.05)
"""


@dataclass(frozen=True)
class Fault:
    """How the drivers behave. The defaults are healthy."""

    rs_loss: float = 0.0
    stamped: bool = True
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
        self.publishers = []
        self.replace_publishers(Image)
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
        stamp_ns = (index * PERIOD_NS + late_ns) * self.fault.stamped
        header = Header(stamp=to_time(stamp_ns), frame_id="cam0")
        image = self.fault.images(*self.scenes[index % SCENES])[view]
        message = fill_image(Image(header=header), image)
        for name, value in self.fault.fields.items():
            setattr(message, name, value)
        self.publishers[view].publish(self.fault.wire(message))

    def replace_publishers(self, kind, suffix="", qos=(10, qos_profile_sensor_data)):
        node = self.probe.node
        for publisher in self.publishers:
            node.destroy_publisher(publisher)
        names = (f"/cam{view}/image{suffix}" for view in (0, 1))
        self.publishers = [node.create_publisher(kind, *it) for it in zip(names, qos, strict=True)]

    def change(self, fault, jump=0, **publishers):
        with self._turn:
            if publishers:
                self.replace_publishers(**publishers)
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

    @contextmanager
    def listening(self, kind, topic):
        heard, node = [], self.probe.node
        subscription = node.create_subscription(kind, topic, heard.append, 1000)
        yield heard
        node.destroy_subscription(subscription)

    def set(self, **values):
        """Change parameters, and wait until the pairs that were solved before are out."""
        changes = self.graph.log.count("changed to")
        assert not self.probe.set("reconstruct", **values)
        self.graph.wait_for_log("changed to", changes + 1)
        self.fresh_frames(1)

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


def test_inputs_are_reliable_where_the_driver_is(drivers):
    def reliabilities():
        subscriptions = map(drivers.probe.node.get_subscriptions_info_by_topic, topics)
        return [[each.qos_profile.reliability.name for each in own] for own in subscriptions]

    topics = "/cam0/image", "/cam1/image"
    drivers.graph.wait_until(lambda: reliabilities() == [["RELIABLE"], ["BEST_EFFORT"]], "each")
    drivers.change(Fault(), kind=Image, qos=(qos_profile_sensor_data, 10))
    drivers.graph.wait_until(lambda: reliabilities() == [["BEST_EFFORT"], ["RELIABLE"]], "a swap")
    drivers.change(Fault(), kind=Image)
    drivers.fresh_frames()


def test_an_rs_camera_that_stops_is_named_and_mid_goes_on_marked(drivers):
    with drivers.listening(DiagnosticArray, "reconstruct/status") as statuses:
        drivers.graph.wait_until(lambda: statuses, "a status")
        with drivers.suffering(rs_loss=1.0):
            drivers.says("/cam1/image is silent for .* s, though probe offers it: check", ERROR)
            alone = drivers.fresh_frames()[0]
        drivers.graph.wait_until(lambda: "rs" in values(statuses[-1].status[0])["sensors"], "both")
    assert "/cam1/image is silent" in drivers.graph.log
    gs, _ = drivers.scenes[header_stamp_ns(alone) // PERIOD_NS % SCENES]
    assert np.array_equal(image_array(alone), gs)
    (marked,) = (values(each.status[0]) for each in statuses if each.header == alone.header)
    assert (marked["sensors"], marked["explained"], marked["exposure"]) == ("gs", "false", "0.018")


def test_skip_unexplained_withholds_sharp_and_uniform_but_not_mid(drivers):
    drivers.set(skip_unexplained=True, output_rate=100.0)
    with (
        drivers.listening(Image, "sharp/image_raw") as sharp,
        drivers.listening(Image, "uniform/image_raw") as uniform,
    ):
        drivers.graph.wait_until(lambda: sharp and uniform, "frames")
        with drivers.suffering(images=lambda gs, rs: (gs, np.zeros_like(rs))):
            covered = [header_stamp_ns(each) // PERIOD_NS for each in drivers.fresh_frames(5)]
        later_ns = (drivers.index + 1) * PERIOD_NS
        drivers.graph.wait_until(lambda: header_stamp_ns(uniform[-1]) > later_ns, "frames again")
    drivers.set(skip_unexplained=False, output_rate=0.0)
    assert not {header_stamp_ns(each) // PERIOD_NS for each in sharp + uniform} & set(covered)


def test_compressed_topics_stand_in_for_raw_ones(drivers):
    def compressed(message):
        data = cv2.imencode(".png", image_array(message))[1].tobytes()
        return CompressedImage(header=message.header, format="bgr8; png compressed bgr8", data=data)

    drivers.change(Fault(wire=compressed), kind=CompressedImage, suffix="/compressed")
    drivers.fresh_frames(5)
    drivers.change(Fault(), kind=Image)
    drivers.fresh_frames()


@pytest.mark.parametrize("fault", [Fault(stamped=False), Fault(stride=0)], ids=["zero", "frozen"])
def test_images_without_stamps_are_stamped_as_they_arrive(drivers, fault):
    before_ns = time.time_ns()
    drivers.change(fault)
    drivers.says("/cam0/image has no stamps", WARN)
    drivers.graph.wait_until(lambda: header_stamp_ns(drivers.mid[-1]) > before_ns, "a frame")
    assert header_stamp_ns(drivers.mid[-1]) < time.time_ns()
    drivers.change(Fault())
    drivers.fresh_frames()


def test_a_calibration_is_fitted_to_the_images_or_else_named(drivers):
    publisher = drivers.probe.node.create_publisher(CameraInfo, "/cam0/camera_info", 1)
    k = [200.0, 0.0, 159.5, 0.0, 200.0, 119.5, 0.0, 0.0, 1.0]

    def passed_on(width, height):
        publisher.publish(CameraInfo(width=width, height=height, k=k, d=[0.0] * 8))
        return infos[-1].k.tolist() if infos else None

    with drivers.listening(CameraInfo, "mid/camera_info") as infos:
        halved = [100, 0, 79.5, 0, 100, 59.5, 0, 0, 1]
        drivers.graph.wait_until(lambda: passed_on(320, 240) == halved, "half the calibration")
        drivers.graph.wait_until(lambda: passed_on(320, 100) == [0] * 9, "no calibration")
        drivers.says("uncalibrated, as the image is 160×120, but the calibration is for 320×100")
        drivers.graph.wait_until(lambda: passed_on(320, 240) == halved, "it to be back")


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
        drivers.says("the cameras are exchanged", WARN)


def test_a_mosaic_that_is_sent_as_mono_is_named(drivers):
    gains = np.tile([[0.5, 1], [1, 0.6]], (60, 80))
    with drivers.suffering(images=lambda gs, rs: (gs, np.uint8(rs[..., 1] * gains))):
        drivers.says("the RS images look like a raw Bayer mosaic", WARN)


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


def test_falling_behind_is_named_and_every_kth_pair_is_taken(drivers):
    drivers.set(preset="quality")
    with drivers.suffering(images=enlarged(2), pause_s=0.001):
        status = drivers.says(r"falling behind at .* a pair, so one in \d+ is taken: use", WARN)
    drivers.set(preset="realtime")
    with drivers.suffering(images=enlarged(4), pause_s=0.001):
        drivers.says("falling behind .*: use smaller images or a GPU")
    assert "use preset realtime or" in status.message
    assert int(values(status)["dropped: busy"]) > 0


def test_running_out_of_memory_costs_only_that_pair(drivers):
    node = drivers.graph.node("reconstruct")
    drivers.set(frames=64)
    limits = node.rlimit(resource.RLIMIT_DATA)
    node.rlimit(resource.RLIMIT_DATA, (node.memory_info().data + (400 << 20), limits[1]))
    with (
        drivers.listening(CameraInfo, "sharp/camera_info"),
        drivers.suffering(images=enlarged(16), pause_s=0.5),  # 940 MB of frames
    ):
        drivers.says("out of memory for 64 frames of 2560×1920: ask for fewer", ERROR)
    node.rlimit(resource.RLIMIT_DATA, limits)
    drivers.set(frames=9)


def test_a_viewer_without_our_dds_settings_gets_frames_and_may_stall_or_die(drivers, lasting):
    start, _ = lasting
    with drivers.suffering(images=enlarged(4), pause_s=0.1):
        viewer = start((*DEFAULT_DDS, sys.executable, "-c", VIEWER))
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
    drivers.set(preset="quality", frames=2, gs_exposure=0.02)
    assert phases_ns() == {15_000_000}
    assert "preset should be" in set_("reconstruct", preset="fast", frames=4)
    assert "out of range" in set_("reconstruct", frames=65)
    assert "no longer than frame_period" in set_("reconstruct", gs_exposure=0.5)
    assert "read-only" in set_("reconstruct", method="network")
    assert phases_ns() == {15_000_000}
    assert values(drivers.says(""))["method"] == "physics, preset quality"
    drivers.set(preset="realtime", frames=9, gs_exposure=0.0)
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


def test_raising_frames_leaves_room_for_a_whole_burst(drivers):
    drivers.set(frames=MAX_FRAMES)
    with drivers.listening(Image, "sharp/image_raw") as sharp:
        drivers.graph.wait_until(lambda: len(sharp) > 3 * MAX_FRAMES, "three bursts")
    drivers.set(frames=9)
    counts = Counter(header_stamp_ns(each) // PERIOD_NS for each in sharp)
    assert set(list(counts.values())[1:-1]) == {MAX_FRAMES}


def test_the_lifecycle_stops_and_starts_the_output(drivers):
    probe = drivers.probe
    assert probe.state("reconstruct") == "active"
    assert not probe.change_state("reconstruct", "configure")
    by_id = ChangeState.Request(transition=Transition(id=Transition.TRANSITION_CLEANUP))
    assert not probe.call(ChangeState, "reconstruct/change_state", by_id).success
    with drivers.suffering():
        assert probe.change_state("reconstruct", "deactivate")
        first = drivers.index + 1
        drivers.says("inactive", WARN)
        assert probe.change_state("reconstruct", "cleanup")
        drivers.says("unconfigured", WARN)
        assert probe.change_state("reconstruct", "configure")
        stopped = range(first, drivers.index)
        assert probe.change_state("reconstruct", "activate")
    assert not [m for m in drivers.mid if header_stamp_ns(m) // PERIOD_NS in stopped]


def test_after_all_that_every_image_is_accounted_for(drivers):
    """It ends the module's graph, so it comes after the others that use it."""
    assert drivers.graph.ctrl_c() == 0
    assert "starts again" not in drivers.graph.log
    drivers.probe.wait_until(lambda: not drivers.probe.node.count_publishers("/diagnostics"), "it")
    time.sleep(0.2)
    figures = values(drivers.probe.statuses("reconstruct")[-1])

    def total(*starts):
        return sum(int(count) for key, count in figures.items() if key.startswith(starts))

    assert total("pairs") == total("reconstructed", "fell back", "dropped")
    stopped = total("dropped: the node stopped")  # one of which may have got as far as `mid`
    assert 0 <= len(drivers.mid) - total("reconstructed", "fell back") <= min(stopped, 1)
    assert total("gs images") == total("pairs", "gs unpaired")
    assert total("rs images") == total("pairs", "rs unpaired") - total("gs alone")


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


def test_a_node_that_was_stopped_hears_its_driver_again(start, start_node, probe):
    probe.listen(Record, "reconstruct/figures")
    start((*DEFAULT_DDS, sys.executable, "-c", DRIVER))
    node, figures = start_node("reconstruct", rig="sim"), probe.heard["reconstruct/figures"]

    def pairs():
        return from_record(figures[-1])["pairs"] if figures else 0

    node.wait_until(lambda: pairs() > 10, "pairs")
    node.process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    before = pairs()
    node.process.send_signal(signal.SIGCONT)
    node.wait_until(lambda: pairs() > before + 50, "more pairs than were waiting")


def test_a_setting_that_the_method_cannot_take_is_refused_and_blocks_nothing(start_node, probe):
    node = start_node("reconstruct", rig="sim", method="network", autostart=False, Frame=3)
    node.wait_for_log("Frame is not a parameter, and is ignored: use frames")
    assert "frames should be 9 or 3 or 1, not 4" in probe.set("reconstruct", frames=4)
    assert probe.change_state("reconstruct", "configure", "activate")
    assert "frames should be 9 or 3 or 1, not 4" in probe.set("reconstruct", frames=4)
    assert not probe.set("reconstruct", skip_unexplained=True)
    assert re.search("changed to network .*, 9 frames", node.log)


def test_a_slow_player_is_no_error(start_node, probe):
    probe.listen(DiagnosticArray, "/diagnostics")
    node = start_node("reconstruct", rig="sim", played=True)

    def waiting():
        return [it for it in probe.statuses("reconstruct") if "for the player" in text(it)]

    node.wait_until(lambda: len(waiting()) > 3, "a long wait")
    assert "silent" not in node.log


def test_the_rs_frame_is_on_tf_until_the_robot_has_it(start_node, probe, tmp_path):
    kind = pytest.importorskip("tf2_msgs.msg").TFMessage
    turn = [[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]
    lens = {"resolution": [96, 64], "intrinsics": [72, 72, 47.5, 31.5]}
    rig = Rig.load("stereo").changed(gs={"lens": lens}, rs={"lens": lens, "rotation": turn})
    rig.save(tmp_path / "rig.yaml")
    node = start_node("reconstruct", rig=tmp_path / "rig.yaml")
    probe.node.create_subscription(kind, "/tf_static", probe.heard["tf"].append, latched())
    start_node("player", rig="sim", loop=True, width=96, height=64, pairs=3)
    (link,) = probe.wait_for("tf", 1)[0].transforms
    assert (link.header.frame_id, link.child_frame_id) == ("gs_optical_frame", "rs_optical_frame")
    gs_from_rs = pose_matrix(link.transform.translation, link.transform.rotation)
    assert gs_from_rs[:3] == pytest.approx(np.c_[np.transpose(turn), [rig.stereo.baseline, 0, 0]])
    link.header.frame_id = "base_link"
    probe.node.create_publisher(kind, "/tf_static", latched()).publish(kind(transforms=[link]))
    node.wait_until(lambda: probe.node.count_publishers("/tf_static") == 1, "it to give way")


def test_in_lockstep_a_pair_waits_for_a_calibration_and_a_gyro_that_come_after_it(
    start_node, probe, simulator, tmp_path
):
    simulator.calibrated_rig.save(tmp_path / "rig.yaml")
    probe.listen(DiagnosticArray, "reconstruct/status")
    probe.listen(CameraInfo, "mid/camera_info")
    kinds = {"gs/image_raw": Image, "rs/image_raw": Image, "gs/camera_info": CameraInfo}
    gs, rs, info = (probe.node.create_publisher(kinds[it], it, latched()) for it in kinds)
    imu = probe.node.create_publisher(Imu, "imu", 1000)
    node = start_node("reconstruct", rig=tmp_path / "rig.yaml", lockstep=True)
    node.wait_until(lambda: all(it.get_subscription_count() for it in (gs, rs, info, imu)), "it")
    k = [99.0, 0.0, 79.5, 0.0, 99.0, 59.5, 0.0, 0.0, 1.0]
    for number in (1, 2):
        for publisher, image in ((gs, simulator.gs(number)), (rs, simulator.rs(number))):
            header = Header(stamp=to_time(number * PERIOD_NS), frame_id="gs")
            publisher.publish(fill_image(Image(header=header), image))
        time.sleep(0.2)
        info.publish(CameraInfo(width=160, height=120, k=k))
        for stamp_ns, (x, y, z) in simulator.gyro(number):
            header = Header(stamp=to_time(stamp_ns))
            imu.publish(Imu(header=header, angular_velocity=Vector3(x=x, y=y, z=z)))
        statuses = probe.wait_for("reconstruct/status", number)
    assert values(statuses[-1].status[0])["sensors"] == "gs rs gyro"
    assert probe.wait_for("mid/camera_info", 1)[0].k.tolist() == k


def test_bad_parameters_are_refused_in_one_line(start, clip):
    parameters = {"frames": 0, "slop": "wide"}
    graph = start(source="topics", rig=clip["rig"], parameters={"reconstruct": parameters})
    assert graph.end() == 2
    (line,) = graph.log.splitlines()
    assert re.search("frames should be .* 1, not 0.*; slop should be .*'wide'", line)


def test_with_a_gyro_mid_outlives_the_gs_camera(start, probe, simulator, tmp_path):
    simulator.calibrated_rig.save(tmp_path / "rig.yaml")
    probe.listen(DiagnosticArray, "reconstruct/status")
    probe.listen(Image, "mid/image_raw")
    gs, rs = (probe.node.create_publisher(Image, f"{view}/image_raw", 10) for view in ("gs", "rs"))
    imu = probe.node.create_publisher(Imu, "/robot/imu", 1000)
    graph = start(source="topics", rig=tmp_path / "rig.yaml", imu_topic="/robot/imu", threads=1)
    graph.wait_until(lambda: all(it.get_subscription_count() for it in (gs, rs, imu)), "the node")
    statuses, numbers = probe.heard["reconstruct/status"], itertools.count(1)

    def made_from(cameras):
        """Send a trigger, and say which sensors the latest frame is from."""
        number = next(numbers)
        for stamp_ns, (x, y, z) in simulator.gyro(number):
            header = Header(stamp=to_time(stamp_ns))
            imu.publish(Imu(header=header, angular_velocity=Vector3(x=x, y=y, z=z)))
        for view, publisher in cameras.items():
            message = Image(header=Header(stamp=to_time(number * PERIOD_NS), frame_id=view))
            publisher.publish(fill_image(message, getattr(simulator, view)(number)))
        time.sleep(PERIOD_NS / 1e9)
        return statuses and values(statuses[-1].status[0])["sensors"]

    graph.wait_until(lambda: made_from({"gs": gs, "rs": rs}) == "gs rs gyro", "all three")
    graph.wait_until(lambda: made_from({"rs": rs}) == "rs gyro", "a frame without the GS camera")
    header = statuses[-1].header
    graph.wait_until(lambda: header in [it.header for it in probe.heard["mid/image_raw"]], "mid")
    (frame,) = (image_array(it) for it in probe.heard["mid/image_raw"] if it.header == header)
    number = header_stamp_ns(statuses[-1]) // PERIOD_NS
    assert header.frame_id == "gs"
    assert cv2.PSNR(frame, simulator.instant(number).image) > 18
    assert graph.ctrl_c() == 0
