"""The images that wait for a companion, and for the other messages that share their stamps."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dualbr_ros.pipeline.worker import Queue

MAX_INCOMPLETE = 64  # images that wait for other messages: three seconds at 20 Hz
OVERTAKEN_S = 0.05  # by which `done` may come before the message that was sent ahead of it
MAX_EARLY = 4  # messages of one topic that wait for their image


@dataclass
class Entry:
    """An image, and by topic the message with its stamp, or None if that will not come."""

    stamp_ns: int
    image: Any
    arrived_s: float
    synced: dict[str, Any] = field(default_factory=dict)


@dataclass
class _SyncedTopic:
    """What a synced topic has sent lately."""

    timeout_s: float
    early: deque[tuple[int, Any]] = field(default_factory=lambda: deque(maxlen=MAX_EARLY))
    done: deque[tuple[int, float]] = field(default_factory=lambda: deque(maxlen=MAX_INCOMPLETE))
    stepped_back: bool = False  # since the last image

    def has_passed(self, stamp_ns: int) -> bool:
        return any(ns >= stamp_ns for ns, _ in self.early)

    def was_given_up(self, stamp_ns: int, now_s: float) -> bool:
        """Whether its publisher has said that it is done with this stamp, long enough ago."""
        return any(ns >= stamp_ns and now_s >= said_s + OVERTAKEN_S for ns, said_s in self.done)

    def forget(self) -> None:
        self.early.clear()
        self.done.clear()


class Backlog(Queue[Entry]):
    """A `Queue` that keeps the newest `depth` complete images, in order.

    An image is complete once each topic in `timeout_s` has sent its message or a later one, is
    not `expected` to send any, or has been waited for that long.
    """

    def __init__(
        self, depth: int, timeout_s: Mapping[str, float], expected: Callable[[str], bool]
    ) -> None:
        super().__init__(depth)
        self._expected = expected
        self._incomplete: deque[Entry] = deque()
        self._last_ns: int | None = None
        self.configure(depth, timeout_s)

    def configure(self, depth: int, timeout_s: Mapping[str, float]) -> None:
        self.depth = depth
        self._topics = {name: _SyncedTopic(seconds) for name, seconds in timeout_s.items()}

    def put(self, entry: Entry) -> None:
        stepped_back = self._last_ns is not None and entry.stamp_ns < self._last_ns
        self._last_ns = entry.stamp_ns
        for name, topic in self._topics.items():
            if stepped_back and not topic.stepped_back:
                topic.forget()
            topic.stepped_back = False
            if topic.has_passed(entry.stamp_ns):
                entry.synced[name] = dict(topic.early).get(entry.stamp_ns)
        self._incomplete.append(entry)
        self._settle(entry.arrived_s)

    def add_synced(self, name: str, stamp_ns: int, message: Any, now_s: float) -> None:
        """Note a message. One that is None says that its publisher is done with this stamp."""
        topic = self._topics[name]
        if message is None:
            if topic.done and stamp_ns < topic.done[-1][0]:
                topic.done.clear()
            topic.done.append((stamp_ns, now_s))
            return
        if topic.early and stamp_ns < topic.early[-1][0]:
            topic.forget()
            topic.stepped_back = True
        topic.early.append((stamp_ns, message))
        for entry in (*self._waiting, *self._incomplete):
            if entry.stamp_ns == stamp_ns:
                entry.synced[name] = message
            elif entry.stamp_ns <= stamp_ns:
                entry.synced.setdefault(name, None)
        self._settle(now_s)

    def take(self, now_s: float) -> Entry | None:
        self._settle(now_s)
        return super().take(now_s)

    def clear(self) -> None:
        self._waiting += self._incomplete
        self._incomplete.clear()
        super().clear()

    def _settle(self, now_s: float) -> None:
        waiting = self._incomplete
        while waiting and (len(waiting) > MAX_INCOMPLETE or self._is_complete(waiting[0], now_s)):
            super().put(waiting.popleft())

    def _is_complete(self, entry: Entry, now_s: float) -> bool:
        return all(
            name in entry.synced
            or now_s - entry.arrived_s >= topic.timeout_s
            or topic.was_given_up(entry.stamp_ns, now_s)
            or not self._expected(name)
            for name, topic in self._topics.items()
        )
