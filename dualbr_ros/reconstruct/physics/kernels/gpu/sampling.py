"""The kernels that follow a pixel through the RS view. One thread has one pixel, in registers."""

import math

from numpy import float32 as f32
from numpy import int32 as i32
from numpy import ndarray as Array

from dualbr_ros.reconstruct.physics.kernels.gpu.launch import byte, cuda, kernel, real, whole
from dualbr_ros.reconstruct.physics.kernels.pixel import (
    HALF,
    ONE,
    WHITE,
    ZERO,
    bilinear,
    clamp,
    correction,
    drawn,
    faded,
    in_view,
    inlined,
    split,
    variance,
)

MOST_WEIGHTS = 6  # columns in a re-blur: a fixed count, so that their sums stay in registers
COLOURS = 3  # a canvas's next byte says how unseen the pixel is

Pair = tuple[f32, f32]
Four = tuple[f32, f32, f32, f32]
Cell = tuple[i32, i32, f32, f32]  # the row and column of a 2×2 patch, and the x and y within it

# The RS flow and the offset, the shake, and the scan as (top, sweep, phase at time 0, its rate).
WARP = real[:, :, :, :], real[:, :, :, :], real[:, ::1], cuda.types.UniTuple(real, 4)
# The GS view, a canvas as one word for each pixel, and the view's share of its width and height.
VIEWS = byte[:, :, ::1], whole[:, ::1], cuda.types.UniTuple(real, 2)


@inlined
def _centre(x: int, y: int, width: int, height: int) -> Pair:
    return (f32(i32(x)) + HALF) / f32(i32(width)), (f32(i32(y)) + HALF) / f32(i32(height))


@inlined
def _cell(place: Pair, height: int, width: int) -> Cell:
    """Where to interpolate an image whose border is repeated."""
    column, right = split(place[0], i32(width))
    row, down = split(place[1], i32(height))
    return row, column, right, down


@inlined
def _open_cell(place: Pair, height: int, width: int) -> Cell:
    """The same for a field whose slope carries on past the border."""
    row, column, _, _ = _cell(place, height, width)
    x, y = place[0] * f32(i32(width)) - HALF, place[1] * f32(i32(height)) - HALF
    return row, column, x - f32(column), y - f32(row)


@inlined
def _read(plane: Array, cell: Cell) -> tuple[f32, f32, f32]:
    y, x, right, down = cell
    return bilinear(plane[y, x], plane[y, x + 1], plane[y + 1, x], plane[y + 1, x + 1], right, down)


@inlined
def _motion(flow: Array, offset: Array, place: Pair) -> Four:
    """A pixel's RS flow, and where it lies in the RS view at rest."""
    cell = _open_cell(place, flow.shape[1], flow.shape[2])
    rest_x, rest_y = place[0] + _read(offset[0], cell)[0], place[1] + _read(offset[1], cell)[0]
    return _read(flow[0], cell)[0], _read(flow[1], cell)[0], rest_x, rest_y


@inlined
def _shaken(shake: Array, scan: Four, time: f32) -> Pair:
    phase, x, y = clamp(scan[2] + scan[3] * time, -ONE, ONE), ZERO, ZERO
    for term in range(shake.shape[1] - 1, -1, -1):
        x, y = x * phase + shake[0, term], y * phase + shake[1, term]
    return x, y


@inlined
def _locate(motion: Four, shake: Array, scan: Four, time: f32) -> Pair:
    """`forward.positions`."""
    flow_x, flow_y, rest_x, rest_y = motion
    wait, now = scan[0] + scan[1] * rest_y - time, _shaken(shake, scan, time)
    x, y = rest_x + flow_x * wait - now[0], rest_y + flow_y * wait - now[1]
    then = _shaken(shake, scan, scan[0] + scan[1] * y)
    return x + then[0], y + then[1]


@inlined
def _byte(word: i32, index: int) -> f32:
    return f32(i32((word >> 8 * index) & 255))


@inlined
def _blend(words: tuple[i32, i32, i32, i32], index: int, right: f32, down: f32) -> f32:
    a, b, c, d = words
    return bilinear(
        _byte(a, index), _byte(b, index), _byte(c, index), _byte(d, index), right, down
    )[0]


@inlined
def _on_canvas(canvas: Array, inner: Pair, at: Pair) -> tuple[tuple[i32, i32, i32, i32], f32, f32]:
    """The four words around a position in the RS view, and the x and y between them."""
    place = (at[0] - HALF) * inner[0] + HALF, (at[1] - HALF) * inner[1] + HALF
    y, x, right, down = _cell(place, canvas.shape[0], canvas.shape[1])
    return (canvas[y, x], canvas[y, x + 1], canvas[y + 1, x], canvas[y + 1, x + 1]), right, down


