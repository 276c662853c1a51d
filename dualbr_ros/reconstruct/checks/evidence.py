"""Evidence that builds up from one look at the images to the next."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

SIGNIFICANT = 3.0  # σ


class Votes:
    """A running sum with limits, so that a settled belief survives a slip but can still change."""

    def __init__(self, needed: int, limit: int) -> None:
        self.total, self._needed, self._limit = 0, needed, limit

    def add(self, votes: int) -> None:
        self.total = min(max(self.total + votes, -self._limit), self._limit)

    @property
    def confirmed(self) -> bool:
        return self.total >= self._needed

    @property
    def refuted(self) -> bool:
        return self.total <= -self._needed


@dataclass(frozen=True, order=True)
class Deviation:
    """The logarithm of a value over the rig file's, so that 0.1 is about 10% more."""

    value: float
    sigma: float

    @classmethod
    def mean(cls, *readings: Deviation) -> Deviation:
        weight = sum(each.sigma**-2 for each in readings)
        return cls(sum(each.value / each.sigma**2 for each in readings) / weight, weight**-0.5)

    @classmethod
    def typical(cls, readings: Iterable[Deviation]) -> Deviation:
        """The mean of those near the weighted median."""
        ordered = sorted(readings)
        weights = list(accumulate(1 / each.sigma for each in ordered))
        middle = ordered[bisect_left(weights, weights[-1] / 2)]
        return cls.mean(*(each for each in ordered if not (each - middle).beyond(0)))

    def __add__(self, other: Deviation) -> Deviation:
        return Deviation(self.value + other.value, math.hypot(self.sigma, other.sigma))

    def __sub__(self, other: Deviation) -> Deviation:
        return self + Deviation(-other.value, other.sigma)

    def beyond(self, least: float) -> bool:
        """Whether it is significant, and at least this large."""
        return abs(self.value) > max(least, SIGNIFICANT * self.sigma)
