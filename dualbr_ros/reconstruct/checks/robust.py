"""Least squares over patches, of which some are wrong."""

from typing import NamedTuple

import numpy as np

ROUNDS = 3
OUTLIER = 4.0  # a patch whose squared misfit is this many times the median counts by half


class Fit(NamedTuple):
    values: np.ndarray  # K
    errors: np.ndarray  # their K standard errors
    cost: float  # the negative log-likelihood, for errors with long tails


def robust_fit(
    design: np.ndarray, target: np.ndarray, covariance: np.ndarray, prior: np.ndarray
) -> Fit:
    """Explain N×2 vectors with N×2×2 covariance by N×2×K columns. `prior` holds K σ about 0."""
    (a, b), (_, d) = covariance.transpose(1, 2, 0)
    both = np.dstack([design, target])
    across, down = both[:, 0], both[:, 1] - (b / a)[:, None] * both[:, 0]
    white = np.stack([across / np.sqrt(a)[:, None], down / np.sqrt(d - b * b / a)[:, None]])
    rows, held = white.reshape(-1, white.shape[2]), np.diag(prior**-2.0)
    weights = np.ones(len(target))
    for _ in range(ROUNDS):
        products = (white * weights[:, None]).reshape(rows.shape).T @ rows
        inverse = np.linalg.inv(products[:-1, :-1] + held)
        values = inverse @ products[:-1, -1]
        squares = np.square(white[..., :-1] @ values - white[..., -1]).sum(axis=0)
        typical = median(squares)
        weights = 1 / (1 + squares / (OUTLIER * max(typical, 1)))
    return Fit(
        values, np.sqrt(inverse.diagonal() * max(typical, 1)), float(np.log1p(squares / 2).sum())
    )


def median(values: np.ndarray) -> float:
    """As `np.median`, which takes ten times as long for so few values."""
    ordered = sorted(values.tolist())
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
