"""The compiled loops behind `cpu`.

Each works a row at a time, in short passes over buffers that stay in cache: locate, fetch, blend.
Only fetching is irregular, so the compiler turns the other passes into vector code.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy import float32 as f32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.physics.kernels.plain import OVER_RELAXATION, UNSEEN_DOUBT

ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
SHAKE_TERMS = 7  # fixed, so that the polynomial unrolls
BAND = 8  # rows that a thread takes at once, sharing their buffers

serial: Any = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
threaded: Any = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", parallel=True)


@threaded
def shrink_rows(rows: Array, weights: Array, result: Array) -> None:
    """`weights @ rows²`, for uint8 rows and weights that are mostly 0."""
    for y in prange(len(result)):
        total = result[y]
        total.fill(0)
        for source in range(len(rows)):
            if weights[y, source] > 0:
                weight, row = weights[y, source], rows[source]
                for x in range(len(total)):
                    total[x] += weight * f32(row[x]) * f32(row[x])


@serial
def _polynomial(c: tuple, s: f32) -> f32:
    return c[0] + s * (c[1] + s * (c[2] + s * (c[3] + s * (c[4] + s * (c[5] + s * c[6])))))


@serial
def _terms(c: Array) -> tuple:
    return c[0], c[1], c[2], c[3], c[4], c[5], c[6]


@serial
def _locate(
    motion: Array, row: f32, time: f32, scan: Array, shake: Array, shape: tuple, where: Array
) -> None:
    """One row of `forward.positions`, in pixels of an RS image of this shape.

    `motion` holds that row's drift, then its offset.
    """
    width, rs_height, rs_width = motion.shape[1], f32(shape[0]), f32(shape[1])
    pitch = ONE / f32(width)
    top, sweep, phase_start, phase_rate = scan[0], scan[1], scan[2], scan[3]
    shake_x, shake_y = _terms(shake[0]), _terms(shake[1])
    now = phase_start + phase_rate * time
    now_x, now_y = _polynomial(shake_x, now), _polynomial(shake_y, now)
    for x in range(width):
        at_rest = row + motion[3, x]
        wait = top + sweep * at_rest - time
        drifted = at_rest + motion[1, x] * wait - now_y
        then = min(max(phase_start + phase_rate * (top + sweep * drifted), -ONE), ONE)
        moved = motion[2, x] + motion[0, x] * wait - now_x + _polynomial(shake_x, then)
        where[0, x] = ((f32(np.int32(x)) + HALF) * pitch + moved) * rs_width - HALF
        where[1, x] = (drifted + _polynomial(shake_y, then)) * rs_height - HALF


@serial
def _split(where: Array, shape: tuple, index: Array, seen: Array) -> None:
    """Turn pixel positions into the index of a 2×2 patch and, in place, the position within it."""
    height, width = shape
    right, bottom = f32(width - 1), f32(height - 1)
    for x in range(len(index)):
        across, down = where[0, x], where[1, x]
        inside = (across >= -HALF) & (across <= right + HALF)
        seen[x] = f32(inside & (down >= -HALF) & (down <= bottom + HALF))
        across, down = min(max(across, ZERO), right), min(max(down, ZERO), bottom)
        # Clamping the integers too keeps a NaN from indexing outside the image.
        column = np.int32(max(min(np.int32(across), np.int32(width - 2)), np.int32(0)))
        row = np.int32(max(min(np.int32(down), np.int32(height - 2)), np.int32(0)))
        where[0, x], where[1, x] = across - f32(column), down - f32(row)
        index[x] = row * np.int32(width) + column


@serial
def _fetch(pixels: Array, width: int, index: Array, patch: Array) -> None:
    """Gather 2×2 patches from a flattened image of this width."""
    beside, below, diagonal = pixels[1:], pixels[width:], pixels[width + 1 :]
    for x in range(len(index)):
        at = index[x]
        a, b, c, d = pixels[at], beside[at], below[at], diagonal[at]
        patch[0, x], patch[1, x], patch[2, x], patch[3, x] = a, b, c, d


@serial
def _blend_with_slopes(patch: Array, where: Array, values: Array) -> None:
    for x in range(patch.shape[1]):
        upper_slope, lower_slope = patch[1, x] - patch[0, x], patch[3, x] - patch[2, x]
        upper = patch[0, x] + upper_slope * where[0, x]
        rise = patch[2, x] + lower_slope * where[0, x] - upper
        values[0, x] = upper + rise * where[1, x]
        values[1, x] = upper_slope + (lower_slope - upper_slope) * where[1, x]
        values[2, x] = rise


@serial
def _accumulate(totals: Array, total: int, values: Array, value: int, weight: f32) -> None:
    for x in range(totals.shape[1]):
        totals[total, x] += weight * values[value, x]


@serial
def _copy_rows(source: Array, y: int, rows: Array, first: int) -> None:
    for channel in range(len(source)):
        for x in range(source.shape[2]):
            rows[first + channel, x] = source[channel, y, x]


@serial
def _reblur_band(
    light: Array,
    drift: Array,
    offset: Array,
    weights: Array,
    scan: Array,
    shake: Array,
    result: Array,
    first_row: int,
) -> None:
    (_, height, width), (count, moments) = result.shape, weights.shape
    pixels, share = light.reshape(-1), ONE / f32(count)
    motion, where = np.empty((4, width), f32), np.empty((2, width), f32)
    index, patch = np.empty(width, u32), np.empty((4, width), f32)
    values, totals = np.empty((4, width), f32), np.empty((len(result), width), f32)
    seen = values[3]
    for y in range(first_row, min(first_row + BAND, height)):
        _copy_rows(drift, y, motion, 0)
        _copy_rows(offset, y, motion, 2)
        totals.fill(0)
        row = (f32(y) + HALF) / f32(height)
        for t in range(count):
            _locate(motion, row, (f32(t) + HALF) * share, scan, shake, light.shape, where)
            _split(where, light.shape, index, seen)
            _fetch(pixels, light.shape[1], index, patch)
            _blend_with_slopes(patch, where, values)
            _accumulate(totals, 0, values, 0, share)
            _accumulate(totals, 1, values, 3, share)
            for j in range(moments):
                _accumulate(totals, 2 + 2 * j, values, 1, share * weights[t, j])
                _accumulate(totals, 3 + 2 * j, values, 2, share * weights[t, j])
        for channel in range(len(result)):
            for x in range(width):
                result[channel, y, x] = totals[channel, x]


@threaded
def reblur(
    light: Array,
    drift: Array,
    offset: Array,
    weights: Array,
    scan: Array,
    shake: Array,
    result: Array,
) -> None:
    bands = (result.shape[2] + BAND - 1) // BAND
    for job in prange(len(result) * bands):
        k, band = divmod(np.int64(job), bands)
        _reblur_band(light, drift[k], offset[k], weights, scan, shake, result[k], band * BAND)


@serial
def relax(field: Array, inverse: Array, target: Array, links: Array, sweeps: int) -> None:
    """`field` has a border of one cell all round, and `links` one above and to the left."""
    depth, height, width = target.shape
    pull, steps = np.empty((depth, width), f32), np.zeros((2, width), f32)
    steps[0, ::2] = steps[1, 1::2] = OVER_RELAXATION
    solved = np.empty(width, f32)
    for half_sweep in range(2 * sweeps):
        for y in range(height):
            for d in range(depth):
                for x in range(width):
                    pull[d, x] = (
                        target[d, y, x]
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
                        solved[x] += inverse[d, e, y, x] * pull[e, x]
                for x in range(width):
                    field[d, y + 1, x + 1] += steps[colour, x] * solved[x]


@serial
def _pack(row: Array, words: Array) -> None:
    """One word for each pixel of a W×C row."""
    values = row.reshape(-1)
    if row.shape[1] == 1:
        for x in range(len(words)):
            words[x] = values[x]
    else:
        for x in range(len(words)):
            words[x] = values[3 * x] | (values[3 * x + 1] << 8) | (values[3 * x + 2] << 16)


@serial
def _unpack(words: Array, row: Array) -> None:
    values = row.reshape(-1)
    if row.shape[1] == 1:
        for x in range(len(words)):
            values[x] = words[x]
    else:
        for x in range(len(words)):
            word = words[x]
            values[3 * x], values[3 * x + 1], values[3 * x + 2] = word, word >> 8, word >> 16


@serial
def _level(word: u32, shift: u32) -> f32:
    return f32(np.int32(u32(word >> shift) & u32(255)))


@serial
def _blend_channel(patch: Array, where: Array, shift: u32, values: Array, light: Array) -> None:
    for x in range(len(values)):
        a, b = _level(patch[0, x], shift), _level(patch[1, x], shift)
        c, d = _level(patch[2, x], shift), _level(patch[3, x], shift)
        upper, lower = a + (b - a) * where[0, x], c + (d - c) * where[0, x]
        value = upper + (lower - upper) * where[1, x]
        values[x] = value
        light[x] += value * value


@serial
def _draw_band(
    gs: Array,
    words: Array,
    planes: Array,
    scan: Array,
    shake: Array,
    doubt: f32,
    frames: Array,
    first_row: int,
) -> None:
    (height, width, channels), count = gs.shape, len(frames)
    pixels = words.reshape(-1)
    coarse_rows, share = planes.shape[1], ONE / f32(count)
    motion, where = np.empty((5, width), f32), np.empty((2, width), f32)
    index, patch, packed = np.empty(width, u32), np.empty((4, width), u32), np.empty(width, u32)
    values, doubts = np.empty((count, channels, width), f32), np.empty((count, width), f32)
    base, (brightness, total_doubt) = np.empty((channels, width), f32), np.empty((2, width), f32)
    trust = motion[4]
    for y in range(first_row, min(first_row + BAND, height)):
        row = (f32(y) + HALF) / f32(height)
        position = row * coarse_rows - 0.5
        above = min(int(position), coarse_rows - 2)
        blend = f32(position - above)
        for p in range(5):
            for x in range(width):
                motion[p, x] = planes[p, above, x] * (ONE - blend) + planes[p, above + 1, x] * blend
        for x in range(width):
            trust[x] = min(max(trust[x], ZERO), ONE)

        base.fill(0)
        total_doubt.fill(1)
        for t in range(count):
            _locate(motion, row, (f32(t) + HALF) * share, scan, shake, words.shape, where)
            _split(where, words.shape, index, doubts[t])
            _fetch(pixels, words.shape[1], index, patch)
            for c in range(channels):
                _blend_channel(patch, where, u32(8 * c), values[t, c], base[c])
            for x in range(width):
                doubts[t, x] = doubt + f32(UNSEEN_DOUBT) * (ONE - doubts[t, x])
                total_doubt[x] += share * doubts[t, x]

        _pack(gs[y], packed)
        brightness.fill(0)
        for c in range(channels):
            for x in range(width):
                blurred, mean = _level(packed[x], u32(8 * c)), np.sqrt(base[c, x] * share)
                brightness[x] += (blurred - mean) / f32(channels)
                base[c, x] = blurred - trust[x] * mean + HALF
        for t in range(count):
            for x in range(width):
                doubts[t, x] = brightness[x] * (doubts[t, x] / total_doubt[x] - ONE)
            packed.fill(0)
            for c in range(channels):
                for x in range(width):
                    value = base[c, x] + trust[x] * (values[t, c, x] + doubts[t, x])
                    packed[x] |= u32(np.int32(min(max(value, ZERO), f32(255))) << u32(8 * c))
            _unpack(packed, frames[t, y])


@threaded
def draw(
    gs: Array,
    rs: Array,
    planes: Array,
    scan: Array,
    shake: Array,
    doubt: f32,
    frames: Array,
) -> None:
    height, width, _ = rs.shape
    words = np.empty((height, width), u32)
    for y in prange(height):
        _pack(rs[y], words[y])
    for band in prange((len(gs) + BAND - 1) // BAND):
        _draw_band(gs, words, planes, scan, shake, doubt, frames, band * BAND)
