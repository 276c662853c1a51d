"""`make gpu-check`, with the CPU in the GPU's place and a checkout of four tests."""

import json

import pytest
import torch

from dualbr_ros.cli import gpu_check

TESTS = """
import pytest
def test_cuda_works(): pass
def test_cuda_twice(): pytest.skip()
def test_cuda_breaks(): assert WORKS
def test_something_else(): assert False
"""
BENCH = """
import json, sys
took = {"physics:realtime": {"ms_per_pair": 9.0}, "physics:quality": {"ms_per_pair": QUALITY}}
open(sys.argv[-1].removeprefix("--out="), "w").write(json.dumps({"methods": took}))
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tests := tmp_path / "reconstruct").mkdir()
    monkeypatch.setattr(gpu_check, "TESTS", tests)
    monkeypatch.setattr(gpu_check, "_gpu", lambda: torch.device("cpu"))

    def run(works):
        (tests / "test_some.py").write_text(TESTS.replace("WORKS", str(works)))
        status = gpu_check.main(["--out", str(tmp_path / "check.json")])
        return status, json.loads((tmp_path / "check.json").read_text())

    return run


def test_without_a_gpu_it_refuses_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "TESTS", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert gpu_check.main(["--out", str(tmp_path / "check.json")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "needs an NVIDIA GPU" in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("quality_ms", "wanted"), [(25.0, 0), (25.1, 1)])
def test_it_passes_only_within_both_targets(check, monkeypatch, quality_ms, wanted):
    monkeypatch.setattr(gpu_check, "DUALBR", BENCH.replace("QUALITY", str(quality_ms)))
    status, result = check(works=True)
    assert (status, result["passed"], result["problems"]) == (wanted, not wanted, [])
    assert result["targets"]["realtime"] == {"target_ms": 10, "ms_per_pair": 9, "met": True}
    assert result["tests"]["passed"] == ["test_cuda_works", "test_cuda_breaks"]


def test_the_real_benchmark_still_runs_after_a_failed_test(check, monkeypatch):
    monkeypatch.setattr(gpu_check, "TARGETS_MS", {"realtime": 1e9})
    options = *gpu_check.BENCH_OPTIONS, "--size=64x48", "--pairs=1"
    monkeypatch.setattr(gpu_check, "BENCH_OPTIONS", options)
    monkeypatch.setattr(gpu_check, "BENCH_LIMIT_S", 3000)
    status, result = check(works=False)
    assert (status, result["version"], result["passed"]) == (1, 1, False)
    assert result["problems"] == ["the tests ended with status 1"]
    assert result["tests"]["failed"] == ["test_cuda_breaks"]
    assert result["tests"]["skipped"] == ["test_cuda_twice"]
    assert result["targets"]["realtime"]["met"]
    assert result["benchmark"]["methods"]["physics:realtime"]["stages_ms"]


def test_a_benchmark_that_hangs_is_ended_and_reported(check, monkeypatch):
    monkeypatch.setattr(gpu_check, "DUALBR", "import time; time.sleep(600)")
    monkeypatch.setattr(gpu_check, "BENCH_LIMIT_S", 0.2)
    status, result = check(works=True)
    assert (status, result["problems"]) == (1, ["the benchmark took more than 0.2 s"])
    assert result["targets"]["quality"] == {"target_ms": 25, "ms_per_pair": None, "met": False}
