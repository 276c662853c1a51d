"""The sharp RS image that best explains both views, with little total variation.

Each step is Richardson and Lucy's, with Nesterov's momentum. Blur acts on linear light, while noise
and variation are measured in levels.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, to_linear
from dualbr_ros.reconstruct.deconvolve import loops
from dualbr_ros.reconstruct.deconvolve.blur import Blur
from dualbr_ros.reconstruct.deconvolve.geometry import Geometry
from dualbr_ros.reconstruct.deconvolve.ringing import without_ripples

STEP, MOMENTUM = 1.2, 0.85  # with momentum, steps above 4/3 diverge
SMOOTHING, SMOOTHING_POWER = 0.07, 1.6  # the total variation's weight is 0.07·σ^1.6
RS_ERROR, GS_ERROR = 2.0, 5.0  # levels by which the model misses each view, besides its noise
LEAST_GS_WEIGHT, MOST_GS_WEIGHT = 0.5, 4.0  # less is not worth its time, and more slows the steps
ROUNDS_PER_LEVEL, MOST_ROUNDS = 0.5, 6  # strong smoothing has to reach further in each step
FIRST_BLUR = 0.03  # pixels for each level of noise, in the first guess


@dataclass(frozen=True)
class Noisy:
    image: Tensor  # H×W×C uint8
    noise: float  # σ, in levels


@dataclass(frozen=True)
class Evidence:
    """A view on the RS image's pixels."""

    planes: list[np.ndarray]
    blur: Blur
    weight: np.ndarray

    def change(self, channel: int, light: np.ndarray) -> np.ndarray:
        """The share by which this view would have each pixel of a sharp plane brighter."""
        residual = self.blur(light)
        loops.compare(residual, self.planes[channel], self.weight)
        return self.blur.adjoint(residual)


def deconvolve(rs: Noisy, gs: Noisy | None, warp: Warp, gs_exposure: float, steps: int) -> Tensor:
    """The RS image without its rows' blur, and with less noise. The views have the same tone.

    It runs on the CPU, and gives the result on the RS image's device.
    """
    height, width, channels = rs.image.shape
    geometry = Geometry(warp, gs_exposure, (height, width))
    gs_weight = min(rs.noise**2 / (gs.noise**2 + GS_ERROR**2), MOST_GS_WEIGHT) if gs else 0.0
    gs_weight *= gs_weight >= LEAST_GS_WEIGHT
    step = STEP / (1 + gs_weight)

    below, beside = geometry.size[0] - height, geometry.size[1] - width
    padded = cv2.copyMakeBorder(rs.image.cpu().numpy(), 0, below, 0, beside, cv2.BORDER_REPLICATE)
    weight = np.zeros(geometry.size, np.float32)
    weight[:height, :width] = 1
    streaks = geometry.row_streaks()
    views = [Evidence(_planes(padded), Blur.straight(streaks), weight * step)]
    if gs and gs_weight:
        aligned, believed = geometry.aligned(gs.image.cpu().numpy())
        views.append(Evidence(_planes(aligned), geometry.gs_blur(), believed * (step * gs_weight)))

    smoothing = step * SMOOTHING * math.hypot(rs.noise, RS_ERROR) ** SMOOTHING_POWER
    first_blur = FIRST_BLUR * max(rs.noise, 1)
    sharp = [_descend(views, each, first_blur, smoothing, steps) for each in range(channels)]
    usual = np.percentile(np.abs(streaks), 75, axis=(0, 1))
    levels = np.atleast_3d(without_ripples(cv2.convertScaleAbs(cv2.merge(sharp)), padded, usual))
    return torch.from_numpy(levels[:height, :width].copy()).to(rs.image.device)


def _descend(
    views: list[Evidence], channel: int, first_blur: float, smoothing: float, steps: int
) -> np.ndarray:
    sharp = cv2.GaussianBlur(views[0].planes[channel], (0, 0), first_blur)
    ahead, dual = sharp.copy(), np.zeros((2, sharp.shape[0] + 1, sharp.shape[1] + 1), np.float32)
    rounds = min(1 + int(smoothing * ROUNDS_PER_LEVEL), MOST_ROUNDS)
    for step in range(steps):
        light = to_linear(ahead)
        for view in views:
            loops.brighten(ahead, view.change(channel, light))
        last, sharp = sharp, np.empty_like(sharp)
        loops.smooth(ahead, dual, np.float32(smoothing), rounds, sharp)
        momentum = MOMENTUM if step else 0
        cv2.addWeighted(sharp, 1 + momentum, last, -momentum, 0, dst=ahead)
        cv2.threshold(ahead, 0, 0, cv2.THRESH_TOZERO, dst=ahead)
    return sharp


def _planes(image: np.ndarray) -> list[np.ndarray]:
    return [plane.astype(np.float32) for plane in cv2.split(image)]
