"""The compiled loops behind `cpu`.

Each works on a run of pixels at a time, in short passes over buffers that stay in cache: locate,
fetch, blend. Only fetching is irregular, so the compiler turns the other passes into vector code.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.compiled import jit
from dualbr_ros.reconstruct.physics.kernels.plain import OVER_RELAXATION, UNSEEN_DOUBT, UNSEEN_FADE

ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
SHAKE_TERMS = 5  # fixed, so that the polynomial unrolls
RUN = 512  # pixels: enough to pay for starting a pass, and few enough for the nearest cache
BAND = 16  # rows that a thread draws at once, sharing their buffers

serial: Any = jit(fastmath=True, error_model="numpy")
threaded: Any = jit(fastmath=True, error_model="numpy", parallel=True)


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
def survey(frames: Array, result: Array) -> None:
    """`frames` may have any strides, and `result` starts at 0."""
    count, height, width = frames.shape
    padded = np.empty((height + 2, width + 2), f32)
    for frame in frames:
        for y in range(height):
            for x in range(width):
                padded[y + 1, x + 1] = frame[y, x]
        padded[0], padded[-1] = padded[1], padded[-2]
        padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
        for y in range(height):
            above, row, below = padded[y, 1:], padded[y + 1], padded[y + 2, 1:]
            light, slopes = result[0, y], result[1, y]
            for x in range(width):
                across, down = row[x + 2] - row[x], below[x] - above[x]
                light[x] += row[x + 1] * row[x + 1]
                slopes[x] += np.sqrt(across * across + down * down)
    result[0] = np.sqrt(result[0] / f32(count))
    result[1] *= HALF / f32(count)


@serial
def _polynomial(c: tuple, s: f32) -> f32:
    return c[0] + s * (c[1] + s * (c[2] + s * (c[3] + s * c[4])))


@serial
def _terms(c: Array) -> tuple:
    return c[0], c[1], c[2], c[3], c[4]


@serial
def _locate(
    motion: Array, time: f32, scan: Array, shake: Array, shape: tuple, index: Array, where: Array
) -> None:
    """`forward.positions` in an RS image of this shape, from each pixel's drift and place at rest.

    Gives the `index` of a 2×2 patch, and in `where` the position within it and whether it is seen.
    """
    height, width = i32(shape[0]), i32(shape[1])
    top, sweep, phase_start, phase_rate = scan[0], scan[1], scan[2], scan[3]
    shake_x, shake_y = _terms(shake[0]), _terms(shake[1])
    now = phase_start + phase_rate * time
    now_x, now_y = _polynomial(shake_x, now), _polynomial(shake_y, now)
    for i in range(len(index)):
        wait = top + sweep * motion[3, i] - time
        drifted = motion[3, i] + motion[1, i] * wait - now_y
        then = min(max(phase_start + phase_rate * (top + sweep * drifted), -ONE), ONE)
        where[0, i] = motion[2, i] + motion[0, i] * wait - now_x + _polynomial(shake_x, then)
        where[1, i] = drifted + _polynomial(shake_y, then)
    for i in range(len(index)):
        x, y = where[0, i], where[1, i]
        where[2, i] = ONE if max(abs(x - HALF), abs(y - HALF)) <= HALF else ZERO
        column, where[0, i] = _split(x, width)
        row, where[1, i] = _split(y, height)
        index[i] = row * width + column


@serial
def _split(position: f32, side: i32) -> tuple[i32, f32]:
    """The pixel before a position, and how far the position is towards the next one."""
    pixels = min(max(position * f32(side) - HALF, ZERO), f32(side - 1))
    before = min(u32(i32(pixels)), u32(side - 2))  # unsigned, which keeps a NaN in the image too
    return i32(before), pixels - f32(i32(before))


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
def _reblur_run(
    light: Array,
    motion: Array,
    weights: Array,
    scan: Array,
    shake: Array,
    totals: Array,
) -> None:
    (count, moments), length = weights.shape, motion.shape[1]
    pixels, share = light.reshape(-1), ONE / f32(count)
    index, where = np.empty(length, u32), np.empty((3, length), f32)
    patch, values = np.empty((4, length), f32), np.empty((3, length), f32)
    for t in range(count):
        _locate(motion, (f32(t) + HALF) * share, scan, shake, light.shape, index, where)
        _fetch(pixels, light.shape[1], index, patch)
        _blend_with_slopes(patch, where, values)
        _accumulate(totals, 0, values, 0, share)
        _accumulate(totals, 1, where, 2, share)
        for j in range(moments):
            _accumulate(totals, 2 + 2 * j, values, 1, share * weights[t, j])
            _accumulate(totals, 3 + 2 * j, values, 2, share * weights[t, j])


@serial
def _copy(source: Array, target: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@threaded
def reblur(
    light: Array, motion: Array, weights: Array, scan: Array, shake: Array, result: Array
) -> None:
    """`motion` is K×4×P: each pixel's drift, then its place at rest."""
    batch, channels, pixels = result.shape
    runs = (pixels + RUN - 1) // RUN
    for job in prange(batch * runs):
        k, run = divmod(np.int64(job), runs)
        start, stop = run * pixels // runs, (run + 1) * pixels // runs
        part, totals = np.empty((4, stop - start), f32), np.zeros((channels, stop - start), f32)
        for channel in range(4):
            _copy(motion[k, channel, start:stop], part[channel])
        _reblur_run(light, part, weights, scan, shake, totals)
        for channel in range(channels):
            _copy(totals[channel], result[k, channel, start:stop])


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
def _byte(channel: int) -> tuple[u32, f32]:
    """A channel's mask in a word, and what one level is worth there.

    Masking and scaling stay in 32 bits, where Numba would widen a shift to 64.
    """
    return u32(255 << 8 * channel), f32(1 << 8 * channel)


