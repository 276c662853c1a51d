"""The sharp grey RS image that best explains both views, with little total variation.

Each step is Richardson and Lucy's, with Nesterov's momentum. Blur acts on linear light, while noise
and variation are measured in levels.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, to_linear
from dualbr_ros.reconstruct.deconvolve.blur import straight
from dualbr_ros.reconstruct.deconvolve.geometry import Geometry
from dualbr_ros.reconstruct.deconvolve.ringing import without_ripples
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.records import Blur
from dualbr_ros.reconstruct.resample import size_of

STEP, MOMENTUM = 1.2, 0.85  # with momentum, steps above 4/3 diverge
SMOOTHING, SMOOTHING_POWER = 0.07, 1.6  # the total variation's weight is 0.07·σ^1.6
RS_ERROR, GS_ERROR = 2.0, 5.0  # levels by which the model misses each view, besides its noise
LEAST_GS_WEIGHT, MOST_GS_WEIGHT = 0.5, 4.0  # less is not worth its time, and more slows the steps
ROUNDS_PER_LEVEL, MOST_ROUNDS = 0.5, 6  # strong smoothing has to reach further in each step
DARK = 20  # levels. Above this, errors count relative to brightness, so shadows do not ring


@dataclass(frozen=True)
class Noisy:
    levels: Tensor  # H×W grey
    noise: float  # their σ


@dataclass(frozen=True)
class View:
    """A view on the RS image's pixels."""

    levels: Tensor
    blur: Blur
    weight: Tensor | float

    def change(self, light: Tensor) -> Tensor:
        """The share by which this view would have each pixel of a sharp plane brighter."""
        correlate = kernels(light).correlate
        blurred = correlate(light, self.blur).clamp_(min=0).sqrt_()
        lacking = (self.levels - blurred).div_(blurred.add_(DARK)).mul_(self.weight)
        return correlate(lacking, replace(self.blur, shifts=-self.blur.shifts))


def deconvolve(rs: Noisy, gs: Noisy | None, warp: Warp, gs_exposure: float, steps: int) -> Tensor:
    """The RS levels without their rows' blur, and with less noise. The views have the same tone."""
    height, width = size_of(rs.levels)
    geometry = Geometry(warp, gs_exposure, (height, width))
    gs_weight = min(rs.noise**2 / (gs.noise**2 + GS_ERROR**2), MOST_GS_WEIGHT) if gs else 0.0
    gs_weight *= gs_weight >= LEAST_GS_WEIGHT
    step = STEP / (1 + gs_weight)

    sides = 0, geometry.size[1] - width, 0, geometry.size[0] - height
    padded, streaks = F.pad(rs.levels[None], sides, mode="replicate")[0], geometry.row_streaks()
    views = [View(padded, straight(streaks, padded.device), step)]
    if gs and gs_weight:
        aligned, seen = geometry.aligned(gs.levels)
        views.append(View(aligned, geometry.gs_blur(padded.device), seen * step * gs_weight))

    smoothing = step * SMOOTHING * math.hypot(rs.noise, RS_ERROR) ** SMOOTHING_POWER
    usual = np.percentile(np.abs(streaks), 75, axis=(0, 1))
    return without_ripples(_descend(views, smoothing, steps), padded, usual)[:height, :width]


def _descend(views: list[View], smoothing: float, steps: int) -> Tensor:
    sharp = ahead = views[0].levels
    dual = sharp.new_zeros(2, len(sharp) + 1, sharp.shape[1] + 1)
    rounds = min(1 + int(smoothing * ROUNDS_PER_LEVEL), MOST_ROUNDS)
    for step in range(steps):
        light = to_linear(ahead)
        for view in views:
            ahead = ahead.addcmul(ahead + DARK, view.change(light))
        last, sharp = sharp, kernels(ahead).flatten(ahead, dual, smoothing, rounds)
        ahead = sharp.lerp(last, -MOMENTUM).clamp_(min=0) if step else sharp
    return sharp
