"""`dualbr bench`: quality, time and memory of every method, and of the live graph, in one run."""

import argparse
import json
import os
import platform
from pathlib import Path
from typing import Any

import torch

from dualbr_ros.cli import options
from dualbr_ros.cli.run import require_ros
from dualbr_ros.config import config_path
from dualbr_ros.evaluate.bench.methods import METHODS, Setup, run_benchmark
from dualbr_ros.files import written_whole
from dualbr_ros.graph import COMPANIONS
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.reconstructor import choose_device

VERSION = 1
LIVE_METHOD = "physics:realtime"
COLUMNS = {  # each figure's heading and format
    "psnr": ("PSNR, dB", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "ms_per_pair": ("ms a pair", ".0f"),
    "yardsticks": ("Yardsticks", ".1f"),
    "peak_memory_mb": ("Peak memory, MB", ".0f"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, options.whole_number_between
    add("--method", action="append", choices=METHODS, help="repeat for several (default: all)")
    add("--scenario", default="standard", help="the simulator's (default: standard)")
    add("--size", type=options.size, default=(640, 480), metavar="WxH", help="default: 640x480")
    add("--seeds", type=count(1, 20), default=5, metavar="N", help="scenes (default: 5)")
    add("--pairs", type=count(1, 100), default=10, metavar="N", help="of each (default: 10)")
    add("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    add("--threads", type=count(1, 1024), metavar="N", help="CPU threads (default: all)")
    live = "for the live graph, or 0 to leave it out (default: 30)"
    add("--live", type=options.number_between(0, 3600), default=30, metavar="SECONDS", help=live)
    add("--out", type=Path, default="out/bench.json", metavar="FILE", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace an earlier output")


def run(args: argparse.Namespace) -> None:
    device, threads = choose_device(args.device), args.threads or torch.get_num_threads()
    rig = Rig.load(config_path("rigs/sim.yaml"))
    setup = Setup(rig, args.scenario, args.size, args.seeds, args.pairs, str(device), threads)
    methods = list(dict.fromkeys(args.method or METHODS))
    if live := args.live and LIVE_METHOD in methods:
        require_ros()
    with written_whole(args.out, overwrite=args.overwrite) as draft:
        result = {
            "version": VERSION,
            "setup": {name: value for name, value in vars(setup).items() if name != "rig"},
            "machine": _machine(device),
            "methods": (figures := run_benchmark(setup, methods)),
            "live": _live(setup, args.live, figures[LIVE_METHOD]["ms_per_pair"]) if live else None,
        }
        draft.write_text(json.dumps(result, indent=2) + "\n")
    print(_as_text(result), args.out, sep="\n\n")


def _machine(device: torch.device) -> dict[str, Any]:
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return {
        "cpu": platform.machine(),
        "cores": os.cpu_count(),
        "gpu": gpu,
        "torch": torch.__version__,
    }


def _live(setup: Setup, seconds: float, bare_ms: float) -> dict[str, Any]:
    """Reconstruction alone, at the rig's rate, with a subscriber to `sharp` and `mid`."""
    from dualbr_ros.harness.load_test import run_under_load

    arguments = dict.fromkeys(COMPANIONS, "off")
    arguments |= {"preset": "realtime", "device": setup.device, "threads": str(setup.threads)}
    width, height = setup.size
    player = {"scenario": setup.scenario, "width": width, "height": height, "pairs": setup.pairs}
    figures = run_under_load(arguments, player, seconds).part(1 / 3, 1)  # once it has settled
    return figures | {"over_bare": figures["ms_per_pair"] / bare_ms}


def _as_text(result: dict[str, Any]) -> str:
    """A Markdown table, and a line for the live graph."""
    rows = [["Method", *(heading for heading, _ in COLUMNS.values()), "Stages, ms"]]
    for method, own in result["methods"].items():
        cells = [
            "" if own[key] is None else f"{own[key]:{form}}" for key, (_, form) in COLUMNS.items()
        ]
        stages = ", ".join(f"{stage} {ms:.0f}" for stage, ms in own["stages_ms"].items())
        rows.append([method, *cells, stages])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    if live := result["live"]:
        lines.append(
            f"\nLive graph: {live['rate_hz']:.1f} pairs a second, {live['ms_per_pair']:.0f} ms "
            f"a pair ({live['over_bare']:.2f} times the bare {LIVE_METHOD}); latency "
            f"{live['latency_median_ms']:.0f} ms, and {live['latency_p99_ms']:.0f} ms at the 99th "
            "percentile"
        )
    return "\n".join(lines)
