"""By how many bits N×32 uint8 descriptors differ. OpenCV's matcher is several times slower."""

from typing import Any

import numpy as np
from numba import njit
from numpy import uint64 as u64

compiled: Any = njit(cache=True, nogil=True)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between each descriptor and the one in the same row."""
    return np.asarray(_distances(_words(a), _words(b)))


def nearest(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """3×N: for each of `a`, the nearest of `b`, its distance, and that of the second nearest."""
    return np.asarray(_nearest(_words(a), _words(b)))


def _words(descriptors: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(descriptors).view(u64)


@compiled
def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = np.empty(len(a), np.int64)
    for i in range(len(a)):
        result[i] = _distance(a, i, b, i)
    return result


@compiled
def _nearest(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = np.empty((3, len(a)), np.int64)
    for i in range(len(a)):
        best, least, second = 0, 256, 256
        for j in range(len(b)):
            bits = _distance(a, i, b, j)
            if bits < least:
                best, least, second = j, bits, least
            elif bits < second:
                second = bits
        result[0, i], result[1, i], result[2, i] = best, least, second
    return result


@compiled
def _distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> int:
    bits = 0
    for word in range(4):
        bits += _bits_set(a[i, word] ^ b[j, word])
    return bits


@compiled
def _bits_set(word: u64) -> int:
    """The classic parallel count, which the compiler knows and turns into one instruction."""
    word -= (word >> u64(1)) & u64(0x5555555555555555)
    word = (word & u64(0x3333333333333333)) + ((word >> u64(2)) & u64(0x3333333333333333))
    word = (word + (word >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * u64(0x0101010101010101)) >> u64(56)))