@kernel(real[:, ::1], *WARP, real[::1], real[:, ::1], real[:, :, :, ::1])
def reblur(
    light: Array, flows: Array, offsets: Array, shake: Array, scan: Four, times: Array,
    weights: Array, result: Array,
) -> None:  # fmt: skip
    x, y, k = cuda.grid(3)
    (count, columns), (_, _, height, width) = weights.shape, result.shape
    if x >= width or y >= height:
        return
    motion = _motion(flows[k], offsets[k], _centre(x, y, width, height))
    total, seen, moments = ZERO, ZERO, cuda.local.array((MOST_WEIGHTS, 2), f32)
    for j in range(MOST_WEIGHTS):
        moments[j, 0], moments[j, 1] = ZERO, ZERO
    for t in range(count):
        at = _locate(motion, shake, scan, times[t])
        value, across, down = _read(light, _cell(at, light.shape[0], light.shape[1]))
        total += value
        seen += in_view(at[0], at[1])
        for j in range(MOST_WEIGHTS):
            if j < columns:
                moments[j, 0] += weights[t, j] * across
                moments[j, 1] += weights[t, j] * down
    share = ONE / f32(i32(count))
    result[k, 0, y, x], result[k, 1, y, x] = share * total, share * seen
    for j in range(MOST_WEIGHTS):
        if j < columns:
            result[k, 2 + 2 * j, y, x] = share * moments[j, 0]
            result[k, 3 + 2 * j, y, x] = share * moments[j, 1]


@kernel(*VIEWS, *WARP, real, whole, real[:, :, ::1])
def correct(
    gs: Array, canvas: Array, inner: Pair, flows: Array, offsets: Array, shake: Array, scan: Four,
    ratio: f32, count: i32, result: Array,
) -> None:  # fmt: skip
    x, y = cuda.grid(2)
    height, width, channels = gs.shape
    if x >= width or y >= height:
        return
    motion, share = _motion(flows[0], offsets[0], _centre(x, y, width, height)), ONE / f32(count)
    blurred, sums = cuda.local.array(COLOURS, f32), cuda.local.array(COLOURS, f32)
    for c in range(COLOURS):  # a canvas repeats a grey view's one channel too
        blurred[c], sums[c] = f32(gs[y, x, min(c, channels - 1)]), ZERO
    usual = ZERO
    for t in range(count):
        at = _locate(motion, shake, scan, (f32(i32(t)) + HALF) * share)
        words, right, down = _on_canvas(canvas, inner, at)
        unseen = _blend(words, COLOURS, right, down) / WHITE
        usual += share * variance(ratio, unseen)
        for c in range(COLOURS):
            sample = faded(_blend(words, c, right, down), blurred[c], unseen)
            sums[c] += share * sample * sample
    brightness = ZERO
    for c in range(COLOURS):
        sums[c] = blurred[c] - f32(math.sqrt(sums[c]))
        brightness += sums[c] / f32(COLOURS)
    for c in range(COLOURS):
        if c < channels:
            result[c, y, x] = correction(sums[c], brightness, usual)


@kernel(*VIEWS, *WARP, real[:, :], real[:, :, ::1], real, real[::1], byte[:, :, :, ::1])
def draw(
    gs: Array, canvas: Array, inner: Pair, flows: Array, offsets: Array, shake: Array, scan: Four,
    trusts: Array, corrections: Array, ratio: f32, times: Array, frames: Array,
) -> None:  # fmt: skip
    x, y = cuda.grid(2)
    height, width, channels = gs.shape
    if x >= width or y >= height:
        return
    place = _centre(x, y, width, height)
    motion = _motion(flows[0], offsets[0], place)
    trust = clamp(_read(trusts, _open_cell(place, trusts.shape[0], trusts.shape[1]))[0], ZERO, ONE)
    cell = _cell(place, corrections.shape[1], corrections.shape[2])
    blurred, gains = cuda.local.array(COLOURS, f32), cuda.local.array(COLOURS, f32)
    for c in range(COLOURS):
        if c < channels:
            blurred[c], gains[c] = f32(gs[y, x, c]), _read(corrections[c], cell)[0]
    for t in range(len(times)):
        words, right, down = _on_canvas(canvas, inner, _locate(motion, shake, scan, times[t]))
        unseen = _blend(words, COLOURS, right, down) / WHITE
        for c in range(COLOURS):
            if c < channels:
                sample = _blend(words, c, right, down)
                frames[t, y, x, c] = i32(drawn(sample, unseen, blurred[c], gains[c], ratio, trust))
