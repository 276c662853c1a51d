"""A simulated drive that loops. Rendering is slower than the camera, so it is done only once.

Run as a program, this renders for the `Lap` that started it.
"""

import hashlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from dualbr_ros import simulate
from dualbr_ros.compiled import cache_folder
from dualbr_ros.errors import InputError
from dualbr_ros.nodes.player.drive import Drive
from dualbr_ros.pipeline import priority
from dualbr_ros.pipeline.worker import POLL_S
from dualbr_ros.recordings.recording import Pair

MAX_KEPT_BYTES = 1 << 32
STORED_BYTES = range(1 << 27, 1 << 30)  # less is quick to render, and more is too much of a disk


class Lap:
    """A drive's pairs, which `fill` reads from the cache or has another process render.

    With `growing`, each pass plays what is there by then, and so keeps the camera's rate from the
    start. Otherwise it waits for each pair.
    """

    def __init__(self, drive: Drive, stopping: threading.Event, growing: bool) -> None:
        width, height = drive.route.size
        self._drive, self._stopping, self._growing = drive, stopping, growing
        self._shape, self._pair_bytes = (2, height, width, 3), 2 * height * width * 3
        if drive.count * self._pair_bytes > MAX_KEPT_BYTES:
            raise InputError(
                f"{drive.count} pairs of {width}×{height} are more than the "
                f"{MAX_KEPT_BYTES >> 30} GiB that a loop may keep: ask for fewer pairs"
            )
        self.pairs: list[Pair] = []
        self._renderer: subprocess.Popen[bytes] | None = None

    def __iter__(self) -> Iterator[Pair]:
        for index in range(self._drive.count):
            if (self._growing and index == len(self.pairs)) or not self.wait_for(index + 1):
                return
            yield self.pairs[index]

    def wait_for(self, pairs: int) -> bool:
        """False if the node is ending."""
        while len(self.pairs) < min(pairs, self._drive.count):
            if self._stopping.wait(POLL_S):
                return False
        return True

    def fill(self) -> None:
        store = self._store()
        with suppress(OSError), open(store, "rb") as stored:
            for _ in self._read(stored):
                pass
        if len(self.pairs) == self._drive.count or self._stopping.is_set():
            return
        # An interrupt is for us, and we end the renderer. It inherits this thread's mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe) as self._renderer:
            assert self._renderer.stdin
            assert self._renderer.stdout
            with self._renderer.stdin as orders:
                pickle.dump((self._drive.route, len(self.pairs), self._drive.count), orders)
            for data in self._read(self._renderer.stdout):
                with suppress(OSError):
                    _write_on(store, data, (len(self.pairs) - 1) * self._pair_bytes)
            self._renderer.kill()
        if len(self.pairs) < self._drive.count and not self._stopping.wait(POLL_S):
            raise RuntimeError("the simulator has ended before its lap")

    def close(self) -> None:
        if self._renderer:
            self._renderer.kill()
            self._renderer.wait()

    def _read(self, file: IO[bytes]) -> Iterator[bytes]:
        while len(self.pairs) < self._drive.count and not self._stopping.is_set():
            if len(data := file.read(self._pair_bytes)) < self._pair_bytes:
                return
            gs, rs = np.frombuffer(data, np.uint8).reshape(self._shape)
            self.pairs.append(self._drive.pair(len(self.pairs), gs, rs))
            yield data

    def _store(self) -> Path:
        """The file of this route's raw pairs. It takes the place of any other route's."""
        if (
            not (folder := cache_folder())
            or self._drive.count * self._pair_bytes not in STORED_BYTES
        ):
            return Path(os.devnull)
        sources = sorted(Path(simulate.__file__).parent.glob("*.py"))
        content = b"".join([repr(self._drive.route).encode(), *map(Path.read_bytes, sources)])
        store = folder / f"lap-{hashlib.sha256(content).hexdigest()[:16]}.raw"
        for other in set(folder.glob("lap-*.raw")) - {store}:
            other.unlink(missing_ok=True)
        return store


def _write_on(path: Path, data: bytes, offset: int) -> None:
    """Write at an offset, unless that leaves a hole. Two players write the same bytes."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        if os.fstat(file.fileno()).st_size >= offset:
            file.seek(offset)
            file.write(data)


def _render() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # to end quietly with the player
    priority.yield_the_cores(priority.SIMULATOR)
    route, first, count = pickle.load(sys.stdin.buffer)
    simulator = route.simulator()
    for index in range(first, count):
        sys.stdout.buffer.write(np.stack([simulator.gs(index), simulator.rs(index)]).data)


if __name__ == "__main__":
    _render()
