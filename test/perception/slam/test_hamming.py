import numpy as np
import pytest

from dualbr_ros.perception.slam import hamming


@pytest.mark.parametrize("seed", range(3))
def test_distances_are_counts_of_bits(seed):
    a, b = np.random.default_rng(seed).integers(0, 256, (2, 40, 32), np.uint8)
    b[0], b[1] = a[7], ~a[1]
    table = np.unpackbits(a[:, None] ^ b, axis=2).sum(axis=2)
    best, bits, runner_up = hamming.nearest(a, b)
    assert (best == table.argmin(axis=1)).all()
    assert (np.stack([bits, runner_up], axis=1) == np.sort(table)[:, :2]).all()


@pytest.mark.parametrize("seed", range(3))
def test_only_those_within_the_radius_are_compared(seed):
    random = np.random.default_rng(seed)
    (a, b), (a_at, b_at) = random.integers(0, 256, (2, 60, 32), np.uint8), random.random((2, 60, 2))
    a_at[0] = np.nan  # behind the camera
    table = np.unpackbits(a[:, None] ^ b, axis=2).sum(axis=2)
    table[~(np.linalg.norm(a_at[:, None] - b_at, axis=2) <= 0.15)] = 256
    best, bits, runner_up = hamming.nearest_within(a, a_at, b, b_at, 0.15)
    assert (np.stack([bits, runner_up], axis=1) == np.sort(table)[:, :2]).all()
    assert (table[np.arange(60), best] == bits).all()
