"""Cast rays at textured rectangles, a row at a time, so that each row can have its own instants.

A face is a 3×3 matrix M that takes its texture position (u, v, 1), each from 0 to 1, to the pixel
(x, y, 1)·depth. So M⁻¹·(x, y, 1) = (u, v, 1) / depth, which is linear along a row: a face covers
one span of each row, and nothing needs clipping. A face is seen only from its front.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.compiled import jit

GAMMA = 2.2  # of the textures and the simulated cameras; the solver is not told
MIP_LEVELS = 7
MIP_BIAS = -0.6  # sharper than one texel a pixel, as several rays are averaged for each pixel
SEAM = 1e-6  # faces overlap by this share of their size, so that no ray slips between two

# A pixel's rays: x and y on a rotated grid, and how far each rounds its mip level up, so that
# together they blend two levels. Longer exposures go there and back, which favours no instant.
RAYS = np.array([[-1, -3, 1], [3, -1, 5], [1, 3, 3], [-3, 1, 7]]) / 8
RAY_CYCLE = np.concatenate([RAYS, RAYS[::-1]])

# A texel is three lanes of linear light in one integer, so one multiplication blends all three.
_LIGHT_BITS, _WEIGHT_BITS = 14, 7
_LANE_BITS = _LIGHT_BITS + _WEIGHT_BITS
_WHITE = (1 << _LIGHT_BITS) - 1
_WHOLE = 1 << _WEIGHT_BITS
_LANES = _WHITE | _WHITE << _LANE_BITS | _WHITE << 2 * _LANE_BITS
_LINEAR = np.round((np.arange(256) / 255) ** GAMMA * _WHITE).astype(np.uint16)


class Atlas(NamedTuple):
    """Every texture at every scale."""

    texels: np.ndarray  # int64
    levels: np.ndarray  # textures×MIP_LEVELS×3: the first texel, the width and the height

    @classmethod
    def of(cls, textures: Sequence[np.ndarray]) -> "Atlas":
        """Pack 8-bit BGR pictures."""
        levels = np.empty((len(textures), MIP_LEVELS, 3), np.int32)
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


@jit()
def _pack(light: np.ndarray, texels: np.ndarray) -> None:
    for i in range(len(light)):
        blue, green, red = np.int64(light[i, 0]), np.int64(light[i, 1]), np.int64(light[i, 2])
        texels[i] = blue | green << _LANE_BITS | red << 2 * _LANE_BITS


@jit()
def project(cameras: np.ndarray, bodies: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """`cameras[:, bodies, :3] @ faces`, which NumPy is slow at for so many small matrices."""
    projected = np.empty((len(cameras), len(faces), 3, 3))
    for instant in range(len(cameras)):
        for face in range(len(faces)):
            body = bodies[face]
            for entry in range(9):
                row, column, total = entry // 3, entry % 3, 0.0
                for i in range(4):
                    total += cameras[instant, body, row, i] * faces[face, i, column]
                projected[instant, face, row, column] = total
    return projected


@jit(fastmath=True, error_model="numpy")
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
    places = np.empty((4, width), np.int32)
    for y in range(height):
        candidates = np.flatnonzero((rows[:, 0] <= y) & (y <= rows[:, 1]))
        for sample in range(samples):
            dx, dy, rounding = RAY_CYCLE[sample % len(RAY_CYCLE)]
            coarseness = 4 ** (MIP_BIAS + rounding)
            _cast_row(faces, candidates, instants[y, sample], dx, y + dy, rays, nearness, seen)
            start = 0
            while start < width:
                face, stop = seen[start], start + 1
                while stop < width and seen[stop] == face:
                    stop += 1
                if face >= 0:
                    gain = np.float32(weights[y, sample] * brightness[face] / _WHITE)
                    levels = atlas.levels[textures[face]]
                    _locate(rays[face], levels, coarseness, start, nearness[start:stop], places)
                    _shade(atlas.texels, places, gain, image[y, start:stop])
                start = stop
    return image


@jit(error_model="numpy")
def look(faces: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The depth at each pixel's centre, and which of the 1×F×3×3 `faces` is there."""
    nearness, seen = np.empty((height, width), np.float32), np.empty((height, width), np.int32)
    rows = _rows_covered(faces, width, height)
    rays = np.empty((faces.shape[1], 3, 3))
    for y in range(height):
        candidates = np.flatnonzero((rows[:, 0] <= y) & (y <= rows[:, 1]))
        _cast_row(faces, candidates, 0.0, 0.0, float(y), rays, nearness[y], seen[y])
    return np.float32(1) / nearness, seen


