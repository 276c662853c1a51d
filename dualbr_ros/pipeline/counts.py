"""The reconstruction node's account of every pair."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator

from dualbr_ros.pipeline.troubles import ERROR, WARN, Trouble

# What became of a pair. Each pair has exactly one outcome.
RECONSTRUCTED = "reconstructed"
FELL_BACK = "fell back to GS"
BUSY = "dropped: a newer pair came"
PAUSED = "dropped: paused"
UNWANTED = "dropped: no subscriber"
BAD = "dropped: bad input"
NO_MEMORY = "dropped: out of memory"
UNDELIVERED = "dropped: could not publish"
ENDED = "dropped: the node ended"
OUTCOMES = (RECONSTRUCTED, FELL_BACK, BUSY, PAUSED, UNWANTED, BAD, NO_MEMORY, UNDELIVERED, ENDED)

# The outcomes that a user should hear of. Each text takes the latest detail.
TROUBLES = {
    BAD: (ERROR, "dropped a pair: {}"),
    NO_MEMORY: (ERROR, "out of memory for {}: ask for fewer frames, or use smaller images"),
    UNDELIVERED: (ERROR, "could not publish ({}): give DDS more room, or ask for fewer frames"),
    FELL_BACK: (
        WARN,
        "no motion explains both views, so the frames fall back to the GS image: uncover the "
        "lenses, check the trigger, and fit the rig's timing with dualbr calibrate",
    ),
    BUSY: (
        WARN,
        "falling behind at {} a pair, so only the newest is taken: use preset realtime, fewer "
        "frames, smaller images or a GPU",
    ),
}


class PairCounts:
    """Counts since the start, and rates and times since the last report. Any thread may write."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals = Counter(dict.fromkeys(("pairs", *OUTCOMES), 0))
        self._recent: Counter[str] = Counter()
        self._details: dict[str, str] = {}
        self._latencies_s: list[float] = []
        self._works_s: list[float] = []
        self._since = time.monotonic()

    def count(self, what: str, detail: str = "") -> None:
        with self._lock:
            self._totals[what] += 1
            self._recent[what] += 1
            if detail:
                self._details[what] = detail

    def time(self, *, work_s: float, latency_s: float) -> None:
        """Note the time until a pair was published, from its start and from its arrival."""
        with self._lock:
            self._works_s.append(work_s)
            self._latencies_s.append(latency_s)
            self._details[BUSY] = f"{work_s * 1e3:.0f} ms"

    def close(self) -> None:
        """Count the pairs that still wait or are being worked on, as none of them will finish."""
        with self._lock:
            self._totals[ENDED] += self._totals["pairs"] - sum(
                map(self._totals.__getitem__, OUTCOMES)
            )

    def summary(self) -> str:
        """The totals that are not zero, in a line."""
        return ", ".join(f"{count} {what}" for what, count in self._totals.items() if count)

    def report(self) -> tuple[dict[str, object], list[Trouble]]:
        """The figures now, and what went wrong lately. The next report's rates start here."""
        with self._lock:
            now = time.monotonic()
            published = self._recent[RECONSTRUCTED] + self._recent[FELL_BACK]
            values: dict[str, object] = {**self._totals}
            values["output rate (Hz)"] = f"{published / (now - self._since):.1f}"
            if self._works_s:
                values["time per pair (ms)"] = f"{statistics.mean(self._works_s) * 1e3:.1f}"
                values["worst latency (ms)"] = f"{max(self._latencies_s) * 1e3:.1f}"
            troubles = list(self._troubles())
            self._recent, self._latencies_s, self._works_s, self._since = Counter(), [], [], now
        return values, troubles

    def _troubles(self) -> Iterator[Trouble]:
        for outcome, (level, text) in TROUBLES.items():
            if self._recent[outcome]:
                yield Trouble(outcome, level, text.format(self._details.get(outcome, "over 1 s")))
