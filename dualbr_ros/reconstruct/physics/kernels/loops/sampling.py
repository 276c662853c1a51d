"""Where a row of pixels reads the RS view, and what it finds there, `LANES` pixels at a time."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels.loops import inner, lanes
from dualbr_ros.reconstruct.physics.kernels.loops.lanes import LANES, Lanes, load, store, where
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import Taps, down, taps, widened
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE, ZERO, clamp, inlined

# The scan's top and sweep, the phase at time 0 and per exposure; then `Warp.shake`.
Clock = tuple[tuple[f32, f32, f32, f32], Array]
Shares = tuple[f32, f32]  # of an image's width and height, that the view takes in its middle
Patch = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]  # the arguments of `bilinear`


class Sampler(NamedTuple):
    """One thread's buffers. Call `start_row`, then `aim` for each instant, then read `patch`es."""

    clock: Clock
    instants: Array  # T×3: each time, and the shake's x and y at it
    wide: Array  # the warp's planes, as wide as a row
    rows: Taps
    motion: Array  # the row's RS flow, its place at rest, and any further planes of the warp
    positions: Array  # x and y, in image sizes
    corners: Array  # x and y of each patch's first pixel
    fractions: Array  # the place in that patch


@inner
def padded(count: int, width: int) -> Array:
    """Rows of zeros with room for whole `Lanes`."""
    return np.zeros((count, -(-width // LANES) * LANES), f32)


@inner
def sampler_for(warp: Array, height: int, width: int, times: Array, clock: Clock) -> Sampler:
    instants = np.empty((len(times), 3), f32)
    for t in range(len(times)):
        instants[t, 0] = times[t]
        instants[t, 1], instants[t, 2] = _shake_at(times[t], ZERO, clock)
    wide, rows = widened(warp, width, True), taps(height, warp.shape[1], True)
    motion, positions, fractions = padded(len(warp), width), padded(2, width), padded(2, width)
    corners = np.zeros(fractions.shape, i32)
    return Sampler(clock, instants, wide, rows, motion, positions, corners, fractions)


@inlined
def start_row(sampler: Sampler, y: int) -> None:
    wide, motion = sampler.wide, sampler.motion
    width, centre = wide.shape[2], f32((y + 0.5) / len(sampler.rows[0]))
    for plane in range(len(wide)):
        down(wide[plane], sampler.rows, y, motion[plane, :width])
    for x in range(width):
        motion[2, x] += (f32(i32(x)) + HALF) / f32(width)
        motion[3, x] += centre


@inlined
def aim(sampler: Sampler, t: int, shape: tuple[int, int], shares: Shares) -> None:
    """Find the row's patches in an image of this shape. Short passes keep the processor busy."""
    _locate(sampler, t)
    _address(sampler, 0, shape[1], shares[0])
    _address(sampler, 1, shape[0], shares[1])


@inlined
def patch(sampler: Sampler, pixels: Array, x: int) -> Patch:
    """The 2×2 patches that the pixels from `x` on read, in an H×W image of 32-bit pixels.

    Under smooth motion they lie side by side, give or take a pixel. Nine plain loads then hold
    them all, and cost a fraction of a gather.
    """
    corners, (height, width), last = sampler.corners, pixels.shape, x + LANES - 1
    columns, rows = load(corners, (0, x)), load(corners, (1, x))
    left = min(corners[0, x], corners[0, last] - (LANES - 1))
    top = min(corners[1, x], corners[1, last])
    further, lower = columns - lanes.numbered() - left, rows - top
    if lanes.none((further | lower) >> 1) and 0 <= left <= width - LANES - 2 and top < height - 2:
        a, b = _neighbours(pixels, top, left, further)
        c, d = _neighbours(pixels, top + 1, left, further)
        e, f = _neighbours(pixels, top + 2, left, further)
        a, b, c, d = where(lower, c, a), where(lower, d, b), where(lower, e, c), where(lower, f, d)
    else:
        a, b = lanes.gather(pixels, rows * width + columns)
        c, d = lanes.gather(pixels, (rows + 1) * width + columns)
    return a, b, c, d, load(sampler.fractions, (0, x)), load(sampler.fractions, (1, x))


@inlined
def seen(sampler: Sampler, x: int) -> Lanes:
    """`pixel.in_view`."""
    across, along = load(sampler.positions, (0, x)), load(sampler.positions, (1, x))
    return max(max(across, ONE - across), max(along, ONE - along)) <= ONE


@inlined
def add(sums: Array, row: int, x: int, values: Lanes) -> None:
    store(sums, (row, x), load(sums, (row, x)) + values)


@inlined
def _locate(sampler: Sampler, t: int) -> None:
    """`forward.positions`."""
    (top, sweep), motion, instants = sampler.clock[0][:2], sampler.motion, sampler.instants
    start, now_x, now_y = top - instants[t, 0], instants[t, 1], instants[t, 2]
    for x in range(0, motion.shape[1], LANES):
        rest_x, rest_y = load(motion, (2, x)), load(motion, (3, x))
        wait = start + sweep * rest_y
        across = rest_x - now_x + load(motion, (0, x)) * wait
        along = rest_y - now_y + load(motion, (1, x)) * wait
        shake_x, shake_y = _shake_at(top + sweep * along, lanes.spread(ZERO), sampler.clock)
        store(sampler.positions, (0, x), across + shake_x)
        store(sampler.positions, (1, x), along + shake_y)


@inlined
def _address(sampler: Sampler, axis: int, side: int, share: f32) -> None:
    """`pixel.split`. Clamping the whole number keeps a NaN in the image too."""
    scale = share * f32(side)
    origin = (f32(side - 1) - scale) * HALF
    for x in range(0, sampler.positions.shape[1], LANES):
        pixels = load(sampler.positions, (axis, x)) * scale + origin
        before = clamp(lanes.ints(pixels), 0, side - 2)
        store(sampler.corners, (axis, x), before)
        store(sampler.fractions, (axis, x), clamp(pixels - lanes.floats(before), ZERO, ONE))


@inlined
def _neighbours(pixels: Array, y: int, x: int, further: Lanes) -> tuple[Lanes, Lanes]:
    a, b, c = load(pixels, (y, x)), load(pixels, (y, x + 1)), load(pixels, (y, x + 2))
    return where(further, b, a), where(further, c, b)


@inlined
def _shake_at(time: Lanes, zero: Lanes, clock: Clock) -> tuple[Lanes, Lanes]:
    (_, _, start, rate), shake = clock
    phase, x, y = clamp(start + rate * time, -ONE, ONE), zero, zero
    for k in range(shake.shape[1] - 1, -1, -1):
        x, y = x * phase + shake[0, k], y * phase + shake[1, k]
    return x, y
