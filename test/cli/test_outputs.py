"""No command replaces what it reads, or what a user has put where it writes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.cli import demo
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.perception.slam import Slam
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.recording import Pair

FAST = "--rig sim --preset realtime"
ONE_CAMERA = "bag --topic /dualbr/gs/image_raw"
SIMULATE = "simulate --size 32x32 --pairs 1 --frames 1"


@pytest.fixture(autouse=True)
def _beside_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8).repeat(4, 0).repeat(4, 1)
    info = CameraInfo(64, 48, k=(50, 0, 32, 0, 50, 24, 0, 0, 1))
    Path("bag").mkdir()
    pairs = [Pair(image, image, index * 50_000_000, camera_info=info) for index in range(3)]
    write_pairs(Path("bag/rec.mcap"), pairs, Rig.load("sim"))
    Path("bag/metadata.yaml").write_text("rec.mcap")
    shutil.copy(config_path("rigs/sim.yaml"), "my.rig.yaml")
    lens = "intrinsics: [50, 50, 32, 24], resolution: [64, 48], camera_model: pinhole"
    lens += ", distortion_model: radtan, distortion_coeffs: [0, 0, 0, 0]"
    Path("chain.yaml").write_text(f"cam0: {{{lens}, line_delay: 0.0003}}")
    Path("site").mkdir()
    Path("site/index.html").write_text("<!doctype html><title>Mine</title>")


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("calibrate bag/rec.mcap --rig sim --out bag/rec.mcap", "is an input"),
        ("calibrate bag --rig my.rig.yaml --out my.rig.yaml", "is an input"),
        ("calibrate bag --rig sim --camera-info chain.yaml:cam0 --out chain.yaml", "is an input"),
        ("kalibr chain.yaml --rig sim --out chain.yaml", "is an input"),
        (f"slam {ONE_CAMERA} --out bag/metadata.yaml", "is an input"),
        (f"slam {ONE_CAMERA} --out path.txt --save-map bag/metadata.yaml", "is an input"),
        (f"slam {ONE_CAMERA} --out path.txt --save-map chain.yaml/map", "cannot be written"),
        (f"reconstruct bag {FAST} --out bag/new.mcap", "part of the recording"),
        (f"evaluate bag {FAST} --out bag", "holds an input"),
        (f"{SIMULATE} --rig my.rig.yaml --out my.mcap", "holds another rig"),
        (f"perceive {ONE_CAMERA} --preset realtime --out out", "are for two cameras"),
    ],
)
def test_overwrite_changes_nothing_here(command, cause, capsys):
    before = files()
    assert main(f"{command} --overwrite".split()) == 2
    assert cause in capsys.readouterr().err
    assert files() == before


def test_the_demo_leaves_a_users_page(monkeypatch, capsys):
    pytest.importorskip("rclpy")
    monkeypatch.setattr(demo, "Simulator", pytest.fail)
    assert main(["demo", "--out", "site"]) == 2
    assert "such as index.html" in capsys.readouterr().err


def test_a_bags_rig_file_is_replaced_until_the_user_edits_it():
    for rig, status in (("sim", 0), ("realbr", 0), ("sim", 2)):
        if status:
            Path("a.rig.yaml").write_text(Path("a.rig.yaml").read_text() + "# mine\n")
        assert main(f"{SIMULATE} --rig {rig} --out a.mcap --overwrite".split()) == status


@pytest.mark.parametrize(
    ("command", "mine"),
    [
        (f"reconstruct bag {FAST} --frames 1", "000000003.png"),
        (f"perceive {ONE_CAMERA}", "labels/000000003.png"),
        (f"perceive {ONE_CAMERA}", "depth/mine.tiff"),
        (f"evaluate bag {FAST}", "index.html"),
        (SIMULATE, "test/Scene0/RS/RGB/00000001.png"),
    ],
)
def test_a_folder_is_replaced_only_if_all_is_ours(command, mine, capsys):
    again = f"{command} --out out --overwrite".split()
    for status in (0, 0, 2):
        if status:
            Path("out", mine).write_text("mine")
        assert main(again) == status
    assert f"such as {mine}" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["reconstruct", "evaluate", "perceive"])
def test_a_still_bag_needs_no_rig_either(command, caplog):
    topics = "--gs-topic /dualbr/gs/image_raw --rs-topic /dualbr/rs/image_raw"
    assert main(f"{command} bag {topics} --preset realtime --out out".split()) == 0
    assert "the timing of the scan starts from a guess" in caplog.text


@pytest.mark.parametrize("option", ["--frames 3", "--output-rate 100", "--skip-unexplained"])
def test_perceive_takes_no_option_that_it_would_ignore(option, capsys):
    assert main(f"perceive bag {FAST} --out out {option}".split()) == 2
    assert option in capsys.readouterr().err


@pytest.mark.parametrize("command", ["slam", "perceive"])
def test_both_commands_warn_of_submaps_and_a_full_map(command, monkeypatch, caplog):
    whole = Slam.trajectory

    def in_two_parts(slam):
        poses, both = np.tile(np.eye(4), (2, 1, 1)), np.arange(2)
        return type(whole(slam))(both, poses, submaps=both)

    monkeypatch.setattr(Slam, "trajectory", in_two_parts)
    monkeypatch.setattr(type(Slam().map), "full", True)
    assert main(f"{command} {ONE_CAMERA} --out out".split()) == 0
    assert "2 submaps that never met" in caplog.text
    assert "the map is full" in caplog.text
