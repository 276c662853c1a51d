import numpy as np
import pytest

from dualbr_ros.perception.slam import hamming


@pytest.mark.parametrize("seed", range(3))
def test_distances_are_counts_of_bits(seed):
    a, b = np.random.default_rng(seed).integers(0, 256, (2, 40, 32), np.uint8)
    b[0], b[1] = a[7], ~a[1]
    table = np.unpackbits(a[:, None] ^ b, axis=2).sum(axis=2)
    assert (hamming.distances(a, b) == table.diagonal()).all()
    best, bits, runner_up = hamming.nearest(a, b)
    assert (best == table.argmin(axis=1)).all()
    assert (np.stack([bits, runner_up], axis=1) == np.sort(table)[:, :2]).all()
