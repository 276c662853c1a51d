"""The kernels of `plain`, for NVIDIA GPUs: the three heavy ones fused, and the rest as they are."""

from typing import Any

import torch
from numpy import float32 as f32
from torch import Tensor

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.imaging.shutter import Shutter
from dualbr_ros.reconstruct.physics.kernels import plain
from dualbr_ros.reconstruct.physics.kernels.gpu import relaxation, sampling
from dualbr_ros.reconstruct.physics.kernels.records import Blend, Canvas
from dualbr_ros.reconstruct.resample import Size, resize, size_of


def __getattr__(name: str) -> Any:
    return getattr(plain, name)


def reblur(light: Tensor, warp: Warp, size: Size, times: Tensor, weights: Tensor) -> Tensor:
    if weights.shape[1] > sampling.MOST_WEIGHTS:
        return plain.reblur(light, warp, size, times, weights)
    result = light.new_empty(len(warp.flow), 2 + 2 * weights.shape[1], *size)
    sampling.reblur((*size[::-1], len(result)), light, *_warp(warp, size), times, weights, result)
    return result


def relax(
    field: Tensor, pooled: Tensor, stiffness: Tensor, cell: float, damping: float, sweeps: int
) -> Tensor:
    terms, result = field.new_empty(relaxation.TERMS, *size_of(field)), field.new_empty(field.shape)
    numbers = f32(cell), f32(damping), sweeps
    relaxation.relax((1, 1, 1), field, pooled, stiffness, *numbers, terms, result)
    return result


def draw(blend: Blend, times: Tensor) -> Tensor:
    gs, size = blend.gs, (blend.gs.shape[0], blend.gs.shape[1])
    frames = gs.new_empty(len(times), *gs.shape)
    rs = *_words(blend.canvas), *_warp(blend.warp, size)
    weights = _no_finer(blend.weights, size), f32(blend.reach)
    coarse = blend.correction, f32(blend.colour_error), blend.blurred, blend.deblurred
    sampling.draw(
        (*size[::-1], 1), gs, *rs, *weights, *coarse, *_warp(blend.gs_warp, size), times, frames
    )
    return frames


def load(device: torch.device) -> None:
    """Compile each kernel and run it once, so that whatever this machine lacks raises now."""
    size, field = (2, 2), torch.zeros(2, 2, 2, device=device)
    warp, plane, times = Warp.steady(Shutter(0, 1, 0), field[None]), field[0], field[0, 0]
    gs = torch.zeros(*size, 1, dtype=torch.uint8, device=device)
    canvas = Canvas(gs.repeat(1, 1, 4), (1, 1))
    reblur(plane, warp, size, times, field[0, :, :0])
    relax(field, field.new_zeros(2, 3, *size), field, 1, 1, 1)
    draw(Blend(gs, canvas, warp, field, 1, field[:1], 1, plane, plane, warp), times).cpu()


def _no_finer(planes: Tensor, size: Size) -> Tensor:
    """The kernels only interpolate, so what is finer than their pixels is averaged first."""
    height, width = size_of(planes)
    return resize(planes, (min(height, size[0]), min(width, size[1])))


def _warp(warp: Warp, size: Size) -> tuple[Tensor, Tensor, Tensor, tuple[f32, ...]]:
    """As `sampling.WARP` describes."""
    flow, offset = (_no_finer(x, size) for x in (warp.flow, warp.offset))
    if flow.dim() == 3:
        flow, offset = flow[None], offset[None]
    first, last = warp.span
    scan = warp.shutter.top, warp.shutter.sweep, (first + last) / (first - last), 2 / (last - first)
    return flow, offset, warp.shake, tuple(map(f32, scan))


def _words(canvas: Canvas) -> tuple[Tensor, tuple[f32, f32]]:
    down, across = canvas.inner
    return canvas.pixels.contiguous().view(torch.int32)[..., 0], (f32(across), f32(down))
