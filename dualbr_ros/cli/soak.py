"""`dualbr soak`: the whole graph, for a long time, with more input than it can take."""

import argparse
import json
from pathlib import Path

from dualbr_ros.cli import options
from dualbr_ros.cli.run import launch_arguments, require_ros
from dualbr_ros.errors import InputError
from dualbr_ros.harness.endurance import judge
from dualbr_ros.output import written_whole

FAILED = 1
RATE = "10"  # 200 pairs a second
FIXED = ("source", "loop", "lockstep", "namespace", "params_file")


def configure(parser: argparse.ArgumentParser) -> None:
    add, minutes = parser.add_argument, options.number_between(0.1, 24 * 60)
    add("arguments", nargs="*", metavar="name:=value", help="launch arguments")
    add("--minutes", type=minutes, default=30, metavar="N", help="default: 30")
    add("--size", type=options.size, default=(640, 480), metavar="WxH", help="default: 640x480")
    add("--out", type=Path, default="out/soak.json", metavar="FILE", help="default: out/soak.json")
    add("--overwrite", action="store_true", help="replace an earlier output")


def run(args: argparse.Namespace) -> int:
    arguments = {"rate": RATE} | launch_arguments(args)
    if fixed := [name for name in FIXED if name in arguments]:
        raise InputError(
            f"{fixed[0]} cannot be set: the soak loops the simulation in its own graph"
        )
    require_ros()
    from dualbr_ros.harness.load_test import run_under_load

    named = [Path(value) for value in arguments.values()]
    with written_whole(args.out, overwrite=args.overwrite, inputs=named) as draft:
        player = {"width": args.size[0], "height": args.size[1]}
        result = judge(run_under_load(arguments, player, args.minutes * 60, all_outputs=True))
        draft.write_text(json.dumps(result, indent=2) + "\n")
    for name in ("early", "late"):
        part = result[name]
        print(
            f"{name:>5}: {part['rate_hz']:.1f} pairs a second, 99th-percentile latency "
            f"{part['latency_p99_ms']:.0f} ms, memory {sum(part['memory_mb'].values()):.0f} MB"
        )
    fates = ", ".join(f"{count} {fate}" for fate, count in result["fates"].items())
    print(f"{result['played']} pairs played: {fates}")
    print(f"{args.out}: {'; '.join(result['failures']) or 'passed'}")
    return FAILED if result["failures"] else 0
