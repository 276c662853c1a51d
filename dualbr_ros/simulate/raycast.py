"""Cast rays at textured rectangles, a row at a time, so that each row can have its own instants.

A face is a 3×3 matrix M that takes its texture position (u, v, 1), each from 0 to 1, to the pixel
(x, y, 1)·depth. So M⁻¹·(x, y, 1) = (u, v, 1) / depth, which is linear along a row: a face covers
one span of each row, and nothing needs clipping. A face is seen only from its front.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

GAMMA = 2.2  # of the textures and the simulated cameras; the solver is not told
MIP_LEVELS = 7
MIP_BIAS = -0.6  # sharper than one texel a pixel, as several rays are averaged for each pixel
SEAM = 1e-6  # faces overlap by this share of their size, so that no ray slips between two

# Where rays pass through a pixel: a rotated grid, there and back, so that it favours no instant.
_GRID = np.array([[-1, -3], [3, -1], [1, 3], [-3, 1]]) / 8
SUBPIXELS = np.concatenate([_GRID, _GRID[::-1]])
RAYS_PER_PIXEL = len(_GRID)

# A texel is three lanes of linear light in one integer, so one multiplication blends all three.
_LIGHT_BITS, _WEIGHT_BITS = 14, 7
_LANE_BITS = _LIGHT_BITS + _WEIGHT_BITS
_WHITE = (1 << _LIGHT_BITS) - 1
_WHOLE = 1 << _WEIGHT_BITS
_LANES = _WHITE | _WHITE << _LANE_BITS | _WHITE << 2 * _LANE_BITS
_LINEAR = np.round((np.arange(256) / 255) ** GAMMA * _WHITE).astype(np.uint16)


class Atlas(NamedTuple):
    """Every texture at every scale."""

    texels: np.ndarray  # int64, one for each texel
    levels: np.ndarray  # textures×MIP_LEVELS×3: the first texel, the width and the height

    @classmethod
    def of(cls, textures: Sequence[np.ndarray]) -> "Atlas":
        """Pack 8-bit BGR pictures."""
        levels = np.empty((len(textures), MIP_LEVELS, 3), np.int64)
        sizes = np.array([texture.shape[1::-1] for texture in textures])
        levels[..., 1:] = np.maximum(sizes[:, None] >> np.arange(MIP_LEVELS)[:, None], 2)
        counts = levels[..., 1] * levels[..., 2]
        levels[..., 0] = counts.cumsum().reshape(counts.shape) - counts
        texels = np.empty(counts.sum(), np.int64)
        for texture, places in zip(textures, levels.tolist(), strict=True):
            light = cv2.LUT(texture, _LINEAR)
            for first, width, height in places:
                light = cv2.resize(light, (width, height), interpolation=cv2.INTER_AREA)
                _pack(light.reshape(-1, 3), texels[first:])
        return cls(texels, levels)


@njit(cache=True)
def _pack(light: np.ndarray, texels: np.ndarray) -> None:
    for i in range(len(light)):
        blue, green, red = np.int64(light[i, 0]), np.int64(light[i, 1]), np.int64(light[i, 2])
        texels[i] = blue | green << _LANE_BITS | red << 2 * _LANE_BITS


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def expose(
    faces: np.ndarray,
    textures: np.ndarray,
    brightness: np.ndarray,
    atlas: Atlas,
    instants: np.ndarray,
    weights: np.ndarray,
    width: int,
) -> np.ndarray:
    """Sum the linear light that reaches each pixel, as H×W×3 float32.

    `faces` is K×F×3×3: the F faces at K close instants. Each has one of `textures` and a
    `brightness`. Row y is sampled at `instants[y]`, fractional indices into K, with `weights[y]`.
    """
    height, samples = instants.shape
    image = np.zeros((height, width, 3), np.float32)
    rows = _rows_covered(faces, width, height)
    rays = np.empty((faces.shape[1], 3, 3))
    nearness, seen = np.empty(width, np.float32), np.empty(width, np.int32)
    scratch = np.empty((3, width), np.int32)
    for y in range(height):
        candidates = np.flatnonzero((rows[:, 0] <= y) & (y <= rows[:, 1]))
        for sample in range(samples):
            dx, dy = SUBPIXELS[sample % len(SUBPIXELS)]
            _cast_row(faces, candidates, instants[y, sample], dx, y + dy, rays, nearness, seen)
            start = 0
            while start < width:
                face, stop = seen[start], start + 1
                while stop < width and seen[stop] == face:
                    stop += 1
                if face >= 0:
                    gain = np.float32(weights[y, sample] * brightness[face] / _WHITE)
                    levels = atlas.levels[textures[face]]
                    _locate(rays[face], levels, start, nearness[start:stop], scratch)
                    _shade(atlas.texels, levels, scratch, gain, image[y, start:stop])
                start = stop
    return image


@njit(cache=True, nogil=True, error_model="numpy")
def look(faces: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The depth at each pixel's centre, and which of the 1×F×3×3 `faces` is there."""
    nearness, seen = np.empty((height, width), np.float32), np.empty((height, width), np.int32)
    rows = _rows_covered(faces, width, height)
    rays = np.empty((faces.shape[1], 3, 3))
    for y in range(height):
        candidates = np.flatnonzero((rows[:, 0] <= y) & (y <= rows[:, 1]))
        _cast_row(faces, candidates, 0.0, 0.0, float(y), rays, nearness[y], seen[y])
    return np.float32(1) / nearness, seen


