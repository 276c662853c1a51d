import csv
import html
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from dualbr_ros import Reconstructor, Rig, Stream
from dualbr_ros.cli.main import main
from dualbr_ros.recordings.bags.writer import write_pairs
from dualbr_ros.recordings.dataset import write_scene
from dualbr_ros.recordings.recording import Pair, Truth
from dualbr_ros.simulate import Simulator

RIG = Rig.load("sim")
COMMON = "evaluate --rig sim --preset realtime --frames 5"


@pytest.fixture(scope="module")
def pairs():
    sim = Simulator(RIG, size=(96, 64), seed=10)
    times = [RIG.frame_times_ns(sim.stamp_ns(i), 5) for i in range(3)]
    return [
        Pair(sim.gs(i), sim.rs(i), sim.stamp_ns(i), tuple(map(Truth, times[i], sim.truth(i, 5))))
        for i in range(3)
    ]


@pytest.fixture(scope="module")
def psnr(pairs):
    """Each pair's, measured without the code under test."""
    reconstruct = Reconstructor(RIG, preset="realtime", frames=5)
    frames = [reconstruct(pair.gs, pair.rs, pair.stamp_ns).frames for pair in pairs]
    true = [[true.image for true in pair.truth] for pair in pairs]
    return [
        np.mean([*map(peak_signal_noise_ratio, *both)]) for both in zip(true, frames, strict=True)
    ]


@pytest.fixture(autouse=True)
def _beside_recordings(tmp_path, monkeypatch, pairs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "lpips", None)  # where it is installed, it downloads weights
    write_pairs(Path("run.mcap"), pairs, RIG)
    write_pairs(Path("blind.mcap"), [Pair(p.gs, p.rs, p.stamp_ns) for p in pairs[:2]], RIG)
    write_scene(Path("set/test/one"), RIG, pairs)


def evaluate(options, *more):
    return main([*f"{COMMON} --out out {options}".split(), *more])


def metrics(folder="out"):
    return json.loads(Path(folder, "metrics.json").read_text())


def rows(folder="out"):
    with Path(folder, "pairs.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "recording",
    [
        "run.mcap",
        "set",
        "sim:standard:10 --sim-pairs 3 --sim-size 96x64 --no-gyro",
        "set/test/one/GS/RGB set/test/one/RS/RGB --truth set/test/one/HS/RGB --truth-in-exposure",
    ],
)
def test_every_kind_of_recording_gives_the_psnr_of_its_frames(recording, psnr, capsys):
    assert evaluate(recording) == 0
    found = metrics()
    assert (found["version"], found["pairs"]) == (1, 3)
    assert found["psnr"] == pytest.approx(np.mean(psnr), abs=1e-3)
    assert f"{found['psnr']:.2f}" in capsys.readouterr().out
    ours, blurred, rs = (found["results"][name] for name in ("physics", "blurred", "rs"))
    assert ours["ssim"] > max(blurred["ssim"], rs["ssim"])
    assert ours["tof"] < blurred["tof"]
    assert (list(ours["subsets"]), len(ours["instants"])) == (["3", "5"], 5)
    assert (found["lpips"], found["tlp"]) == ("unavailable", "unavailable")
    by_pair = [float(row["psnr"]) for row in rows() if row["source"] == "physics"]
    assert by_pair == pytest.approx(psnr, abs=1e-3)


def test_without_truth_it_gives_blind_figures_and_health():
    assert evaluate("blind.mcap") == 0
    found = metrics()
    assert (found["pairs"], found["psnr"]) == (2, None)
    ours = found["results"]["physics"]
    assert ours.keys() == {"reblur_error", "confidence", "sharpness_gain", "tracks", "seconds"}
    assert ours["sharpness_gain"] > 1.1
    assert found["recordings"][0]["health"]["streams"]["rs"]["rate_hz"] == pytest.approx(20)


def test_a_reversed_scan_is_named_on_the_terminal_in_the_json_and_on_the_page(capsys):
    sim = Simulator(RIG, size=(160, 120), seed=10)
    swing = (Pair(sim.gs(i), sim.rs(i), sim.stamp_ns(i)) for i in range(8))
    write_pairs(Path("swing.mcap"), swing, RIG)
    RIG.changed(rs={"scan": "bottom_up"}).save("reversed.yaml")
    assert evaluate("swing.mcap --frames 1 --every 4 --rig reversed.yaml") == 0
    (finding,) = (each for each in metrics()["findings"] if each["cause"] == "scan")
    verdict = metrics()["verdicts"]["physics"]
    assert (verdict["level"], verdict["rig_fits"]) == ("bad", False)
    assert finding["text"] in capsys.readouterr().out
    assert finding["text"] in html.unescape(Path("out/report.html").read_text().split("<main>")[0])


