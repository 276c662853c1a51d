"""The reconstruction node's account of every image, as `/diagnostics` reports it (REP 107)."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Mapping

from dualbr_ros.imaging.pairing import View
from dualbr_ros.nodes.diagnostics import ERROR, OK, WARN, Status

# What became of a pair. Each pair has exactly one outcome.
RECONSTRUCTED = "reconstructed"
FELL_BACK = "fell back to GS"
BUSY = "dropped: a newer pair came"
BAD = "dropped: bad input"
UNWANTED = "dropped: no subscriber"
UNDELIVERED = "dropped: could not publish"
OUTCOMES = (RECONSTRUCTED, FELL_BACK, BUSY, BAD, UNWANTED, UNDELIVERED)

# The first of these that happened since the last report sets the status.
VERDICTS = (
    (BAD, ERROR, "bad input"),
    (UNDELIVERED, ERROR, "frames could not be published"),
    (FELL_BACK, WARN, "the views disagree, so the frames are the GS image"),
    (BUSY, WARN, "falling behind: the newest pair wins"),
    (UNWANTED, OK, "idle: no output has a subscriber"),
    ("pairs", OK, "running"),
    (RECONSTRUCTED, OK, "running"),
)


class Ledger:
    """Counts since the start, and rates and times since the last report. Any thread may write."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals = Counter(dict.fromkeys(("gs images", "rs images", "pairs", *OUTCOMES), 0))
        self._recent: Counter[str] = Counter()
        self._latencies_s: list[float] = []
        self._solves_s: list[float] = []
        self._problem = ""
        self._since = time.monotonic()
        self._about: dict[str, str] = {}

    def ready(self, **about: str) -> None:
        """Note that warm-up is over, and what does the work."""
        self._about = about

    def count(self, what: str, problem: str = "") -> None:
        with self._lock:
            self._totals[what] += 1
            self._recent[what] += 1
            self._problem = problem or self._problem

    def time(self, *, solve_s: float, latency_s: float) -> None:
        with self._lock:
            self._solves_s.append(solve_s)
            self._latencies_s.append(latency_s)

    def summary(self) -> str:
        """The totals that are not zero, in a line."""
        return ", ".join(f"{count} {what}" for what, count in self._totals.items() if count)

    def report(self, unpaired: Mapping[tuple[View, str], int]) -> Status:
        """The status now. The next one's rates start here."""
        with self._lock:
            now, recent = time.monotonic(), self._recent
            elapsed_s = now - self._since
            values: dict[str, object] = {**self._about, **self._totals}
            values |= {f"unpaired {view}: {why}": count for (view, why), count in unpaired.items()}
            for name, count in (
                ("gs", recent["gs images"]),
                ("rs", recent["rs images"]),
                ("output", recent[RECONSTRUCTED] + recent[FELL_BACK]),
            ):
                values[f"{name} rate (Hz)"] = f"{count / elapsed_s:.1f}"
            if self._latencies_s:
                values["time per pair (ms)"] = f"{statistics.mean(self._solves_s) * 1e3:.1f}"
                values["worst latency (ms)"] = f"{max(self._latencies_s) * 1e3:.1f}"
            level, message = self._verdict()
            self._recent, self._latencies_s, self._solves_s = Counter(), [], []
            self._problem, self._since = "", now
        return Status(level, message, values)

    def _verdict(self) -> tuple[bytes, str]:
        if not self._about:
            return WARN, "warming up"
        for what, level, message in VERDICTS:
            if self._recent[what]:
                return level, f"{message}: {self._problem}" if self._problem else message
        gs, rs = self._recent["gs images"], self._recent["rs images"]
        return WARN, f"no pairs among {gs} GS and {rs} RS images"
