"""`dualbr demo`: the whole graph on a simulated rig, and a page that shows the result."""

import argparse
from pathlib import Path

from dualbr_ros.cli import options
from dualbr_ros.cli.run import require_ros
from dualbr_ros.evaluate.report import METRICS_FILE, write_report
from dualbr_ros.evaluate.report.tables import as_text, main_tables
from dualbr_ros.recordings.outputs import written_folder

PAGE = "index.html"
MAX_PAIRS = 300  # all of their frames are kept until the graph has ended


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default="out/demo", metavar="DIR", help="default: out/demo")
    add("--size", type=options.size, default=(400, 300), metavar="WxH", help="default: 400x300")
    count = options.whole_number_between(1, MAX_PAIRS)
    add("--pairs", type=count, default=30, metavar="N", help="default: 30")


def run(args: argparse.Namespace) -> None:
    require_ros()
    from dualbr_ros.harness import demo

    # It replaces an earlier demo, and no other folder.
    with written_folder(args.out, True, {PAGE, METRICS_FILE}.issuperset) as draft:
        print("Starting the nodes. A first run may have to compile the solver and the simulator.")
        scene = demo.run_demo(args.size, args.pairs)
        facts = {"Source": "the live ROS 2 graph, in lockstep", "Preset": demo.PRESET}
        summary = write_report(draft, [scene], page=PAGE, title="dualbr_ros demo", facts=facts)
    print(*map(as_text, main_tables(summary)), f"Open {args.out / PAGE}", sep="\n\n")
