"""The loops over full-size images. A canvas's pixel is one word: blue, green, red and unseen."""

import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.physics.kernels import pixel
from dualbr_ros.reconstruct.physics.kernels.loops import inner, serial, threaded
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import down, taps, widened
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import address, fetch, locate, motion_of
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE, WHITE, ZERO, clamp, lerp

EVEN = u32(0x00FF00FF)  # every other byte, which leaves each the room to be multiplied


@inner
def _shade_rows(
    image: Array, tone: Array, wide: Array, top: int, bottom: int, result: Array
) -> None:
    height, width, channels = image.shape
    rows, gain = taps(height, wide.shape[0], True), np.empty(width * channels, f32)
    for y in range(top, bottom):
        source, target = image[y].reshape(-1), result[y].reshape(-1)
        down(wide, rows, y, gain)
        if channels == 1:
            for x in range(width):
                gain[x] *= tone[0, source[x]]
        else:
            blue, green, red = tone[0], tone[1], tone[2]
            for x in range(width):
                gain[3 * x] *= blue[source[3 * x]]
                gain[3 * x + 1] *= green[source[3 * x + 1]]
                gain[3 * x + 2] *= red[source[3 * x + 2]]
        for i in range(len(target)):
            target[i] = i32(clamp(gain[i] * WHITE + HALF, ZERO, WHITE))


@threaded
def shade(image: Array, tone: Array, wide: Array, parts: int, result: Array) -> None:
    """`wide` is the coarse gain, with a column for each byte of a row."""
    for job in prange(parts):
        part = np.int64(job)
        top, bottom = part * len(image) // parts, (part + 1) * len(image) // parts
        _shade_rows(image, tone, wide, top, bottom, result)


@serial
def shade_light(light: Array, tone: Array, gain: Array, result: Array) -> None:
    gains = gain.reshape(-1)
    for c in range(len(light)):
        source, target, curve, next_level = (
            light[c].reshape(-1),
            result[c].reshape(-1),
            tone[c],
            tone[c, 1:],
        )
        for i in range(len(target)):
            target[i] = min(math.sqrt(source[i]) * WHITE, f32(254.999))
        for i in range(len(target)):
            level = u32(i32(target[i]))
            target[i] = lerp(curve[level], next_level[level], target[i] - f32(i32(level)))
        for i in range(len(target)):
            target[i] = min(target[i] * gains[i], ONE) ** 2


@inner
def _blend(patches: Array, where: Array, words: Array) -> None:
    """Bilinear in whole numbers, two bytes at a time. The four weights add up to 256."""
    upper, lower, rights, belows = patches[0].view(u32), patches[1].view(u32), where[0], where[1]
    for i in range(len(words)):
        right, below = rights[i] * f32(256), belows[i]
        d = u32(i32(right * below + HALF))
        b, c = u32(i32(right + HALF) - d), u32(i32(below * f32(256) + HALF) - d)
        a = u32(256 - b - c - d)
        p, q, r, s = upper[2 * i], upper[2 * i + 1], lower[2 * i], lower[2 * i + 1]
        even = u32((p & EVEN) * a + (q & EVEN) * b + (r & EVEN) * c + (s & EVEN) * d + 0x800080)
        p, q, r, s = u32(p >> 8), u32(q >> 8), u32(r >> 8), u32(s >> 8)
        odd = u32((p & EVEN) * a + (q & EVEN) * b + (r & EVEN) * c + (s & EVEN) * d + 0x800080)
        words[i] = (u32(even >> 8) & EVEN) | (odd & ~EVEN)


@inner
def _sample(
    canvas: tuple, motion: Array, time: f32, clock: tuple, buffers: tuple, words: Array
) -> None:
    (pairs, height, width, share_x, share_y), (where, index, patches) = canvas, buffers
    locate(motion, time, clock[0], clock[1], where)
    x, y = where[0], where[1]
    for i in range(len(x)):
        x[i], y[i] = (x[i] - HALF) * share_x + HALF, (y[i] - HALF) * share_y + HALF
    address(where, height, width, index)
    fetch(pairs, width, index, patches)
    _blend(patches, where, words)


@inner
def _buffers(width: int) -> tuple[Array, Array, Array]:
    return np.empty((3, width), f32), np.empty(width, u32), np.empty((2, width), np.uint64)


@inner
def _byte(channel: int) -> tuple[u32, f32]:
    """A channel's mask in a word, and what one level is worth there.

    Masking and scaling stay in 32 bits, where Numba would widen a shift by a variable to 64.
    """
    return u32(255 << 8 * channel), f32(1 << 8 * channel)


@inner
def _unseen(word: u32) -> f32:
    return f32(i32(word >> 24)) / WHITE


@inner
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


@inner
def _unpack(words: Array, row: Array) -> None:
    values = row.reshape(-1)
    if row.shape[1] == 1:
        for x in range(len(words)):
            values[x] = words[x]
    else:
        for x in range(len(words)):
            word = words[x]
            values[3 * x], values[3 * x + 1], values[3 * x + 2] = word, word >> 8, word >> 16


