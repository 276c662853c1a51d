"""Simulations, files and bags, played through the whole graph."""

import csv
import json
import re
import sys
import time
from itertools import islice

import cv2
import numpy as np
import psutil
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Vector3
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_msgs.msg import Header, String

from dualbr_ros import Reconstructor, Rig
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.nodes.topics import latched, serialized_stamp_ns, to_time
from dualbr_ros.recordings.bags.messages import Message, Topic, build
from dualbr_ros.recordings.bags.writer import BagWriter, write_pairs
from dualbr_ros.recordings.clips import ClipRecording
from dualbr_ros.recordings.recording import Pair

TINY_SIMULATION = {"player": {"width": 96, "height": 64, "pairs": 3}}


def stamps(messages):
    return [header_stamp_ns(message) for message in messages]


def test_files_become_nine_sharp_stamped_frames_a_pair(start, runner, probe, clip, simulator):
    probe.listen(Image, "gs/image_raw", "rs/image_raw", "sharp/image_raw", "mid/image_raw")
    probe.listen(Image, "velocity", "confidence")
    probe.listen(CameraInfo, *(f"{name}/camera_info" for name in ("gs", "rs", "sharp", "mid")))
    before_ns = time.time_ns()
    assert start(**runner, **clip, lockstep=True).end() == 0

    sharp = probe.wait_for("sharp/image_raw", 36)
    starts = stamps(probe.wait_for("gs/image_raw", 4))
    assert before_ns < starts[0] < time.time_ns()
    assert np.diff(starts).tolist() == [50_000_000] * 3
    assert stamps(probe.wait_for("rs/image_raw", 4)) == starts
    assert stamps(sharp) == [at + (2 * k + 1) * 1_000_000 for at in starts for k in range(9)]
    assert {(m.header.frame_id, m.encoding) for m in sharp} == {("gs_optical_frame", "bgr8")}
    for name in ("gs", "rs", "sharp", "mid"):
        images = probe.wait_for(f"{name}/image_raw", 4)
        infos = probe.wait_for(f"{name}/camera_info", len(images))
        assert [info.header for info in infos] == [image.header for image in images]
        assert {(info.width, info.height) for info in infos} == {(160, 120)}
    assert probe.heard["mid/image_raw"] == sharp[4::9]
    for topic, encoding in (("velocity", "32FC2"), ("confidence", "mono8")):
        expected = [(middle.header, encoding) for middle in sharp[4::9]]
        assert [(m.header, m.encoding) for m in probe.wait_for(topic, 4)] == expected

    truth = np.concatenate([simulator.truth(index) for index in range(4)])
    blurred = np.repeat([simulator.gs(index) for index in range(4)], 9, axis=0)
    frames = np.stack([image_array(message) for message in sharp])
    assert cv2.PSNR(frames, truth) > cv2.PSNR(blurred, truth) + 2


def test_a_real_clip_gives_the_frames_of_the_library_and_25_even_ones_a_period(
    start, probe, data, tmp_path
):
    gs, rs, rig, pairs = tmp_path / "gs", tmp_path / "rs", Rig.load("realbr"), 6
    whole = ClipRecording(*(data / "realbr" / f"Scene7_1_{it}.mp4" for it in ("blur", "rs")), rig)
    for index, pair in enumerate(islice(whole, pairs)):
        for folder, image in ((gs, pair.gs), (rs, pair.rs)):
            folder.mkdir(exist_ok=True)
            cv2.imwrite(str(folder / f"{index}.bmp"), image)
    probe.listen(Image, "gs/image_raw", "sharp/image_raw")
    uniform = probe.heard["uniform"]
    keep_stamp = lambda data: uniform.append(serialized_stamp_ns(data))  # noqa: E731
    probe.node.create_subscription(Image, "uniform/image_raw", keep_stamp, 1000, raw=True)
    clip = {"source": "files", "gs_path": gs, "rs_path": rs, "rig": "realbr"}
    assert start(**clip, lockstep=True, output_rate=500).end() == 0

    reconstruct = Reconstructor(rig, preset="realtime")
    sharp = probe.wait_for("sharp/image_raw", pairs * 9)
    origin_ns = header_stamp_ns(probe.heard["gs/image_raw"][0])
    assert len(sharp) == pairs * 9
    due = (pairs - 1) * 25 + 9
    assert probe.wait_for("uniform", due) == [origin_ns + (2 * k + 1) * 10**6 for k in range(due)]
    for index, pair in enumerate(ClipRecording(gs, rs, rig)):
        moment = reconstruct(pair.gs, pair.rs, origin_ns + pair.stamp_ns)
        burst = sharp[9 * index : 9 * index + 9]
        assert stamps(burst) == moment.times
        assert np.array_equal([image_array(message) for message in burst], moment.frames)