@jit(error_model="numpy")
def _rows_covered(faces: np.ndarray, width: int, height: int) -> np.ndarray:
    """The first and last row that each face may touch at any instant, as F×2."""
    rows = np.empty((faces.shape[1], 2))
    for face in range(faces.shape[1]):
        top, bottom = np.inf, -np.inf
        ever_facing = ever_ahead = ever_right = ever_left = False
        for instant in range(len(faces)):
            m = faces[instant, face]
            ever_facing |= _determinant(m) > 0
            for u, v in ((0, 0), (0, 1), (1, 0), (1, 1)):
                x = m[0, 0] * u + m[0, 1] * v + m[0, 2]
                y = m[1, 0] * u + m[1, 1] * v + m[1, 2]
                depth = m[2, 0] * u + m[2, 1] * v + m[2, 2]
                ever_ahead |= depth > 0
                ever_right |= x > -depth
                ever_left |= x < width * depth
                top = min(top, y / depth if depth > 0 else 0)
                bottom = max(bottom, y / depth if depth > 0 else height)
        in_view = ever_facing and ever_ahead and ever_right and ever_left
        rows[face] = (top - 1, bottom + 1) if in_view else (np.inf, -np.inf)
    return rows


@jit(inline="always")
def _determinant(m: np.ndarray) -> float:
    return (
        m[0, 0] * (m[1, 1] * m[2, 2] - m[1, 2] * m[2, 1])
        + m[0, 1] * (m[1, 2] * m[2, 0] - m[1, 0] * m[2, 2])
        + m[0, 2] * (m[1, 0] * m[2, 1] - m[1, 1] * m[2, 0])
    )


@jit(fastmath=True, error_model="numpy")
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


@jit(fastmath=True, inline="always")
def _row_between(
    faces: np.ndarray, before: int, after: int, share: float, face: int, row: int
) -> tuple[float, float, float]:
    return (
        faces[before, face, row, 0] * (1 - share) + faces[after, face, row, 0] * share,
        faces[before, face, row, 1] * (1 - share) + faces[after, face, row, 1] * share,
        faces[before, face, row, 2] * (1 - share) + faces[after, face, row, 2] * share,
    )


@jit(fastmath=True, error_model="numpy", inline="always")
def _locate(
    ray: np.ndarray,
    levels: np.ndarray,
    coarseness: float,
    start: int,
    nearness: np.ndarray,
    places: np.ndarray,
) -> None:
    """Find a span's texels: each ray's upper left and lower left one, and its x and y among them.

    This is apart from `_shade` so that it compiles to vector code.
    """
    du, u = np.float32(ray[0, 0]), np.float32(ray[0, 1] + ray[0, 0] * start)
    dv, v = np.float32(ray[1, 0]), np.float32(ray[1, 1] + ray[1, 0] * start)
    texel_area = np.float32(levels[0, 1] * levels[0, 2] * coarseness / ray[2, 0])
    for i in range(len(nearness)):
        depth = np.float32(1) / nearness[i]
        # The pixel covers this many texels, and each level has a quarter of the last one's.
        area = np.float32(texel_area * depth * depth * depth)
        log2_area = int(area.view(np.int32) >> 23) - 127  # the float's exponent
        level = np.uint32(min(max(log2_area >> 1, 0), MIP_LEVELS - 1))
        first, width, height = levels[level, 0], levels[level, 1], levels[level, 2]
        x = _texel((u + du * np.float32(i)) * depth, width)
        y = _texel((v + dv * np.float32(i)) * depth, height)
        places[0, i] = first + (y >> _WEIGHT_BITS) * width + (x >> _WEIGHT_BITS)
        places[1, i] = places[0, i] + width
        places[2, i], places[3, i] = x & _WHOLE - 1, y & _WHOLE - 1


@jit(fastmath=True, inline="always")
def _texel(position: float, count: int) -> np.int32:
    """A position from 0 to 1 among `count` texels, with `_WEIGHT_BITS` after the point."""
    size = np.float32(count) * np.float32(_WHOLE)
    place = max(position * size - np.float32(_WHOLE / 2), np.float32(0))
    return np.int32(min(place, size - np.float32(_WHOLE + 1)))


@jit(fastmath=True, inline="always")
def _shade(texels: np.ndarray, places: np.ndarray, gain: np.float32, pixels: np.ndarray) -> None:
    """Add the texture, read bilinearly, to a span of pixels."""
    one = np.uint64(1)  # unsigned indices spare Numba's test for negative ones
    for i in range(len(pixels)):
        upper, lower, x = np.uint64(places[0, i]), np.uint64(places[1, i]), places[2, i]
        above = _blend(texels[upper], texels[upper + one], x)
        below = _blend(texels[lower], texels[lower + one], x)
        texel = _blend(above, below, places[3, i])
        pixels[i, 0] += gain * np.float32(texel & _WHITE)
        pixels[i, 1] += gain * np.float32(texel >> _LANE_BITS & _WHITE)
        pixels[i, 2] += gain * np.float32(texel >> 2 * _LANE_BITS)


@jit(inline="always")
def _blend(a: int, b: int, weight: int) -> int:
    return ((a << _WEIGHT_BITS) + (b - a) * weight) >> _WEIGHT_BITS & _LANES