def test_a_recordings_gyro_reaches_the_method_unless_it_is_left_out(monkeypatch):
    fed = []
    monkeypatch.setattr(Reconstructor, "add_gyro", lambda _, *sample: fed.append(sample))
    drive = "sim:standard:10 --sim-pairs 2 --sim-size 96x64 --skip tof --overwrite"
    assert evaluate(drive, "--no-gyro") == 0
    assert fed == []
    assert evaluate(drive) == 0
    sim = Simulator(RIG, size=(96, 64), seed=10)
    assert fed == [*sim.gyro(0), *sim.gyro(1)]


def test_the_reblur_error_does_not_depend_on_the_number_of_frames():
    errors = []
    for frames in (1, 9):
        assert evaluate(f"blind.mcap --frames {frames} --overwrite") == 0
        errors.append(metrics()["results"]["physics"]["reblur_error"])
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_views_that_disagree_give_a_bad_verdict_on_the_terminal_and_in_the_files(pairs, capsys):
    unrelated = [Pair(p.gs, p.rs[::-1, ::-1].copy(), p.stamp_ns) for p in pairs]
    write_pairs(Path("unrelated.mcap"), unrelated, RIG)
    assert evaluate("unrelated.mcap") == 0
    found, said = metrics(), capsys.readouterr().out
    verdict = found["verdicts"]["physics"]
    assert (verdict["level"], verdict["explained_pairs"]) == ("bad", 0)
    assert all(text in said for text in verdict["text"] + [f["text"] for f in found["findings"]])
    assert {row["explained"] for row in rows() if row["source"] == "physics"} == {"0"}


@pytest.mark.parametrize(
    "recording", ["gs rs --truth true", "sim:standard:10 --sim-pairs 3 --sim-size 96x64 --no-gyro"]
)
def test_the_even_output_is_scored_inside_and_between_exposures(recording, pairs, capsys):
    sim = Simulator(RIG, size=(96, 64), seed=10)
    true = [sim.instant(0, (k + 0.5) / 9).image for k in range(75)]  # at 500 Hz
    clips = {"gs": [p.gs for p in pairs], "rs": [p.rs for p in pairs], "true": true}
    for name, images in clips.items():
        Path(name).mkdir()
        for number, image in enumerate(images):
            cv2.imwrite(f"{name}/{number}.png", image)
    stream = Stream(Reconstructor(RIG, preset="realtime"), 500)
    frames = [frame.image for p in pairs for frame in stream.push(p.gs, p.rs, p.stamp_ns)]
    psnr = np.array([*map(peak_signal_noise_ratio, true, frames)])
    inside = np.arange(len(psnr)) % 25 < 9

    assert evaluate(f"{recording} --frames 9 --output-rate 500 --skip tof") == 0
    even = metrics()["uniform"]
    assert (even["rate_hz"], even["frames"]) == (500, 59)
    assert even["exposure"]["physics"]["psnr"] == pytest.approx(psnr[inside].mean(), abs=0.01)
    assert even["between"]["physics"]["psnr"] == pytest.approx(psnr[~inside].mean(), abs=0.01)
    assert even["between"]["physics"]["psnr"] > even["between"]["blurred"]["psnr"] + 3
    assert f"{even['between']['physics']['psnr']:.2f}" in capsys.readouterr().out


def test_methods_are_compared_on_every_nth_pair_and_each_must_reach_the_threshold(psnr, caplog):
    options = "run.mcap --method physics --method physics:quality --every 2 --skip tof --overwrite"
    assert evaluate(options, "--fail-under", "10") == 0
    found = metrics()
    assert (found["pairs"], found["scored_pairs"], found["tof"]) == (3, 2, None)
    assert found["psnr"] == pytest.approx(np.mean(psnr[::2]), abs=1e-3)
    scores = {found["results"][method]["psnr"]: method for method in found["methods"]}
    assert evaluate(options, "--fail-under", str(sum(scores) / 2)) == 1
    assert f"{scores[min(scores)]} has a PSNR of" in caplog.text
    assert f"{scores[max(scores)]} has a PSNR of" not in caplog.text


