"""The images that wait for a companion, and for the other messages that share their stamps."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

MAX_INCOMPLETE = 64  # images that wait for other messages: three seconds at 20 Hz
MAX_EARLY = 4  # messages of one topic that wait for their image


@dataclass
class Entry:
    """An image, and by topic the message with its stamp, or None if that will not come."""

    stamp_ns: int
    image: Any
    arrived_s: float
    synced: dict[str, Any] = field(default_factory=dict)


class Backlog:
    """Keeps the newest `depth` complete images, in order. Use it under one lock.

    An image is complete once each topic in `timeout_s` has sent its message or a later one, is
    not `expected` to send any, or has been waited for that long.
    """

    def __init__(
        self, depth: int, timeout_s: Mapping[str, float], expected: Callable[[str], bool]
    ) -> None:
        self.dropped = 0
        self._depth, self._timeout_s, self._expected = depth, timeout_s, expected
        self._incomplete: deque[Entry] = deque()
        self._complete: deque[Entry] = deque()
        self._early: dict[str, deque[tuple[int, Any]]] = {
            topic: deque(maxlen=MAX_EARLY) for topic in timeout_s
        }

    def add_image(self, stamp_ns: int, image: Any, now_s: float) -> None:
        entry = Entry(stamp_ns, image, now_s)
        for topic, early in self._early.items():
            if stamp_ns in (messages := dict(early)):
                entry.synced[topic] = messages[stamp_ns]
        self._incomplete.append(entry)
        self._settle(now_s)

    def add_synced(self, topic: str, stamp_ns: int, message: Any, now_s: float) -> None:
        """Note a message. One that is None says that none will come for this stamp."""
        if message is not None or stamp_ns not in dict(self._early[topic]):
            self._early[topic].append((stamp_ns, message))
        for entry in (*self._complete, *self._incomplete):
            if entry.stamp_ns == stamp_ns and message is not None:
                entry.synced[topic] = message
            elif entry.stamp_ns <= stamp_ns:
                entry.synced.setdefault(topic, None)
        self._settle(now_s)

    def take(self, now_s: float) -> Entry | None:
        """The oldest complete image that is still kept."""
        self._settle(now_s)
        return self._complete.popleft() if self._complete else None

    def _settle(self, now_s: float) -> None:
        waiting = self._incomplete
        while waiting and (len(waiting) > MAX_INCOMPLETE or self._is_complete(waiting[0], now_s)):
            self._complete.append(waiting.popleft())
        while len(self._complete) > self._depth:
            self._complete.popleft()
            self.dropped += 1

    def _is_complete(self, entry: Entry, now_s: float) -> bool:
        return all(
            topic in entry.synced
            or now_s - entry.arrived_s >= timeout_s
            or not self._expected(topic)
            for topic, timeout_s in self._timeout_s.items()
        )
