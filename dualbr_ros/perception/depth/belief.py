"""An inverse depth for each pixel and how sure it is, to which evidence can be added."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualbr_ros.perception import flow

AGREEMENT_SIGMAS = 2.0
AGREEMENT_SHARE = 0.1  # however sure they are, two depths this close are of one surface
MAX_ERROR = 0.25  # a depth whose σ is a larger share of it counts as unknown


class Belief(NamedTuple):
    inverse: np.ndarray  # H×W float32
    weight: np.ndarray  # 1 / its variance; 0 where nothing is known

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Belief:
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    @property
    def sureness(self) -> np.ndarray:
        """At least 1 where the depth counts as known."""
        return self.weight * (MAX_ERROR * self.inverse.clip(0)) ** 2

    def joined(self, other: Belief) -> Belief:
        """The mean where two beliefs agree. Elsewhere the surer one, weakened by the other."""
        total = self.weight + other.weight + flow.TINY
        mean = (self.inverse * self.weight + other.inverse * other.weight) / total
        gap = np.abs(self.inverse - other.inverse) - AGREEMENT_SHARE * mean
        agree = gap * np.sqrt(self.weight / total * other.weight) <= AGREEMENT_SIGMAS
        surer = np.where(self.weight >= other.weight, self.inverse, other.inverse)
        return Belief(
            np.where(agree, mean, surer), np.where(agree, total, np.abs(self.weight - other.weight))
        )

    def filled(self) -> np.ndarray:
        """A smooth inverse depth everywhere: what is unsure is taken from around it."""
        return flow.fill(self.inverse.clip(0), np.minimum(self.sureness, 1))
