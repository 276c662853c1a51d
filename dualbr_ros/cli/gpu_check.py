"""`make gpu-check`: the CUDA tests and the benchmark on this machine's GPU, against the targets."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch

from dualbr_ros.errors import BAD_INPUT, InputError
from dualbr_ros.output import written_whole
from dualbr_ros.reconstruct.devices import driver_trouble, gpu_findings

VERSION = 1
TARGETS_MS = {"realtime": 10.0, "quality": 25.0}  # for nine frames, transfers included
BENCH_OPTIONS = "--size=800x800", "--seeds=1", "--pairs=6", "--live=0"
DUALBR = "import sys; from dualbr_ros.cli.main import main; sys.exit(main())"
TESTS = Path("test/reconstruct")  # of which those with "cuda" in their path or name are run
TESTS_LIMIT_S, BENCH_LIMIT_S = 240, 300  # which leaves a minute of the ten for starting


def main(argv: list[str] | None = None) -> int:
    """0 if all is well, 1 if a test failed or a target was missed, 2 if nothing could be run."""
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("--out", type=Path, default="out/gpu-check.json", metavar="FILE")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")
    args = parser.parse_args(argv)
    try:
        device = _gpu()
        with written_whole(args.out, overwrite=args.overwrite) as draft:
            result = _check(device)
            draft.write_text(json.dumps(result, indent=2) + "\n")
    except (InputError, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        return BAD_INPUT
    print("", *_summary(result), args.out, sep="\n")
    return 0 if result["passed"] else 1


def _gpu() -> torch.device:
    if not TESTS.is_dir():
        raise InputError(f"there is no {TESTS} here: run it in the root of a checkout")
    if trouble := driver_trouble():
        raise InputError(trouble)
    if not torch.cuda.is_available():
        why = "finds none" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"this needs an NVIDIA GPU, and torch {torch.__version__} {why}")
    return torch.device("cuda:0")


def _check(device: torch.device) -> dict[str, Any]:
    problems = [finding.text for finding in gpu_findings(str(device), device, "physics")]
    with tempfile.TemporaryDirectory(prefix="dualbr-gpu-check-") as folder:
        report, figures = Path(folder, "tests.xml"), Path(folder, "bench.json")
        pytest = "-m", "pytest", str(TESTS), "-q", "-k", "cuda", f"--junitxml={report}"
        problems += _run("the tests", pytest, TESTS_LIMIT_S)
        methods = (f"--method=physics:{preset}" for preset in TARGETS_MS)
        bench = "-c", DUALBR, "bench", f"--device={device}", *methods, *BENCH_OPTIONS
        problems += _run("the benchmark", (*bench, f"--out={figures}"), BENCH_LIMIT_S)
        tests = _outcomes(report) if report.exists() else None
        benchmark = json.loads(figures.read_text()) if figures.exists() else None
    targets = {preset: _against_target(preset, benchmark) for preset in TARGETS_MS}
    return {
        "version": VERSION,
        "passed": not problems and all(target["met"] for target in targets.values()),
        "cuda": torch.version.cuda,
        "problems": problems,
        "targets": targets,
        "tests": tests,
        "benchmark": benchmark,
    }


def _run(name: str, arguments: tuple[str, ...], limit_s: float) -> list[str]:
    """What went wrong with a run of Python, if anything. None of its processes outlives it."""
    command, env = [sys.executable, *arguments], {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with subprocess.Popen(command, env=os.environ | env, start_new_session=True) as process:
        try:
            status = process.wait(limit_s)
        except subprocess.TimeoutExpired:
            return [f"{name} took more than {limit_s} s"]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return [f"{name} ended with status {status}"] if status else []


def _outcomes(report: Path) -> dict[str, list[str]]:
    """The names in a JUnit report, by how each test ended."""
    outcomes: dict[str, list[str]] = {"failed": [], "skipped": [], "passed": []}
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        fine = "skipped" if "skipped" in tags else "passed"
        outcomes["failed" if tags & {"failure", "error"} else fine].append(case.attrib["name"])
    return outcomes


def _against_target(preset: str, benchmark: dict[str, Any] | None) -> dict[str, Any]:
    took = benchmark["methods"][f"physics:{preset}"]["ms_per_pair"] if benchmark else None
    target = TARGETS_MS[preset]
    return {"target_ms": target, "ms_per_pair": took, "met": took is not None and took <= target}


def _summary(result: dict[str, Any]) -> list[str]:
    lines = list(result["problems"])
    if tests := result["tests"]:
        lines.append("tests: " + ", ".join(f"{len(names)} {how}" for how, names in tests.items()))
    for preset, each in result["targets"].items():
        took = "not measured" if each["ms_per_pair"] is None else f"{each['ms_per_pair']:.1f} ms"
        verdict = "meets" if each["met"] else "misses"
        lines.append(f"{preset}: {took}, which {verdict} the target of {each['target_ms']:g} ms")
    return lines


if __name__ == "__main__":
    sys.exit(main())
