"""`resample.resize`, one axis at a time."""

import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.physics.kernels.loops import inner, serial, threaded
from dualbr_ros.reconstruct.physics.kernels.pixel import inlined

Taps = tuple[Array, Array]  # for each new pixel, its first old one and the weights from there on


@inner
def taps(new: int, old: int, extrapolate: bool) -> Taps:
    """The band of `resample.tents` that is not 0."""
    step = old / new
    radius = max(step, 1.0)
    count = min(old, 2 if new >= old else int(2 * radius) + 1)
    first, weights = np.empty(new, u32), np.empty((new, count), f32)
    for i in range(new):
        centre = (i + 0.5) * step - 0.5
        start = min(max(math.floor(centre - radius) + 1, 0), old - count)
        first[i], total = start, 0.0
        for k in range(count):
            weights[i, k] = max(1 - abs(start + k - centre) / radius, 0)
            total += weights[i, k]
        for k in range(count):
            weights[i, k] /= total
        if extrapolate and new > old:
            weights[i, 0], weights[i, 1] = start + 1 - centre, centre - start
    return first, weights


@inlined
def across(row: Array, columns: Taps, result: Array) -> None:
    first, weights = columns
    if weights.shape[1] == 2:
        beside = row[1:]
        for x in range(len(result)):
            result[x] = weights[x, 0] * row[first[x]] + weights[x, 1] * beside[first[x]]
        return
    for x in range(len(result)):
        total, part = f32(0), row[first[x] :]
        for k in range(weights.shape[1]):
            total += weights[x, k] * part[k]
        result[x] = total


@inlined
def down(plane: Array, rows: Taps, y: int, result: Array) -> None:
    """Row `y` of a plane whose height is changed."""
    first, weights = rows[0][y], rows[1][y]
    upper, lower, upper_weight, lower_weight = (
        plane[first],
        plane[first + 1],
        weights[0],
        weights[1],
    )
    for x in range(len(result)):
        result[x] = upper_weight * upper[x] + lower_weight * lower[x]
    for k in range(2, len(weights)):
        weight, row = weights[k], plane[first + k]
        for x in range(len(result)):
            result[x] += weight * row[x]


@serial
def widened(planes: Array, width: int, extrapolate: bool) -> Array:
    """K×h×w planes as K×h×`width`, from which `down` takes any row."""
    count, height, old = planes.shape
    columns, result = taps(width, old, extrapolate), np.empty((count, height, width), f32)
    for k in range(count):
        for y in range(height):
            across(planes[k, y], columns, result[k, y])
    return result


@serial
def resized(planes: Array, height: int, width: int) -> Array:
    """K×h×w planes at another size. The slow pass, along x, sees the fewer rows."""
    rows, result = taps(height, planes.shape[1], False), np.empty((len(planes), height, width), f32)
    if height > planes.shape[1]:
        wide = widened(planes, width, False)
        for k in range(len(planes)):
            for y in range(height):
                down(wide[k], rows, y, result[k, y])
        return result
    columns, row = taps(width, planes.shape[2], False), np.empty(planes.shape[2], f32)
    for k in range(len(planes)):
        for y in range(height):
            down(planes[k], rows, y, row)
            across(row, columns, result[k, y])
    return result


@inner
def smoothed(planes: Array, reach: float) -> Array:
    """`resample.smooth`."""
    _, height, width = planes.shape
    factor = 1 / reach
    small = resized(planes, max(2, round(height * factor)), max(2, round(width * factor)))
    return resized(small, height, width)


@inner
def _shrink_row(image: Array, rows: Taps, columns: Taps, y: int, result: Array) -> None:
    _, width, channels = image.shape
    total, plane = np.zeros(width * channels, f32), np.empty(width, f32)
    for k in range(rows[1].shape[1]):
        weight, row = rows[1][y, k] / f32(255**2), image[rows[0][y] + k].reshape(-1)
        for x in range(len(total)):
            total[x] += weight * f32(row[x]) * f32(row[x])
    for c in range(channels):
        for x in range(width):
            plane[x] = total[u32(x * channels + c)]
        across(plane, columns, result[c, y])


@threaded
def shrink(image: Array, result: Array) -> None:
    _, height, width = result.shape
    first_rows, row_weights = taps(height, image.shape[0], False)
    first_columns, column_weights = taps(width, image.shape[1], False)
    for y in prange(height):
        rows, columns = (first_rows, row_weights), (first_columns, column_weights)
        _shrink_row(image, rows, columns, np.int64(y), result)
