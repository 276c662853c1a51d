"""The kernels of `plain`, for the CPU: OpenCV where it has one, and otherwise our `loops`."""

from functools import cache

import cv2
import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import Warp
from dualbr_ros.reconstruct.physics.kernels.constants import DETAIL_WINDOW, POWER_WINDOW
from dualbr_ros.reconstruct.physics.kernels.loops import drawing, images, resizing, steps
from dualbr_ros.reconstruct.physics.kernels.loops import reblur as reblurring
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import SHAKE_GROUP, Clock
from dualbr_ros.reconstruct.physics.kernels.records import Canvas, terms_of
from dualbr_ros.reconstruct.physics.kernels.threads import threads_for
from dualbr_ros.reconstruct.resample import Size


def shrink(image: Tensor, size: Size) -> Tensor:
    result = np.empty((image.shape[2], *size), f32)
    resizing.shrink(_array(image), threads_for(image.numel()), result)
    return torch.from_numpy(result)


def clipped(image: Tensor, level: int, size: Size) -> Tensor:
    white = cv2.threshold(_array(image), level - 1, 255, cv2.THRESH_BINARY)[1]
    return shrink(torch.from_numpy(white).view_as(image), size).amax(dim=0)


def resize(planes: Tensor, size: Size) -> Tensor:
    return torch.from_numpy(resizing.resized(_array(planes), *size))


def enlarge(field: Tensor, size: Size) -> Tensor:
    small = _array(field.permute(1, 2, 0))
    return torch.from_numpy(cv2.resize(small, size[::-1]).reshape(*size, -1))


def halve(image: Tensor) -> Tensor:
    height, width = len(image) // 2, image.shape[1] // 2
    return torch.from_numpy(cv2.resize(_array(image), (width, height)).reshape(height, width, -1))


def survey(frames: Tensor) -> Tensor:
    result = np.zeros((2, *frames.shape[1:]), f32)
    images.survey(np.pad(_array(frames), ((0, 0), (1, 1), (1, 1)), mode="edge"), result)
    return torch.from_numpy(result)


def shade(image: Tensor, tone: Tensor, gain: Tensor) -> Tensor:
    _, width, channels = image.shape
    if (_array(gain) == 1).all():
        wide = np.empty((0, 0), f32)
    else:
        wide = resizing.widened(_array(gain[None]), width, True)[0].repeat(channels, axis=1)
    result = np.empty(image.shape, np.uint8)
    images.shade(_array(image), _array(tone), wide, threads_for(result.size), result)
    return torch.from_numpy(result)


def shade_light(light: Tensor, tone: Tensor, gain: Tensor) -> Tensor:
    result = np.empty(light.shape, f32)
    images.shade_light(_array(light), _array(tone), _array(gain), result)
    return torch.from_numpy(result)


def denoise(image: Tensor, variance: float) -> Tensor:
    pixels, channels = _array(image), image.shape[2]
    fine = cv2.subtract(pixels, _box(pixels, DETAIL_WINDOW), dtype=cv2.CV_32F)
    grey = cv2.transform(fine, np.full((1, channels), 1 / channels))
    in_grey, in_colour = variance / channels, variance / (variance + 1)
    lost = in_grey / (_box(grey * grey, POWER_WINDOW) + in_grey + 1e-6)
    removed = cv2.scaleAdd(fine, in_colour, cv2.merge([(lost - in_colour) * grey] * channels))
    return torch.from_numpy(cv2.subtract(pixels, removed, dtype=cv2.CV_8U)).view_as(image)


