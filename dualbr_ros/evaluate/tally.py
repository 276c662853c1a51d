"""Running summaries whose size does not depend on the length of a recording."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

MAX_TIMELINE_POINTS = 240  # about what a plot has room for

Key = tuple[str, ...]  # a path into metrics.json, such as ("physics", "subsets", "3", "psnr")


class Means:
    """The mean of every figure that has been added."""

    def __init__(self, parts: Iterable[Means] = ()) -> None:
        """Start from nothing, or from all that went into `parts`."""
        self._totals: dict[Key, tuple[float, int]] = {}
        for part in parts:
            for key, (total, count) in part._totals.items():
                self._include(key, total, count)

    def add(self, under: Key, figures: Mapping[Key, float]) -> None:
        """Count one more value of each figure, with `under` in front of its key."""
        for key, value in figures.items():
            self._include(under + key, value, 1)

    def nested(self) -> dict[str, Any]:
        """The means, with one level of dictionaries for each part of a key."""
        tree: dict[str, Any] = {}
        for (*path, name), (total, count) in self._totals.items():
            branch = tree
            for part in path:
                branch = branch.setdefault(part, {})
            branch[name] = total / count
        return tree

    def _include(self, key: Key, total: float, count: int) -> None:
        so_far, counted = self._totals.get(key, (0.0, 0))
        self._totals[key] = so_far + total, counted + count


class Timeline:
    """Figures pair by pair. In a long recording, each point is the mean of a run of pairs."""

    def __init__(self) -> None:
        self.pairs_per_point = 1
        self._runs: list[Means] = []
        self._added = 0

    def add(self, pair: int, figures: Mapping[str, Mapping[str, float]]) -> None:
        """Add the figures of the pair with this number, by source and metric."""
        if self._added == MAX_TIMELINE_POINTS * self.pairs_per_point:
            self._runs = [Means(self._runs[i : i + 2]) for i in range(0, len(self._runs), 2)]
            self.pairs_per_point *= 2
        if self._added % self.pairs_per_point == 0:
            self._runs.append(Means())
        self._runs[-1].add((), {("pair",): pair})
        for source, own in figures.items():
            self._runs[-1].add((source,), {(metric,): value for metric, value in own.items()})
        self._added += 1

    def points(self) -> list[dict[str, Any]]:
        """Each point's figures, and under `pair` its place in the recording."""
        return [run.nested() for run in self._runs]
