"""The loops that take an image as it is, with no motion."""

import math

import numpy as np
from numba import prange
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array
from numpy import uint32 as u32

from dualbr_ros.reconstruct.physics.kernels.loops import inner, serial, threaded
from dualbr_ros.reconstruct.physics.kernels.loops.resizing import down, taps
from dualbr_ros.reconstruct.physics.kernels.pixel import HALF, ONE, WHITE, ZERO, clamp, lerp

UNSEEN = u32(0xFF << 24)  # in a canvas's word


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


@inner
def _look_up(pixels: Array, tone: Array, result: Array) -> None:
    table, source, target = np.empty(tone.shape, np.uint8), pixels.reshape(-1), result.reshape(-1)
    for c, level in np.ndindex(tone.shape):
        table[c, level] = i32(clamp(tone[c, level] * WHITE + HALF, ZERO, WHITE))
    if len(tone) == 1:
        for i in range(len(target)):
            target[i] = table[0, source[i]]
        return
    blue, green, red = table[0], table[1], table[2]
    for i in range(len(target) // 3):
        b, g, r = source[3 * i], source[3 * i + 1], source[3 * i + 2]
        target[3 * i], target[3 * i + 1], target[3 * i + 2] = blue[b], green[g], red[r]


@threaded
def shade(image: Array, tone: Array, wide: Array, parts: int, result: Array) -> None:
    """`wide` is the coarse gain, with a column for each byte of a row. Empty, it is 1."""
    for job in prange(parts):
        part = np.int64(job)
        top, bottom = part * len(image) // parts, (part + 1) * len(image) // parts
        if wide.size:
            _shade_rows(image, tone, wide, top, bottom, result)
        else:
            _look_up(image[top:bottom], tone, result[top:bottom])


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


@serial
def frame(image: Array, words: Array) -> None:
    height, width, channels = image.shape
    above, beside = (len(words) - height) // 2, (words.shape[1] - width) // 2
    for y in range(len(words)):
        source, row = image[clamp(y - above, 0, height - 1)].reshape(-1), words[y]
        view, mark = row[beside:], u32(0) if 0 <= y - above < height else UNSEEN
        if channels == 1:
            for x in range(width):
                view[x] = u32(source[x]) * u32(0x010101) | mark
        else:
            for x in range(width):
                view[x] = source[3 * x] | source[3 * x + 1] << 8 | source[3 * x + 2] << 16 | mark
        for x in range(beside):
            row[x], view[width + x] = view[0] | UNSEEN, view[width - 1] | UNSEEN
