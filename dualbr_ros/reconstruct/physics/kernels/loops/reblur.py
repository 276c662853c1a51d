"""The re-blur of a small RS view, and its derivatives."""

import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.physics.kernels.constants import (
    BLACK,
    LEAST_SEEN,
    OUTLIER_REACH,
    SHADING_REACH,
)
from dualbr_ros.reconstruct.physics.kernels.loops import inner, serial, threaded
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import smoothed, taps, widened
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import (
    RUN,
    address,
    fetch,
    locate,
    motion_of,
)
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE, ZERO, bilinear, split


@inner
def _blend(patches: Array, where: Array, values: Array) -> None:
    """The value, and its slopes along x and y."""
    upper, lower, right, below = patches[0].view(f32), patches[1].view(f32), where[0], where[1]
    for i in range(len(right)):
        a, b, c, d = upper[2 * i], upper[2 * i + 1], lower[2 * i], lower[2 * i + 1]
        values[0, i], values[1, i], values[2, i] = bilinear(a, b, c, d, right[i], below[i])


@inner
def _accumulate(total: Array, values: Array, weight: f32) -> None:
    for i in range(len(values)):
        total[i] += weight * values[i]


@inner
def _reblur_rows(
    pairs: Array,
    shape: tuple[int, int],
    warp: Array,
    times: Array,
    weights: Array,
    scan: Array,
    shake: Array,
    top: int,
    bottom: int,
    result: Array,
) -> None:
    (count, moments), (channels, height, width) = weights.shape, result.shape
    wide, rows = widened(warp, width, True), taps(height, warp.shape[1], True)
    totals, share, step = result.reshape(channels, -1), ONE / f32(count), max(RUN // width, 1)
    for y in range(top, bottom, step):
        motion = motion_of(wide, rows, y, min(y + step, bottom))
        start, length = y * width, motion.shape[1]
        index, patches = np.empty(length, u32), np.empty((2, length), np.uint64)
        where, values = np.empty((3, length), f32), np.empty((3, length), f32)
        for t in range(count):
            locate(motion, times[t], scan, shake, where)
            address(where, shape[0], shape[1], index)
            fetch(pairs, shape[1], index, patches)
            _blend(patches, where, values)
            _accumulate(totals[0, start:], values[0], share)
            _accumulate(totals[1, start:], where[2], share)
            for j in range(2 * moments):
                _accumulate(totals[2 + j, start:], values[1 + j % 2], share * weights[t, j // 2])


@threaded
def reblur(
    pairs: Array,
    shape: tuple[int, int],
    warps: Array,
    times: Array,
    weights: Array,
    scan: Array,
    shake: Array,
    parts: int,
    result: Array,
) -> None:
    """`result` starts at 0. Each of its K images is made in `parts` bands."""
    height = result.shape[2]
    for job in prange(len(result) * parts):
        k, part = divmod(np.int64(job), parts)
        top, bottom = part * height // parts, (part + 1) * height // parts
        _reblur_rows(pairs, shape, warps[k], times, weights, scan, shake, top, bottom, result[k])


@inner
def _keep_detail(planes: Array) -> None:
    _accumulate(planes.reshape(-1), smoothed(planes, SHADING_REACH).reshape(-1), -ONE)


@serial
def mismatch(gs: Array, means: Array, result: Array) -> None:
    wanted = gs.reshape(-1)
    for k in range(len(means)):
        light, residual = means[k, 0].reshape(-1), result[k].reshape(-1)
        for i in range(len(wanted)):
            residual[i] = wanted[i] - math.sqrt(light[i] + f32(BLACK))
    _keep_detail(result)


@serial
def linearise(
    gs: Array, means: Array, at_row: Array, unit: Array, noise: f32, outlier: f32, result: Array
) -> None:
    (height, width), count = gs.shape, len(means) - 2
    gain = np.empty(width, f32)
    for y in range(height):
        wanted, light, residual = gs[y], means[0, y], result[count, y]
        for x in range(width):
            predicted = math.sqrt(light[x] + f32(BLACK))
            residual[x], gain[x] = wanted[x] - predicted, HALF / predicted
        for j in range(count):
            steady, moment, slope = means[2 + j % 2, y], means[2 + j, y], result[j, y]
            of_steady = unit[j % 2] * (ONE if j < 2 else at_row[j // 2 - 1, y])
            of_moment = ZERO if j < 2 else unit[j % 2]
            for x in range(width):
                slope[x] = (of_steady * steady[x] - of_moment * moment[x]) * gain[x]
    _keep_detail(result[: count + 1])

    residual, weight = result[count].reshape(-1), result[count + 1].reshape(-1)
    for i in range(len(weight)):
        weight[i] = residual[i] * residual[i]
    around, seen = smoothed(result[count + 1 :], OUTLIER_REACH).reshape(-1), means[1].reshape(-1)
    for i in range(len(weight)):
        counted = max((seen[i] - f32(LEAST_SEEN)) / f32(1 - LEAST_SEEN), ZERO)
        energy = HALF * (weight[i] + around[i])
        weight[i] = counted / (math.sqrt(energy + noise * noise) * (ONE + energy / outlier**2))


@serial
def photometric_slopes(
    knots: Array, shown: Array, gain: Array, warp: Array, scan: Array, shake: Array, count: int,
    tones: int, result: Array,
) -> None:  # fmt: skip
    """`result` is C×H×W×(2 + `tones` + rows), and starts at 0."""
    (channels, height, width, columns), (_, rs_height, rs_width) = result.shape, shown.shape
    rows = taps(height, warp.shape[1], True)
    motion = motion_of(widened(warp, width, True), rows, 0, height)
    index, where = np.empty(height * width, u32), np.empty((3, height * width), f32)
    bands, share = i32(columns - 2 - tones), ONE / f32(count)
    for t in range(count):
        locate(motion, (f32(t) + HALF) * share, scan, shake, where)
        along = where[1].copy()
        address(where, rs_height, rs_width, index)
        for c in range(channels):
            levels, values = knots[c].reshape(-1), shown[c].reshape(-1)
            totals, gains = result[c].reshape(-1, columns), gain.reshape(-1)
            for i in range(len(index)):
                at, right, below, total = index[i], where[0, i], where[1, i], totals[i]
                value = _read(values, at, rs_width, right, below)
                light = share * value * value
                total[0] += light
                total[1] += share * where[2, i]
                level = _read(levels, at, rs_width, right, below)
                knot, beyond = split((level + HALF) / f32(tones), i32(tones))
                weight = share * value * _read(gains, at, rs_width, right, below)
                total[u32(2 + knot)] += weight * (ONE - beyond)
                total[u32(3 + knot)] += weight * beyond
                band, beyond = split((along[i] * f32(bands - 1) + HALF) / f32(bands), bands)
                total[u32(2 + tones + band)] += light * (ONE - beyond)
                total[u32(3 + tones + band)] += light * beyond


@inner
def _read(pixels: Array, at: u32, width: int, right: f32, below: f32) -> f32:
    a, b = pixels[at], pixels[u32(at + 1)]
    return bilinear(a, b, pixels[u32(at + width)], pixels[u32(at + width + 1)], right, below)[0]
