"""Random pictures and outlines with the statistics of real ones, by the dead leaves model."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

SIDE = 1024
PAINTED = 0.25  # the share of pictures that are bright and vivid, as things indoors are
SIZE_LAW = 1.6  # the share of leaves above a radius falls by this power of it


@cache
def picture(seed: int) -> np.ndarray:
    """SIDE×SIDE×3 float32 levels, where 1 is white: large built shapes beside small round ones."""
    rng = np.random.default_rng(seed)
    painted = rng.random() < PAINTED
    built, grown = (
        _leaves(rng, rng.choice(counts), (rng.uniform(*least), most), angular, painted)
        for counts, least, most, angular in (
            ([150, 500, 2000], (4, 18), 280, True),
            ([3000, 20000], (1.5, 4), 80, False),
        )
    )
    share = (0.5 + 8 * (_clouds(rng, 0.6) + rng.normal())).clip(0, 1)[..., None]
    grain = np.exp(_clouds(rng, rng.uniform(0.5, 0.95)) * rng.uniform(0.05, 0.3))[..., None]
    levels = (grown + share * (built - grown)) * grain
    return cv2.GaussianBlur(levels.astype(np.float32), (0, 0), rng.uniform(0.4, 1.1))


def outline(rng: Generator) -> np.ndarray:
    """SIDE×SIDE float32 coverage, of a body, some poles, a long vehicle or foliage."""
    cover, middle = np.zeros((SIDE, SIDE), np.uint8), np.full(2, SIDE / 2)
    kind = rng.choice(["body", "poles", "vehicle", "foliage"], p=[0.5, 0.15, 0.2, 0.15])
    if kind == "body":
        size = rng.uniform(50, 350)
        for _ in range(rng.integers(1, 5)):
            centre, sides = rng.normal(middle, size / 3), size * rng.uniform(0.5, 2, 2)
            _paint(cover, centre, sides, rng.normal(0, 20), [255], angular=rng.random() < 0.6)
    elif kind == "poles":
        for _ in range(rng.integers(1, 6)):
            centre, sides = rng.normal(middle, 140), rng.uniform((3, 160), (25, 900))
            _paint(cover, centre, sides, rng.normal(0, 12), [255], angular=True)
    elif kind == "vehicle":
        centre = middle + np.array([0, rng.uniform(120, 320)])
        _paint(cover, centre, np.array([SIDE, 480]), rng.normal(0, 15), [255], angular=True)
    else:
        distance = np.hypot(*(np.indices(cover.shape) - SIDE / 2)) / rng.uniform(80, 180)
        cover[_clouds(rng, 0.75) + 1.5 > distance] = 255
    return cv2.GaussianBlur(cover / np.float32(255), (0, 0), 0.7)


def smooth_noise(rng: Generator, cells: int, side: int, channels: int = 1) -> np.ndarray:
    """Normal noise that varies over side/`cells` pixels: side×side×C float32."""
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return np.atleast_3d(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC))


def _clouds(rng: Generator, persistence: float) -> np.ndarray:
    """Noise of about unit variance, in which each octave is this much of the one before."""
    weights = persistence ** np.arange(9)
    octaves = [smooth_noise(rng, 3 << octave, SIDE)[..., 0] for octave in range(len(weights))]
    return np.tensordot(weights / np.linalg.norm(weights), octaves, 1)


def _leaves(
    rng: Generator, count: int, radii: tuple[float, float], angular: bool, painted: bool
) -> np.ndarray:
    """Shapes of all sizes, dropped on each other with the larger ones mostly first."""
    high, low = np.power(radii, -SIZE_LAW)
    sizes = np.sort(rng.uniform(low, high, count)) ** (-1 / SIZE_LAW)
    sizes = 2 * sizes[np.argsort(rng.normal(np.arange(count), 0.15 * count))]
    aspects = np.exp(np.abs(rng.normal(0, 1.1 if angular else 0.5, count)))
    lean = rng.uniform(0, 180) if rng.random() < 0.4 else rng.normal(0, 4)
    angles = lean + 90 * rng.integers(2, size=count) if angular else rng.uniform(0, 180, count)

    # Colours are drawn as logarithms.
    usual = rng.normal(-0.8 if painted else -1.4, 0.35) + rng.normal(0, 0.12, 3)
    most, shares = (0.9, [0.4, 0.25, 0.35]) if painted else (0.35, [0.5, 0.4, 0.1])
    vividness = rng.choice([0.04, 0.08, most], (count, 1), p=shares)
    greys = rng.normal(0, rng.uniform(0.2, 0.65), (count, 1))
    colours = 255 * np.exp(usual + greys + rng.normal(0, vividness, (count, 3))).clip(0, 1)

    image = np.full((SIDE, SIDE, 3), 255 * np.exp(usual).clip(0, 1), np.uint8)
    shapes = rng.uniform(0, SIDE, (count, 2)), np.c_[sizes * aspects, sizes / aspects], angles
    for centre, sides, angle, colour in zip(*shapes, colours.tolist(), strict=True):
        _paint(image, centre, sides, angle, colour, angular=angular)
    return image / np.float32(255)


def _paint(
    image: np.ndarray,
    centre: np.ndarray,
    sides: np.ndarray,
    degrees: float,
    colour: list[float],
    *,
    angular: bool,
) -> None:
    box = tuple(centre), tuple(sides.astype(float)), degrees
    if angular:
        corners = (16 * cv2.boxPoints(box)).astype(np.int32)
        cv2.fillConvexPoly(image, corners, colour, cv2.LINE_AA, shift=4)
    else:
        cv2.ellipse(image, box, colour, cv2.FILLED, cv2.LINE_AA)
