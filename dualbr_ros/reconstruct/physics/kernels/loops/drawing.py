"""Frames from a canvas, whose pixel is one word: blue, green, red and unseen."""

import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels import pixel
from dualbr_ros.reconstruct.physics.kernels.loops import inner, lanes, sampling, threaded
from dualbr_ros.reconstruct.physics.kernels.loops.lanes import LANES, Lanes, floats, load, store
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import down, taps
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import Clock, Patch, Shares, add, padded
from dualbr_ros.reconstruct.physics.kernels.pixel import ONE, WHITE, ZERO, bilinear, clamp, inlined

COLOURS, UNSEEN = 3, 3  # the first bytes of a word, and its last one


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
    """`warp` has the trust as its fifth plane, and `correction` is as wide as the frames."""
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
    sampler, blurred = sampling.sampler_for(warp, height, width, times, clock), padded(3, width)
    for y in range(top, bottom):
        sampling.start_row(sampler, y)
        _planar(gs[y], blurred)
        light, usual, brightness = padded(COLOURS, width), padded(1, width), np.zeros(width, f32)
        for t in range(len(times)):
            sampling.aim(sampler, t, words.shape, shares)
            for x in range(0, width, LANES):
                around = sampling.patch(sampler, words, x)
                unseen = _unseen(around)
                add(usual, 0, x, share * pixel.variance(ratio, unseen))
                for c in range(COLOURS):
                    sample = pixel.faded(_level(around, c), load(blurred, (c, x)), unseen)
                    add(light, c, x, share * sample * sample)
        for c in range(channels):
            for x in range(width):
                result[c, y, x] = lacking = blurred[c, x] - math.sqrt(light[c, x])
                brightness[x] += lacking / f32(channels)
        for c in range(channels):
            for x in range(width):
                result[c, y, x] = pixel.correction(result[c, y, x], brightness[x], usual[0, x])


@inner
def _draw_rows(
    gs: Array, canvas: tuple[Array, Shares], warp: Array, clock: Clock, correction: Array,
    ratio: f32, times: Array, top: int, bottom: int, frames: Array,
) -> None:  # fmt: skip
    (height, width, channels), (words, shares) = gs.shape, canvas
    sampler = sampling.sampler_for(warp, height, width, times, clock)
    blurred, gains = padded(COLOURS, width), padded(COLOURS, width)
    rows, line = taps(height, correction.shape[1], False), np.empty((gains.shape[1], 3), np.uint8)
    for y in range(top, bottom):
        sampling.start_row(sampler, y)
        _planar(gs[y], blurred)
        for c in range(channels):
            down(correction[c], rows, y, gains[c, :width])
        for t in range(len(times)):
            sampling.aim(sampler, t, words.shape, shares)
            for x in range(0, width, LANES):
                around, packed = sampling.patch(sampler, words, x), lanes.spread(i32(0))
                unseen, trust = _unseen(around), clamp(load(sampler.motion, (4, x)), ZERO, ONE)
                for c in range(COLOURS):
                    shared = load(blurred, (c, x)), load(gains, (c, x)), ratio, trust
                    level = pixel.drawn(_level(around, c), unseen, *shared)
                    packed = packed | lanes.ints(level) << 8 * c
                store(line, (x, 0), packed)
            _copy(line, frames[t, y])


@inlined
def _level(around: Patch, byte: int) -> Lanes:
    """Interpolate one byte of a patch's words."""
    (a, b, c, d, right, below), shift = around, 8 * byte
    upper = floats(a >> shift & 255), floats(b >> shift & 255)
    return bilinear(*upper, floats(c >> shift & 255), floats(d >> shift & 255), right, below)[0]


@inlined
def _unseen(around: Patch) -> Lanes:
    a, b, c, d = around[:4]
    if lanes.none((a | b | c | d) >> 8 * UNSEEN):
        return lanes.spread(ZERO)
    return _level(around, UNSEEN) / WHITE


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


@inlined
def _copy(line: Array, row: Array) -> None:
    """From a padded line of colour pixels."""
    source, target = line.reshape(-1), row.reshape(-1)
    if row.shape[1] == 1:
        for x in range(len(target)):
            target[x] = source[3 * x]
    else:
        for i in range(len(target)):
            target[i] = source[i]