def test_sweeps_spoil_their_own_runs_only(psnr):
    assert evaluate("run.mcap --sweep all --skip tof") == 0
    found = metrics()
    assert found["psnr"] == pytest.approx(np.mean(psnr), abs=1e-3)
    for sweep in ("shift", "time-shift", "noise"):
        levels = found["sweeps"][sweep]["physics"]
        assert len({found["psnr"], *(level["psnr"] for level in levels.values())}) == 4
    assert found["sweeps"]["shift"]["physics"]["8"]["psnr"] < found["psnr"]
    dark, clean = found["sweeps"]["noise"]["physics"]["300"], found["results"]["physics"]
    assert dark["ssim"] < clean["ssim"]


def test_tasks_are_scored_on_all_four_sources():
    assert evaluate("sim:standard:10 --sim-pairs 2 --sim-size 160x120 --skip tof --tasks") == 0
    tasks = metrics()["tasks"]
    assert tasks.keys() == {"blurred", "rs", "physics", "truth"}
    assert all({"tracked", "coverage", "iou"} <= own.keys() for own in tasks.values())


@pytest.mark.parametrize("name", ['=HYPERLINK("x"),1;2.mcap', "@a\nb.mcap", "+\udcff.mcap"])
def test_a_name_stays_text_in_one_cell(name):
    shutil.copy("blind.mcap", name)
    assert evaluate("", name) == 0
    assert {row["recording"] for row in rows()} == {"'" + name.replace("\udcff", "?")}


def test_a_wrong_file_is_suspected_by_name_and_each_method_has_its_own_preset(pairs, capsys):
    cv2.imwrite("left.png", pairs[0].gs)
    cv2.imwrite("other.png", Simulator(RIG, size=(96, 64), seed=3).rs(150))
    assert evaluate("left.png other.png run.mcap --method physics:quality") == 0
    assert metrics()["verdicts"]["physics:quality"]["level"] == "doubtful"
    (page,) = (each.read_text("utf-8") for each in Path().glob("*/report.html"))
    for text in (capsys.readouterr().out, page):
        assert "wrong one. Check that the GS file left.png and the RS file other.png" in text
    assert "preset quality" in page
    assert "realtime" not in page


def test_a_recording_that_fails_is_reported_and_does_not_cost_the_others(psnr, capsys):
    cv2.imwrite("tiny.png", np.zeros((8, 8), np.uint8))
    assert evaluate("tiny.png tiny.png run.mcap") == 2
    said = capsys.readouterr().err
    assert "tiny.png: the " in said
    assert "the RS file tiny.png" in said
    assert metrics()["psnr"] == pytest.approx(np.mean(psnr), abs=1e-3)
    assert [bool(each["failure"]) for each in metrics()["recordings"]] == [True, False]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("blind.mcap --fail-under 20", "--fail-under needs true frames"),
        ("run.mcap --method magic", "method should be physics or network"),
        ("run.mcap --truth set", "has no GS and RS path to go with"),
        ("run.mcap --out set --overwrite", "holds files that this command did not write"),
        ("sim:moon", "no scenario 'moon'"),
        ("set --tasks", "give --camera-info"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_report(options, cause, capsys):
    assert evaluate(options, "--skip", "lpips") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path.name for path in Path().iterdir()} == {"run.mcap", "blind.mcap", "set"}


def untimed(tree):
    """Every value by its path, but for the times."""
    if not isinstance(tree, dict | list):
        return {(): tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {
        (key, *path): value
        for key, branch in branches
        if key != "seconds"
        for path, value in untimed(branch).items()
    }


def test_two_processes_under_torchrun_give_what_one_does():
    recordings = "run.mcap blind.mcap set --skip lpips"
    assert evaluate(recordings) == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} --no-python"
    dualbr = Path(sys.executable).with_name("dualbr")
    command = [sys.executable, "-m", "torch.distributed.run", *torchrun.split(), dualbr]
    done = subprocess.run(
        [*command, *f"{COMMON} --out shared {recordings}".split()],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Against the truth") == 1
    assert untimed(metrics("shared")) == {
        path: pytest.approx(value, rel=1e-3) if isinstance(value, float) else value
        for path, value in untimed(metrics()).items()
    }
    shared, alone = ([list(row.values())[:4] for row in rows(name)] for name in ("shared", "out"))
    assert shared == alone
