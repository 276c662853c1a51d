from pathlib import Path

import cv2
import numpy as np
import pytest

from dualbr_ros.cli.main import main
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.perception.slam import Slam
from dualbr_ros.recordings.bags.writer import BagWriter


@pytest.fixture
def footage(stage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    aisle = stage(0).shelves(2)
    return [aisle.shoot(aisle.pose(0.2 * index)) for index in range(8)]


def test_a_folder_gives_a_trajectory_at_the_given_rate(stage, footage, capsys):
    Path("frames").mkdir()
    for index, image in enumerate(footage):
        cv2.imwrite(f"frames/{index}.png", image)
    Path("camera.yaml").write_text(
        f"image_width: 400\nimage_height: 300\ncamera_matrix: {{data: {list(stage.lens.k)}}}"
    )
    command = ["slam", "frames", "--out", "path.txt"]
    assert main([*command, "--fps", "10"]) == 2
    assert "give one with --camera-info" in capsys.readouterr().err
    command += ["--camera-info", "camera.yaml"]
    assert main(command) == 2
    assert "give its frame rate with --fps" in capsys.readouterr().err
    assert main([*command, "--fps", "10", "--save-map", "camera.yaml", "--overwrite"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert main([*command, "--fps", "10", "--save-map", "map.npz"]) == 0
    assert np.loadtxt("path.txt")[:, 0] == pytest.approx(np.arange(8) / 10)
    assert Slam(map_path="map.npz").map.keyframes


def test_a_map_that_cannot_be_saved_does_not_cost_the_trajectory(
    stage, footage, monkeypatch, capsys
):
    def full_disk(*_):
        raise OSError("No space left on device")

    info = CameraInfo(width=400, height=300, k=stage.lens.k)
    with BagWriter(Path("run.mcap")) as bag:
        for index, image in enumerate(footage):
            bag.write_image("left", image, index * stage.period_ns, "left", info)
    monkeypatch.setattr(Slam, "save_map", full_disk)
    assert main(["slam", "run.mcap", "--out", "path.txt", "--save-map", "map.npz"]) == 2
    assert "No space" in capsys.readouterr().err
    assert len(np.loadtxt("path.txt")) == len(footage)


def test_a_bags_topic_brings_its_own_stamps_and_calibration(stage, footage):
    info = CameraInfo(width=400, height=300, k=stage.lens.k)
    with BagWriter(Path("run.mcap")) as bag:
        for index, image in enumerate(footage):
            bag.write_image("left", image, 10**9 + index * stage.period_ns, "left", info)
            bag.write_image("right", footage[0], 10**9 + index * stage.period_ns, "right", info)
    assert main(["slam", "run.mcap", "--topic", "/dualbr/left/image_raw", "--out", "path.txt"]) == 0
    stamps_s, _, left = np.loadtxt("path.txt").T[:3]
    assert stamps_s == pytest.approx(1 + np.arange(8) / 20)
    assert left / left[-1] == pytest.approx(np.arange(8) / 7, abs=0.02)
