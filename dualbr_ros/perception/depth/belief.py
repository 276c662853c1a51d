"""An inverse depth for each pixel and how sure it is, to which evidence can be added."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualbr_ros.compiled import jit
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
        both = Belief(np.empty_like(self.inverse), np.empty_like(self.weight))
        _join(*(part.ravel() for belief in (self, other, both) for part in belief))
        return both

    def filled(self) -> np.ndarray:
        """A smooth inverse depth everywhere: what is unsure is taken from around it."""
        return flow.fill(self.inverse.clip(0), np.minimum(self.sureness, 1))


@jit(error_model="numpy")
def _join(
    first: np.ndarray,
    first_weight: np.ndarray,
    second: np.ndarray,
    second_weight: np.ndarray,
    inverse: np.ndarray,
    weight: np.ndarray,
) -> None:
    for index in range(len(inverse)):
        a, b, weight_a, weight_b = (
            first[index],
            second[index],
            first_weight[index],
            second_weight[index],
        )
        total = weight_a + weight_b + 1e-20
        mean = (a * weight_a + b * weight_b) / total
        gap = max(abs(a - b) - AGREEMENT_SHARE * mean, 0)
        if gap**2 * weight_a / total * weight_b <= AGREEMENT_SIGMAS**2:
            inverse[index], weight[index] = mean, total
        else:
            inverse[index], weight[index] = (
                a if weight_a >= weight_b else b,
                abs(weight_a - weight_b),
            )
