import json

import cv2
import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.cli.main import main
from dualbr_ros.evaluate.bench.baselines import FlowCorrection
from dualbr_ros.evaluate.bench.footage import READ_NOISE, Footage, record
from dualbr_ros.simulate import Scenario, Simulator


def test_methods_are_measured_beside_a_baseline(tmp_path, capsys):
    words = "--size 160x120 --seeds 1 --pairs 2 --live 0 --method blurred --method physics:realtime"
    assert main(["bench", *words.split(), "--out", str(tmp_path / "bench.json")]) == 0
    blurred, ours = json.loads((tmp_path / "bench.json").read_text())["methods"].values()
    assert ours["psnr"] > blurred["psnr"] + 3
    assert {"refine", "draw"} < ours["stages_ms"].keys()
    assert f"| physics:realtime | {ours['psnr']:.2f}" in capsys.readouterr().out


def test_the_flow_baseline_straightens_gentle_motion():
    rig = Rig.load("sim")
    sim = Simulator(rig, Scenario(speed=0.3), size=(240, 180))
    correct = FlowCorrection(rig, 9)
    frames = [correct(None, sim.rs(index), 0) for index in (3, 4)][-1]
    gains = [
        cv2.PSNR(a, b) - cv2.PSNR(sim.rs(4), b) for a, b in zip(frames, sim.truth(4), strict=True)
    ]
    assert np.mean(gains) > 3


def test_one_camera_exposes_longer_in_dim_light_and_a_splitter_or_a_filter_costs(tmp_path, capsys):
    words = "--rivals --size 200x150 --pairs 2 --slam-pairs 0 --speed 3 --light 8 4000"
    assert main(["bench", *words.split(), "--out", str(tmp_path / "bench.json")]) == 0
    rows = json.loads((tmp_path / "bench.json").read_text())["rivals"]
    dim, bright = ({r["contender"]: r for r in rows if r["light"] == n} for n in (8, 4000))
    for name in ("gs_alone", "rs_and_gyro"):
        exposures = [each[name]["psnr_setting"]["exposure_ms"] for each in (dim, bright)]
        assert exposures[0] >= 4 * exposures[1]
    assert bright["gs_alone"]["found"] > 0.8 > dim["gs_alone"]["found"]
    assert bright["gs_alone"]["corner_error_px"] < 0.3
    assert dim["two"]["psnr"] > dim["two_split"]["psnr"] > dim["two_split_filtered"]["psnr"]
    assert f"{dim['two']['psnr']:.2f}" in capsys.readouterr().out


def test_the_noise_is_that_of_the_photons_and_the_readout():
    image = record(np.full((200, 200), 0.4), 100, np.random.default_rng(0))
    electrons = 100 * (image / 255) ** 2.2
    assert electrons.mean() == pytest.approx(40, rel=0.01)
    assert electrons.var() == pytest.approx(40 + READ_NOISE**2, rel=0.05)


def test_the_ideal_gyro_straightens_what_stands_still():
    footage = Footage(Rig.load("sim"), 6, (160, 120), seed=1)
    skewed = record(footage.rs(2, 1e-4), 1e4, np.random.default_rng(0))
    straight = cv2.remap(skewed, *footage.straightening(2), cv2.INTER_CUBIC)
    still = (footage.moving(2) == 0)[15:-15, 15:-15]
    before, after = (
        cv2.absdiff(image, footage.truth(2))[15:-15, 15:-15][still].mean()
        for image in (skewed, straight)
    )
    assert after < before / 3