@njit(cache=True, error_model="numpy")
def _rows_covered(faces: np.ndarray, width: int, height: int) -> np.ndarray:
    """The first and last row that each face may touch at any instant, as F×2."""
    rows = np.empty((faces.shape[1], 2))
    for face in range(faces.shape[1]):
        top, bottom = np.inf, -np.inf
        ever_ahead = ever_right = ever_left = False
        for m in faces[:, face]:
            for u, v in ((0, 0), (0, 1), (1, 0), (1, 1)):
                x = m[0, 0] * u + m[0, 1] * v + m[0, 2]
                y = m[1, 0] * u + m[1, 1] * v + m[1, 2]
                depth = m[2, 0] * u + m[2, 1] * v + m[2, 2]
                ever_ahead |= depth > 0
                ever_right |= x > -depth
                ever_left |= x < width * depth
                top = min(top, y / depth if depth > 0 else 0)
                bottom = max(bottom, y / depth if depth > 0 else height)
        in_view = ever_ahead and ever_right and ever_left
        rows[face] = (top - 1, bottom + 1) if in_view else (np.inf, -np.inf)
    return rows


@njit(cache=True, fastmath=True, error_model="numpy")
def _cast_row(
    faces: np.ndarray,
    candidates: np.ndarray,
    instant: float,
    dx: float,
    y: float,
    rays: np.ndarray,
    nearness: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Fill `seen` with the nearest face along one row, and `nearness` with 1 / its depth.

    For each face, `rays` gets the slope and the start of u / depth and of v / depth, and det M.
    """
    before = int(instant)
    after, share = min(before + 1, len(faces) - 1), instant - before
    nearness[:] = 0
    seen[:] = -1
    for face in candidates:
        a, b, c = _row_between(faces, before, after, share, face, 0)
        d, e, f = _row_between(faces, before, after, share, face, 1)
        g, h, i = _row_between(faces, before, after, share, face, 2)
        c, f = c - dx * i, f - y * i  # moves the row's first ray to (0, 0)
        a, d = a - dx * g, d - y * g
        b, e = b - dx * h, e - y * h
        det = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
        if det < 1e-9:
            continue
        du, u = (e * i - f * h) / det, (b * f - c * e) / det
        dv, v = (f * g - d * i) / det, (c * d - a * f) / det
        dw, w = (d * h - e * g) / det, (a * e - b * d) / det
        first, last = 0.0, len(seen) - 1.0
        for slope, start in ((du, u), (dv, v), (dw - du, w - u), (dw - dv, w - v)):
            slope, start = slope + SEAM * dw, start + SEAM * w
            if slope > 0:
                first = max(first, -start / slope)
            elif slope < 0:
                last = min(last, -start / slope)
            elif start < 0:
                last = -1.0
        if first > last:
            continue
        rays[face, 0, 0], rays[face, 0, 1] = du, u
        rays[face, 1, 0], rays[face, 1, 1] = dv, v
        rays[face, 2, 0] = det
        for x in range(np.uint32(np.ceil(first)), np.uint32(last + 1)):
            near = np.float32(w) + np.float32(dw) * np.float32(x)
            seen[x] = face if near > nearness[x] else seen[x]
            nearness[x] = max(near, nearness[x])


@njit(cache=True, fastmath=True, inline="always")
def _row_between(
    faces: np.ndarray, before: int, after: int, share: float, face: int, row: int
) -> tuple[float, float, float]:
    return (
        faces[before, face, row, 0] * (1 - share) + faces[after, face, row, 0] * share,
        faces[before, face, row, 1] * (1 - share) + faces[after, face, row, 1] * share,
        faces[before, face, row, 2] * (1 - share) + faces[after, face, row, 2] * share,
    )


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _locate(
    ray: np.ndarray, levels: np.ndarray, start: int, nearness: np.ndarray, places: np.ndarray
) -> None:
    """Fill `places` with u and v in 16 bits, and the mip level in `_WEIGHT_BITS`, along a span."""
    one = np.float32(1 << 16)
    du, u = np.float32(ray[0, 0]), np.float32(ray[0, 1] + ray[0, 0] * start)
    dv, v = np.float32(ray[1, 0]), np.float32(ray[1, 1] + ray[1, 0] * start)
    texel_area = np.float32(levels[0, 1] * levels[0, 2] * 4**MIP_BIAS / ray[2, 0])
    for x in range(len(nearness)):
        depth = np.float32(1) / nearness[x]
        places[0, x] = np.int32((u + du * np.float32(x)) * depth * one)
        places[1, x] = np.int32((v + dv * np.float32(x)) * depth * one)
        # The pixel covers this many texels. A float's bits are close to its logarithm.
        bits = np.float32(texel_area * depth * depth * depth).view(np.int32)
        level = (bits - (127 << 23)) >> (24 - _WEIGHT_BITS)
        places[2, x] = min(max(level, 0), (MIP_LEVELS - 1) * _WHOLE - 1)


@njit(cache=True, fastmath=True, inline="always")
def _shade(
    texels: np.ndarray, levels: np.ndarray, places: np.ndarray, gain: float, pixels: np.ndarray
) -> None:
    """Add the texture, filtered trilinearly, to a span of pixels."""
    for x in range(len(pixels)):
        u, v, scale = places[0, x], places[1, x], places[2, x]
        level = scale >> _WEIGHT_BITS
        texel = _bilinear(texels, levels, level, u, v)
        if scale:
            texel = _blend(texel, _bilinear(texels, levels, level + 1, u, v), scale)
        pixels[x, 0] += gain * np.float32(texel & _WHITE)
        pixels[x, 1] += gain * np.float32(texel >> _LANE_BITS & _WHITE)
        pixels[x, 2] += gain * np.float32(texel >> 2 * _LANE_BITS)


@njit(cache=True, inline="always")
def _bilinear(texels: np.ndarray, levels: np.ndarray, level: int, u: int, v: int) -> int:
    at = np.uint64(level)  # unsigned indices spare Numba's test for negative ones
    first, width, height = levels[at, 0], levels[at, 1], levels[at, 2]
    x = min(max((u * width >> 16 - _WEIGHT_BITS) - _WHOLE // 2, 0), (width - 1) * _WHOLE - 1)
    y = min(max((v * height >> 16 - _WEIGHT_BITS) - _WHOLE // 2, 0), (height - 1) * _WHOLE - 1)
    corner = first + (y >> _WEIGHT_BITS) * width + (x >> _WEIGHT_BITS)
    upper = _blend(texels[np.uint64(corner)], texels[np.uint64(corner + 1)], x)
    lower = _blend(texels[np.uint64(corner + width)], texels[np.uint64(corner + width + 1)], x)
    return _blend(upper, lower, y)


@njit(cache=True, inline="always")
def _blend(a: int, b: int, position: int) -> int:
    """Mix two texels by the fractional bits of `position`."""
    return ((a << _WEIGHT_BITS) + (b - a) * (position & _WHOLE - 1)) >> _WEIGHT_BITS & _LANES
