import json

import cv2
import numpy as np

from dualbr_ros import Rig
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.evaluate.bench.baselines import FlowCorrection
from dualbr_ros.simulate import Scenario, Simulator


def test_methods_are_measured_beside_a_baseline(tmp_path, capsys):
    words = "--size 160x120 --seeds 1 --pairs 2 --live 0 --method blurred --method physics:realtime"
    assert main(["bench", *words.split(), "--out", str(tmp_path / "bench.json")]) == 0
    blurred, ours = json.loads((tmp_path / "bench.json").read_text())["methods"].values()
    assert ours["psnr"] > blurred["psnr"] + 3
    assert {"search", "refine", "draw"} < ours["stages_ms"].keys()
    assert f"| physics:realtime | {ours['psnr']:.2f}" in capsys.readouterr().out


def test_the_flow_baseline_straightens_gentle_motion():
    rig = Rig.load(config_path("rigs/sim.yaml"))
    sim = Simulator(rig, Scenario(speed=0.3), size=(240, 180))
    correct = FlowCorrection(rig, 9)
    frames = [correct(None, sim.rs(index), 0) for index in (3, 4)][-1]
    gains = [
        cv2.PSNR(a, b) - cv2.PSNR(sim.rs(4), b) for a, b in zip(frames, sim.truth(4), strict=True)
    ]
    assert np.mean(gains) > 3
