"""How right a depth map is, given the truth."""

from typing import NamedTuple

import numpy as np


class DepthScore(NamedTuple):
    abs_rel: float  # the mean of |depth − truth| / truth where depth is known; NaN if nowhere
    coverage: float  # the share of the scored pixels whose depth is known


def score_depth(
    depth: np.ndarray, true_m: np.ndarray, where: np.ndarray, *, rescale: bool = True
) -> DepthScore:
    """Score the pixels `where`. To `rescale` is to multiply by the median ratio to the truth."""
    ratios = (depth / true_m)[where]
    known = ratios[np.isfinite(ratios)]
    if not known.size:
        return DepthScore(float("nan"), 0.0)
    error = np.abs(known / (np.median(known) if rescale else 1) - 1)
    return DepthScore(float(error.mean()), known.size / ratios.size)