def test_the_simulated_rig_loops_until_ctrl_c(start, runner, probe):
    probe.listen(Image, "/robot/front/sharp/image_raw")
    probe.listen(CameraInfo, "/robot/front/sharp/camera_info", "/left/camera_info")
    parameters = TINY_SIMULATION | {"reconstruct": {"frames": 7}, "gs_camera": {"frame_id": "left"}}
    graph = start(
        **runner, parameters=parameters, namespace="robot/front", frames=2, gs_topic="/left/image"
    )
    sharp = probe.heard["/robot/front/sharp/image_raw"]
    graph.wait_until(lambda: len(sharp) >= 2 * 8, "more pairs than were rendered")
    assert graph.ctrl_c() == 0

    steps_ns = np.diff(stamps(sharp))
    assert (steps_ns > 0).all()
    assert set(steps_ns[::2]) == {9_000_000}, "the argument's two frames, not the file's seven"
    assert sharp[0].header.frame_id == "left"
    info = probe.heard["/robot/front/sharp/camera_info"][-1]
    assert list(info.k) == [72, 0, 47.5, 0, 72, 31.5, 0, 0, 1]
    assert list(probe.heard["/left/camera_info"][0].k) == list(info.k)


@pytest.fixture(scope="module")
def bag(simulator, tmp_path_factory):
    """The launch arguments that replay five pairs with a gap, from a bag with topics to choose."""
    path = tmp_path_factory.mktemp("bag") / "run.mcap"
    pairs = [
        Pair(simulator.gs(i), simulator.rs(i), 10**12 + simulator.stamp_ns(i), frame_id="front")
        for i in (0, 1, 2, 4, 5)
    ]
    write_pairs(path, pairs, simulator.rig)
    return {"source": "replay", "bag": path, "rig": config_path("rigs/sim.yaml")}


