import signal

import cv2
import numpy as np
import pytest
import torch

from dualbr_ros.cli import kalibr
from dualbr_ros.cli.main import main
from dualbr_ros.output import written_whole


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command that does this halfway through writing its output."""

    def run(halfway):
        def command(args):
            with written_whole(args.out) as draft:
                draft.write_text("half")
                halfway()

        monkeypatch.setattr(kalibr, "run", command)
        return main(["kalibr", "chain.yaml", "--rig", "sim", "--out", str(tmp_path / "out")])

    return run


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_partial_output(run, tmp_path, number):
    before = signal.signal(number, signal.SIG_DFL)  # the tests may run under nohup
    with pytest.raises(SystemExit, match=str(128 + number)):
        run(lambda: signal.raise_signal(number))
    assert signal.signal(number, before) == signal.SIG_DFL
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: np.empty(1 << 60, np.uint8),
        lambda: torch.empty(1 << 60, dtype=torch.uint8),
        lambda: cv2.resize(np.zeros((1, 1)), (1 << 28, 1 << 28)),
    ],
)
def test_running_out_of_memory_is_one_line(run, tmp_path, capsys, allocate):
    assert run(allocate) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("dualbr kalibr: out of memory")
    assert not list(tmp_path.iterdir())


def test_a_fault_of_ours_keeps_its_traceback(run):
    with pytest.raises(ZeroDivisionError):
        run(lambda: 1 / 0)
