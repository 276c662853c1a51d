import base64
import json

import cv2
import numpy as np

from dualbr_ros import Rig
from dualbr_ros.evaluate.demo import PAGE, Delivered, filmed, write_demo
from dualbr_ros.evaluate.floor_plan import floor_plan
from dualbr_ros.evaluate.metrics.image import MAX_PSNR_DB
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.simulate import Simulator


def test_true_frames_score_in_full_beside_the_other_sources(tmp_path):
    sim, pairs = Simulator(Rig.load("sim"), size=(96, 64), seed=10), 3
    delivered = []
    for index in range(pairs):
        places = range(25 if index in filmed(pairs) else 0)
        uniform = [
            (
                sim.stamp_ns(index) + 2_000_000 * k + 1_000_000,
                sim.instant(index, (k + 0.5) / 9).image,
            )
            for k in places
        ]
        percept = Percept(labels=sim.instant(index).labels)
        delivered.append(Delivered(sim.truth(index), None, True, percept, uniform))
    said = write_demo(tmp_path, sim, delivered, "quality")
    found = json.loads((tmp_path / "metrics.json").read_text())
    assert found["psnr"] == MAX_PSNR_DB
    assert min(found["uniform"][part]["physics"]["psnr"] for part in ("exposure", "between")) > 60
    assert found["uniform"]["frames"] == 9 + 25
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
