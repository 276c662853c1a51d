"""Sharing recordings out over the processes that `torchrun` starts, on one machine or several."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO, TypeVar

import torch
import torch.distributed as dist

PATIENCE = timedelta(days=7)  # one that is done early waits for the longest recording
CHUNK_CHARACTERS = 1 << 20

T = TypeVar("T")


def rank() -> int:
    """This process's number. Number 0 writes the output."""
    return int(os.environ.get("RANK", 0)) if dist.is_torchelastic_launched() else 0


def own_device(name: str) -> str:
    """With `auto` or `cuda`, the processes of one machine take its GPUs in turn."""
    if name in ("auto", "cuda") and dist.is_torchelastic_launched() and torch.cuda.is_available():
        return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return name


def share_out(count: int, work: Callable[[int, TextIO], T], text: TextIO | None) -> list[T]:
    """Do `work` for each number below `count`, every process taking its turn.

    Process 0 gets all the results, and in `text` all that the work wrote, in the order of the
    numbers. The others pass None and get nothing. No file system has to be shared.
    """
    with _group() as size, TemporaryDirectory(prefix="dualbr-") as folder:
        own: dict[int, T] = {}
        for number in range(rank(), count, size):
            with _open(folder, number, "w") as spool:
                own[number] = work(number, spool)

        def parts(number: int) -> Iterator[Any]:
            yield own.pop(number)
            with _open(folder, number, "r") as spool:
                yield from iter(lambda: spool.read(CHUNK_CHARACTERS), "")

        if text is None:
            for number in list(own):
                _send(parts(number))
            return []
        results = []
        for number in range(count):
            stream = parts(number) if number in own else _receive(number % size)
            results.append(next(stream))
            text.writelines(stream)
        return results


@contextmanager
def _group() -> Iterator[int]:
    """Join the other processes, if there are any, and yield how many there are in all."""
    if not dist.is_torchelastic_launched():
        yield 1
        return
    dist.init_process_group("gloo", timeout=PATIENCE)
    try:
        yield dist.get_world_size()
        dist.barrier()
    finally:
        dist.destroy_process_group()


def _open(folder: str, number: int, mode: str) -> Any:
    return Path(folder, str(number)).open(mode, encoding="utf-8", newline="")


def _send(parts: Iterator[Any]) -> None:
    for part in parts:
        dist.send_object_list([part], dst=0)
    dist.send_object_list([None], dst=0)


def _receive(source: int) -> Iterator[Any]:
    while True:
        box = [None]
        dist.recv_object_list(box, src=source)
        if box[0] is None:
            return
        yield box[0]
