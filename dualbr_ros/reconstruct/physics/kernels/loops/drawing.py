"""Frames from a canvas, whose pixel is one word: blue, green, red and unseen."""

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels import pixel
from dualbr_ros.reconstruct.physics.kernels.loops import inner, lanes, sampling, threaded
from dualbr_ros.reconstruct.physics.kernels.loops.lanes import LANES, Lanes, floats, load, store
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import down, padded, taps
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import WHOLE, Clock, Patch, Shares
from dualbr_ros.reconstruct.physics.kernels.pixel import (
    ONE,
    WHITE,
    ZERO,
    bilinear,
    clamp,
    inlined,
    lerp,
)

COLOURS, UNSEEN = 3, 3  # the first bytes of a word, and its last one
MIDDLE, ENDS = 4, 5  # the planes of the weights, after those of the warp

Colours = tuple[Lanes, Lanes, Lanes]


@threaded
def draw(
    gs: Array, coarse: Array,
    words: Array, across: f32, along: f32, warp: Array, scan: tuple, shake: Array,
    deblurred: Array, gs_warp: Array, gs_scan: tuple, gs_shake: Array,
    colour_error: f32, times: Array, shares: Array, parts: int, frames: Array,
) -> None:  # fmt: skip
    """`coarse` is the correction and then the blurred grey, as wide as the frames."""
    for job in prange(parts):
        part = np.int64(job)
        rows = part * len(gs) // parts, (part + 1) * len(gs) // parts
        _draw_rows(
            gs, coarse, words, (across, along), warp, (scan, shake),
            deblurred, gs_warp, (gs_scan, gs_shake), colour_error, times, shares, rows, frames,
        )  # fmt: skip


@inner
def _draw_rows(
    gs: Array, coarse: Array, words: Array, inside: Shares, warp: Array, clock: Clock,
    deblurred: Array, gs_warp: Array, gs_clock: Clock,
    colour_error: f32, times: Array, shares: Array, rows: tuple[int, int], frames: Array,
) -> None:  # fmt: skip
    height, width, channels = gs.shape
    size, zero = (height, width), lanes.spread(ZERO)
    in_rs = sampling.sampler_for(warp, height, width, times, clock)
    in_gs = sampling.sampler_for(gs_warp, height, width, times, gs_clock)
    levels, smooth = padded(COLOURS, width), padded(COLOURS + 1, width)
    between, spare = taps(height, coarse.shape[1], False), np.empty((LANES, COLOURS), np.uint8)
    for y in range(rows[0], rows[1]):
        _planar(gs[y], levels)
        for c in range(COLOURS + 1):
            plane = channels if c == COLOURS else c % channels
            down(coarse[plane], between, y, smooth[c, :width])
        for x in range(0, width, LANES):
            middle = clamp(sampling.plane(in_rs, MIDDLE, y, x), ZERO, ONE)
            ends = clamp(sampling.plane(in_rs, ENDS, y, x), ZERO, ONE)
            still, correction, aimed = _colours(levels, x), _colours(smooth, x), False
            sampling.aim(in_rs, y, x, size, words.shape, inside)
            for t in range(len(times)):
                around = sampling.patch(in_rs, words, t)
                weight, fill = lerp(middle, ends, shares[t]), zero
                if not _all_seen(around):  # which is rare, and far more work
                    if not aimed:
                        sampling.aim(in_gs, y, x, size, deblurred.shape, WHOLE)
                    moved, aimed = bilinear(*sampling.patch(in_gs, deblurred, t))[0], True
                    unseen = _level(around, UNSEEN) / WHITE
                    fill = unseen * (moved - load(smooth, (COLOURS, x)))
                    weight = weight * (ONE - unseen)
                pixels = _drawn(around, still, correction, colour_error, weight, fill)
                _put(pixels, frames, t, y, x, spare)


@inlined
def _drawn(
    around: Patch,
    still: Colours,
    correction: Colours,
    colour_error: f32,
    weight: Lanes,
    fill: Lanes,
) -> Lanes:
    blue = _level(around, 0) + correction[0] - still[0]
    green = _level(around, 1) + correction[1] - still[1]
    red = _level(around, 2) + correction[2] - still[2]
    grey, colour = pixel.wiener((blue, green, red), colour_error)
    return _packed(
        pixel.drawn(still[0], blue, grey, colour, weight, fill),
        pixel.drawn(still[1], green, grey, colour, weight, fill),
        pixel.drawn(still[2], red, grey, colour, weight, fill),
    )


@inlined
def _colours(planes: Array, x: int) -> Colours:
    return load(planes, (0, x)), load(planes, (1, x)), load(planes, (2, x))


@inlined
def _packed(blue: Lanes, green: Lanes, red: Lanes) -> Lanes:
    return lanes.ints(blue) | lanes.ints(green) << 8 | lanes.ints(red) << 16


@inlined
def _put(words: Lanes, frames: Array, t: int, y: int, x: int, spare: Array) -> None:
    _, _, width, channels = frames.shape
    if channels == COLOURS and x + LANES <= width:
        store(frames, (t, y, x, 0), words)
        return
    store(spare, (0, 0), words)
    _copy(spare, frames[t, y, x : x + LANES])


@inlined
def _copy(colours: Array, pixels: Array) -> None:
    for i in range(len(pixels)):
        for c in range(pixels.shape[1]):
            pixels[i, c] = colours[i, c]


@inlined
def _level(around: Patch, byte: int) -> Lanes:
    """Interpolate one byte of a patch's words."""
    (a, b, c, d, right, below), shift = around, 8 * byte
    upper = floats(a >> shift & 255), floats(b >> shift & 255)
    return bilinear(*upper, floats(c >> shift & 255), floats(d >> shift & 255), right, below)[0]


@inlined
def _all_seen(around: Patch) -> bool:
    a, b, c, d = around[:4]
    return lanes.none((a | b | c | d) >> 8 * UNSEEN)


@inlined
def _planar(row: Array, planes: Array) -> None:
    values = row.reshape(-1)
    if row.shape[1] == 1:
        for x in range(len(row)):
            planes[0, x] = planes[1, x] = planes[2, x] = values[x]
    else:
        for x in range(len(row)):
            planes[0, x], planes[1, x], planes[2, x] = (
                values[3 * x],
                values[3 * x + 1],
                values[3 * x + 2],
            )
