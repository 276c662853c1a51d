"""Which features show the same thing. Each function returns two arrays of indices that pair up."""

import numpy as np
from scipy.spatial import KDTree

from dualbr_ros.perception.slam import hamming
from dualbr_ros.perception.slam.features import Features

MAX_BITS = 64  # of 256, by which two descriptors of one corner may differ
MAX_RATIO = 0.8  # to the distance of the second best, which repeated patterns bring close
MAX_BITS_NEARBY = 80  # where position has narrowed the choice
NEIGHBOURS = 4

Pairs = tuple[np.ndarray, np.ndarray]


def match_anywhere(a: np.ndarray, b: np.ndarray) -> Pairs:
    """Match two sets of descriptors by appearance alone."""
    if len(a) < 1 or len(b) < 2:
        return np.empty(0, int), np.empty(0, int)
    best, bits, runner_up_bits = hamming.nearest(a, b)
    clear = np.flatnonzero((bits <= MAX_BITS) & (bits < MAX_RATIO * runner_up_bits))
    return _one_to_one(clear, best[clear], bits[clear])


def match_nearby(
    rays: np.ndarray, descriptors: np.ndarray, features: Features, radius: float
) -> Pairs:
    """Match descriptors to the features within `radius` of the rays where they are expected."""
    _, near = KDTree(features.rays).query(rays, NEIGHBOURS, distance_upper_bound=radius)
    sought, rank = np.nonzero(near < len(features))
    found = near[sought, rank]
    bits = hamming.distances(descriptors[sought], features.descriptors[found])
    alike = bits <= MAX_BITS_NEARBY
    return _one_to_one(sought[alike], found[alike], bits[alike])


def _one_to_one(a: np.ndarray, b: np.ndarray, bits: np.ndarray) -> Pairs:
    """Where pairs share a member, keep the most alike."""
    kept = np.argsort(bits, kind="stable")
    for side in (a, b):
        kept = kept[np.sort(np.unique(side[kept], return_index=True)[1])]
    return a[kept], b[kept]
