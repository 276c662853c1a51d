"""Starting, restarting and ending the graph's processes, as `ros2 launch` would."""

import ctypes
import json
import math
import os
import posixpath
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from dualbr_ros.errors import BAD_INPUT
from dualbr_ros.graph.processes import PACKAGE, RESPAWN_DELAY_S, Process, Restarts, package_prefix

POLL_S = 0.05
TIMEOUT_S = 10.0  # for a node to end after Ctrl-C, before it is killed
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PR_SET_PDEATHSIG = 1
# For a child to call: the kernel then ends it with its parent, even if that is killed.
_end_with_parent = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGTERM)


class Supervisor(ExitStack):
    """A context manager for the main thread. Call `keep_running` often; leaving ends the graph."""

    def __init__(self, processes: Iterable[Process]) -> None:
        super().__init__()
        self.interrupted = False  # whether a signal has asked for the end
        self.status = 0  # once the graph has ended, the worst exit status of an essential process
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="dualbr-run-"))
        self._children = [_Child(process, Path(folder)) for process in processes]
        for number in ENDING_SIGNALS:
            self.callback(signal.signal, number, signal.signal(number, self._on_signal))
        self.callback(self.end, partial(time.sleep, POLL_S))

    def keep_running(self) -> bool:
        """Start what is due. False after a signal, or once an essential process is gone."""
        return not self.interrupted and all(child.keep_running() for child in self._children)

    def end(self, wait: Callable[[], None]) -> None:
        """End the graph, and call `wait` for as long as that takes."""
        children, self._children = self._children, []
        running = [child.running for child in children if child.running]
        for each in running:
            each.terminate()  # SIGINT would give a traceback until the node has set its handler
        deadline_s = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline_s and any(each.poll() is None for each in running):
            wait()
        self.status = max([self.status, *(child.finish() for child in children)])

    @property
    def pids(self) -> dict[str, int]:
        """By node name, the processes that run now."""
        return {child.name: child.running.pid for child in self._children if child.running}

    def _on_signal(self, *_: object) -> None:
        self.interrupted = True


class _Child:
    """A node's process, started with the arguments that `launch_ros` would give it."""

    def __init__(self, process: Process, folder: Path) -> None:
        self.name = process.name
        self.running: subprocess.Popen[bytes] | None = None
        self._process, self._restarts = process, Restarts(process)
        self._start_at = self._started_s = time.monotonic()
        overrides = folder / f"{process.name}.yaml"
        namespace = posixpath.join("/", process.namespace)
        full_name = posixpath.join(namespace, process.name)
        content = {full_name: {"ros__parameters": process.parameters}}
        overrides.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
        renames = [("__node", process.name), ("__ns", namespace), *process.remappings]
        files = *process.default_files, *process.params_files, str(overrides)
        self._command = [
            *(*_program(process), *process.arguments),
            *("--ros-args", "--log-level", process.log_level),
            *(word for file in files for word in ("--params-file", file)),
            *(word for old, new in renames for word in ("-r", f"{old}:={new}")),
        ]

    def keep_running(self) -> bool:
        """Start the process when that is due. False once the graph cannot go on without it."""
        process = self._process
        if self.running is None:
            if time.monotonic() >= self._start_at:
                self._started_s = time.monotonic()
                env = os.environ | process.environment
                self.running = subprocess.Popen(self._command, env=env, preexec_fn=_end_with_parent)
        elif (status := self.running.poll()) is not None:
            again, line = self._restarts.after(status, time.monotonic() - self._started_s)
            # An essential node that ends on purpose has said all that there is to say.
            if not process.essential or (status != BAD_INPUT and (status or process.respawn)):
                print(f"dualbr: {line}", file=sys.stderr)
            if process.essential and not again:
                return False
            self.running = None
            self._start_at = time.monotonic() + (RESPAWN_DELAY_S if again else math.inf)
        return True

    def finish(self) -> int:
        """Kill the process if it still runs. Returns its status as a shell would, if it matters."""
        if self.running is None:
            return 0
        self.running.kill()
        status = self.running.wait()
        status = 0 if -status in ENDING_SIGNALS else 128 - status if status < 0 else status
        return (status or int(self._restarts.failed)) if self._process.essential else 0


def _program(process: Process) -> list[str]:
    """Our own nodes run under this Python, wherever pip or colcon has put their executables."""
    if process.package == PACKAGE:
        return [sys.executable, "-m", "dualbr_ros.nodes", process.executable.removesuffix("_node")]
    return [str(package_prefix(process.package) / "lib" / process.package / process.executable)]
