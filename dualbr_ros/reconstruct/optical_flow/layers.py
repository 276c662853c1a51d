"""Flow both ways between two images in which things move differently.

Dense inverse search smears motion over the edges of things, and cannot know it where a thing is
hidden or has left the view. So its sure matches are grouped into layers that move as one, and each
cell chooses among those and the dense flow.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from dualbr_ros.reconstruct.optical_flow.fields import grid, length, margin, monomials, warped
from dualbr_ros.reconstruct.optical_flow.matching import (
    EDGE,
    camera_flow,
    mismatch,
    refined,
    round_trip,
)

MATCH_SPACING = 28  # matches are sampled this many times along a side
LEAST_TEXTURE = 2.0  # levels a cell, in the weaker direction
LEAST_MATCHES, MOST_LAYERS = 8, 5
TOLERANCES = 2.0, 1.5, 1.0, 1.0, 0.7, 0.7  # cells, in the rounds of a layer's robust fit
STIFFNESS = np.diag([1e-3, 0.02, 1, 0.02, 1, 1])  # a small layer's slopes and bends are the first's
SEEDS = 100  # matches that are tried as the start of a layer
HIDDEN = 3.0  # cells by which the way there and back may miss its start

# The costs of a choice, in levels.
DIFFERENCE_CAP = 20
UNEXPECTED = 8.0  # at most, for a flow that is far from the guess
GUESS_ERROR = 0.15  # of its length
UNSEEN, UNSEEN_AT_EDGES = 2.0, 0.1  # out of view: what a right match would cost, by local contrast
DENSE = 0.5  # what the dense flow has to gain over the layers
WINDOWS, EDGE_VARIANCE = (5, 21), 100.0  # of the guided filters that pool the costs


def match_layers(
    first: np.ndarray, second: np.ndarray, guesses: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The flow forwards and backwards, from a guess at each."""
    ways = (first, second), (second, first)
    dense = [refined(*way, guess) for way, guess in zip(ways, guesses, strict=True)]
    forwards, backwards = _sure(first, second, *dense), _sure(second, first, *dense[::-1])
    matches = np.concatenate([forwards, backwards[:, ::-1]])
    chosen, unseen = zip(
        _choose(first, second, guesses[0], dense[0], matches),
        _choose(second, first, guesses[1], dense[1], matches[:, ::-1]),
        strict=True,
    )
    # A cell that is hidden in the other image has a best match too, but none that leads back.
    hidden = [round_trip(*both) > HIDDEN for both in (chosen, chosen[::-1])]
    return [
        cv2.medianBlur(cv2.copyTo(blind, mask.view(np.uint8), flow), 3)
        for flow, blind, mask in zip(chosen, unseen, hidden, strict=True)
    ]


def _sure(source: np.ndarray, target: np.ndarray, flow: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Some matches that are textured, alike and the same both ways: N×2×2, starts then ends."""
    texture = np.sqrt(cv2.cornerMinEigenVal(source, 5).clip(0)) * 255
    alike = mismatch(source, target, flow) < texture + 1.5 * LEAST_TEXTURE
    sure = (texture > LEAST_TEXTURE) & alike & (round_trip(flow, back) < 1) & (margin(flow) > EDGE)
    step = max(int(source.size**0.5) // MATCH_SPACING, 1)
    some = np.s_[step // 2 :: step, step // 2 :: step]
    starts = grid(*source.shape)[some][sure[some]]
    return np.stack([starts, starts + flow[some][sure[some]]], axis=1)


def _layers(matches: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Quadratic flows, each fitted to the largest group among the matches that are left."""
    basis, (x, y) = monomials(*shape, 2), matches[:, 0].round().astype(int).T
    terms, flows = basis[y, x].astype(float), matches[:, 1] - matches[:, 0]
    fits: list[np.ndarray] = []
    while len(fits) < MOST_LAYERS and len(flows) >= LEAST_MATCHES:
        base = fits[0] if fits else np.zeros((len(STIFFNESS), 2))
        rest, fit = flows - terms @ base, np.zeros_like(base)
        seeds = rest[:: max(len(rest) // SEEDS, 1)]
        apart = (seeds[:, :1] - rest[:, 0]) ** 2 + (seeds[:, 1:] - rest[:, 1]) ** 2
        fit[0] = seeds[(1 / (1 + apart)).sum(axis=1).argmax()]
        for tolerance in TOLERANCES:
            weighted = terms.T / (1 + (np.hypot(*(rest - terms @ fit).T) / tolerance) ** 2) ** 2
            held = STIFFNESS if fits else STIFFNESS / 10
            fit = np.linalg.solve(weighted @ terms + held, weighted @ rest)
        others = np.hypot(*(rest - terms @ fit).T) >= 1
        if len(flows) - others.sum() < LEAST_MATCHES:
            break
        fits.append(base + fit)
        terms, flows = terms[others], flows[others]
    flat = basis.reshape(-1, len(STIFFNESS))
    return [(flat @ fit.astype(np.float32)).reshape(*shape, 2) for fit in fits]


def _choose(
    source: np.ndarray,
    target: np.ndarray,
    guess: np.ndarray,
    dense: np.ndarray,
    matches: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's cheapest flow, and the layer that it would take if it could not be matched."""
    layers, pooled = _layers(matches, source.shape) or [camera_flow(dense)], _guided_filter(source)
    contrast = cv2.morphologyEx(source, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    unseen = (UNSEEN + UNSEEN_AT_EDGES * contrast.astype(np.float32)).clip(max=DIFFERENCE_CAP / 2)
    guess_error, priors, costs = 1 + GUESS_ERROR * length(guess), [], []
    for flow in (*layers, dense):
        surprise = length(flow - guess)
        priors.append(UNEXPECTED * surprise / (surprise + guess_error))
        difference = cv2.absdiff(source, warped(target, flow)).clip(max=DIFFERENCE_CAP)
        costs.append(pooled(np.where(margin(flow) > 0, difference, unseen) + priors[-1]))
    checked = np.minimum(margin(dense), margin(layers[0])) > 0  # out of view it is only the guess
    costs[-1] = np.where(checked, costs[-1] + DENSE, np.inf)
    return _cheapest([*layers, dense], costs), _cheapest(layers, priors[:-1])


def _cheapest(flows: list[np.ndarray], costs: list[np.ndarray]) -> np.ndarray:
    best, least = flows[0].copy(), costs[0]
    for flow, cost in zip(flows[1:], costs[1:], strict=True):
        best, least = cv2.copyTo(flow, (cost < least).view(np.uint8), best), np.minimum(cost, least)
    return best


def _guided_filter(image: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """He's filter, which takes a local mean that stops at this image's edges."""
    guide, windows = image.astype(np.float32), []
    for side in WINDOWS:
        mean, square = (cv2.blur(each, (side, side)) for each in (guide, guide * guide))
        windows.append(((side, side), mean, square - mean * mean + EDGE_VARIANCE))

    def filtered(values: np.ndarray) -> np.ndarray:
        total = np.zeros_like(values)
        for size, guide_mean, variance in windows:
            mean = cv2.blur(values, size)
            slope = (cv2.blur(values * guide, size) - guide_mean * mean) / variance
            total += cv2.blur(slope, size) * guide + cv2.blur(mean - slope * guide_mean, size)
        return total / len(windows)

    return filtered
