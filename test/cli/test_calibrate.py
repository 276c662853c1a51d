import cv2
import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.cli.main import main
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.simulate import Scenario, Simulator

GUESS = Rig.load("sim")


def calibrate(folder, pairs):
    for index, images in enumerate(pairs):
        for view, image in zip(("gs", "rs"), images, strict=True):
            (folder / view).mkdir(exist_ok=True)
            cv2.imwrite(str(folder / view / f"{index:03}.png"), image)
    words = "calibrate", folder / "gs", folder / "rs", "--rig", "sim", "--out", folder / "rig.yaml"
    return main(list(map(str, words)))


def test_everything_is_found_from_a_guess_that_has_it_all_wrong(tmp_path):
    timing = {"line_delay": 2.4e-5, "start_delay": 0.003, "scan": "bottom_up", "mirrored": True}
    views = {"alignment": [[1.01, 0.005, 0.005], [-0.005, 1.01, -0.012]], "tone": [[0, 160, 255]]}
    imu = {"rotation": [[0, -1, 0], [0, 0, -1], [1, 0, 0]], "time_offset": 0.0123}
    true = GUESS.changed(rs=timing | views, imu=imu)
    sim = Simulator(true, Scenario(vibration_rad=0.004, roll_rate=2), size=(240, 180), seed=3)
    info = CameraInfo.pinhole(*sim.size, sim.intrinsics)
    pairs = (
        Pair(sim.gs(i), sim.rs(i), sim.stamp_ns(i), camera_info=info, gyro=sim.gyro(i))
        for i in range(1, 13)
    )
    write_pairs(bag := tmp_path / "swing.mcap", pairs, true)
    assert main(["calibrate", str(bag), "--rig", "sim", "--out", str(tmp_path / "rig.yaml")]) == 0

    found = Rig.load(tmp_path / "rig.yaml")
    ours, theirs = found.scan(180), true.scan(180)
    assert ours.top == pytest.approx(theirs.top, abs=0.02)
    assert ours.top + ours.sweep == pytest.approx(theirs.top + theirs.sweep, abs=0.02)
    assert (found.rs.scan, found.rs.mirrored) == ("bottom_up", True)
    assert np.array(found.rs.alignment) == pytest.approx(np.array(true.rs.alignment), abs=0.002)
    for curve in found.rs.tone:
        levels = np.interp([80, 110, 160], np.linspace(0, 255, len(curve)), curve)
        assert levels == pytest.approx([100, 138, 184], abs=5)
    assert found.imu.camera_from_imu == pytest.approx(true.imu.camera_from_imu, abs=0.05)
    assert found.imu.time_offset == pytest.approx(0.0123, abs=0.001)
    assert found.gs.lens.as_lens().matrix == pytest.approx(sim.intrinsics)


@pytest.mark.parametrize("fault", ["too still", "featureless", "too short", "no rig explains"])
def test_useless_footage_is_refused_with_the_reason(tmp_path, capsys, fault):
    sim = Simulator(GUESS, "still" if fault == "too still" else "standard", size=(128, 96))
    late = 100 * (fault == "no rig explains")
    pairs = [(sim.gs(i), sim.rs(i + late)) for i in range(2 if fault == "too short" else 7)]
    if fault == "featureless":
        pairs = np.random.default_rng(0).normal(90, 2, np.shape(pairs)).astype(np.uint8)
    assert calibrate(tmp_path, pairs) == 2
    assert fault in capsys.readouterr().err
    assert not (tmp_path / "rig.yaml").exists()
