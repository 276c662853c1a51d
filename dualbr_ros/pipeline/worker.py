"""The one worker: it takes inputs off a bounded queue, and ends each in one counted outcome."""

import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from dualbr_ros.errors import InputError, is_middleware_error, is_out_of_memory
from dualbr_ros.pipeline.counts import Counts, Outcome

POLL_S = 0.1  # how soon anything that waits notices the end
WINDOW = 15  # inputs that the load is judged on
LEAST_SAMPLES = 5  # so that a slow first one decides nothing
MARGIN = 0.05  # of the load, either way, so that the stride does not flutter
LEEWAY = 0.1  # input periods; losing one input in ten is better than losing every other
DEPTH = 2  # one slow input then costs latency, and loses nothing


class Input(Protocol):
    @property
    def arrived_s(self) -> float:
        """On the monotonic clock, as stamps may come from another."""


T = TypeVar("T", bound=Input)


class Queue(Generic[T]):
    """The policy by which inputs are worked on or dropped. The newest `depth` of them wait."""

    def __init__(self, depth: int) -> None:
        self.depth, self.dropped = depth, 0  # the worker books those, and starts again from 0
        self._waiting: deque[T] = deque()

    def put(self, item: T) -> None:
        self._waiting.append(item)
        if len(self._waiting) > self.depth:
            self.dropped += 1
            self._waiting.popleft()

    def take(self, now_s: float) -> T | None:
        return self._waiting.popleft() if self._waiting else None

    def spent(self, work_s: float) -> None:
        """Hear how long an input took."""

    def clear(self) -> None:
        self.dropped += len(self._waiting)
        self._waiting.clear()


class Decimator(Queue[T]):
    """A `Queue` that takes every `stride`-th input, so that an overloaded worker's output is even.

    In `lockstep` the sender waits for the worker, so the stride stays 1.
    """

    def __init__(self, lockstep: bool = False) -> None:
        super().__init__(DEPTH)
        self.stride, self._lockstep, self._skipped = 1, lockstep, 0
        self._arrivals_s: deque[float] = deque(maxlen=2 * WINDOW)
        self._works_s: deque[float] = deque(maxlen=WINDOW)

    @property
    def at_ease(self) -> bool:
        """Whether every input is taken, and none waits."""
        return self.stride == 1 and not self._waiting

    def put(self, item: T) -> None:
        self._arrivals_s.append(item.arrived_s)
        self._adapt()
        self._skipped = self._skipped + 1 if self._skipped + 1 < self.stride else 0
        if self._skipped:
            self.dropped += 1
        else:
            super().put(item)

    def spent(self, work_s: float) -> None:
        self._works_s.append(work_s)

    def _adapt(self) -> None:
        span_s = self._arrivals_s[-1] - self._arrivals_s[0]
        if self._lockstep or len(self._works_s) < LEAST_SAMPLES or not span_s:
            return
        # When the work gets easier, the latest few say so long before the window does.
        latest_s = max(list(self._works_s)[-LEAST_SAMPLES:])
        work_s = min(statistics.median(self._works_s), latest_s)
        load = work_s * (len(self._arrivals_s) - 1) / span_s - LEEWAY
        if not (1 - MARGIN) * (self.stride - 1) <= load <= (1 + MARGIN) * self.stride:
            self.stride = max(math.ceil(load), 1)


class Worker(Generic[T]):
    """Works through a queue. One thread calls `run`, and any other may call the rest.

    An `InputError`, a lack of memory or a failure to publish in `process` costs only that input.
    Any other error ends `run`, as nothing can be trusted after it. `finished` hears of each input
    that ends here. `process` returns None for one that it has handed on to a worker with the same
    `counts`.
    """

    def __init__(
        self,
        counts: Counts,
        queue: Queue[T],
        process: Callable[[T], Outcome | None],
        finished: Callable[[T, Outcome], None] = lambda *_: None,
    ) -> None:
        self.counts = counts
        self._queue, self._process, self._finished = queue, process, finished
        self._changed = threading.Condition()  # guards the queue and the next two
        self._current: T | None = None
        self._held = False

    @property
    def busy(self) -> bool:
        """Whether it is working on an input. It waits for one that is just being taken."""
        with self._changed:
            return self._current is not None

    def put(self, item: T) -> None:
        self.counts.add_input()
        self.hand_on(item)

    def hand_on(self, item: T) -> None:
        """Queue an input that has been counted already."""
        with self.changing():
            self._queue.put(item)

    def refuse(self, outcome: Outcome) -> None:
        """Count an input that is not even queued."""
        self.counts.add_input()
        self.counts.add_outcome(outcome)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A block in which the queue may be changed."""
        with self._changed:
            yield
            self._count_dropped(Outcome.BUSY)
            self._changed.notify_all()

    def hold(self, held: bool) -> None:
        """Keep inputs in the queue, or let them go on."""
        with self.changing():
            self._held = held

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            with self._changed:
                self._current = item = None if self._held else self._queue.take(time.monotonic())
                self._count_dropped(Outcome.BUSY)
                if item is None:
                    self._changed.wait(POLL_S)
                    continue
            self._work_on(item)

    def drain(self, timeout_s: float | None = None) -> None:
        """Drop what waits, and see the current input through, or give it up after the timeout."""
        with self._changed:
            self._queue.clear()
            self._count_dropped(Outcome.ENDED)
            if not self._changed.wait_for(lambda: self._current is None, timeout_s):
                self._current = None
                self.counts.add_outcome(Outcome.ENDED)

    def _work_on(self, item: T) -> None:
        started_s = time.monotonic()
        outcome, reason = self._attempt(item)
        now_s = time.monotonic()
        with self.changing():
            if self._current is None:
                return
            self._current = None
            self._queue.spent(now_s - started_s)
            if outcome is None or outcome.gave_output:
                self.counts.add_work(now_s - started_s)
            if outcome is None:
                return
            self.counts.add_outcome(outcome, reason, latency_s=now_s - item.arrived_s)
        self._finished(item, outcome)

    def _attempt(self, item: T) -> tuple[Outcome | None, str]:
        try:
            return self._process(item), ""
        except InputError as error:
            return Outcome.BAD, str(error)
        except Exception as error:
            if is_middleware_error(error):
                return Outcome.UNDELIVERED, str(error)
            if not is_out_of_memory(error):
                raise
            return Outcome.NO_MEMORY, "out of memory"

    def _count_dropped(self, outcome: Outcome) -> None:
        dropped, self._queue.dropped = self._queue.dropped, 0
        for _ in range(dropped):
            self.counts.add_outcome(outcome)
