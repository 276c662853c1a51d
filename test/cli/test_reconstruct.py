import csv
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from dualbr_ros import Reconstructor, Rig, Stream
from dualbr_ros.cli import reconstruct as command
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.reconstruct.findings import Cause, Finding
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.recording import Pair, Truth
from dualbr_ros.simulate import Simulator

RIG = Rig.load(config_path("rigs/sim.yaml"))
CALIBRATION = "image_width: {}\nimage_height: 48\ncamera_matrix: {{data: [50,0,32,0,50,24,0,0,1]}}"


@pytest.fixture(scope="module")
def pairs():
    sim = Simulator(RIG, size=(64, 48), seed=10)
    return [
        Pair(sim.gs(i), sim.rs(i), sim.stamp_ns(i), (Truth(sim.stamp_ns(i), sim.gs(i)),))
        for i in range(2)
    ]


@pytest.fixture(scope="module")
def expected(pairs):
    """The library's frames, by stamp."""
    reconstructor = Reconstructor(RIG, preset="realtime", frames=3)
    moments = [reconstructor(pair.gs, pair.rs, pair.stamp_ns) for pair in pairs]
    return {t: frame for each in moments for t, frame in zip(each.times, each.frames, strict=True)}


@pytest.fixture(autouse=True)
def _beside_a_bag_and_two_folders(tmp_path, monkeypatch, pairs):
    monkeypatch.chdir(tmp_path)
    write_pairs(Path("run.mcap"), pairs, RIG)
    for view in ("gs", "rs"):
        Path(view).mkdir()
        for number, pair in enumerate(pairs):
            cv2.imwrite(f"{view}/{number}.png", getattr(pair, view))


def reconstruct(options):
    return main(["reconstruct", *f"--rig sim --preset realtime --frames 3 {options}".split()])


