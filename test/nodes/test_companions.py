"""Depth, segmentation and SLAM in the real graph."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger

from dualbr_ros import Rig
from dualbr_ros.config import config_path
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.nodes.depth import DepthParameters
from dualbr_ros.nodes.player.node import PlayerParameters
from dualbr_ros.nodes.reconstruct.parameters import ReconstructParameters
from dualbr_ros.nodes.segmentation import SegmentationParameters
from dualbr_ros.nodes.slam.node import SlamParameters
from dualbr_ros.perception.slam import Slam
from dualbr_ros.simulate import Simulator

ALL = {"depth": "geometric", "segmentation": "motion", "slam": "orb"}
SIZE = {"width": 320, "height": 240}


def test_a_stereo_rig_gives_metres_and_a_killed_companion_returns(
    start, runner, probe, check_reference, tmp_path
):
    probe.listen(Image, "mid/image_raw", "depth/image", "segmentation/labels")
    probe.listen(PointCloud2, "depth/points", "slam/points")
    probe.listen(Odometry, "slam/odometry")
    if with_tf := importlib.util.find_spec("tf2_ros"):
        from tf2_msgs.msg import TFMessage

        probe.listen(TFMessage, "/tf")
    rig = config_path("rigs/stereo.yaml")
    parameters = {"player": SIZE, "slam": {"output_dir": str(tmp_path)}}
    graph = start(**runner, **ALL, rig=rig, lockstep=True, parameters=parameters)

    odometry = probe.heard["slam/odometry"]
    graph.wait_until(lambda: odometry and odometry[-1].header.frame_id == "odom", "a metric pose")
    depth = probe.wait_for("depth/image", 1)[0]
    true_m = Simulator(Rig.load(rig), size=(320, 240)).instant(0).depth
    assert np.nanmedian(image_array(depth) / true_m) == pytest.approx(1, abs=0.15)
    middles = [message.header for message in probe.heard["mid/image_raw"]]
    for topic in ("depth/image", "depth/points", "segmentation/labels"):
        assert probe.wait_for(topic, 3)[2].header in middles
    assert odometry[0].header.stamp in [header.stamp for header in middles]
    named = {("odom", "gs_optical_frame"), ("odom_unscaled", "gs_optical_frame_unscaled")}
    assert {(each.header.frame_id, each.child_frame_id) for each in odometry} <= named
    assert probe.wait_for("slam/points", 1)[0].width > 50
    if with_tf:
        links = {("map", "odom"), ("odom", "gs_optical_frame")}
        graph.wait_until(lambda: links <= links_on(probe.heard["/tf"]), "the transforms")

    assert Slam(map_path=probe.call(Trigger, "slam/save_map").message).metric
    saved = Path(probe.call(Trigger, "slam/save_trajectory").message)
    assert np.loadtxt(saved).shape[1] == 8
    for name, page, kind in (
        ("reconstruct", "nodes.md", ReconstructParameters),
        ("player", "nodes.md", PlayerParameters),
        ("depth", "perception.md", DepthParameters),
        ("segmentation", "perception.md", SegmentationParameters),
        ("slam", "slam.md", SlamParameters),
    ):
        check_reference(name, page, kind)
    assert probe.call(Trigger, "slam/reset").success

    graph.node("segmentation").kill()
    graph.wait_for_log("segmentation]: ready", 2)
    labels = probe.wait_for("segmentation/labels", len(probe.heard["segmentation/labels"]) + 2)
    stamps = [header_stamp_ns(message) for message in labels]
    assert stamps == sorted(set(stamps))
    assert graph.ctrl_c() == 0


def links_on(messages):
    return {(it.header.frame_id, it.child_frame_id) for each in messages for it in each.transforms}


def test_two_rigs_run_side_by_side_and_a_missing_model_ends_only_its_node(start, probe, tmp_path):
    probe.listen(Image, "/left/mid/image_raw", "/right/mid/image_raw")
    probe.listen(DiagnosticArray, "/diagnostics")
    player = {"height": 64, "pairs": 3}
    left = start(namespace="left", parameters={"player": player | {"width": 96}})
    right = start(
        namespace="right",
        depth="depth_anything",
        parameters={"player": player | {"width": 128}, "depth": {"model": str(tmp_path)}},
    )
    right.wait_for_log("the other nodes go on")
    assert f"{tmp_path}" in right.log
    for name, width in (("left", 96), ("right", 128)):
        topic = f"/{name}/mid/image_raw"
        assert {each.width for each in probe.wait_for(topic, len(probe.heard[topic]) + 3)} == {
            width
        }
    names = {"/left/reconstruct", "/right/reconstruct"}
    left.wait_until(lambda: {each.name for each in probe.statuses("reconstruct")} == names, "both")
    assert (left.ctrl_c(), right.ctrl_c()) == (0, 0)


def test_the_demo_ends_by_itself_with_a_page_of_all_three(dualbr, tmp_path):
    assert dualbr("demo", "--size", "320x240", "--pairs", 20, "--out", "demo").end() == 0
    metrics = json.loads((tmp_path / "demo" / "metrics.json").read_text())
    assert metrics["pairs"] == 20
    blurred = metrics["results"]["blurred"]
    assert blurred["exposure_ms"] == pytest.approx(5.04, abs=0.01)  # from 1 ms to 9
    assert metrics["psnr"] > blurred["psnr"] + 2
    assert min(metrics["tasks"]["physics"][key] for key in ("tracked", "coverage", "iou")) > 0
    assert "Likeness to the truth" in (tmp_path / "demo" / "index.html").read_text(encoding="utf-8")


def test_the_soak_accounts_for_every_input(dualbr, tmp_path):
    off = [f"{name}:=off" for name in ALL]
    soak = dualbr("soak", "--minutes", 0.25, "--size", "96x64", "rate:=20", *off, "--out", "s.json")
    soak.end()
    assert "silent" not in soak.log  # although the player waits for a last pair that was dropped
    result = json.loads((tmp_path / "s.json").read_text())
    assert result["fates"]["reconstructed"] > 0
    assert sum(result["fates"].values()) == result["played"]
