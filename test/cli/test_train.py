import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dualbr_ros.cli.main import main
from dualbr_ros.config import config_path
from dualbr_ros.reconstruct.network.weights import SHIPPED, load_weights, read_tensors
from dualbr_ros.training.run import RunFiles

TIMEOUT_S = 600
DUALBR = [sys.executable, "-c", "from dualbr_ros.cli.main import main; raise SystemExit(main())"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}
# Every part of the paper's model, the teacher and the dropout among them, with few channels.
NARROW = {"widths": [8, 6, 4], "depth": 1, "alignment_width": 2, "context_width": 1}
RECIPE = {
    "version": 1,
    "network": NARROW,
    "epochs": 2,
    "batch": 2,
    "crop": 40,
    "learning_rate": 1e-3,
    "warmup_steps": 1,
    "checkpoint_steps": 2,
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Four pairs to learn from, and four to validate on."""
    root = tmp_path_factory.mktemp("data") / "halls"
    options = "--scenes 2 --test-scenes 1 --pairs 4 --size 64x48 --seed 10"
    assert main(["simulate", "--out", str(root), *options.split()]) == 0
    return root


@pytest.fixture(autouse=True)
def one_thread():
    """Sums depend on the number of threads, so every run here has the same."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def command(tmp_path, dataset):
    """The arguments for a run in `tmp_path/out`, with changes to the recipe."""

    def make(*options, out="run", data=dataset, **changes):
        recipe = tmp_path / f"{out}.yaml"
        recipe.write_text(json.dumps(RECIPE | changes))
        options = "--out", tmp_path / out, *(("--data", data) if data else ()), *options
        return ["train", str(recipe), "--device", "cpu", *map(str, options)]

    return make


def curves(run):
    return EventAccumulator(str(run / "curves")).Reload()


def test_a_run_learns_and_leaves_weights_curves_and_pictures(command, tmp_path, capsys):
    assert main(command(network="tiny", epochs=20, checkpoint_steps=20)) == 0
    output, logged = capsys.readouterr(), curves(tmp_path / "run")
    assert "40/40" in output.err
    gains = logged.Scalars("validation/gain")
    assert [gain.step for gain in gains] == [20, 40]
    assert f"{gains[-1].value:+.2f} over the blurred input" in output.out
    loss = [event.value for event in logged.Scalars("loss/student")]
    assert sum(loss[-10:]) < 0.9 * sum(loss[:10])
    picture = logged.Images("validation/gs, rs, frame, truth")[-1]
    assert (picture.width, picture.height) == (4 * 64, 48)
    best = max(gains, key=lambda gain: gain.value).step
    for name, steps in ("last", 40), ("best", best):
        _, origin = load_weights(tmp_path / f"run/{name}.safetensors")
        assert origin == f"trained for {steps} steps on 4 pairs of halls"


def assert_same(one, other):
    """Not byte for byte, as safetensors writes its metadata in any order."""
    assert one[0] == other[0]
    torch.testing.assert_close(one[1], other[1], rtol=0, atol=0)


def test_a_killed_run_resumes_to_the_same_result(command, tmp_path, capsys):
    killed, arguments = tmp_path / "killed", command(out="killed", epochs=8)
    with subprocess.Popen([*DUALBR, *arguments], env=ONE_THREAD) as process:
        deadline = time.monotonic() + TIMEOUT_S
        while not (killed / "checkpoint.state").exists() and time.monotonic() < deadline:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (killed / ".checkpoint.state.partial-x").mkdir()  # as when the kill falls within a write

    assert main(arguments) == 0
    assert " 0/16" not in capsys.readouterr().err
    assert not list(killed.glob(".*"))
    assert main(command(epochs=8)) == 0
    for name in "last.safetensors", "best.safetensors", "checkpoint.state":
        assert_same(*(read_tensors(run / name) for run in (killed, tmp_path / "run")))


def test_two_ranks_learn_what_one_process_does_and_resume_from_it(command, tmp_path, monkeypatch):
    """Without alignment there is no dropout, which each rank would draw for itself."""
    changes = {"network": NARROW | {"alignment": False}, "epochs": 3}
    assert main(command(**changes)) == 0
    arguments, save = command(out="ranks", **changes), RunFiles.save

    def save_and_stop(*args):
        save(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(RunFiles, "save", save_and_stop)
    assert main(arguments) == 130

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    result = subprocess.run(
        [sys.executable, *torchrun.split(), "--no-python", *DUALBR, *arguments],
        env=ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("over the blurred input") == 1
    runs = tmp_path / "run", tmp_path / "ranks"
    torch.testing.assert_close(
        *(load_file(run / "last.safetensors") for run in runs), atol=1e-4, rtol=0
    )
    alone, shared = (curves(run).Scalars("validation/psnr")[-1].value for run in runs)
    assert shared == pytest.approx(alone, abs=0.01)


def test_fine_tuning_goes_on_from_the_shipped_weights_with_the_users_rig(command, tmp_path):
    rig, simulated = config_path("rigs/gopro_br.yaml"), {"scenes": 1, "pairs": 1, "size": [48, 48]}
    assert main(command("--rig", rig, data=None, network=None, simulated=simulated)) == 0
    (tuned, origin), (shipped, start) = map(
        load_weights, (tmp_path / "run/last.safetensors", SHIPPED)
    )
    assert origin == f"{start}, then trained for 1 steps on 1 simulated pairs"
    pairs = zip(tuned.parameters(), shipped.parameters(), strict=True)
    assert 0 < max((after - before).abs().max() for after, before in pairs) < 1.01e-3


def test_a_folder_keeps_its_run_until_told_to_start_again(command, tmp_path, capsys):
    checkpoint = tmp_path / "run/checkpoint.state"
    assert main(command(epochs=1)) == 0
    first = checkpoint.read_bytes()
    assert main(command(epochs=1, checkpoint_steps=5)) == 0
    assert main(command(epochs=1, seed=1)) == 2
    assert "differs in seed: choose another folder, or pass --overwrite" in capsys.readouterr().err
    assert checkpoint.read_bytes() == first

    checkpoint.write_bytes(first[:-100])
    assert main(command(epochs=1)) == 2
    assert "is damaged" in capsys.readouterr().err
    (tmp_path / "run/notes.txt").write_text("mine")
    assert main(command("--overwrite", epochs=1)) == 0
    (tmp_path / "first").write_bytes(first)
    assert_same(read_tensors(checkpoint), read_tensors(tmp_path / "first"))
    assert (tmp_path / "run/notes.txt").read_text() == "mine"


def test_a_second_run_is_kept_out_of_a_folder_in_use(command, monkeypatch, capsys):
    statuses = []
    monkeypatch.setattr(RunFiles, "log", lambda *_: statuses.append(main(command("--overwrite"))))
    assert main(command(epochs=1, batch=4)) == 0
    assert statuses == [2]
    assert "another dualbr train is using" in capsys.readouterr().err


def test_a_folder_of_other_files_is_left_alone(command, tmp_path, capsys):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/best.safetensors").write_text("mine")
    assert main(command("--overwrite")) == 2
    assert "holds other files" in capsys.readouterr().err
    assert (tmp_path / "run/best.safetensors").read_text() == "mine"


def test_divergence_stops_the_run_before_it_saves(command, tmp_path, capsys):
    assert main(command(distillation_weight=1e300)) == 2
    assert "diverged at step 1" in capsys.readouterr().err
    assert not list((tmp_path / "run").glob("*.*"))


@pytest.mark.parametrize(
    ("options", "changes", "problem"),
    [
        ([], {"data": None}, "give yours with --rig"),
        ([], {"data": None, "rig": "sim"}, "give a data set's folder with --data"),
        ([], {"data": "nowhere", "rig": "sim"}, "nowhere: no such folder"),
        ([], {"data": config_path("rigs"), "rig": "sim"}, "has no train scenes"),
        ([], {"network": NARROW | {"frames": 8}}, "9 true frames a pair, but the network yields 8"),
        (["--weights", SHIPPED], {}, "leave the recipe's network out"),
        (
            ["--rig", "sim"],
            {"data": None, "simulated": {"scenes": 999, "pairs": 999, "size": [640, 480]}},
            "more than 8 GiB",
        ),
    ],
)
def test_bad_input_is_refused_in_a_line(command, tmp_path, capsys, options, changes, problem):
    arguments = command(*options, **changes)
    capsys.readouterr()
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line
    assert not (tmp_path / "run").exists()
