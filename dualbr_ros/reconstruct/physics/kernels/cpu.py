"""The kernels of `plain`, for the CPU: OpenCV where it has one, and otherwise our `loops`."""

import cv2
import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.reconstruct.physics.kernels.constants import BANDS, KNOTS
from dualbr_ros.reconstruct.physics.kernels.loops import drawing, images, resizing, steps
from dualbr_ros.reconstruct.physics.kernels.loops import reblur as reblurring
from dualbr_ros.reconstruct.physics.kernels.loops.sampling import SHAKE_GROUP, Clock
from dualbr_ros.reconstruct.physics.kernels.records import Blend, terms_of
from dualbr_ros.reconstruct.physics.kernels.threads import threads_for
from dualbr_ros.reconstruct.resample import Size


def shrink(image: Tensor, size: Size) -> Tensor:
    result = np.empty((image.shape[2], *size), f32)
    resizing.shrink(_array(image), threads_for(image.numel()), result)
    return torch.from_numpy(result)


def resize(planes: Tensor, size: Size) -> Tensor:
    return torch.from_numpy(resizing.resized(_array(planes), *size))


def enlarge(field: Tensor, size: Size) -> Tensor:
    small = _array(field.permute(1, 2, 0))
    return torch.from_numpy(cv2.resize(small, size[::-1]).reshape(*size, -1))


def halve(image: Tensor) -> Tensor:
    height, width = len(image) // 2, image.shape[1] // 2
    return torch.from_numpy(cv2.resize(_array(image), (width, height)).reshape(height, width, -1))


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


def reblur(light: Tensor, warp: Warp, size: Size, times: Tensor, weights: Tensor) -> Tensor:
    planes = _planes(warp)
    result = np.empty((len(planes), 2 + 2 * weights.shape[1], *size), f32)
    threads = threads_for(len(planes) * size[0] * size[1] * len(weights))
    parts, when = -(-threads // len(planes)), map(_array, (times, weights))
    reblurring.reblur(_array(light), planes, *_clock(warp), *when, parts, result)
    return torch.from_numpy(result)


def mismatch(wanted: Tensor, means: Tensor) -> Tensor:
    result = np.empty((len(means), *wanted.shape[1:]), f32)
    reblurring.mismatch(_array(wanted), _array(means), result)
    return torch.from_numpy(result)


def linearise(wanted: Tensor, means: Tensor, at_row: Tensor, unit: Tensor) -> Tensor:
    result = np.empty(means.shape, f32)
    reblurring.linearise(*map(_array, (wanted, means, at_row, unit)), result)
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
    knots: Tensor, shown: Tensor, gain: Tensor, warp: Warp, size: Size, times: Tensor
) -> Tensor:
    result = np.zeros((len(shown), *size, 2 + KNOTS + BANDS), f32)
    arrays = map(_array, (knots, shown, gain))
    reblurring.photometric_slopes(*arrays, _planes(warp), *_clock(warp), _array(times), result)
    return torch.from_numpy(result)


def frame(image: Tensor, margins: Size) -> Tensor:
    size = (side + 2 * margin for side, margin in zip(image.shape, margins, strict=False))
    result = np.empty((*size, 4), np.uint8)
    images.frame(_array(image), result.view(np.uint32).reshape(result.shape[:2]))
    return torch.from_numpy(result)


def draw(blend: Blend, times: Tensor) -> Tensor:
    frames, (down, across) = np.empty((len(times), *blend.gs.shape), np.uint8), blend.canvas.inner
    canvas = _array(blend.canvas.pixels).view(np.int32)[..., 0], f32(across), f32(down)
    rs = *canvas, np.concatenate([_planes(blend.warp), _array(blend.weights)]), *_clock(blend.warp)
    coarse = _array(torch.cat([blend.correction, blend.blurred[None]]))
    gs = _array(blend.gs), resizing.widened(coarse, blend.gs.shape[1], False)
    deblurred = _array(blend.deblurred), _planes(blend.gs_warp), *_clock(blend.gs_warp)
    shares = np.minimum(np.abs(_array(times)) / f32(blend.reach), 1)
    when, parts = (_array(times), shares), threads_for(frames.size)
    drawing.draw(*gs, *rs, *deblurred, f32(blend.colour_error), *when, parts, frames)
    return torch.from_numpy(frames)


def mix(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    weight = cv2.resize(_array(share), (first.shape[1], len(first)))
    mixed = cv2.blendLinear(_array(first), _array(second), 1 - weight, weight)
    return torch.from_numpy(mixed).view_as(first)


def amend(image: Tensor, change: Tensor) -> Tensor:
    small, size = cv2.merge(list(_array(change))), (image.shape[1], len(image))
    wide = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
    return torch.from_numpy(cv2.add(_array(image), wide, dtype=cv2.CV_8U)).view_as(image)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


def _planes(warp: Warp) -> np.ndarray:
    return np.ascontiguousarray(np.concatenate([warp.flow.numpy(), warp.offset.numpy()], axis=-3))


def _clock(warp: Warp) -> Clock:
    shutter, (first, last) = warp.shutter, warp.span
    rate, shake = 2 / (last - first), _array(warp.shake)
    if lacking := -shake.shape[1] % SHAKE_GROUP:
        shake = np.pad(shake, ((0, 0), (0, lacking)))
    return (f32(shutter.top), f32(shutter.sweep), f32(-1 - first * rate), f32(rate)), shake
