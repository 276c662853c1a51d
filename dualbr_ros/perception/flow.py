"""Optical flow between two images of one camera, with each match's covariance.

A field of positions is H×W×2 float32, x then y, with pixel centres at whole numbers. Images are
shrunk to the work size first, and all "px" in depth and segmentation are such pixels.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.compiled import jit

DESCENT_ITERATIONS, SMOOTHING_ITERATIONS = 8, 2  # of DIS flow
START_SIGMA_PX = 0.5  # of the positions that `refine` is given
WINDOW = (7, 7)  # over which a match is judged
INDEPENDENT_PIXELS = 8.0  # of a window, as far as the errors of a match go
NOISE_LEVELS = 2.0
BEND = 0.06  # of the detail across a line; as much along it comes of its bending, not of corners
MIN_DETAIL = 0.05  # levels² a px², which keeps a plain patch's variance finite
MAX_UNLIKENESS = 0.6  # of a match that can be trusted
CORNER_SIGMA_PX = 0.6
TINY = np.float32(1e-20)
OUTSIDE = -1e4  # a position for what is behind the camera


class FlowField(NamedTuple):
    """Each pixel's position in another image, and how good that is."""

    positions: np.ndarray
    unlikeness: np.ndarray  # inf where it is out of view
    covariance: np.ndarray  # 3×H×W px²: xx, xy and yy, as far as the pixel's own window tells

    @property
    def sound(self) -> np.ndarray:
        """Where the match is in view, and looks right."""
        return self.unlikeness < MAX_UNLIKENESS

    @property
    def corners(self) -> np.ndarray:
        """Where it is sure in both directions, as it is not on a stripe."""
        return self.covariance[0] + self.covariance[2] < CORNER_SIGMA_PX**2

    def variance_along(self, directions: np.ndarray) -> np.ndarray:
        """The variance of each position along a field of vectors."""
        (x, y), (xx, xy, yy) = cv2.split(directions), self.covariance
        return (xx * x * x + 2 * xy * x * y + yy * y * y) / (x * x + y * y + TINY)


def follow(
    first: np.ndarray,
    second: np.ndarray,
    guess: np.ndarray,
    patch_px: int,
    hidden: np.ndarray | None = None,
) -> FlowField:
    """Find the optical flow between two small grey images, from a guess at the positions.

    The guess takes out the swing and the change of perspective. DIS flow finds the rest at half the
    resolution, for a quarter of the cost, and `refine` gives the precision back. Pixels that are
    `hidden` in either image do not drag their neighbours along.
    """
    seen = inside(guess) if hidden is None else inside(guess) & ~hidden
    warped = cv2.copyTo(sample(second, guess), seen.view(np.uint8), first.copy())
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setPatchSize(patch_px // 2)
    solver.setPatchStride(patch_px // 4)
    solver.setGradientDescentIterations(DESCENT_ITERATIONS)
    solver.setVariationalRefinementIterations(SMOOTHING_ITERATIONS)
    moved = grid(first.shape) + solver.calc(first, warped, None)  # type: ignore[call-overload]
    match = refine(first, second, sample(guess, moved))
    match.unlikeness[~(seen & inside(moved) & inside(match.positions))] = np.inf
    return match


def refine(first: np.ndarray, second: np.ndarray, positions: np.ndarray) -> FlowField:
    """Take one step of Lucas and Kanade, from positions that are right to about a pixel."""
    a, b = _detail(first), _detail(sample(second, positions, cv2.INTER_CUBIC))
    x, y = gradient((a + b) / 2)
    t = cv2.GaussianBlur(a - b, (3, 3), 0)  # as Sobel's gradient is smoothed
    means = (cv2.blur(it, WINDOW).ravel() for it in (x * x, x * y, y * y, x * t, y * t, t * t))
    solved = _solve_windows(*means).reshape(5, *first.shape)
    return FlowField(positions + cv2.merge([*solved[:2]]), _unlikeness(a, b), solved[2:])


def unlikeness(first: np.ndarray, second: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The difference that these positions leave, over the contrast: 0 for a match, 1 for chance."""
    return _unlikeness(_detail(first), _detail(sample(second, positions)))


@lru_cache(maxsize=4)
def grid(shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel's own position."""
    positions = np.dstack([*np.indices(shape[:2], np.float32)[::-1]])
    positions.flags.writeable = False
    return positions


def inside(positions: np.ndarray) -> np.ndarray:
    """Which positions lie within an image of the field's own size."""
    height, width = positions.shape[:2]
    return cv2.inRange(positions, (0, 0), (width - 1, height - 1)) > 0


def sample(image: np.ndarray, positions: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    """The image's values at these positions."""
    return cv2.remap(image, positions, None, how, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def lands_in(mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Which positions lie on a boolean mask."""
    return cv2.remap(mask.view(np.uint8), positions, None, cv2.INTER_NEAREST) > 0  # type: ignore[call-overload]


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far apart two fields of positions are."""
    return np.abs((a - b).view(np.complex64)[..., 0])


def gradient(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change of an image's values a px across, and down."""
    across, down = (cv2.Sobel(values, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    return across, down


def fill(values: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The values, taken from around wherever the float32 `trust` is less than 1."""
    if min(values.shape) <= 4:
        return np.full_like(values, (values * trust).sum() / (trust.sum() + TINY))
    coarse_trust = cv2.pyrDown(trust)
    coarse = cv2.pyrDown(values * trust) / (coarse_trust + TINY)
    coarse = fill(coarse, np.minimum(2 * coarse_trust, 1))
    return trust * values + (1 - trust) * cv2.pyrUp(coarse, dstsize=values.shape[::-1])


def _detail(image: np.ndarray) -> np.ndarray:
    """The image less its local mean, which a change of exposure would shift."""
    values = image.astype(np.float32)
    return values - cv2.blur(values, WINDOW)


def _unlikeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return cv2.blur(abs(a - b), WINDOW) / (cv2.blur(abs(a) + abs(b), WINDOW) * 0.7 + NOISE_LEVELS)


@jit(error_model="numpy", fastmath=True)
def _solve_windows(
    xx: np.ndarray, xy: np.ndarray, yy: np.ndarray, xt: np.ndarray, yt: np.ndarray, tt: np.ndarray
) -> np.ndarray:
    """5×N: each window's step across and down, and the covariance that it has on its own."""
    out = np.empty((5, len(xx)), np.float32)
    for n in range(len(xx)):
        a, b, c, noise = xx[n], xy[n], yy[n], (tt[n] + NOISE_LEVELS**2) / INDEPENDENT_PIXELS
        held = noise / START_SIGMA_PX**2
        scale = 1 / ((a + held) * (c + held) - b * b)
        out[0, n] = scale * ((c + held) * xt[n] - b * yt[n])
        out[1, n] = scale * ((a + held) * yt[n] - b * xt[n])
        weaker = (a + c) / 2 - math.sqrt((a - c) ** 2 / 4 + b * b)
        held = MIN_DETAIL - min(BEND * (a + c), weaker)
        scale = noise / ((a + held) * (c + held) - b * b)
        out[2, n], out[3, n], out[4, n] = scale * (c + held), -scale * b, scale * (a + held)
    return out
