"""Which features show the same thing. Each function returns two arrays of indices that pair up."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from dualbr_ros.perception.slam.features import Features

MAX_BITS = 64  # of 256, by which two descriptors of one corner may differ
MAX_RATIO = 0.8  # to the distance of the second best, which repeated patterns bring close
MAX_BITS_NEARBY = 80  # where position has narrowed the choice
NEIGHBOURS = 4
_BITS_SET = np.unpackbits(np.arange(1 << 16, dtype=np.uint16).view(np.uint8)).reshape(-1, 16)
_BITS_SET = _BITS_SET.sum(axis=1, dtype=np.uint8)

Pairs = tuple[np.ndarray, np.ndarray]


def match_anywhere(a: np.ndarray, b: np.ndarray) -> Pairs:
    """Match two sets of descriptors by appearance alone."""
    if len(a) < 1 or len(b) < 2:
        return np.empty(0, int), np.empty(0, int)
    bits, best = cv2.batchDistance(a, b, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    clear = np.flatnonzero((bits[:, 0] <= MAX_BITS) & (bits[:, 0] < MAX_RATIO * bits[:, 1]))
    return _one_to_one(clear, best[clear, 0], bits[clear, 0])


def match_nearby(
    rays: np.ndarray, descriptors: np.ndarray, features: Features, radius: float
) -> Pairs:
    """Match descriptors to the features within `radius` of the rays where they are expected."""
    _, near = KDTree(features.rays).query(rays, NEIGHBOURS, distance_upper_bound=radius)
    sought, rank = np.nonzero(near < len(features))
    found = near[sought, rank]
    different = descriptors[sought] ^ features.descriptors[found]
    bits = _BITS_SET[different.view(np.uint16)].sum(axis=1)
    alike = bits <= MAX_BITS_NEARBY
    return _one_to_one(sought[alike], found[alike], bits[alike])


def _one_to_one(a: np.ndarray, b: np.ndarray, bits: np.ndarray) -> Pairs:
    """Where pairs share a member, keep the most alike."""
    kept = np.argsort(bits, kind="stable")
    for side in (a, b):
        kept = kept[np.sort(np.unique(side[kept], return_index=True)[1])]
    return a[kept], b[kept]
