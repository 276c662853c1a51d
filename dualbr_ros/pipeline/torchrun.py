"""Work shared by the processes that `torchrun` starts. Without it there is one, of rank 0."""

import io
import os
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TextIO, TypeVar

import torch
import torch.distributed as dist
from tqdm import tqdm

TIMEOUT = timedelta(days=7)  # a process that is done early waits for the longest recording
LOG_INTERVAL_S = 30

T = TypeVar("T")


@contextmanager
def joined(backend: str = "gloo") -> Iterator[None]:
    """Join the other processes, if there are any."""
    if dist.is_torchelastic_launched():
        dist.init_process_group(backend, timeout=TIMEOUT)
    try:
        yield
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


def place() -> tuple[int, int]:
    """Return this process's rank, and how many there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def own_device(name: str) -> str:
    """Return this process's device. With `auto` or `cuda`, a machine's take its GPUs in turn."""
    if name in ("auto", "cuda") and dist.is_torchelastic_launched() and torch.cuda.is_available():
        return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return name


def from_first(value: T) -> T:
    """Return the first process's value, so that the others need no file system in common."""
    values = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(values)
    return values[0]


def progress(steps: range, title: str, unit: str) -> tqdm:
    """Return a bar that the first process shows. A cluster's log gets it too, but less often."""
    interval_s = 0.1 if sys.stderr.isatty() else LOG_INTERVAL_S
    pace = {"mininterval": interval_s, "maxinterval": 2 * LOG_INTERVAL_S}
    return tqdm(
        steps, title, steps.stop, unit=unit, initial=steps.start, disable=place()[0] > 0, **pace
    )


def share_out(count: int, work: Callable[[int, TextIO], T], text: TextIO | None) -> list[T]:
    """Do `work` for each number below `count`, every process taking its turn.

    Process 0 gets all the results, and in `text` all that the work wrote, in the order of the
    numbers. The others pass None and get nothing.
    """
    rank, ranks = place()
    if text and ranks == 1:
        return [work(number, text) for number in range(count)]
    own = {n: (work(n, out := io.StringIO()), out.getvalue()) for n in range(rank, count, ranks)}
    shares: list[Any] = [{}] * ranks
    dist.gather_object(own, shares if text else None)
    done = [part for _, part in sorted(ChainMap(*shares).items())]
    if text:
        text.writelines(written for _, written in done)
    return [result for result, _ in done]