def read_bag(name):
    found = {}
    with AnyReader([Path(name)]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            found.setdefault(connection.topic.removeprefix("/dualbr/"), []).append(message)
    return found


@pytest.mark.parametrize("recording", ["run.mcap", "gs rs"])
def test_a_folder_holds_the_librarys_frames_and_their_times(recording, expected, capsys):
    assert reconstruct(f"{recording} --out new/frames") == 0
    assert capsys.readouterr().out == "new/frames: 6 frames from 2 pairs\n"
    rows = list(csv.DictReader(Path("new/frames/times.csv").read_text().splitlines()))
    assert [int(row["stamp_ns"]) for row in rows] == list(expected)
    assert [row["file"] for row in rows] == sorted(p.name for p in Path().glob("new/*/*.png"))
    assert np.array_equal(list(Clip("new/frames")), list(expected.values()))


def test_a_bag_holds_them_too_and_the_other_topics_if_asked(expected):
    assert reconstruct("run.mcap --out plain.mcap") == 0
    assert read_bag("plain.mcap").keys() == {
        *("sharp/image_raw", "sharp/camera_info", "reconstruct/status", "confidence")
    }
    assert reconstruct("run.mcap --out full.mcap --carry") == 0
    full = read_bag("full.mcap")
    assert len(full["truth/image_raw"]) == 2
    assert "gs/image_raw" not in full
    assert list(map(header_stamp_ns, full["sharp/image_raw"])) == list(expected)
    assert np.array_equal(list(map(image_array, full["sharp/image_raw"])), list(expected.values()))


def test_a_bag_says_how_each_pair_was_made_and_can_hold_its_velocity(pairs):
    assert reconstruct("run.mcap --out a.mcap --velocity") == 0
    bag = read_bag("a.mcap")
    first = Reconstructor(RIG, preset="realtime", frames=3)(pairs[0].gs, pairs[0].rs)
    status, confidence, velocity = (
        bag[name][0] for name in ("reconstruct/status", "confidence", "velocity")
    )
    assert set(map(header_stamp_ns, (status, confidence, velocity))) == {first.times[1]}
    values = {each.key: each.value for each in status.status[0].values}
    assert (values["sensors"], values["explained"], values["exposure"]) == (
        "gs rs",
        "true",
        "0.018",
    )
    assert image_array(confidence) == pytest.approx(first.confidence * 255, abs=0.51)
    assert np.array_equal(image_array(velocity), first.velocity)


def test_an_output_rate_gives_the_streams_frames_and_says_which_are_measured(pairs, capsys):
    stream = Stream(Reconstructor(RIG, preset="realtime", frames=3), 100)
    frames = [frame for pair in pairs for frame in stream.push(pair.gs, pair.rs, pair.stamp_ns)]
    for out in ("even", "even.mcap", "even.mp4"):
        assert reconstruct(f"run.mcap --out {out} --output-rate 100") == 0
        assert "7 frames from 2 pairs: 4 measured, 3 interpolated" in capsys.readouterr().out
    rows = list(csv.DictReader(Path("even/times.csv").read_text().splitlines()))
    assert [(int(row["stamp_ns"]), row["origin"]) for row in rows] == [
        (frame.stamp_ns, frame.origin) for frame in frames
    ]
    messages, images = read_bag("even.mcap")["uniform/image_raw"], [f.image for f in frames]
    assert list(map(header_stamp_ns, messages)) == [frame.stamp_ns for frame in frames]
    assert np.array_equal(list(map(image_array, messages)), images)
    assert np.array_equal(list(Clip("even")), images)
    assert np.shape(list(Clip("even.mp4"))) == np.shape(images)


def test_an_even_clock_that_starts_again_is_reported(pairs, caplog):
    write_pairs(Path("gap.mcap"), [pairs[0], replace(pairs[1], stamp_ns=10**9)], RIG)
    assert reconstruct("gap.mcap --out even --output-rate 100") == 0
    assert "gap at 1 of the pairs, so the even clock starts again" in caplog.text


def test_a_rate_below_the_cameras_still_gives_a_frame():
    assert reconstruct("gs rs --out out --output-rate 1") == 0
    assert Clip("out").count == 1


def test_nothing_is_written_if_every_pair_is_left_out(capsys):
    for path in Path("rs").iterdir():
        cv2.imwrite(str(path), np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    assert reconstruct("gs rs --out out.mcap --skip-unexplained") == 2
    assert "no frame to write" in capsys.readouterr().err
    assert not Path("out.mcap").exists()


def test_an_unexplained_pair_can_be_left_out(caplog):
    cv2.imwrite("rs/1.png", np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    assert reconstruct("gs rs --out out --skip-unexplained") == 0
    assert Clip("out").count == 3
    assert "1 of the pairs, which are left out" in caplog.text


def test_the_gyro_goes_in_before_its_pair_and_a_finding_is_said_once(pairs, monkeypatch, caplog):
    def gyro(pair):
        return (GyroSample(pair.stamp_ns + 30_000_000, (0, 0, 0)),)

    write_pairs(Path("imu.mcap"), [replace(pair, gyro=gyro(pair)) for pair in pairs], RIG)
    calls, estimate = [], Reconstructor.estimate

    def with_a_finding(self, gs, rs, stamp_ns, **timing):
        calls.append("pair")
        finding = Finding(Cause.IMU_LATE, f"the IMU is {len(calls) / 7:.3f} s late")
        return replace(estimate(self, gs, rs, stamp_ns, **timing), findings=(finding,))

    monkeypatch.setattr(Reconstructor, "estimate", with_a_finding)
    monkeypatch.setattr(Reconstructor, "add_gyro", lambda _, ns, rate: calls.append(ns))
    assert reconstruct("imu.mcap --out out") == 0
    assert calls == [30_000_000, "pair", 80_000_000, "pair"]
    assert caplog.messages == ["warning: imu.mcap: the IMU is 0.286 s late"]


def test_a_calibration_file_becomes_camera_info_if_it_fits(capsys):
    Path("gs.yaml").write_text(CALIBRATION.format(64))
    assert reconstruct("gs rs --out a.mcap --camera-info gs.yaml") == 0
    assert {info.k[0] for info in read_bag("a.mcap")["sharp/camera_info"]} == {50}
    Path("gs.yaml").write_text(CALIBRATION.format(128))
    assert reconstruct("gs rs --out b.mcap --camera-info gs.yaml") == 2
    assert "is 64×48, but the calibration is for 128×48" in capsys.readouterr().err


def test_two_images_make_a_video():
    assert reconstruct("gs/0.png rs/0.png --out moment.mp4") == 0
    assert np.shape(list(Clip("moment.mp4"))) == (3, 48, 64, 3)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("out", ["out.mcap", "out.mp4", "out"])
def test_an_earlier_output_survives_both_a_rerun_and_an_interrupted_overwrite(
    out, monkeypatch, capsys
):
    assert reconstruct(f"gs/0.png rs/0.png --out {out}") == 0
    before, whole = files(), command._made
    assert reconstruct(f"run.mcap --out {out}") == 2
    assert "pass --overwrite" in capsys.readouterr().err

    def interrupted(*arguments):
        yield next(whole(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "_made", interrupted)
    assert reconstruct(f"run.mcap --out {out} --overwrite") == 130
    assert files() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("typo.mcap --out out", "typo.mcap: no such file"),
        ("gs --out out", "no RS path follows it"),
        ("run.mcap gs rs --out out", "give one recording, not 2"),
        ("run.mcap --out out.avi", "cannot write .avi"),
        ("run.mcap --out run.mcap --overwrite", "is an input"),
        ("gs rs --out rs --overwrite", "holds an input"),
        ("run.mcap --out gs --overwrite", "holds files that this command did not write"),
        ("gs rs --out out.mcap --carry", "--carry copies topics from a bag to a bag"),
        ("gs rs --out out --velocity", "it needs OUT.mcap"),
        ("gs rs --out out --output-rate 2000", "output_rate should be a number from 0 to 1000"),
        ("run.mcap --out out --gs-topic /typo", "the image topics are /dualbr/gs/image_raw"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(options, cause, capsys):
    before = files()
    assert reconstruct(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert files() == before
