"""What a `Stream` gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Origin = Literal["exposure", "between", "fallback"]

BATCH = 9  # frames drawn in one call, which bounds memory however many are due


@dataclass(frozen=True, eq=False)
class Frame:
    image: np.ndarray  # uint8, shaped like the reconstructor's frames
    stamp_ns: int
    origin: Origin


@dataclass(frozen=True)
class Run:
    """Consecutive frames that are made in one way."""

    times_ns: Sequence[int]
    origin: Origin
    render: Callable[[Sequence[int]], np.ndarray]


class Frames(Sequence[Frame]):
    """Frames in order, drawn each time that they are read, on the thread that reads them."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs

    def __len__(self) -> int:
        return sum(len(run.times_ns) for run in self._runs)

    def __iter__(self) -> Iterator[Frame]:
        for run in self._runs:
            for start in range(0, len(run.times_ns), BATCH):
                times_ns = run.times_ns[start : start + BATCH]
                for image, stamp_ns in zip(run.render(times_ns), times_ns, strict=True):
                    yield Frame(image, stamp_ns, run.origin)

    def __getitem__(self, index: Any) -> Any:
        singles = [Run([ns], run.origin, run.render) for run in self._runs for ns in run.times_ns]
        if isinstance(index, slice):
            return Frames(singles[index])
        return next(iter(Frames([singles[index]])))
