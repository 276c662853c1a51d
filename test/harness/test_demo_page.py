import base64
import json
from dataclasses import replace

import cv2
import numpy as np

from dualbr_ros import Rig
from dualbr_ros.evaluate.metrics.image import MAX_PSNR_DB
from dualbr_ros.evaluate.report.tables import as_text
from dualbr_ros.evaluate.scoring import Output
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.harness.demo import PAGE, floor_plan, write_demo
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.simulate import Simulator


def test_true_frames_score_in_full_beside_the_other_sources(tmp_path):
    sim, pairs = Simulator(Rig.load("sim"), size=(96, 64), seed=10), 3
    outputs = []
    for index in range(pairs):
        times = range(sim.stamp_ns(index) - 31_000_000, sim.stamp_ns(index) + 18_000_000, 2_000_000)
        uniform = [Frame(sim.instant_at(index, ns).image, ns, "between") for ns in times]
        output = Output("physics", sim.truth(index), sim.frame_times_ns(index, 9))
        percept = Percept(labels=sim.instant(index).labels)
        outputs.append(replace(output, uniform=uniform * (index > 0), percept=percept))
    said = as_text(write_demo(tmp_path, sim, outputs))
    found = json.loads((tmp_path / "metrics.json").read_text())
    assert found["psnr"] == MAX_PSNR_DB
    assert min(found["uniform"][part]["physics"]["psnr"] for part in ("exposure", "between")) > 60
    assert found["uniform"]["frames"] == 2 * 25
    assert found["tasks"].keys() == {"blurred", "rs", "physics", "truth"}
    assert found["tasks"]["physics"]["iou"] == 1 > found["tasks"]["blurred"]["iou"]
    assert "3 of 3 pairs were explained" in said
    assert "<b>simulated</b>" in (tmp_path / PAGE).read_text()


def test_the_floor_plan_needs_a_drive_that_gives_metres():
    sim = Simulator(Rig.load("sim"), size=(400, 300))
    middles = [sim.instant(index).image for index in range(60)]
    assert not floor_plan(sim, middles[:2])
    file = base64.b64decode(floor_plan(sim, middles).partition(",")[2])
    picture = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert (picture > 240).mean() > 0.1  # free
    assert (picture < 30).any()  # occupied
