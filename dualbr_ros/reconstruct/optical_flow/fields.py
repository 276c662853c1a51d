"""Fields on a small grid: h×w×C float32 arrays, with positions in cells, x then y."""

import math
from functools import lru_cache

import cv2
import numpy as np

from dualbr_ros.imaging.pixels import grey

LEAST_CELLS = 32  # along a side, for dense inverse search
FIT_SAMPLES = 24  # along each side
FIT_ROUNDS = 6
FIT_FLOOR = 0.1  # cells; a residual below this is never an outlier


@lru_cache(maxsize=4)
def grid(height: int, width: int) -> np.ndarray:
    """The position of every cell."""
    return np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (width, height))))


def resized(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The field with this height and width. Its values keep their unit."""
    shrinks = shape[0] < len(field)
    return cv2.resize(
        field, shape[1::-1], None, 0, 0, cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    )


def warped(
    field: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """The field's value at the end of each cell's flow."""
    where = grid(*flow.shape[:2]) + flow
    return cv2.remap(field, where, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def margin(flow: np.ndarray) -> np.ndarray:
    """How far inside the image each cell's flow ends. Negative outside."""
    height, width = flow.shape[:2]
    x, y = cv2.split(grid(height, width) + flow)
    return np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y)) + 0.5


def length(flow: np.ndarray) -> np.ndarray:
    return cv2.magnitude(*cv2.split(flow))


def dominant(flow: np.ndarray, weight: np.ndarray | None, degree: int) -> tuple[np.ndarray, float]:
    """The polynomial that most of a flow follows, and the median distance from it."""
    height, width = flow.shape[:2]
    some = np.s_[:: max(height // FIT_SAMPLES, 1), :: max(width // FIT_SAMPLES, 1)]
    basis = monomials(height, width, degree)
    terms, values = basis[some].reshape(-1, basis.shape[2]), flow[some].reshape(-1, 2)
    counted = np.ones(len(values), bool) if weight is None else weight[some].ravel() > 0.5
    if counted.sum() >= FIT_SAMPLES:
        terms, values = terms[counted], values[counted]
    centre = np.median(values, axis=0)
    values = residual = (values - centre).astype(float)
    for _ in range(FIT_ROUNDS):
        distance = np.hypot(*residual.T)
        spread = float(np.median(distance))
        weighted = terms.T / (1 + (distance / max(spread, FIT_FLOOR)) ** 2) ** 2
        normal = weighted @ terms + 1e-2 * np.eye(len(weighted))
        coefficients = np.linalg.solve(normal, weighted @ values)
        residual = values - terms @ coefficients
    coefficients[0] += centre
    field = basis.reshape(height * width, -1) @ coefficients.astype(np.float32)
    return field.reshape(flow.shape), spread


@lru_cache(maxsize=8)
def monomials(height: int, width: int, degree: int) -> np.ndarray:
    """The terms of a polynomial at every cell, with x and y from −1 to 1. The first is 1."""
    x, y = cv2.split(grid(height, width) / np.float32([width, height]) * 2 - 1)  # type: ignore[arg-type]
    return np.dstack([x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)])


def small_grey(image: np.ndarray, side: int) -> np.ndarray:
    """A uint8 image in grey, on a grid with at most the area of a square of this side."""
    scale = min(side / math.sqrt(image.shape[0] * image.shape[1]), 1)
    return resized(grey(image), tuple(max(round(n * scale), LEAST_CELLS) for n in image.shape[:2]))


def rescaled(flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same flow on a grid of this height and width, and in its cells."""
    scale = shape[1] / flow.shape[1], shape[0] / flow.shape[0]
    if shape[0] < len(flow):
        return cv2.transform(cv2.resize(flow, shape[1::-1]), np.diag(scale))
    return cv2.resize(cv2.transform(flow, np.diag(scale)), shape[1::-1])
