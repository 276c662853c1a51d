"""`resample.resize`, one axis at a time."""

import math
from typing import NamedTuple

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.kernels.loops import inner, serial, threaded
from dualbr_ros.reconstruct.kernels.pixel import ZERO, inlined

STRIP = 1024  # pixels that a pass takes at most, unless one row is longer

Taps = tuple[Array, Array]  # for each new pixel, its first old one and the weights from there on


class Enlarged(NamedTuple):
    """Coarse planes that are as wide as an image, from which `fill` makes any of its rows."""

    wide: Array
    rows: Taps
    strip: Array  # K×N: some rows of each plane, one after another


@inlined
def band(count: int, part: int, parts: int) -> tuple[int, int]:
    """The first of the rows that one thread takes, and the one after its last."""
    return part * count // parts, (part + 1) * count // parts


@inlined
def strips(rows: tuple[int, int], width: int) -> range:
    """The first row of each."""
    return range(rows[0], rows[1], max(STRIP // width, 1))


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
    upper, lower = plane[first], plane[first + 1]
    upper_weight, lower_weight = weights[0], weights[1]
    for x in range(len(result)):
        result[x] = upper_weight * upper[x] + lower_weight * lower[x]
    for k in range(2, len(weights)):
        weight, row = weights[k], plane[first + k]
        for x in range(len(result)):
            result[x] += weight * row[x]


@inner
def widened(planes: Array, width: int, extrapolate: bool, top: int, bottom: int) -> Array:
    """K×h×w planes as K×h×`width`, but only from one row until another."""
    count, height, old = planes.shape
    columns, result = taps(width, old, extrapolate), np.empty((count, height, width), f32)
    for k in range(count):
        for y in range(top, bottom):
            across(planes[k, y], columns, result[k, y])
    return result


@inner
def enlarged(
    planes: Array, size: tuple[int, int], band: tuple[int, int], extrapolate: bool
) -> Enlarged:
    """For a band of the rows of an image of this size."""
    first, weights = rows = taps(size[0], planes.shape[1], extrapolate)
    needed = np.int64(first[min(band[0], size[0] - 1)]), first[band[1] - 1] + weights.shape[1]
    strip = np.zeros((len(planes), max(STRIP // size[1], 1) * size[1]), f32)
    return Enlarged(widened(planes, size[1], extrapolate, *needed), rows, strip)


@inlined
def fill(planes: Enlarged, top: int, bottom: int) -> None:
    count, _, width = planes.wide.shape
    for k in range(count):
        for y in range(bottom - top):
            down(planes.wide[k], planes.rows, top + y, planes.strip[k, y * width : (y + 1) * width])


@serial
def resized(planes: Array, height: int, width: int) -> Array:
    """K×h×w planes at another size. The slow pass, along x, sees the fewer rows."""
    rows, result = taps(height, planes.shape[1], False), np.empty((len(planes), height, width), f32)
    if height > planes.shape[1]:
        wide = widened(planes, width, False, 0, planes.shape[1])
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
def reduced(planes: Array, reach: float) -> Array:
    """The first half of `resample.smooth`."""
    _, height, width = planes.shape
    factor = 1 / reach
    return resized(planes, max(2, round(height * factor)), max(2, round(width * factor)))


@inner
def smoothed(planes: Array, reach: float) -> Array:
    """`resample.smooth`."""
    return resized(reduced(planes, reach), planes.shape[1], planes.shape[2])


@inner
def _shrink_rows(image: Array, top: int, bottom: int, result: Array) -> None:
    (channels, height, width), values = result.shape, image.reshape(len(image), -1)
    rows, row_weights = taps(height, len(image), False)
    columns = taps(width, image.shape[1], False)
    total = np.empty(values.shape[1], f32)
    for y in range(top, bottom):
        total.fill(0)
        for k in range(row_weights.shape[1]):
            weight, row = row_weights[y, k] * f32(1 / 255**2), values[rows[y] + k]
            for x in range(len(total)):
                total[x] += weight * f32(row[x]) * f32(row[x])
        if channels == 1:
            across(total, columns, result[0, y])
            continue
        for x in range(width):
            blue = green = red = ZERO
            for k in range(columns[1].shape[1]):
                weight, at = columns[1][x, k], u32(3 * (columns[0][x] + k))
                blue += weight * total[at]
                green += weight * total[at + u32(1)]
                red += weight * total[at + u32(2)]
            result[0, y, x], result[1, y, x], result[2, y, x] = blue, green, red


@threaded
def shrink(image: Array, parts: int, result: Array) -> None:
    height = result.shape[1]
    for job in prange(parts):
        _shrink_rows(image, *band(height, np.int64(job), parts), result)