@inner
def _correct_rows(
    gs: Array, canvas: tuple, warp: Array, clock: tuple, ratio: f32, count: int, top: int,
    bottom: int, result: Array,
) -> None:  # fmt: skip
    (height, width, channels), share = gs.shape, ONE / f32(count)
    wide, rows = widened(warp, width, True), taps(height, warp.shape[1], True)
    buffers, words = _buffers(width), np.empty(width, u32)
    blurred, lacking = np.empty((channels, width), f32), np.empty((channels, width), f32)
    brightness, usual = np.empty(width, f32), np.empty(width, f32)
    for y in range(top, bottom):
        motion = motion_of(wide, rows, y, y + 1)
        _planar(gs[y], blurred)
        for total in (lacking.reshape(-1), brightness, usual):
            total.fill(0)
        for t in range(count):
            _sample(canvas, motion, (f32(t) + HALF) * share, clock, buffers, words)
            for x in range(width):
                usual[x] += share * pixel.variance(ratio, _unseen(words[x]))
            for c in range(channels):
                (mask, level), light, wanted = _byte(c), lacking[c], blurred[c]
                for x in range(width):
                    sample = f32(i32(words[x] & mask)) / level
                    light[x] += share * pixel.faded(sample, wanted[x], _unseen(words[x])) ** 2
        for c in range(channels):
            for x in range(width):
                lacking[c, x] = blurred[c, x] - math.sqrt(lacking[c, x])
                brightness[x] += lacking[c, x] / f32(channels)
        for c in range(channels):
            for x in range(width):
                result[c, y, x] = pixel.correction(lacking[c, x], brightness[x], usual[x])


@threaded
def correct(
    gs: Array, pairs: Array, layout: tuple, warp: Array, scan: Array, shake: Array, ratio: f32,
    count: int, parts: int, result: Array,
) -> None:  # fmt: skip
    for job in prange(parts):
        part, canvas = np.int64(job), (pairs, layout[0], layout[1], layout[2], layout[3])
        top, bottom = part * len(gs) // parts, (part + 1) * len(gs) // parts
        _correct_rows(gs, canvas, warp, (scan, shake), ratio, count, top, bottom, result)


@inner
def _draw_rows(
    gs: Array, canvas: tuple, warp: Array, clock: tuple, correction: Array, ratio: f32,
    times: Array, top: int, bottom: int, frames: Array,
) -> None:  # fmt: skip
    height, width, channels = gs.shape
    wide, rows = widened(warp, width, True), taps(height, warp.shape[1], True)
    fine_rows = taps(height, correction.shape[1], False)
    buffers, words, packed = _buffers(width), np.empty(width, u32), np.empty(width, u32)
    blurred, gains = np.empty((channels, width), f32), np.empty((channels, width), f32)
    trust = np.empty(width, f32)
    for y in range(top, bottom):
        motion = motion_of(wide, rows, y, y + 1)
        down(wide[4], rows, y, trust)
        for x in range(width):
            trust[x] = clamp(trust[x], ZERO, ONE)
        _planar(gs[y], blurred)
        for c in range(channels):
            down(correction[c], fine_rows, y, gains[c])
        for t in range(len(times)):
            _sample(canvas, motion, times[t], clock, buffers, words)
            packed.fill(0)
            for c in range(channels):
                (mask, level), wanted, gain = _byte(c), blurred[c], gains[c]
                for x in range(width):
                    sample, unseen = f32(i32(words[x] & mask)) / level, _unseen(words[x])
                    value = pixel.drawn(sample, unseen, wanted[x], gain[x], ratio, trust[x])
                    packed[x] |= u32(i32(value * level)) & mask
            _unpack(packed, frames[t, y])


@threaded
def draw(
    gs: Array, pairs: Array, layout: tuple, warp: Array, scan: Array, shake: Array,
    correction: Array, ratio: f32, times: Array, parts: int, frames: Array,
) -> None:  # fmt: skip
    """`warp` has the trust as its fifth plane, and `correction` is as wide as the frames."""
    for job in prange(parts):
        part, canvas = np.int64(job), (pairs, layout[0], layout[1], layout[2], layout[3])
        top, bottom = part * len(gs) // parts, (part + 1) * len(gs) // parts
        _draw_rows(gs, canvas, warp, (scan, shake), correction, ratio, times, top, bottom, frames)


@serial
def survey(frames: Array, result: Array) -> None:
    """`frames` has a border of one pixel, and `result` starts at 0."""
    _, height, width = result.shape
    for y in range(height):
        light, slopes = result[0, y], result[1, y]
        for frame in frames:
            above, row, below = frame[y, 1:], frame[y + 1], frame[y + 2, 1:]
            for x in range(width):
                across, along = f32(row[x + 2]) - f32(row[x]), f32(below[x]) - f32(above[x])
                light[x] += f32(row[x + 1]) ** 2 / f32(len(frames))
                slopes[x] += math.sqrt(across * across + along * along) * HALF / f32(len(frames))
        for x in range(width):
            light[x] = math.sqrt(light[x])
