"""The compiled passes over one h×w float32 plane."""

from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array
from numpy import uint64 as u64  # an index that cannot be negative lets a loop become vector code

from dualbr_ros.compiled import jit

BLOCK_HEIGHT, BLOCK_WIDTH = 16, 32  # pixels that share a kernel
FUSED = 4  # taps in one pass over a block
DARK = f32(20)  # levels. Above this, errors count relative to brightness, so shadows do not ring
DUAL_STEP = f32(0.24)  # Chambolle's projection converges up to 1/4
ZERO = f32(0)

loop: Any = jit(fastmath=True, error_model="numpy")


@loop
def correlate(padded: Array, stride: int, taps: Array, weights: Array, result: Array) -> None:
    """Sum a flattened plane at each block's `taps`, which index it for the block's first pixel."""
    total = np.empty(BLOCK_HEIGHT * BLOCK_WIDTH, f32)
    for row, column in np.ndindex(taps.shape[:2]):
        total.fill(0)
        at, by = taps[row, column], weights[row, column]
        for tap in range(0, len(at), FUSED):
            a, b, c, d = by[tap], by[tap + 1], by[tap + 2], by[tap + 3]
            if a == 0 and b == 0 and c == 0 and d == 0:
                continue
            for y in range(BLOCK_HEIGHT):
                down, into = y * stride, u64(y * BLOCK_WIDTH)
                i, j = u64(at[tap] + down), u64(at[tap + 1] + down)
                k, m = u64(at[tap + 2] + down), u64(at[tap + 3] + down)
                for x in range(u64(BLOCK_WIDTH)):
                    total[into + x] += (
                        a * padded[i + x]
                        + b * padded[j + x]
                        + c * padded[k + x]
                        + d * padded[m + x]
                    )
        for y in range(BLOCK_HEIGHT):
            line, left = result[row * BLOCK_HEIGHT + y], u64(column * BLOCK_WIDTH)
            for x in range(u64(BLOCK_WIDTH)):
                line[left + x] = total[u64(y * BLOCK_WIDTH) + x]


@loop
def compare(light: Array, seen: Array, weight: Array) -> None:
    """Replace a re-blur's `light` with the weighted share by which the levels `seen` exceed it."""
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            level = np.sqrt(max(light[y, x], ZERO))
            light[y, x] = weight[y, x] * (seen[y, x] - level) / (level + DARK)


@loop
def brighten(levels: Array, share: Array) -> None:
    for y in range(levels.shape[0]):
        for x in range(levels.shape[1]):
            levels[y, x] += (levels[y, x] + DARK) * share[y, x]


@loop
def smooth(levels: Array, dual: Array, strength: float, rounds: int, result: Array) -> None:
    """Lower the total variation of `levels`, by Chambolle's projection.

    `dual` is its 2×(h+1)×(w+1) dual variable, which starts at 0 and is kept from call to call.
    """
    height, width = levels.shape
    across, down = dual[0], dual[1]
    for remaining in range(rounds, -1, -1):
        for y in range(height):
            for x in range(width):
                divergence = across[y, x + 1] - across[y, x] + down[y + 1, x] - down[y, x]
                result[y, x] = max(levels[y, x] + divergence, ZERO)
        for y in range(height if remaining else 0):
            here, below = result[y], result[min(y + 1, height - 1)]
            for x in range(width - 1):
                right = across[y, x + 1] + DUAL_STEP * (here[x + 1] - here[x])
                lower = down[y + 1, x] + DUAL_STEP * (below[x] - here[x])
                scale = strength / max(np.sqrt(right * right + lower * lower), strength)
                across[y, x + 1], down[y + 1, x] = right * scale, lower * scale
