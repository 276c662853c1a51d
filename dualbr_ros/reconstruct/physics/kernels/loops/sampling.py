"""Where `LANES` pixels of a row read an image at each instant, and what they find there."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.physics.kernels.loops import inner, lanes
from dualbr_ros.reconstruct.physics.kernels.loops.lanes import LANES, Lanes, load, store, where
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import (
    Taps,
    across,
    padded,
    resized,
    taps,
)
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE, ZERO, clamp, inlined, lerp

LAST = LANES - 1
WHOLE = ONE, ONE  # the `Shares` of an image that has no margin
SHAKE_GROUP = 5  # a shake has a multiple of this many terms, so that its loop unrolls

# The scan's top and sweep, the phase at time 0 and per exposure; then `Warp.shake`.
Clock = tuple[tuple[f32, f32, f32, f32], Array]
Shares = tuple[f32, f32]  # of an image's width and height, that the view takes in its middle
Patch = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]  # the arguments of `bilinear`


class Sampler(NamedTuple):
    """One thread's buffers. `aim` it at some pixels, then read their `patch` at each instant.

    The last three hold a `Lanes` for x and one for y, instant by instant.
    """

    clock: Clock
    instants: Array  # T×3: each time, and the shake's x and y at it
    wide: Array  # the warp's planes, as wide as the image
    rows: Taps
    positions: Array  # in image sizes
    corners: Array  # each patch's first pixel
    fractions: Array  # the place in that patch


@inner
def sampler_for(warp: Array, height: int, width: int, times: Array, clock: Clock) -> Sampler:
    """The `warp`'s planes are the flow, the offset, and any others for `plane` to read."""
    if warp.shape[1] > height:  # so that every row lies between two of the warp's
        warp = resized(warp, height, warp.shape[2])
    instants, (planes, cells, _) = np.empty((len(times), 3), f32), warp.shape
    for t in range(len(times)):
        instants[t, 0] = times[t]
        instants[t, 1], instants[t, 2] = _shake_at(times[t], ZERO, clock)
    wide = padded(planes * cells, width).reshape(planes, cells, -1)
    columns = taps(width, warp.shape[2], True)
    for k in range(planes):
        for y in range(cells):
            across(warp[k, y], columns, wide[k, y, :width])
    found = padded(3, 2 * LANES * len(times))
    rows = taps(height, cells, True)
    return Sampler(clock, instants, wide, rows, found[0], found[1].view(i32), found[2])


@inlined
def plane(sampler: Sampler, k: int, y: int, x: int) -> Lanes:
    """One of the warp's planes, at the pixels from `x` on."""
    (first, weights), wide = sampler.rows, sampler.wide
    return lerp(load(wide, (k, first[y], x)), load(wide, (k, first[y] + 1, x)), weights[y, 1])


@inlined
def aim(
    sampler: Sampler, y: int, x: int, size: tuple[int, int], shape: tuple[int, int], shares: Shares
) -> None:
    """`forward.positions` for pixels of an image of this `size`, in one of this `shape`.

    All instants are aimed before any is read, so that the processor can overlap them.
    """
    (top, sweep), instants = sampler.clock[0][:2], sampler.instants
    flow_x, flow_y = plane(sampler, 0, y, x), plane(sampler, 1, y, x)
    columns = lanes.floats(lanes.numbered() + x)
    rest_x = plane(sampler, 2, y, x) + (columns + HALF) * (ONE / f32(size[1]))
    rest_y = plane(sampler, 3, y, x) + (f32(y) + HALF) / f32(size[0])
    for t in range(len(instants)):
        wait = top + sweep * rest_y - instants[t, 0]
        right = rest_x - instants[t, 1] + flow_x * wait
        down = rest_y - instants[t, 2] + flow_y * wait
        shake_x, shake_y = _shake_at(top + sweep * down, lanes.spread(ZERO), sampler.clock)
        _address(sampler, _slot(t, 0), right + shake_x, shape[1], shares[0])
        _address(sampler, _slot(t, 1), down + shake_y, shape[0], shares[1])


@inlined
def patch(sampler: Sampler, pixels: Array, t: int) -> Patch:
    """The 2×2 patches that were aimed at, in an H×W image of 32-bit pixels.

    Under smooth motion they lie side by side, give or take a pixel. Nine plain loads then hold
    them all, and cost a fraction of a gather.
    """
    corners, (height, width), x, y = sampler.corners, pixels.shape, _slot(t, 0), _slot(t, 1)
    columns, rows = load(corners, (x,)), load(corners, (y,))
    left = min(corners[u32(x)], corners[u32(x + LAST)] - LAST)
    top = min(corners[u32(y)], corners[u32(y + LAST)])
    further, lower = columns - lanes.numbered() - left, rows - top
    if lanes.none((further | lower) >> 1) and 0 <= left <= width - LANES - 2 and top < height - 2:
        a, b = _neighbours(pixels, top, left, further)
        c, d = _neighbours(pixels, top + 1, left, further)
        e, f = _neighbours(pixels, top + 2, left, further)
        a, b, c, d = where(lower, c, a), where(lower, d, b), where(lower, e, c), where(lower, f, d)
    else:
        a, b = lanes.gather(pixels, rows * width + columns)
        c, d = lanes.gather(pixels, (rows + 1) * width + columns)
    return a, b, c, d, load(sampler.fractions, (x,)), load(sampler.fractions, (y,))


@inlined
def position(sampler: Sampler, t: int) -> tuple[Lanes, Lanes]:
    return load(sampler.positions, (_slot(t, 0),)), load(sampler.positions, (_slot(t, 1),))


@inlined
def seen(sampler: Sampler, t: int) -> Lanes:
    """`pixel.in_view`."""
    right, down = position(sampler, t)
    return max(max(right, ONE - right), max(down, ONE - down)) <= ONE


@inlined
def _slot(t: int, axis: int) -> int:
    return (2 * t + axis) * LANES


@inlined
def _address(sampler: Sampler, slot: int, place: Lanes, side: int, share: f32) -> None:
    """`pixel.split`. Clamping the whole number keeps a NaN in the image too."""
    scale = share * f32(side)
    pixels = place * scale + (f32(side - 1) - scale) * HALF
    before = clamp(lanes.ints(pixels), 0, side - 2)
    store(sampler.positions, (slot,), place)
    store(sampler.corners, (slot,), before)
    store(sampler.fractions, (slot,), clamp(pixels - lanes.floats(before), ZERO, ONE))


@inlined
def _neighbours(pixels: Array, y: int, x: int, further: Lanes) -> tuple[Lanes, Lanes]:
    a, b, c = load(pixels, (y, x)), load(pixels, (y, x + 1)), load(pixels, (y, x + 2))
    return where(further, b, a), where(further, c, b)


@inlined
def _shake_at(time: Lanes, zero: Lanes, clock: Clock) -> tuple[Lanes, Lanes]:
    (_, _, start, rate), shake = clock
    phase, x, y = clamp(start + rate * time, -ONE, ONE), zero, zero
    for last in range(shake.shape[1], 0, -SHAKE_GROUP):
        for back in range(1, SHAKE_GROUP + 1):
            k = u32(last - back)
            x, y = x * phase + shake[0, k], y * phase + shake[1, k]
    return x, y
