"""The processes that `torchrun` starts. Without it there is one, and it has rank 0."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from tqdm import tqdm

from dualbr_ros.errors import InputError

LOG_INTERVAL_S = 30

T = TypeVar("T")


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes, and yield this one's device: on CUDA, each takes its own GPU."""
    if not dist.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        wanted, gpus = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        if wanted > gpus:
            raise InputError(f"{wanted} processes need a GPU each, and this machine has {gpus}")
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def from_first(value: T) -> T:
    """The first process's value, so that the others need no file system in common with it."""
    values = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(values)
    return values[0]


def summed(values: Tensor) -> Tensor:
    """The sum over all processes."""
    if dist.is_initialized():
        dist.all_reduce(values)
    return values


def progress(title: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar that the first process shows. A cluster's log file gets it too, but less often."""
    interval_s = 0.1 if sys.stderr.isatty() else LOG_INTERVAL_S
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        initial=done,
        mininterval=interval_s,
        maxinterval=2 * LOG_INTERVAL_S,
        disable=place()[0] > 0,
    )
