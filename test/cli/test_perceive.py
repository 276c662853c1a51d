from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from dualbr_ros import Rig
from dualbr_ros.cli.main import main
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.perception.depth import score_depth
from dualbr_ros.perception.segmentation import score_masks
from dualbr_ros.perception.slam import Trajectory
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.simulate import Scenario, Simulator

PAIRS, SIZE = 20, (320, 240)


@pytest.fixture(scope="module")
def sim():
    return Simulator(Rig.load("stereo"), Scenario(yaw_rate=1.0, pitch_rate=0.5), size=SIZE, seed=6)


@pytest.fixture(scope="module")
def perceived(sim, tmp_path_factory):
    """Our bag of a stereo rig's drive."""
    folder, info = tmp_path_factory.mktemp("perceive"), CameraInfo.pinhole(*SIZE, sim.intrinsics)
    pairs = (Pair(sim.gs(i), sim.rs(i), sim.stamp_ns(i), camera_info=info) for i in range(PAIRS))
    write_pairs(folder / "in.mcap", pairs, sim.rig)
    assert (
        perceive(folder / "in.mcap", "--rig stereo --preset realtime --out", folder / "o.mcap") == 0
    )
    return folder / "o.mcap"


def perceive(*parts):
    words = (each.split() if isinstance(each, str) else [str(each)] for each in parts)
    return main(["perceive", *(word for each in words for word in each)])


def test_a_bag_gets_the_live_topics(sim, perceived):
    got = defaultdict(list)
    with AnyReader([perceived]) as bag:
        for connection, _, data in bag.messages():
            topic = connection.topic.removeprefix("/dualbr/")
            got[topic].append(bag.deserialize(data, connection.msgtype))
    middles = [header_stamp_ns(each) for each in got["mid/image_raw"]]
    assert [each // sim.rig.period_ns for each in middles] == list(range(PAIRS))
    for topic in ("segmentation/labels", "depth/image", "depth/camera_info"):
        assert [header_stamp_ns(each) for each in got[topic]] == middles
    true = sim.instant(PAIRS - 1)
    assert np.nanmedian(image_array(got["depth/image"][-1]) / true.depth) == pytest.approx(1, 0.15)
    assert got["depth/camera_info"][0].k.tolist() == sim.intrinsics.ravel().tolist()
    assert np.mean(score_masks(image_array(got["segmentation/labels"][-1]), true.labels)) > 0.4
    assert header_stamp_ns(got["slam/odometry"][-1]) == middles[-1]
    assert got["/tf"][-1].transforms[-1].child_frame_id.startswith("gs_optical_frame")
    assert len(got["slam/path"][0].poses) >= 0.9 * PAIRS
    assert got["slam/points"][0].width > 50


def test_one_topic_of_our_own_bag_gives_a_folder(sim, perceived, tmp_path, capsys):
    out = tmp_path / "out"
    assert perceive(perceived, "--topic /dualbr/mid/image_raw --out", out) == 0
    assert f"of {PAIRS} frames" in capsys.readouterr().out
    labels, depths = (sorted((out / name).iterdir()) for name in ("labels", "depth"))
    assert len(labels) == len(depths) == PAIRS
    true = sim.instant(PAIRS - 1)
    last_labels, last_depth = (cv2.imread(str(it[-1]), -1) for it in (labels, depths))
    assert (last_labels.dtype, last_depth.dtype) == (np.uint16, np.float32)
    assert np.mean(score_masks(last_labels, true.labels)) > 0.4
    for index, file in enumerate(labels):
        assert (cv2.imread(str(file), -1)[sim.instant(index).labels == 0] > 0).mean() < 0.08
    score = score_depth(last_depth, true.depth, true.labels == 0)
    assert score.abs_rel < 0.15
    assert score.coverage > 0.5

    rows = np.loadtxt(out / "trajectory.txt")
    indices, poses = (
        (rows[:, 0] // sim.rig.frame_period).astype(int),
        np.tile(np.eye(4), (len(rows), 1, 1)),
    )
    poses[:, :3, 3] = rows[:, 1:4]
    truth = np.array([sim.instant(index).world_from_camera for index in range(PAIRS)])
    accuracy = Trajectory(indices, poses).against(Trajectory(np.arange(PAIRS), truth))
    assert accuracy.tracked >= 0.9
    assert accuracy.ate_share < 0.02
    assert (out / "cloud.ply").stat().st_size > 15 * 1000


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    for index in range(3):
        cv2.imwrite(f"frames/{index}.png", np.full((48, 64), 90, np.uint8))


@pytest.mark.usefixtures("frames")
def test_without_a_calibration_there_are_masks_and_a_warning(caplog):
    assert perceive("frames --fps 10 --out out") == 0
    assert "give --camera-info" in caplog.text
    assert np.isnan(cv2.imread("out/depth/000000002.tiff", cv2.IMREAD_UNCHANGED)).all()
    assert Path("out/frames.csv").read_text().splitlines()[-1] == "000000002,200000000,"
    assert perceive("frames --fps 10 --out out") != 0
    assert perceive("frames --fps 10 --out out --overwrite") == 0


@pytest.mark.usefixtures("frames")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frames frames --out out", "need --rig"),
        ("frames frames --rig sim --fps 10 --out out", "are for one camera"),
        ("frames --fps 10 --out out.ply", "a folder or an .mcap"),
        ("frames --fps 10 --out frames --overwrite", "holds an input"),
        ("frames --fps 10 --out . --overwrite", "holds an input"),
        ("absent --fps 10 --out out", "absent"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(arguments, cause, capsys):
    assert perceive(arguments) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [each.name for each in Path().iterdir()] == ["frames"]
