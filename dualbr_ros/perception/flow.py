"""Where each pixel of one image is in another, when the camera may have swung far in between.

A field of positions is H×W×2 float32, x then y, with pixel centres at whole numbers. Images are
shrunk to the work size first, and all "px" in depth and segmentation are such pixels.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE

WORK_PIXELS = 192 * 144  # the cost of an image is in proportion
PATCH_PX, PATCH_STRIDE_PX = 8, 4
DESCENT_ITERATIONS, SMOOTHING_ITERATIONS = 8, 2
WINDOW = (7, 7)  # over which a match is judged
NOISE_LEVELS = 2.0
INDEPENDENT_PIXELS = 8.0  # of a window, as far as the errors of a match go
BEND = 0.06  # of the detail across a line; as much along it comes of its bending, not of corners
MIN_DETAIL = 0.05  # levels² a px², which keeps a plain patch's variance finite
TINY = np.float32(1e-20)
OUTSIDE = -1e4  # a position for what is behind the camera


class Match(NamedTuple):
    """For each pixel of the first image, its position in the second, and whether it is in view."""

    positions: np.ndarray
    seen: np.ndarray


def check_image(image: np.ndarray) -> None:
    """Refuse what is not a uint8 image, H×W×3 BGR or H×W, of a size that can be worked on."""
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise InputError(f"an image should be uint8, H×W×3 or H×W, not {image.dtype} {image.shape}")
    work_size((image.shape[1], image.shape[0]))


def work_size(size: tuple[int, int], pixels: int = WORK_PIXELS) -> tuple[int, int]:
    """The width and height to which an image of this size is shrunk."""
    width, height = size
    if not MIN_SIDE <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise InputError(f"the image is {width}×{height}: sides should be {MIN_SIDE} to {MAX_SIDE}")
    scale = min((pixels / (width * height)) ** 0.5, 1)
    return max(round(width * scale), MIN_SIDE), max(round(height * scale), MIN_SIDE)


def colour(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


@lru_cache(maxsize=4)
def grid(shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel's own position."""
    positions = np.dstack([*np.indices(shape[:2], np.float32)[::-1]])
    positions.flags.writeable = False
    return positions


def move(homography: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Where a homography takes these positions."""
    return cv2.perspectiveTransform(positions, homography)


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
    """Their change a px across, and down."""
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


def unlikeness(first: np.ndarray, second: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The difference that these positions leave, over the contrast: 0 for a match, 1 for chance."""
    a, b = first.astype(np.float32), sample(second, positions).astype(np.float32)
    a, b = a - cv2.blur(a, WINDOW), b - cv2.blur(b, WINDOW)
    return cv2.blur(abs(a - b), WINDOW) / (cv2.blur(abs(a) + abs(b), WINDOW) * 0.7 + NOISE_LEVELS)


class Noise(NamedTuple):
    """The covariance of each pixel's match, in px²."""

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, positions: np.ndarray) -> "Noise":
        """Lucas and Kanade's: what a match leaves unexplained, over the detail that it rests on."""
        x, y = gradient(first)
        left = first.astype(np.float32) - sample(second, positions, cv2.INTER_CUBIC)
        xx, xy, yy, mean, square = (
            cv2.blur(it, WINDOW) for it in (x * x, x * y, y * y, left, left**2)
        )
        strong = (xx + yy) / 2 + (spread := cv2.magnitude((xx - yy) / 2, xy))
        weak = np.maximum(strong - 2 * spread - BEND * strong, 0) + MIN_DETAIL
        strong += MIN_DETAIL
        share = (square - mean**2 + NOISE_LEVELS**2) / INDEPENDENT_PIXELS
        middle, half = share * (1 / weak + 1 / strong) / 2, share * (1 / weak - 1 / strong) / 2
        lean = half / (spread + MIN_DETAIL / 100)
        return cls(middle - lean * (xx - yy) / 2, -lean * xy, middle + lean * (xx - yy) / 2)

    def along(self, directions: np.ndarray) -> np.ndarray:
        """The variance along each of a field of vectors."""
        x, y = cv2.split(directions)
        return (self.xx * x * x + 2 * self.xy * x * y + self.yy * y * y) / (x * x + y * y + TINY)


def follow(
    first: np.ndarray,
    second: np.ndarray,
    guess: np.ndarray,
    hidden: np.ndarray | None = None,
    *,
    coarse: bool = False,
) -> Match:
    """Improve a guess at the positions in `second`. Both images are small and grey.

    The guess takes out the swing and the change of perspective, and DIS flow finds the rest.
    Pixels that are `hidden` in either image do not drag their neighbours along. `coarse` flow
    has half the resolution, and a quarter of the cost.
    """
    seen = inside(guess) if hidden is None else inside(guess) & ~hidden
    warped = np.where(seen, sample(second, guess, cv2.INTER_CUBIC), first)
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(int(coarse))
    solver.setPatchSize(PATCH_PX)
    solver.setPatchStride(PATCH_STRIDE_PX)
    solver.setGradientDescentIterations(DESCENT_ITERATIONS)
    solver.setVariationalRefinementIterations(SMOOTHING_ITERATIONS)
    rest = solver.calc(first, warped, None)  # type: ignore[call-overload]
    moved = grid(first.shape) + rest
    positions = sample(guess, moved)
    return Match(positions, seen & inside(moved) & inside(positions))
