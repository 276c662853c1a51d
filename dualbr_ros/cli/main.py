"""Choose a subcommand, run it, and turn bad input into one line."""

import argparse
import importlib
import sys

from dualbr_ros.errors import BAD_INPUT, InputError

# Each is a module here with `configure(parser)` and `run(args)`. Only the chosen one is imported.
COMMANDS = {
    "demo": "run the live graph on a simulated rig, and write a page with the result",
    "run": "run the live graph, with the launch file's arguments",
    "reconstruct": "turn a recording into sharp frames",
    "calibrate": "fit a rig file to ordinary moving footage",
    "kalibr": "take a rig's lenses, mounting and line delay from a Kalibr camchain",
    "evaluate": "measure the quality of the frames from recordings, and write a report",
    "simulate": "write a bag or a data set, with truth",
    "perceive": "find a recording's trajectory, depth, masks and dense cloud",
    "slam": "find a camera's trajectory from its frames",
    "train": "train the network from a recipe",
    "bench": "measure quality, speed and memory",
    "soak": "overload the live graph for a long time, and check that it lasts",
}
INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    """Run `dualbr`, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="dualbr", description="Sharp frames from a global and a rolling shutter."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            command = importlib.import_module(f"dualbr_ros.cli.{name}")
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    args = parser.parse_args(argv)
    try:
        return args.run(args) or 0
    except (InputError, OSError) as error:
        print(f"dualbr {args.command}: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
