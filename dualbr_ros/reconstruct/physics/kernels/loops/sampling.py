"""Where a run of pixels reads the RS view, and what it finds there."""

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels.loops import inner
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import Taps, down
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE, clamp, in_view, split

RUN = 512  # pixels: enough to pay for starting a pass, and few enough for the nearest cache
TERMS = 5  # of the shake in one pass: a fixed count, so that the polynomial unrolls


@inner
def motion_of(wide: Array, rows: Taps, top: int, bottom: int) -> Array:
    """4×P: the RS flow and the place at rest of each pixel in these rows, from a widened warp."""
    width, height = wide.shape[2], len(rows[0])
    motion = np.empty((4, bottom - top, width), f32)
    for y in range(top, bottom):
        for plane in range(4):
            down(wide[plane], rows, y, motion[plane, y - top])
        across, along, centre = motion[2, y - top], motion[3, y - top], f32((y + 0.5) / height)
        for x in range(width):
            across[x] += (f32(i32(x)) + HALF) / f32(width)
            along[x] += centre
    return motion.reshape(4, -1)


@inner
def _polynomial(coefficients: Array, variable: f32) -> f32:
    total = f32(0)
    for k in range(len(coefficients) - 1, -1, -1):
        total = total * variable + coefficients[k]
    return total


@inner
def _add_polynomial(c: Array, variable: Array, total: Array) -> None:
    """Add a polynomial of `TERMS` terms, or of three times as many."""
    c0, c1, c2, c3, c4 = c[0], c[1], c[2], c[3], c[4]
    for i in range(len(total)):
        s = variable[i]
        total[i] += c0 + s * (c1 + s * (c2 + s * (c3 + s * c4)))
    if len(c) > TERMS:
        c0, c1, c2, c3, c4, c5, c6, c7, c8, c9 = c[5:]
        for i in range(len(total)):
            s = variable[i]
            high = c5 + s * (c6 + s * (c7 + s * (c8 + s * c9)))
            total[i] += s**5 * (c0 + s * (c1 + s * (c2 + s * (c3 + s * (c4 + s * high)))))


@inner
def locate(motion: Array, time: f32, scan: Array, shake: Array, where: Array) -> None:
    """`forward.positions`, into the first two of the three rows of `where`."""
    top, sweep, phase_start, phase_rate = scan[0], scan[1], scan[2], scan[3]
    now = clamp(phase_start + phase_rate * time, -ONE, ONE)
    now_x, now_y = _polynomial(shake[0], now), _polynomial(shake[1], now)
    x, y, then = where[0], where[1], where[2]
    flow_x, flow_y, rest_x, rest_y = motion[0], motion[1], motion[2], motion[3]
    for i in range(len(x)):
        x[i] = rest_x[i] + flow_x[i] * (top + sweep * rest_y[i] - time) - now_x
    for i in range(len(x)):
        y[i] = moved = rest_y[i] + flow_y[i] * (top + sweep * rest_y[i] - time) - now_y
        then[i] = clamp(phase_start + phase_rate * (top + sweep * moved), -ONE, ONE)
    _add_polynomial(shake[0], then, x)
    _add_polynomial(shake[1], then, y)


@inner
def address(where: Array, height: int, width: int, index: Array) -> None:
    """Turn positions into the `index` of a 2×2 patch, the place in it, and whether it is seen."""
    right, below, seen = where[0], where[1], where[2]
    for i in range(len(index)):
        x, y = right[i], below[i]
        seen[i] = in_view(x, y)
        column, right[i] = split(x, i32(width))
        row, below[i] = split(y, i32(height))
        index[i] = row * i32(width) + column


@inner
def fetch(pairs: Array, width: int, index: Array, patches: Array) -> None:
    """Gather the upper and the lower halves of 2×2 patches, one 64-bit word each.

    `pairs` views an image of 32-bit pixels so that word i holds pixels i and i + 1.
    """
    upper, lower, pairs_below = patches[0], patches[1], pairs[width:]
    for i in range(len(index)):
        at = index[i]
        upper[i], lower[i] = pairs[at], pairs_below[at]
