"""Frames from a canvas, whose pixel is one word: blue, green, red and unseen."""

import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels import pixel
from dualbr_ros.reconstruct.physics.kernels.loops import inner, lanes, sampling, threaded
from dualbr_ros.reconstruct.physics.kernels.loops.lanes import (
    LANES,
    Lanes,
    add,
    floats,
    load,
    store,
)
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import down, padded, taps
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import Clock, Patch, Shares
from dualbr_ros.reconstruct.physics.kernels.pixel import ONE, WHITE, ZERO, bilinear, clamp, inlined

COLOURS, UNSEEN = 3, 3  # the first bytes of a word, and its last one
TRUST = 4  # the plane of the warp that `draw` is given

Colours = tuple[Lanes, Lanes, Lanes]


@threaded
def correct(
    gs: Array, words: Array, shares: Shares, warp: Array, scan: tuple, shake: Array, ratio: f32,
    times: Array, parts: int, result: Array,
) -> None:  # fmt: skip
    for job in prange(parts):
        part, canvas = np.int64(job), (words, (shares[0], shares[1]))
        top, bottom = part * len(gs) // parts, (part + 1) * len(gs) // parts
        _correct_rows(gs, canvas, warp, (scan, shake), ratio, times, top, bottom, result)


@threaded
def draw(
    gs: Array, words: Array, shares: Shares, warp: Array, scan: tuple, shake: Array,
    correction: Array, ratio: f32, times: Array, parts: int, frames: Array,
) -> None:  # fmt: skip
    """`correction` is as wide as the frames."""
    for job in prange(parts):
        part, canvas = np.int64(job), (words, (shares[0], shares[1]))
        top, bottom = part * len(gs) // parts, (part + 1) * len(gs) // parts
        _draw_rows(gs, canvas, warp, (scan, shake), correction, ratio, times, top, bottom, frames)


@inner
def _correct_rows(
    gs: Array, canvas: tuple[Array, Shares], warp: Array, clock: Clock, ratio: f32, times: Array,
    top: int, bottom: int, result: Array,
) -> None:  # fmt: skip
    (height, width, channels), (words, shares), share = gs.shape, canvas, ONE / f32(len(times))
    sampler, brightness = (
        sampling.sampler_for(warp, height, width, times, clock),
        np.empty(width, f32),
    )
    blurred, light, usual = padded(COLOURS, width), padded(COLOURS, width), padded(1, width)
    for y in range(top, bottom):
        _planar(gs[y], blurred)
        for x in range(0, width, LANES):
            sampling.aim(sampler, y, x, (height, width), words.shape, shares)
            for t in range(len(times)):
                around = sampling.patch(sampler, words, t)
                unseen = _unseen(around)
                add(usual, 0, x, share * pixel.variance(ratio, unseen))
                for c in range(COLOURS):
                    sample = pixel.faded(_level(around, c), load(blurred, (c, x)), unseen)
                    add(light, c, x, share * sample * sample)
        brightness.fill(0)
        for c in range(channels):
            for x in range(width):
                result[c, y, x] = lacking = blurred[c, x] - math.sqrt(light[c, x])
                brightness[x] += lacking / f32(channels)
        for c in range(channels):
            for x in range(width):
                result[c, y, x] = pixel.correction(result[c, y, x], brightness[x], usual[0, x])
        light.fill(0)
        usual.fill(0)


@inner
def _draw_rows(
    gs: Array, canvas: tuple[Array, Shares], warp: Array, clock: Clock, correction: Array,
    ratio: f32, times: Array, top: int, bottom: int, frames: Array,
) -> None:  # fmt: skip
    (height, width, channels), (words, shares) = gs.shape, canvas
    sampler = sampling.sampler_for(warp, height, width, times, clock)
    blurred, gains = padded(COLOURS, width), padded(COLOURS, width)
    rows, spare = taps(height, correction.shape[1], False), np.empty((LANES, COLOURS), np.uint8)
    for y in range(top, bottom):
        _planar(gs[y], blurred)
        for c in range(channels):
            down(correction[c], rows, y, gains[c, :width])
        for x in range(0, width, LANES):
            trust = clamp(sampling.plane(sampler, TRUST, y, x), ZERO, ONE)
            still, gain = _colours(blurred, x), _colours(gains, x)
            if lanes.none(lanes.ints(trust * WHITE)):
                for t in range(len(times)):
                    _put(_packed(still[0], still[1], still[2]), frames, t, y, x, spare)
                continue
            sampling.aim(sampler, y, x, (height, width), words.shape, shares)
            for t in range(len(times)):
                around = sampling.patch(sampler, words, t)
                if _all_seen(around):  # which is far less maths
                    pixels = _drawn(around, lanes.spread(ZERO), still, gain, ratio, trust)
                else:
                    pixels = _drawn(around, _unseen(around), still, gain, ratio, trust)
                _put(pixels, frames, t, y, x, spare)


@inlined
def _drawn(
    around: Patch, unseen: Lanes, blurred: Colours, gains: Colours, ratio: f32, trust: Lanes
) -> Lanes:
    return _packed(
        pixel.drawn(_level(around, 0), unseen, blurred[0], gains[0], ratio, trust),
        pixel.drawn(_level(around, 1), unseen, blurred[1], gains[1], ratio, trust),
        pixel.drawn(_level(around, 2), unseen, blurred[2], gains[2], ratio, trust),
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
def _unseen(around: Patch) -> Lanes:
    return lanes.spread(ZERO) if _all_seen(around) else _level(around, UNSEEN) / WHITE


@inlined
def _planar(row: Array, planes: Array) -> None:
    values = row.reshape(-1)
    if row.shape[1] == 1:
        for x in range(len(row)):
            planes[0, x] = values[x]
    else:
        for x in range(len(row)):
            planes[0, x], planes[1, x], planes[2, x] = (
                values[3 * x],
                values[3 * x + 1],
                values[3 * x + 2],
            )