@serial
def _masked(word: u32, mask: u32) -> f32:
    return f32(i32(word & mask))


@serial
def _sample(patch: Array, where: Array, blurred: Array, channel: int, x: int) -> f32:
    mask, level = _byte(channel)
    a, b = _masked(patch[0, x], mask), _masked(patch[1, x], mask)
    c, d = _masked(patch[2, x], mask), _masked(patch[3, x], mask)
    upper, lower = a + (b - a) * where[0, x], c + (d - c) * where[0, x]
    value = (upper + (lower - upper) * where[1, x]) / level
    return value + f32(UNSEEN_FADE) * (ONE - where[2, x]) * (blurred[channel, x] - value)


@serial
def _blend(patch: Array, where: Array, blurred: Array, values: Array) -> None:
    """Colours share one pass, which then loads each patch once."""
    if len(values) == 1:
        for x in range(values.shape[1]):
            values[0, x] = _sample(patch, where, blurred, 0, x)
    else:
        for x in range(values.shape[1]):
            values[0, x], values[1, x], values[2, x] = (
                _sample(patch, where, blurred, 0, x),
                _sample(patch, where, blurred, 1, x),
                _sample(patch, where, blurred, 2, x),
            )


@serial
def _add_squares(values: Array, totals: Array) -> None:
    for i in range(len(totals)):
        totals[i] += values[i] * values[i]


@serial
def _draw_band(
    gs: Array,
    words: Array,
    planes: Array,
    scan: Array,
    shake: Array,
    doubt: f32,
    times: Array,
    frames: Array,
    rows: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    (height, _, channels), count, (left, right) = gs.shape, len(times) - len(frames), columns
    pixels, width = words.reshape(-1), right - left
    coarse_rows, share = planes.shape[1], ONE / f32(count)
    motion, where = np.empty((5, width), f32), np.empty((3, width), f32)
    index, patch, packed = np.empty(width, u32), np.empty((4, width), u32), np.empty(width, u32)
    values, doubts = (
        np.empty((len(times), channels, width), f32),
        np.empty((len(times), width), f32),
    )
    per_channel, per_pixel = np.empty((3, channels, width), f32), np.empty((2, width), f32)
    light, lacking, blurred = per_channel[0], per_channel[1], per_channel[2]
    brightness, usual = per_pixel[0], per_pixel[1]
    trust = motion[4]
    for y in range(*rows):
        position = (y + 0.5) / height * coarse_rows - 0.5
        above = min(int(position), coarse_rows - 2)
        blend = f32(position - above)
        for p in range(5):
            upper, lower = planes[p, above, left:right], planes[p, above + 1, left:right]
            for x in range(width):
                motion[p, x] = upper[x] + (lower[x] - upper[x]) * blend
        for x in range(width):
            trust[x] = min(max(trust[x], ZERO), ONE)
        _pack(gs[y, left:right], packed)
        for c in range(channels):
            mask, level = _byte(c)
            for x in range(width):
                blurred[c, x] = _masked(packed[x], mask) / level

        light.fill(0)
        usual.fill(0)
        for t in range(len(times)):
            _locate(motion, times[t], scan, shake, words.shape, index, where)
            _fetch(pixels, words.shape[1], index, patch)
            _blend(patch, where, blurred, values[t])
            for x in range(width):
                doubts[t, x] = doubt + f32(UNSEEN_DOUBT) * (ONE - where[2, x])
        for t in range(count):
            _add_squares(values[t].reshape(-1), light.reshape(-1))
            for x in range(width):
                usual[x] += share * doubts[t, x]

        brightness.fill(0)
        for c in range(channels):
            for x in range(width):
                lacking[c, x] = blurred[c, x] - np.sqrt(light[c, x] * share)
                brightness[x] += lacking[c, x] / f32(channels)
        for c in range(channels):
            for x in range(width):
                lacking[c, x] = (lacking[c, x] - brightness[x] / (usual[x] + ONE)) / usual[x]
        for t in range(count, len(times)):
            packed.fill(0)
            for c in range(channels):
                mask, level = _byte(c)
                for x in range(width):
                    sharp = values[t, c, x] + doubts[t, x] * lacking[c, x]
                    value = blurred[c, x] + trust[x] * (sharp - blurred[c, x]) + HALF
                    packed[x] |= u32(i32(min(max(value, ZERO), f32(255)) * level)) & mask
            _unpack(packed, frames[t - count, y, left:right])


@threaded
def draw(
    gs: Array,
    rs: Array,
    planes: Array,
    scan: Array,
    shake: Array,
    doubt: f32,
    times: Array,
    frames: Array,
) -> None:
    """`planes` is 5×h×W: the drift, the place at rest, and the trust."""
    words = np.empty(rs.shape[:2], u32)
    for y in prange(len(rs)):
        _pack(rs[y], words[y])
    height, width, _ = gs.shape
    bands, runs = (height + BAND - 1) // BAND, (width + RUN - 1) // RUN
    for job in prange(bands * runs):
        band, run = divmod(np.int64(job), runs)
        rows = band * BAND, min((band + 1) * BAND, height)
        columns = run * width // runs, (run + 1) * width // runs
        _draw_band(gs, words, planes, scan, shake, doubt, times, frames, rows, columns)
