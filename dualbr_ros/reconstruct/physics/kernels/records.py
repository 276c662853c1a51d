"""The layouts that the kernels and their callers agree on."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from torch import Tensor

RAMP_POWERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))  # of x and y, as in `ramps`


@dataclass(frozen=True)
class Canvas:
    """The RS view with a margin, which holds a guess at what lies outside it."""

    pixels: Tensor  # H×W×4 uint8: blue, green, red, and how unseen the pixel is
    inner: tuple[float, float]  # the view's share of the height and of the width


@cache
def terms_of(planes: int) -> np.ndarray:
    """For each global unknown, and last for the residual: its plane and its powers of x and y.

    A linearisation's planes are the re-blur's derivatives by the offset, by the RS flow and by
    each term of the shake, x then y in each case, and then the residual and its weight. The
    unknowns are the 2×3 alignment, 2×6 ramps of the RS flow, and the shake's coefficients.
    """
    ramps = [3, 3, 6, 6] + [1] * (planes - 5)
    terms = [
        (plane, *powers) for plane, count in enumerate(ramps) for powers in RAMP_POWERS[:count]
    ]
    return np.array(terms)
