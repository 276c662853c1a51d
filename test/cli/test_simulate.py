import cv2
import numpy as np
import pytest

from dualbr_ros.cli.main import main
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.bags.source import BagRecording
from dualbr_ros.recordings.dataset import DatasetScene, find_scenes
from dualbr_ros.simulate import Simulator
from dualbr_ros.simulate.degrade import Degradation

SMALL = "--size 64x48 --pairs 2 --frames 3"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(options):
    return main(["simulate", *options.split()])


def test_a_bag_holds_the_simulators_pairs_truth_and_intrinsics():
    assert simulate(f"--out run.mcap --scenario stereo {SMALL}") == 0
    rig = Rig.load("run.rig.yaml")
    assert rig.stereo.baseline == 0.055
    sim = Simulator(rig, size=(64, 48))
    first, pair = BagRecording("run.mcap", rig, truth=True)
    assert first.gyro + pair.gyro == sim.gyro(0) + sim.gyro(1)
    assert rig == sim.calibrated_rig
    assert pair.stamp_ns == sim.stamp_ns(1)
    assert (pair.gs == sim.gs(1)).all()
    assert (pair.rs == sim.rs(1)).all()
    assert ([true.image for true in pair.truth] == sim.truth(1, 3)).all()
    assert [true.stamp_ns for true in pair.truth] == [53_000_000, 59_000_000, 65_000_000]
    assert pair.camera_info.k == tuple(sim.intrinsics.ravel())


def test_a_data_set_is_split_and_its_rig_file_does_not_give_the_faults_away():
    faults = "--shift 4 --time-shift 0.001 --low-light 500"
    assert simulate(f"--out set --scenes 2 --rs-blur 0.5 {faults} {SMALL}") == 0
    rig = Rig.load("set/rig.yaml")
    assert (rig.rs.exposure, rig.rs.start_delay) == pytest.approx((0.009, 0.0017 - 0.0045))
    (train,), (test,) = find_scenes("set/train"), find_scenes("set")
    degrade = Degradation(shift_px=4, delay_s=0.001, peak=500, seed=1)
    sim = Simulator(degrade.delayed(rig), size=(64, 48), seed=1)
    pair = DatasetScene(test, rig).pair(1)
    assert (pair.rs == degrade(sim.rs(1), 1)).all()
    assert (pair.gs == sim.gs(1)).all()
    assert cv2.PSNR(DatasetScene(train, rig).pair(1).gs, pair.gs) < 20


def test_grey_video_with_depth_becomes_a_cropped_stereo_scene(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
    for folder, image in (("video", picture), ("depth", np.full((60, 80), 2000, np.uint16))):
        (tmp_path / folder).mkdir()
        for number in range(18):
            cv2.imwrite(f"{folder}/{number}.png", image)
    source = "--video video --fps 240 --depth depth --focal-length 100 --baseline 0.1"
    assert simulate(f"--out set --rig gopro_br --frames 8 --size 64x48 {source}") == 0
    _, pair = DatasetScene("set/test/Scene0", Rig.load("set/rig.yaml"))
    assert (pair.gs[..., 0] == picture[6:54, 8:72]).all()
    assert (pair.rs[:, :-5] == pair.gs[:, 5:]).all()
    assert len(pair.truth) == 8


@pytest.mark.parametrize("out", ["run.mcap", "set"])
def test_earlier_output_is_replaced_only_on_request(out, capsys):
    assert simulate(f"--out {out} {SMALL}") == 0
    assert simulate(f"--out {out} {SMALL}") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert simulate(f"--out {out} {SMALL} --overwrite") == 0


def test_a_users_folder_is_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert simulate(f"--out . {SMALL} --overwrite") == 2
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out a.db3", "cannot write .db3"),
        ("--out a.mcap --scenes 2", "one scene"),
        ("--out a --scenes 0", "--scenes: should be 1 to"),
        ("--out a --test-scenes 2", "--test-scenes should be 0 to 1"),
        ("--out a --frames 65", "--frames: should be 1 to 64"),
        ("--out a --size 9x9", "9×9"),
        ("--out a --lap 0", "--lap: should be 1"),
        ("--out a --rs-blur 2", "--rs-blur: should be 0 to 1"),
        ("--out a --baseline 55", "baseline"),
        ("--out a.mcap --low-light 0", "--low-light: should be 1"),
        ("--out a --time-shift nan", "--time-shift: should be"),
        ("--out a --shift -1", "--shift: should be"),
        ("--out a --seed -1", "--seed: should be 0 to 4294967296"),
        ("--out a --scenario dusk", "write dusk to OUT.mcap"),
        ("--out a --fps 240", "--fps needs --video"),
        ("--out a --video v.mp4", "needs --fps"),
        ("--out a --video v.mp4 --fps 240", "v.mp4: no such file"),
        ("--out a --video v.mp4 --fps 240 --scenario roll", "does not go with --video"),
        ("--out a --video v.mp4 --fps 240 --depth d --focal-length 500", "stereo rig"),
    ],
)
def test_bad_options_give_one_line_and_leave_nothing(tmp_path, capsys, options, message):
    assert simulate(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
