import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from dualbr_ros import Reconstructor, Rig
from dualbr_ros.cli import reconstruct as command
from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.recordings.bags import write_pairs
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
    assert read_bag("plain.mcap").keys() == {"sharp/image_raw", "sharp/camera_info"}
    assert reconstruct("run.mcap --out full.mcap --carry") == 0
    full = read_bag("full.mcap")
    assert len(full["truth/image_raw"]) == 2
    assert "gs/image_raw" not in full
    assert list(map(header_stamp_ns, full["sharp/image_raw"])) == list(expected)
    assert np.array_equal(list(map(image_array, full["sharp/image_raw"])), list(expected.values()))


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
    before, whole = files(), command._sharp_frames
    assert reconstruct(f"run.mcap --out {out}") == 2
    assert "pass --overwrite" in capsys.readouterr().err

    def interrupted(*arguments):
        yield next(whole(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "_sharp_frames", interrupted)
    assert reconstruct(f"run.mcap --out {out} --overwrite") == 130
    assert files() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("typo.mcap --out out", "typo.mcap: no such file"),
        ("gs --out out", "no RS path follows it"),
        ("run.mcap gs rs --out out", "give one recording, not 2"),
        ("run.mcap --out out.avi", "cannot write .avi"),
        ("run.mcap --out run.mcap --overwrite", "would be part of the recording"),
        ("gs rs --out rs --overwrite", "would be part of the recording"),
        ("run.mcap --out gs --overwrite", "holds files that this command did not write"),
        ("gs rs --out out.mcap --carry", "--carry copies topics from a bag to a bag"),
        ("run.mcap --out out --gs-topic /typo", "the image topics are /dualbr/gs/image_raw"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(options, cause, capsys):
    before = files()
    assert reconstruct(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert files() == before
