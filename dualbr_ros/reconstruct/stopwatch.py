"""Time per stage, for the benchmark. It costs nothing while no one is measuring."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_totals: ContextVar[dict[str, float] | None] = ContextVar("totals", default=None)


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    """Yield the seconds that this thread spends in each stage, in the order first met."""
    totals: dict[str, float] = defaultdict(float)
    token = _totals.set(totals)
    try:
        yield totals
    finally:
        _totals.reset(token)


def running() -> bool:
    """Whether this thread's stages are being timed."""
    return _totals.get() is not None


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Count a block towards a stage. That includes any stage within it."""
    if (totals := _totals.get()) is None:
        yield
        return
    token, start = _totals.set(defaultdict(float)), _now()
    try:
        yield
    finally:
        _totals.reset(token)
    totals[stage] += _now() - start


def _now() -> float:
    if torch.cuda.is_initialized():  # waiting for the whole GPU would spoil another's capture
        torch.cuda.current_stream().synchronize()
    return time.perf_counter()