def reblur(light: Tensor, warp: Warp, size: Size, times: Tensor, weights: Tensor) -> Tensor:
    planes = _planes(warp)
    result = np.empty((len(planes), 2 + 2 * weights.shape[1], *size), f32)
    threads = threads_for(len(planes) * size[0] * size[1] * len(weights))
    parts, when = -(-threads // len(planes)), map(_array, (times, weights))
    reblurring.reblur(_array(light), planes, *_clock(warp), *when, parts, result)
    return torch.from_numpy(result)


def mismatch(gs: Tensor, means: Tensor) -> Tensor:
    result = np.empty((len(means), *gs.shape), f32)
    reblurring.mismatch(_array(gs), _array(means), result)
    return torch.from_numpy(result)


def linearise(
    gs: Tensor, means: Tensor, at_row: Tensor, unit: Tensor, noise: float, outlier: float
) -> Tensor:
    result = np.empty(means.shape, f32)
    arrays = map(_array, (gs, means, at_row, unit))
    reblurring.linearise(*arrays, f32(noise), f32(outlier), result)
    return torch.from_numpy(result)


def normal_equations(planes: Tensor) -> Tensor:
    terms = terms_of(len(planes))
    result = np.empty((len(terms), len(terms)), f32)
    steps.normal_equations(_array(planes), terms, result)
    return torch.from_numpy(result)


def pool(planes: Tensor, step: Tensor, unit: Tensor, grid: Size) -> Tensor:
    pooled = steps.pool(_array(planes), terms_of(len(planes)), _array(step), _array(unit), *grid)
    return torch.from_numpy(pooled.reshape(len(unit), -1, *grid))


def tilt(field: Tensor) -> Tensor:
    result = np.empty(field.shape, f32)
    steps.tilt(_array(field), result)
    return torch.from_numpy(result)


def relax(
    field: Tensor, pooled: Tensor, stiffness: Tensor, cell: float, damping: float, sweeps: int
) -> Tensor:
    arrays = map(_array, (field, pooled, stiffness))
    return torch.from_numpy(steps.relax(*arrays, f32(cell), f32(damping), sweeps))


def photometric_slopes(
    knots: Tensor, shown: Tensor, gain: Tensor, warp: Warp, size: Size, counts: tuple[int, int, int]
) -> Tensor:
    instants, tones, bands = counts
    result = np.zeros((len(shown), *size, 2 + tones + bands), f32)
    arrays = map(_array, (knots, shown, gain))
    reblurring.photometric_slopes(
        *arrays, _planes(warp), *_clock(warp), _times(instants), tones, result
    )
    return torch.from_numpy(result)


def frame(image: Tensor, margins: Size) -> Tensor:
    size = (side + 2 * margin for side, margin in zip(image.shape, margins, strict=False))
    result = np.empty((*size, 4), np.uint8)
    images.frame(_array(image), result.view(np.uint32).reshape(result.shape[:2]))
    return torch.from_numpy(result)


def correct(gs: Tensor, canvas: Canvas, warp: Warp, variance_ratio: float, instants: int) -> Tensor:
    height, width, channels = gs.shape
    result, parts = np.empty((channels, height, width), f32), threads_for(height * width * instants)
    where = *_words(canvas), _planes(warp), *_clock(warp)
    drawing.correct(_array(gs), *where, f32(variance_ratio), _times(instants), parts, result)
    return torch.from_numpy(result)


def draw(
    gs: Tensor,
    canvas: Canvas,
    warp: Warp,
    trust: Tensor,
    correction: Tensor,
    variance_ratio: float,
    times: Tensor,
) -> Tensor:
    frames = np.empty((len(times), *gs.shape), np.uint8)
    where = *_words(canvas), np.concatenate([_planes(warp), _array(trust[None])]), *_clock(warp)
    wide, parts = resizing.widened(_array(correction), gs.shape[1], False), threads_for(frames.size)
    drawing.draw(_array(gs), *where, wide, f32(variance_ratio), _array(times), parts, frames)
    return torch.from_numpy(frames)


def amend(image: Tensor, change: Tensor) -> Tensor:
    small, size = cv2.merge(list(_array(change))), (image.shape[1], len(image))
    wide = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
    return torch.from_numpy(cv2.add(_array(image), wide, dtype=cv2.CV_8U)).view_as(image)


def _box(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.boxFilter(image, cv2.CV_32F, (side, side), borderType=cv2.BORDER_REPLICATE)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


@cache
def _times(count: int) -> np.ndarray:
    return forward.instants(count).numpy()


def _words(canvas: Canvas) -> tuple[np.ndarray, tuple[f32, f32]]:
    down, across = canvas.inner
    return _array(canvas.pixels).view(np.int32)[..., 0], (f32(across), f32(down))


def _planes(warp: Warp) -> np.ndarray:
    return np.ascontiguousarray(
        np.concatenate([warp.rs_flow.numpy(), warp.offset.numpy()], axis=-3)
    )


def _clock(warp: Warp) -> Clock:
    scan, (first, last) = warp.scan, warp.scan.span
    rate, shake = 2 / (last - first), _array(warp.shake)
    if lacking := -shake.shape[1] % SHAKE_GROUP:
        shake = np.pad(shake, ((0, 0), (0, lacking)))
    return (f32(scan.top), f32(scan.sweep), f32(-1 - first * rate), f32(rate)), shake