def test_lockstep_replay_gives_the_offline_frames_on_the_bags_clock(start, probe, bag, tmp_path):
    probe.listen(Image, "sharp/image_raw")
    probe.listen(Clock, "/clock")
    graph = start(**bag, lockstep=True, rate=100, preset="quality")
    out = tmp_path / "offline"
    assert main(["reconstruct", str(bag["bag"]), "--rig", str(bag["rig"]), "--out", str(out)]) == 0
    assert graph.end() == 0

    sharp = probe.wait_for("sharp/image_raw", 45)
    with (out / "times.csv").open() as file:
        offline = list(csv.DictReader(file))
    assert stamps(sharp) == [int(row["stamp_ns"]) for row in offline]
    for message, row in zip(sharp, offline, strict=True):
        assert np.array_equal(image_array(message), cv2.imread(str(out / row["file"])))
    assert sharp[0].header.frame_id == "front"
    ticks = [(tick.clock.sec, tick.clock.nanosec // 10**6) for tick in probe.wait_for("/clock", 5)]
    assert ticks == [(1000, ms) for ms in (18, 68, 118, 218, 268)]


def test_a_looped_bag_plays_at_its_rate_and_frames_follow_time_back(start, probe, bag):
    probe.listen(Image, "mid/image_raw")
    probe.listen(DiagnosticArray, "/diagnostics")
    graph = start(**bag, loop=True, rate=0.5)
    mid = probe.heard["mid/image_raw"]
    graph.wait_until(lambda: (np.diff(stamps(mid)) < 0).sum() >= 2, "a third lap")
    assert graph.ctrl_c() == 0
    played = int(probe.statuses("player")[-1].values[0].value)
    (playing_s, *_), (*_, ended_s) = (
        re.findall(rf"\[([0-9.]+)\].*{words}", graph.log) for words in ("playing", " pairs")
    )
    assert played <= 1 + 10 * (float(ended_s) - float(playing_s)), "the bag has 20 a second"
    assert set(stamps(mid)) <= {10**12 + ms * 10**6 for ms in (9, 59, 109, 209, 259)}


def test_replay_plays_the_other_topics_but_not_our_own(start, probe, simulator, tmp_path):
    rig, path, start_ns = simulator.calibrated_rig, tmp_path / "robot.mcap", 10**12
    rig.save(tmp_path / "rig.yaml")
    latched_topic = Topic("/description", "std_msgs/msg/String", qos="- durability: 1")
    with BagWriter(path) as bag:
        bag.write(Message(latched_topic, start_ns - 10**9, serialize_message(String(data="urdf"))))
        bag.write(Message(Topic("/odd", "absent_msgs/msg/Odd"), start_ns, b"\0\1\0\0"))
        for index in range(3):
            at_ns = start_ns + simulator.stamp_ns(index)
            for view, topic in (("gs", "gs"), ("rs", "rs"), ("rs", "mid")):
                bag.write_image(topic, getattr(simulator, view)(index), at_ns, topic)
            for stamp_ns, (x, y, z) in simulator.gyro(index):
                header = Header(stamp=to_time(start_ns + stamp_ns))
                imu = serialize_message(Imu(header=header, angular_velocity=Vector3(x=x, y=y, z=z)))
                bag.write(Message(Topic("/imu", "sensor_msgs/msg/Imu"), start_ns + stamp_ns, imu))
        bag.write_message("/goodbye", build("std_msgs/msg/String", "end"), at_ns + 10**8)
    probe.listen(Image, "mid/image_raw")
    probe.listen(Imu, "/imu")
    probe.listen(String, "/goodbye")
    probe.listen(DiagnosticArray, "reconstruct/status")
    probe.listen(Clock, "/clock")
    probe.node.create_subscription(String, "/description", probe.heard["urdf"].append, latched())
    graph = start(source="replay", bag=path, rig=tmp_path / "rig.yaml", lockstep=True)
    assert graph.end() == 0

    recorded = [start_ns + ns for index in range(3) for ns, _ in simulator.gyro(index)]
    assert stamps(probe.wait_for("/imu", len(recorded))) == recorded
    assert [probe.wait_for(it, 1)[0].data for it in ("urdf", "/goodbye")] == ["urdf", "end"]
    assert [each.header.frame_id for each in probe.wait_for("mid/image_raw", 3)] == ["gs"] * 3
    statuses = probe.wait_for("reconstruct/status", 3)
    assert stamps(statuses) == stamps(probe.heard["mid/image_raw"])
    assert {each.status[0].values[0].value for each in statuses[1:]} == {"gs rs gyro"}
    ticks_ns = [each.clock.sec * 10**9 + each.clock.nanosec for each in probe.heard["/clock"]]
    assert (np.diff(ticks_ns) > 0).all()
    assert "/odd is not replayed" in graph.log


def test_bits_reach_the_player_and_the_lifecycle_waits_to_be_told(start, probe, clip, tmp_path):
    for view in ("gs", "rs"):
        (tmp_path / view).mkdir()
        cv2.imwrite(str(tmp_path / view / "0.png"), np.full((64, 64), 803, np.uint16))
    probe.listen(Image, "mid/image_raw")
    graph = start(
        **clip | {"gs_path": tmp_path / "gs", "rs_path": tmp_path / "rs"},
        parameters={"reconstruct": {"bits": 12}},
        autostart=False,
        lockstep=True,
    )
    graph.wait_for_log("unconfigured")
    assert probe.state("reconstruct") == "unconfigured"
    assert probe.change_state("reconstruct", "configure")
    assert "playing" not in graph.log
    assert probe.change_state("reconstruct", "activate")
    assert graph.end() == 0
    assert np.median(image_array(probe.wait_for("mid/image_raw", 1)[0])) == 803 >> 4


FAILING_ONCE = """
import sys
from rclpy.publisher import Publisher
from dualbr_ros.nodes.__main__ import main
from rclpy.impl.implementation_singleton import rclpy_implementation

publish, failed = Publisher.publish, []

def failing_once(self, message):
    if self.topic_name.endswith("rs/image_raw") and not failed:
        failed.append(message)
        raise rclpy_implementation.RCLError("no room")
    publish(self, message)

Publisher.publish = failing_once
sys.exit(main("player"))
"""


def test_lockstep_goes_on_after_a_failed_publish(start, start_node, probe, clip):
    probe.listen(Image, "mid/image_raw")
    start_node("reconstruct", rig=clip["rig"], lockstep=True)
    given = [f"{name}:={json.dumps(value, default=str)}" for name, value in clip.items()]
    words = [word for each in (*given, "lockstep:=true") for word in ("-p", each)]
    player = start(
        (sys.executable, "-c", FAILING_ONCE, "--ros-args", "-r", "__ns:=/dualbr", *words)
    )
    assert player.end() == 0
    assert "publishing again: no room" in player.log
    assert len(probe.wait_for("mid/image_raw", 4)) == 4


def test_the_nodes_end_when_dualbr_run_is_killed(start):
    graph = start(parameters=TINY_SIMULATION, autostart=False)
    graph.wait_for_log("unconfigured")
    nodes = psutil.Process(graph.process.pid).children(recursive=True)
    graph.process.kill()
    graph.wait_for_the_end_of(nodes)


def test_the_network_publishes_frames_and_says_what_it_is(start, probe, simulator):
    probe.listen(Image, "sharp/image_raw")
    probe.listen(DiagnosticArray, "/diagnostics")
    graph = start(parameters=TINY_SIMULATION, method="network", lockstep=True, loop=False)
    assert graph.end() == 0
    assert image_array(probe.wait_for("sharp/image_raw", 27)[-1]).shape == (64, 96, 3)
    assert Reconstructor(simulator.rig, method="network").description in graph.log


def test_a_file_that_is_no_video_ends_the_graph_with_one_line(start, clip, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    graph = start(**clip | {"gs_path": tmp_path / "notes.mp4"})
    assert graph.end() == 2
    (line,) = (line for line in graph.log.splitlines() if "[INFO]" not in line)
    assert "notes.mp4: not a video" in line


@pytest.mark.parametrize("delay_s", [0.4, 1.5])
def test_ctrl_c_is_clean_during_start_up(start, delay_s):
    graph = start(parameters=TINY_SIMULATION)
    graph.wait_until(lambda: len(psutil.Process(graph.process.pid).children()) == 2, "both nodes")
    time.sleep(delay_s)
    assert graph.ctrl_c() == 0
