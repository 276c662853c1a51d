"""Releases wrote these from a made-up pan. They open as they are: never write them again.

`files/` is from 681041b, and `later/` has those that 4106bfe wrote otherwise. Their SLAM maps are
tested with SLAM.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from dualbr_ros import Reconstructor, Rig, open_camera, open_recording
from dualbr_ros.cli.main import main
from dualbr_ros.files import load_settings
from dualbr_ros.reconstruct.network.weights import load_weights
from dualbr_ros.training.recipe import Recipe

NETWORK = "--rig set/rig.yaml --method network --weights run/last.safetensors --frames 3"


@pytest.fixture(autouse=True, params=[["files"], ["files", "later"]], ids=["681041b", "4106bfe"])
def _in_a_copy(request, tmp_path, monkeypatch):
    for folder in request.param:
        shutil.copytree(Path(__file__).with_name(folder), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def leaves(content, path=()):
    """Each value of nested dictionaries and lists, by its path."""
    if not isinstance(content, dict | list):
        return {path: content}
    items = content.items() if isinstance(content, dict) else enumerate(content)
    return {at: leaf for key, value in items for at, leaf in leaves(value, (*path, key)).items()}


def test_a_rig_with_every_key_keeps_them_all():
    stored = YAML(typ="safe").load(Path("rig.yaml"))
    Rig.load("rig.yaml").save("again.yaml")
    assert leaves(YAML(typ="safe").load(Path("again.yaml"))) == leaves(stored)


def test_a_bag_and_a_scene_give_the_same_pairs():
    rig = Rig.load("set/rig.yaml")
    bag, scene = (list(open_recording(path, rig=rig)) for path in ("pairs.mcap", "set"))
    assert [pair.stamp_ns for pair in bag + scene] == [0, 50_000_000] * 2
    assert np.array_equal(*([(pair.gs, pair.rs) for pair in each] for each in (bag, scene)))
    assert (bag[0].camera_info.k[0], len(scene[0].truth)) == (30, 3)


def test_written_frames_are_read_and_the_weights_still_give_them():
    bag, folder = (list(open_camera(path)) for path in ("sharp.mcap", "frames"))
    rig = Rig.load("set/rig.yaml")
    reconstruct = Reconstructor(rig, "network", frames=3, weights="run/last.safetensors")
    pair, _ = open_recording("pairs.mcap", rig=rig)
    moment = reconstruct(pair.gs, pair.rs, pair.stamp_ns)
    for stored in (bag, folder):
        assert len(stored) == 6
        assert [each.stamp_ns for each in stored[:3]] == moment.times
        assert abs(np.array([each.image for each in stored[:3]], int) - moment.frames).max() <= 1


def test_a_recipes_run_goes_on_from_its_checkpoint(capsys):
    assert load_settings("recipe.yaml", Recipe).network.widths == (4, 4, 2)
    assert "trained for 1 steps" in load_weights("run/last.safetensors")[1]
    Path("run/curves").mkdir()
    assert main(["train", "recipe.yaml", "--data", "set", "--out", "run", "--device", "cpu"]) == 0
    assert "0/2" not in capsys.readouterr().err
    assert "trained for 2 steps" in load_weights("run/last.safetensors")[1]


def test_an_evaluation_keeps_every_key_and_column():
    assert main(f"evaluate pairs.mcap {NETWORK} --skip lpips --out report".split()) == 0
    old, new = (leaves(json.loads(Path(at, "metrics.json").read_text())) for at in (".", "report"))
    assert not old.keys() - new.keys()
    for key in [
        ("version",),
        ("pairs",),
        ("results", "blurred", "psnr"),
        ("results", "rs", "psnr"),
    ]:
        assert new[key] == pytest.approx(old[key])
    old, new = (
        next(csv.reader([Path(at, "pairs.csv").read_text().partition("\n")[0]]))
        for at in (".", "report")
    )
    assert not set(old) - set(new)
