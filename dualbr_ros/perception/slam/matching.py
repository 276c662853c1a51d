"""Which features show the same thing. Each function returns two arrays of indices that pair up."""

import numpy as np

from dualbr_ros.perception.slam import hamming

MAX_BITS = 64  # of 256, by which two descriptors of one corner may differ
MAX_RATIO = 0.8  # to the distance of the second best, which repeated patterns bring close
MAX_BITS_NEARBY = 80  # where position has narrowed the choice

Pairs = tuple[np.ndarray, np.ndarray]


def match_anywhere(a: np.ndarray, b: np.ndarray) -> Pairs:
    """Match two sets of descriptors by appearance alone."""
    if len(a) < 1 or len(b) < 2:
        return np.empty(0, int), np.empty(0, int)
    best, bits, runner_up_bits = hamming.nearest(a, b)
    clear = np.flatnonzero((bits <= MAX_BITS) & (bits < MAX_RATIO * runner_up_bits))
    return _one_to_one(clear, best, bits)


def match_nearby(
    a: np.ndarray,
    a_rays: np.ndarray,
    b: np.ndarray,
    b_rays: np.ndarray,
    radius: float,
    max_bits: int = MAX_BITS_NEARBY,
) -> Pairs:
    """Match each descriptor to the most alike within `radius` of where it is expected."""
    if len(a) < 1 or len(b) < 1:
        return np.empty(0, int), np.empty(0, int)
    best, bits, _ = hamming.nearest_within(a, a_rays, b, b_rays, radius)
    return _one_to_one(np.flatnonzero(bits <= max_bits), best, bits)


def _one_to_one(sought: np.ndarray, best: np.ndarray, bits: np.ndarray) -> Pairs:
    """Where several have found the same one, keep the most alike."""
    sought = sought[np.argsort(bits[sought], kind="stable")]
    found, first = np.unique(best[sought], return_index=True)
    return sought[first], found
