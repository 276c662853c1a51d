"""The two halves of a Gauss-Newton step, from the planes of a linearisation."""

import math

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels.constants import FLAT, OVER_RELAXATION, TILT_CELLS
from dualbr_ros.reconstruct.physics.kernels.loops import inner, serial
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import resized
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE


@inner
def _multiply(a: Array, b: Array, result: Array) -> None:
    for i in range(len(result)):
        result[i] = a[i] * b[i]


@inner
def _centred(count: int) -> Array:
    result = np.empty(count, f32)
    for i in range(count):
        result[i] = (f32(i32(i)) + HALF) / f32(count) - HALF
    return result


@serial
def normal_equations(planes: Array, terms: Array, result: Array) -> None:
    """`terms` gives each column's plane, and its powers of x and y. `result` starts at 0.

    A row's products of two planes are summed against 1, x, … x⁴ once, for all columns alike.
    """
    count, height, width = planes.shape
    xs, ys = _centred(width), _centred(height)
    moments, weighted = np.zeros((count - 1, count - 1, 5, 5)), np.empty(width, f32)
    for y in range(height):
        for a in range(count - 1):
            _multiply(planes[a, y], planes[count - 1, y], weighted)
            for b in range(a + 1):
                other = planes[b, y]
                s0 = s1 = s2 = s3 = s4 = f32(0)
                for i in range(width):
                    x, term = xs[i], weighted[i] * other[i]
                    xx = x * x
                    s0, s1, s2 = s0 + term, s1 + term * x, s2 + term * xx
                    s3, s4 = s3 + term * x * xx, s4 + term * xx * xx
                power = 1 / (height * width)
                for q in range(5):
                    for p, total in enumerate((s0, s1, s2, s3, s4)):
                        moments[a, b, q, p] += total * power
                    power *= ys[y]
    for i in range(len(terms)):
        for j in range(len(terms)):
            a, b = max(terms[i, 0], terms[j, 0]), min(terms[i, 0], terms[j, 0])
            result[i, j] = moments[a, b, terms[i, 2] + terms[j, 2], terms[i, 1] + terms[j, 1]]


@serial
def pool(planes: Array, terms: Array, step: Array, unit: Array, height: int, width: int) -> Array:
    count, rows, columns = planes.shape
    depth, xs, ys = len(unit), _centred(columns), _centred(rows)
    products = np.empty((depth * (depth + 1), rows, columns), f32)
    left, weighted, factors = (
        np.empty(columns, f32),
        np.empty(columns, f32),
        np.empty((count, 3), f32),
    )
    for y in range(rows):
        factors.fill(0)
        factors[count - 2, 0] = 1
        for i in range(len(step)):
            factors[terms[i, 0], terms[i, 1]] -= step[i] * ys[y] ** terms[i, 2]
        left.fill(0)
        for k in range(count - 1):
            row, a, b, c = planes[k, y], factors[k, 0], factors[k, 1], factors[k, 2]
            for x in range(columns):
                left[x] += row[x] * (a + xs[x] * (b + xs[x] * c))
        for d in range(depth):
            _multiply(planes[(2 + d) % 4, y], planes[count - 1, y], weighted)
            for e in range(depth + 1):
                other = left if e == depth else planes[(2 + e) % 4, y]
                scale, product = ONE / unit[d], products[d * (depth + 1) + e, y]
                scale /= ONE if e == depth else unit[e]
                for x in range(columns):
                    product[x] = scale * weighted[x] * other[x]
    return resized(products, height, width)


@inner
def _median(values: Array) -> f32:
    """The lower one, as in torch. Counting ranks is vector code, and quick to compile."""
    for value in values:
        below = level = i32(0)
        for i in range(len(values)):
            below, level = i32(below + (values[i] < value)), i32(level + (values[i] <= value))
        if below <= (len(values) - 1) // 2 < level:
            return value
    return f32(0)


