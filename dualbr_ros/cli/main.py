"""Choose a subcommand, run it, and turn bad input into one line."""

import argparse
import importlib
import signal
import sys
from typing import NoReturn

from dualbr_ros.errors import BAD_INPUT, InputError, is_out_of_memory, on_command_line

# Each is a module here with `configure(parser)` and `run(args)`. Only the chosen one is imported.
COMMANDS = {
    "demo": "run the live graph on a simulated rig, and write a page with the result",
    "run": "run the live graph, with the launch file's arguments",
    "reconstruct": "turn a recording into sharp frames",
    "calibrate": "fit a rig file to ordinary moving footage",
    "kalibr": "take a rig's lenses, mounting, line delay and IMU from a Kalibr camchain",
    "evaluate": "measure the quality of the frames from recordings, and write a report",
    "simulate": "write a bag or a data set, with truth",
    "perceive": "find a recording's trajectory, depth, masks and dense cloud",
    "slam": "find a camera's trajectory from its frames",
    "train": "train the network from a recipe",
    "bench": "measure quality, speed and memory",
    "soak": "overload the live graph for a long time, and check that it lasts",
}
SIGNALLED = 128  # plus the signal's number, as a shell reports it


def main(argv: list[str] | None = None) -> int:
    """Run `dualbr`, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    flags = on_command_line.set(True)
    # End by an exception, as for Ctrl-C, so that no partial output stays. `nohup` still holds.
    ending = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in ending:
        signal.signal(number, lambda number, _: sys.exit(SIGNALLED + number))
    try:
        args = _parser(argv).parse_args(argv)
        return args.run(args) or 0
    except (InputError, OSError) as error:
        cause = str(error)
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        cause = "out of memory: use smaller images, fewer frames, or a machine or GPU with more"
    finally:
        on_command_line.reset(flags)
        for number in ending:
            signal.signal(number, signal.SIG_DFL)
    print(" ".join(["dualbr", *argv[:1]]) + f": {cause}", file=sys.stderr)
    return BAD_INPUT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}: see --help")


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="dualbr", description="Sharp frames from a global and a rolling shutter.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            command = importlib.import_module(f"dualbr_ros.cli.{name}")
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    return parser
