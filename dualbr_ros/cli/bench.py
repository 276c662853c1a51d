"""`dualbr bench`: every method and the live graph in one run, or else two cameras against one."""

import argparse
import json
import os
import platform
from pathlib import Path
from typing import Any

import torch

from dualbr_ros.cli import options
from dualbr_ros.cli.run import require_ros
from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.bench.methods import METHODS, Setup, run_benchmark
from dualbr_ros.evaluate.bench.rivals import LIGHTS, SPEEDS, Sweep, run_sweep
from dualbr_ros.evaluate.bench.tables import as_text
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.devices import choose_device, limit_threads

VERSION = 1
LIVE_METHOD = "physics:realtime"
LIVE_PAIRS = 40  # at least, in the loop that the live graph plays, so that SLAM gets to start
SIZE, SEEDS, PAIRS = (640, 480), 5, 10


def configure(parser: argparse.ArgumentParser) -> None:
    add, count, number = parser.add_argument, options.whole_number_between, options.number_between
    add("--method", action="append", choices=METHODS, help="repeat for several (default: all)")
    add("--scenario", default="standard", help="the simulator's (default: standard)")
    add("--size", type=options.size, metavar="WxH", help="default: 640x480")
    add("--seeds", type=count(1, 20), metavar="N", help=f"scenes (default: {SEEDS})")
    add("--pairs", type=count(1, 100), metavar="N", help=f"of each (default: {PAIRS})")
    add("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    add("--threads", type=count(1, 1024), metavar="N", help="CPU threads (default: all)")
    live = "for each run of the live graph, or 0 to leave it out (default: 30)"
    add("--live", type=number(0, 3600), default=30, metavar="SECONDS", help=live)
    add("--out", type=Path, default="out/bench.json", metavar="FILE", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace an earlier output")

    defaults = f"by default one scene, at 320x240, with {Sweep.pairs} pairs and {LIVE_METHOD}"
    add = parser.add_argument_group("two cameras against one", defaults).add_argument
    add("--rivals", action="store_true", help="run this sweep in place of the methods")
    light = "electrons that white frees in a pixel in 1 ms"
    add("--light", nargs="+", type=number(0.1, 1e6), default=LIGHTS, metavar="N", help=light)
    add("--speed", nargs="+", type=number(0, 20), default=SPEEDS, metavar="N", help="rad/s")
    slam = "for SLAM, or 0 to leave it out (default: %(default)s)"
    add("--slam-pairs", type=count(0, 300), default=Sweep.slam_pairs, metavar="N", help=slam)


def run(args: argparse.Namespace) -> None:
    device, threads = choose_device(args.device), args.threads or torch.get_num_threads()
    measure = _rivals if args.rivals else _methods
    with options.output_file(args) as draft:
        result = {"version": VERSION, "machine": _machine(device)}
        result |= {"methods": {}, "live": None, "rivals": []} | measure(args, str(device), threads)
        draft.write_text(json.dumps(result, indent=2) + "\n")
    print(as_text(result), args.out, sep="\n\n")


def _methods(args: argparse.Namespace, device: str, threads: int) -> dict[str, Any]:
    size, seeds, pairs = args.size or SIZE, args.seeds or SEEDS, args.pairs or PAIRS
    setup = Setup(Rig.load("sim"), args.scenario, size, seeds, pairs, device, threads)
    methods = list(dict.fromkeys(args.method or METHODS))
    if live := args.live and LIVE_METHOD in methods:
        require_ros()
    return {
        "setup": _described(setup),
        "methods": (figures := run_benchmark(setup, methods)),
        "live": _live(setup, args.live, figures[LIVE_METHOD]["ms_per_pair"]) if live else None,
    }


def _rivals(args: argparse.Namespace, device: str, threads: int) -> dict[str, Any]:
    method, *others = args.method or [LIVE_METHOD]
    if others or not method.startswith("physics:") or args.scenario != "standard":
        raise InputError("--rivals takes one physics --method, and no --scenario")
    limit_threads(threads)
    given = {name: getattr(args, name) for name in ("size", "seeds", "pairs")}
    sweep = Sweep(
        Rig.load("sim"),
        args.light,
        args.speed,
        slam_pairs=args.slam_pairs,
        preset=method.removeprefix("physics:"),
        device=device,
        **{name: value for name, value in given.items() if value},
    )
    return {"setup": _described(sweep), "rivals": run_sweep(sweep)}


def _described(setup: Setup | Sweep) -> dict[str, Any]:
    return {name: value for name, value in vars(setup).items() if name != "rig"}


def _machine(device: torch.device) -> dict[str, Any]:
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return {
        "cpu": platform.machine(),
        "cores": os.cpu_count(),
        "gpu": gpu,
        "torch": torch.__version__,
    }


def _live(setup: Setup, seconds: float, bare_ms: float) -> dict[str, Any]:
    """The figures of each run, and on top those of `sharp`, which draws what the bare one did."""
    from dualbr_ros.harness.benchmark import measure_live

    runs = measure_live(
        scenario=setup.scenario,
        size=setup.size,
        pairs=max(setup.pairs, LIVE_PAIRS),
        device=setup.device,
        threads=setup.threads,
        seconds=seconds,
    )
    runs["sharp"]["over_bare"] = runs["sharp"]["ms_per_pair"] / bare_ms
    return runs["sharp"] | {"runs": runs}