@serial
def tilt(field: Array, result: Array) -> None:
    depth, height, width = field.shape
    rows = range(0, height - 1, height // TILT_CELLS + 1)
    columns = range(0, width - 1, width // TILT_CELLS + 1)
    slopes, xs, ys = np.empty((2, len(rows) * len(columns)), f32), _centred(width), _centred(height)
    for d in range(depth):
        i = 0
        for y in rows:
            for x in columns:
                slopes[0, i] = field[d, y, x + 1] - field[d, y, x]
                slopes[1, i] = field[d, y + 1, x] - field[d, y, x]
                i += 1
        across, down = _median(slopes[0]) * f32(width), _median(slopes[1]) * f32(height)
        for y in range(height):
            for x in range(width):
                result[d, y, x] = across * xs[x] + down * ys[y]


@inner
def _links(field: Array, stiffness: Array, cell: f32) -> Array:
    """With a border of one cell above and to the left."""
    depth, height, width = field.shape
    links = np.zeros((2, height + 1, width + 1), f32)
    for y in range(height):
        for x in range(width):
            right, below, steepness = min(x + 1, width - 1), min(y + 1, height - 1), f32(0)
            for d in range(depth):
                steepness += (field[d, y, right] - field[d, y, x]) ** 2
                steepness += (field[d, below, x] - field[d, y, x]) ** 2
            link = ONE / (cell * cell * math.sqrt(steepness / (cell * cell) + f32(FLAT**2)))
            links[0, y + 1, x + 1] = link * stiffness[0, y, x] * f32(right - x)
            links[1, y + 1, x + 1] = link * stiffness[1, y, x] * f32(below - y)
    return links


@inner
def _systems(pooled: Array, field: Array, links: Array, damping: f32) -> tuple[Array, Array]:
    """Each cell's inverse matrix and right-hand side. A 2×2 matrix is the corner of a 3×3 one."""
    depth, height, width = field.shape
    inverse, rhs = np.empty((depth, depth, height, width), f32), np.empty(field.shape, f32)
    m = np.zeros((5, 5), f32)  # repeats itself, so that cofactors need no wrapping
    m[2, 2] = 1
    for y in range(height):
        for x in range(width):
            held = links[0, y + 1, x] + links[0, y + 1, x + 1] + damping
            held += links[1, y, x + 1] + links[1, y + 1, x + 1]
            for d in range(depth):
                rhs[d, y, x] = pooled[d, depth, y, x] + damping * field[d, y, x]
                for e in range(depth):
                    rhs[d, y, x] += pooled[d, e, y, x] * field[e, y, x]
                    value = pooled[d, e, y, x] + held * f32(d == e)
                    for i in range(d, 5, 3):
                        for j in range(e, 5, 3):
                            m[i, j] = value
            determinant = f32(0)
            for e in range(3):
                determinant += m[0, e] * (m[1, e + 1] * m[2, e + 2] - m[1, e + 2] * m[2, e + 1])
            for d in range(depth):
                for e in range(depth):
                    cofactor = m[d + 1, e + 1] * m[d + 2, e + 2] - m[d + 1, e + 2] * m[d + 2, e + 1]
                    inverse[d, e, y, x] = cofactor / determinant
    return inverse, rhs


@inner
def _sweep(field: Array, inverse: Array, rhs: Array, links: Array, sweeps: int) -> None:
    """`field` has a border of one cell all round."""
    depth, height, width = rhs.shape
    total, steps = np.empty((depth, width), f32), np.zeros((2, width), f32)
    solved = np.empty(width, f32)
    for x in range(width):
        steps[x & 1, x] = OVER_RELAXATION
    for half_sweep in range(2 * sweeps):
        for y in range(height):
            for d in range(depth):
                for x in range(width):
                    total[d, x] = (
                        rhs[d, y, x]
                        + links[0, y + 1, x] * field[d, y + 1, x]
                        + links[0, y + 1, x + 1] * field[d, y + 1, x + 2]
                        + links[1, y, x + 1] * field[d, y, x + 1]
                        + links[1, y + 1, x + 1] * field[d, y + 2, x + 1]
                    )
            colour = (half_sweep + y) & 1
            for d in range(depth):
                for x in range(width):
                    solved[x] = -field[d, y + 1, x + 1]
                for e in range(depth):
                    for x in range(width):
                        solved[x] += inverse[d, e, y, x] * total[e, x]
                for x in range(width):
                    field[d, y + 1, x + 1] += steps[colour, x] * solved[x]


@serial
def relax(
    field: Array,
    pooled: Array,
    stiffness: Array,
    cell: f32,
    damping: f32,
    sweeps: int,
    padded: Array,
) -> None:
    """`padded` is the field with a border of one cell, and becomes the result."""
    links = _links(field, stiffness, cell)
    inverse, rhs = _systems(pooled, field, links, damping)
    _sweep(padded, inverse, rhs, links, sweeps)
