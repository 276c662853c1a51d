"""`dualbr run`: the launch file's processes, on a machine that has no `ros2 launch`."""

import argparse
import importlib.util
import time

from dualbr_ros.errors import InputError
from dualbr_ros.graph.arguments import ARGUMENTS
from dualbr_ros.graph.processes import describe
from dualbr_ros.harness.supervisor import POLL_S, Supervisor
from dualbr_ros.imaging.rig import Rig


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("arguments", nargs="*", metavar="name:=value", help="launch arguments")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "launch arguments:\n" + "\n".join(
        f"  {name:<18}{argument.description}" + f" [{argument.default}]" * bool(argument.default)
        for name, argument in ARGUMENTS.items()
    )


def run(args: argparse.Namespace) -> int:
    processes = describe(launch_arguments(args))
    if rig := processes[0].parameters.get("rig"):
        Rig.load(rig)  # one line now, not one from each node later
    require_ros()
    with Supervisor(processes) as supervisor:
        while supervisor.keep_running():
            time.sleep(POLL_S)
    return supervisor.status


def launch_arguments(args: argparse.Namespace) -> dict[str, str]:
    """Return the launch arguments on the command line, by name."""
    given = {}
    for text in args.arguments:
        name, separator, value = text.partition(":=")
        if not separator:
            raise InputError(f"{text} should have the form name:=value")
        given[name] = value
    return given


def require_ros() -> None:
    """Refuse to go on without rclpy."""
    if not importlib.util.find_spec("rclpy"):
        raise InputError("there is no rclpy: source ROS 2, or without one, install dualbr_ros[ros]")
