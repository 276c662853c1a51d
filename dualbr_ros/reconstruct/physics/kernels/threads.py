"""How the CPU's threads are shared between torch and our loops."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

LEAST_SHARE = 20_000  # samples that are worth waking another thread for

_limits: list[int] = []  # torch's own, once for each thread in which it is held back


@contextmanager
def serial_torch() -> Iterator[None]:
    """Keep torch on the calling thread, and leave the others to our loops.

    It would wake them for a few thousand numbers, and on shared cores that costs milliseconds.
    """
    _limits.append(limit := max([torch.get_num_threads(), *_limits]))
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(limit)
        _limits.remove(limit)


def threads_for(samples: int) -> int:
    """How many threads this much work takes, within torch's limit. Numba's next loop uses them."""
    own, most = torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    threads = max(min(max([own, *_limits]), most, samples // LEAST_SHARE), 1)
    numba.set_num_threads(threads)
    if torch.get_num_threads() != own:  # starting Numba's pool resets OpenMP's count
        torch.set_num_threads(own)
    return threads
