"""`dualbr demo`: the whole graph on a simulated rig, and a page that shows the result."""

import argparse
from pathlib import Path

from dualbr_ros.cli import options
from dualbr_ros.cli.run import require_ros
from dualbr_ros.evaluate.report.tables import as_text
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.output import written_folder
from dualbr_ros.simulate import Simulator

MAX_PAIRS = 300  # all of their frames are kept until the graph has ended


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default="out/demo", metavar="DIR", help="default: out/demo")
    add("--size", type=options.size, default=(400, 300), metavar="WxH", help="default: 400x300")
    count = options.whole_number_between(1, MAX_PAIRS)
    add("--pairs", type=count, default=80, metavar="N", help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    require_ros()
    from dualbr_ros.harness.demo import PAGE, SCENARIO, run_demo, write_demo

    with written_folder(args.out, "demo", overwrite=True) as draft:
        print("Starting the nodes. A first run may have to compile the solver and the simulator.")
        simulator = Simulator(Rig.load("sim"), SCENARIO, size=args.size)
        summary = write_demo(draft, simulator, run_demo(simulator, args.pairs))
    print(as_text(summary), f"Open {args.out / PAGE}", sep="\n\n")
