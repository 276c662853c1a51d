"""By how many bits N×32 uint8 descriptors differ. OpenCV's matcher is several times slower."""

import numpy as np
from numpy import uint64 as u64

from dualbr_ros.compiled import jit

_INDEX_BITS = 20


def nearest(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """3×N: for each of `a`, the nearest of `b`, its distance, and that of the second nearest."""
    return np.asarray(_nearest(_words(a), _words(b).T.copy()))


def nearest_within(
    a: np.ndarray, a_at: np.ndarray, b: np.ndarray, b_at: np.ndarray, radius: float
) -> np.ndarray:
    """The same, among those whose N×2 places are within `radius`. 256 bits stand for none."""
    order = np.argsort(b_at[:, 0])
    a_at, b_at = np.ascontiguousarray(a_at), b_at[order]
    spans = np.searchsorted(b_at[:, 0], a_at[:, :1] + (-radius, radius))
    found = _nearest_within(_words(a), a_at, _words(b[order]), b_at, spans, float(radius))
    found[0] = order[found[0]]
    return np.asarray(found)


def _words(descriptors: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(descriptors).view(u64)


@jit()
def _nearest(a: np.ndarray, words_of_b: np.ndarray) -> np.ndarray:
    """A key is a distance with an index in its low bits, so that the loops have no branch."""
    result, keys = np.empty((3, len(a)), np.int64), np.empty(words_of_b.shape[1], np.int32)
    for i in range(len(a)):
        least = second = np.int32(257 << _INDEX_BITS)
        a0, a1, a2, a3 = a[i, 0], a[i, 1], a[i, 2], a[i, 3]
        for j in range(len(keys)):
            bits = _bits_set(a0 ^ words_of_b[0, j]) + _bits_set(a1 ^ words_of_b[1, j])
            bits += _bits_set(a2 ^ words_of_b[2, j]) + _bits_set(a3 ^ words_of_b[3, j])
            keys[j] = bits << _INDEX_BITS | j
        for j in range(len(keys)):
            least = min(least, keys[j])
        best = least & ((1 << _INDEX_BITS) - 1)
        keys[best] = second
        for j in range(len(keys)):
            second = min(second, keys[j])
        result[0, i], result[1, i], result[2, i] = best, least >> _INDEX_BITS, second >> _INDEX_BITS
    return result


@jit()
def _nearest_within(
    a: np.ndarray,
    a_at: np.ndarray,
    b: np.ndarray,
    b_at: np.ndarray,
    spans: np.ndarray,
    radius: float,
) -> np.ndarray:
    result = np.empty((3, len(a)), np.int64)
    for i in range(len(a)):
        best, least, second = 0, 256, 256
        for j in range(spans[i, 0], spans[i, 1]):
            if (a_at[i, 0] - b_at[j, 0]) ** 2 + (a_at[i, 1] - b_at[j, 1]) ** 2 <= radius**2:
                bits = _distance(a, i, b, j)
                second = min(second, max(bits, least))
                if bits < least:
                    best, least = j, bits
        result[0, i], result[1, i], result[2, i] = best, least, second
    return result


@jit()
def _distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> int:
    bits = 0
    for word in range(4):
        bits += _bits_set(a[i, word] ^ b[j, word])
    return bits


@jit()
def _bits_set(word: u64) -> int:
    """The classic parallel count, which the compiler knows and turns into one instruction."""
    word -= (word >> u64(1)) & u64(0x5555555555555555)
    word = (word & u64(0x3333333333333333)) + ((word >> u64(2)) & u64(0x3333333333333333))
    word = (word + (word >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * u64(0x0101010101010101)) >> u64(56)))
