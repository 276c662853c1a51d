"""The kernels of `plain`, for the CPU: OpenCV where it has one, and otherwise our `loops`."""

import cv2
import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.reconstruct.kernels.constants import BANDS, KNOTS
from dualbr_ros.reconstruct.kernels.loops import drawing, images, resizing, restoring, steps
from dualbr_ros.reconstruct.kernels.loops import reblur as reblurring
from dualbr_ros.reconstruct.kernels.loops import splat as splatting
from dualbr_ros.reconstruct.kernels.loops.sampling import SHAKE_GROUP, Clock
from dualbr_ros.reconstruct.kernels.records import Blend, Blur, terms_of
from dualbr_ros.reconstruct.kernels.threads import threads_for
from dualbr_ros.reconstruct.resample import Size, ramps, size_of


def shrink(image: Tensor, size: Size) -> Tensor:
    result = np.empty((image.shape[2], *size), f32)
    resizing.shrink(_array(image), threads_for(image.numel()), result)
    return torch.from_numpy(result)


def resize(planes: Tensor, size: Size) -> Tensor:
    return torch.from_numpy(resizing.resized(_array(planes), *size))


def halve(image: Tensor) -> Tensor:
    height, width = len(image) // 2, image.shape[1] // 2
    return torch.from_numpy(cv2.resize(_array(image), (width, height)).reshape(height, width, -1))


def shade(image: Tensor, tone: Tensor, gain: Tensor) -> Tensor:
    result, gains = np.empty(image.shape, np.uint8), _array(gain[None])
    even, parts = bool((gains == 1).all()), threads_for(result.size)
    images.shade(_array(image), _array(tone), gains, even, parts, result)
    return torch.from_numpy(result)


def shade_light(light: Tensor, tone: Tensor, gain: Tensor) -> Tensor:
    result = np.empty(light.shape, f32)
    images.shade_light(_array(light), _array(tone), _array(gain), result)
    return torch.from_numpy(result)


def luma(image: Tensor) -> Tensor:
    return torch.from_numpy(grey(_array(image))).float().view(image.shape[:2])


def brighten(image: Tensor, levels: Tensor) -> Tensor:
    result = np.empty(image.shape, np.uint8)
    images.brighten(_array(image), _array(levels), result)
    return torch.from_numpy(result)


def reblur(light: Tensor, warp: Warp, size: Size, times: Tensor, weights: Tensor) -> Tensor:
    planes = _planes(warp)
    result = np.zeros((len(planes), 2 + 2 * weights.shape[1], *size), f32)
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
    return torch.from_numpy(steps.normal_equations(_array(planes.flatten(1)), *_terms(planes)))


def solve(matrix: Tensor, targets: Tensor) -> Tensor:
    return torch.cholesky_solve(targets, torch.linalg.cholesky_ex(matrix).L).nan_to_num(0, 0, 0)


def pool(planes: Tensor, step: Tensor, unit: Tensor, grid: Size) -> Tensor:
    pooled = steps.pool(_array(planes), *_terms(planes), _array(step), _array(unit), grid)
    return torch.from_numpy(pooled.reshape(len(unit), -1, *grid))


def relax(
    field: Tensor, pooled: Tensor, stiffness: float, cell: float, damping: float, sweeps: int
) -> Tensor:
    numbers = map(f32, (stiffness, cell, damping))
    return torch.from_numpy(steps.relax(_array(field), _array(pooled), *numbers, sweeps))


def photometric_slopes(
    knots: Tensor, shown: Tensor, gain: Tensor, warp: Warp, size: Size, times: Tensor
) -> Tensor:
    result = np.zeros((len(shown), *size, 2 + KNOTS + BANDS), f32)
    arrays = map(_array, (knots, shown, gain))
    reblurring.photometric_slopes(*arrays, _planes(warp), *_clock(warp), _array(times), result)
    return torch.from_numpy(result)


def correlate(plane: Tensor, blur: Blur) -> Tensor:
    reach, result = blur.reach, np.empty(plane.shape, f32)
    padded = cv2.copyMakeBorder(_array(plane), reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    threads_for(result.size)
    restoring.correlate(padded, _array(blur.shifts), _array(blur.weights), result)
    return torch.from_numpy(result)


def flatten(levels: Tensor, dual: Tensor, strength: float, rounds: int) -> Tensor:
    result = np.empty(levels.shape, f32)
    restoring.flatten(_array(levels), dual.numpy(), f32(strength), rounds, result)
    return torch.from_numpy(result)


def draw(blend: Blend, times: Tensor) -> Tensor:
    frames = np.empty((len(times), *blend.gs.shape), np.uint8)
    coarse = torch.cat([blend.correction.expand(3, -1, -1), blend.blurred[None]])
    planes = _words(blend.gs), _array(coarse), _array(blend.weights)
    rs = _words(blend.rs), _planes(blend.warp), *_clock(blend.warp)
    deblurred = _array(blend.deblurred), _planes(blend.gs_warp), *_clock(blend.gs_warp)
    shares = np.minimum(np.abs(_array(times)) / f32(blend.reach), 1)
    when = _array(times), shares, threads_for(frames.size)
    drawing.draw(*planes, *rs, *deblurred, blend.bounded, *when, frames)
    return torch.from_numpy(frames)


def splat(values: Tensor, ends: Tensor) -> Tensor:
    channels, height, width = values.shape
    totals = np.zeros((len(ends), height + 2, width + 2, channels), f32)
    splatting.splat(_array(values.permute(1, 2, 0)), _array(ends), totals)
    return torch.from_numpy(totals[:, 1:-1, 1:-1]).permute(0, 3, 1, 2).contiguous()


def morph(first: Tensor, second: Tensor, sources: Tensor) -> Tensor:
    frames = np.empty((len(sources), *first.shape), np.uint8)
    drawing.morph(_words(first), _words(second), _array(sources), threads_for(frames.size), frames)
    return torch.from_numpy(frames)


def amend(images: Tensor, changes: Tensor) -> Tensor:
    planes = torch.cat([changes[:, :-2].expand(-1, 3, -1, -1), changes[:, -2:]], dim=1)
    for image, change in zip(images := images.contiguous(), planes, strict=True):
        drawing.amend(_words(image), _array(change), threads_for(image.numel()), image.numpy())
    return images


def _words(image: Tensor) -> np.ndarray:
    """An H×W×C image with each pixel's colours in one word, so that one load reads them all."""
    code = cv2.COLOR_BGR2BGRA if image.shape[2] == 3 else cv2.COLOR_GRAY2BGRA
    return cv2.cvtColor(_array(image), code).view(np.int32).reshape(image.shape[:2])


def _terms(planes: Tensor) -> tuple[np.ndarray, np.ndarray]:
    return _array(ramps(size_of(planes), planes.device).flatten(1)), terms_of(len(planes))


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


def _planes(warp: Warp) -> np.ndarray:
    return np.ascontiguousarray(np.concatenate([warp.flow.numpy(), warp.offset.numpy()], axis=-3))


def _clock(warp: Warp) -> Clock:
    shutter, (first, last) = warp.shutter, warp.span
    rate, shake = 2 / (last - first), _array(warp.shake)
    while shake.size and not shake[:, -SHAKE_GROUP:].any():
        shake = shake[:, :-SHAKE_GROUP].copy()
    if lacking := -shake.shape[1] % SHAKE_GROUP:
        shake = np.pad(shake, ((0, 0), (0, lacking)))
    return (f32(shutter.top), f32(shutter.sweep), f32(-1 - first * rate), f32(rate)), shake
