"""`dualbr run`: the launch file's processes, on a machine that has no `ros2 launch`."""

import argparse
import importlib.util
import json
import os
import posixpath
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dualbr_ros import graph
from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig

POLL_S = 0.05
PATIENCE_S = 10.0  # for a node to end after Ctrl-C, before it is killed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("arguments", nargs="*", metavar="name:=value", help="launch arguments")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "launch arguments:\n" + "\n".join(
        f"  {name:<14}{argument.description}" + f" [{argument.default}]" * bool(argument.default)
        for name, argument in graph.ARGUMENTS.items()
    )


def run(args: argparse.Namespace) -> int:
    given = {}
    for text in args.arguments:
        name, separator, value = text.partition(":=")
        if not separator:
            raise InputError(f"{text} should have the form name:=value")
        given[name] = value
    processes = graph.describe(given)
    Rig.load(processes[0].parameters["rig"])  # one line now, not one from each node later
    require_ros()
    return supervise(processes)


def require_ros() -> None:
    """Refuse to go on without rclpy."""
    if not importlib.util.find_spec("rclpy"):
        raise InputError('there is no rclpy: source ROS 2, or without one, pip install ".[ros]"')


def supervise(processes: list[graph.Process]) -> int:
    """Run the graph until a signal comes or a process ends for good, and return an exit status."""
    signals = []
    handlers = {
        number: signal.signal(number, lambda number, _: signals.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    with tempfile.TemporaryDirectory(prefix="dualbr-run-") as folder:
        children = [_Child(process, Path(folder)) for process in processes]
        try:
            while not signals and all(child.keep_running() for child in children):
                time.sleep(POLL_S)
        finally:
            for child in children:
                child.interrupt()
            statuses = [child.wait() for child in children]
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return max(statuses)


class _Child:
    """A node's process, started with the arguments that `launch_ros` would give it."""

    def __init__(self, process: graph.Process, folder: Path) -> None:
        self._process = process
        full_name = posixpath.join(process.namespace, process.name)
        overrides = folder / f"{process.name}.yaml"
        content = {full_name: {"ros__parameters": process.parameters}}
        overrides.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
        renames = [("__node", process.name), ("__ns", process.namespace), *process.remappings]
        self._command = [
            *(sys.executable, "-m", "dualbr_ros.nodes", process.kind, "--ros-args"),
            *("--log-level", process.log_level),
            *("--params-file", process.params_file, "--params-file", str(overrides)),
            *(word for old, new in renames for word in ("-r", f"{old}:={new}")),
        ]
        self._running: subprocess.Popen[bytes] | None = None
        self._start_at = time.monotonic()

    def keep_running(self) -> bool:
        """Start the process when that is due. False once it has ended for good."""
        if self._running is None:
            if time.monotonic() >= self._start_at:
                environment = os.environ | self._process.environment
                self._running = subprocess.Popen(self._command, env=environment)
        elif (status := self._running.poll()) is not None:
            if not self._process.respawn:
                return False
            self._say(f"ended with status {status}, and starts again")
            self._running, self._start_at = None, time.monotonic() + graph.RESPAWN_DELAY_S
        return True

    def interrupt(self) -> None:
        # Not SIGINT, which Python turns into a traceback until the node has set its handler.
        if self._running:
            self._running.terminate()

    def wait(self) -> int:
        """Wait for the process to end, and return its status as a shell would."""
        if self._running is None:
            return 0
        try:
            status = self._running.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._running.kill()
            status = self._running.wait()
        if -status in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            return 0
        if status < 0:
            self._say(f"was ended by {signal.Signals(-status).name}")
            return 128 - status
        return status

    def _say(self, message: str) -> None:
        print(f"dualbr run: {self._process.name} {message}", file=sys.stderr)
