"""Drawing frames at full size, taking from each view what it does well."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, instants, phase
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.records import Canvas
from dualbr_ros.reconstruct.physics.motion import pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.solver import Fit
from dualbr_ros.reconstruct.resample import Size

INSTANTS = 9  # in the re-blur that corrects the frames
NOISE_SAMPLES = 40  # along each side of an image
CHECKER = np.array([0.5, -0.5, -0.5, 0.5])
QUIET_HALF = 0.3247  # the mean of the smaller half of |x|, for a standard normal x
RS_FAVOUR = 1.5  # what the re-blur lacks comes from errors of motion too, not from noise alone
MODEL_ERROR = 4.0  # levels; beside it, less noise than this makes no view the better one
UNLIKE = 2.0  # what that adds to the variance ratio
NOISY = 1.2  # a variance ratio from which the GS view's finer detail is worth having too
STILL, MOVING = 1.0, 7.0  # pixels of travel, between which the RS view takes over


@dataclass(frozen=True)
class Renderer:
    """All that a pair's frames share, so that each of them takes one pass."""

    gs: Tensor
    canvas: Canvas
    warp: Warp
    trust: Tensor  # coarse; where it falls to 0, the frames are the GS view
    correction: Tensor
    variance_ratio: float

    @classmethod
    def of(
        cls, gs: Tensor, canvas: Canvas, rs_noise: float, fit: Fit, preset: Preset, *, unlike: bool
    ) -> Renderer:
        """From the H×W×C uint8 GS view, and the RS view in its tone.

        `unlike` cameras, one mono and one colour, see different brightnesses in the same thing.
        """
        kernel, warp = kernels(gs), fit.motion.warp()
        gs_noise = noise(gs)
        ratio = (MODEL_ERROR**2 + rs_noise**2) / (RS_FAVOUR * (MODEL_ERROR**2 + gs_noise**2))
        ratio += UNLIKE * unlike
        small, pixels = gs, canvas.pixels
        for _ in range(preset.halvings - (ratio > NOISY)):
            small, pixels = kernel.halve(small), kernel.halve(pixels)
        correction = kernel.correct(small, Canvas(pixels, canvas.inner), warp, ratio, INSTANTS)
        return cls(gs, canvas, warp, fit.verdict.trust * _moving(warp, gs), correction, ratio)

    @classmethod
    def without_gs(cls, rs: Tensor, warp: Warp, size: Size) -> Renderer:
        """Frames of this size that only straighten an RS view."""
        canvas, channels = Canvas(kernels(rs).frame(rs, (0, 0)), (1.0, 1.0)), rs.shape[2]
        trust, correction = torch.ones_like(warp.offset[0]), warp.offset.new_zeros(channels, 2, 2)
        return cls(rs.new_zeros(*size, channels), canvas, warp, trust, correction, 1.0)

    def draw(self, times: Tensor, gs: Tensor | None = None) -> Tensor:
        """T×H×W×C uint8 frames, or smaller ones for a smaller `gs`."""
        shared = self.canvas, self.warp, self.trust, self.correction, self.variance_ratio
        return kernels(self.gs).draw(self.gs if gs is None else gs, *shared, times)


def noise(image: Tensor) -> float:
    """The σ of an H×W×C image's noise, in levels, from the smoother half of some 2×2 patches."""
    green = image[:, :, image.shape[2] // 2]
    down, across = (max(side // NOISE_SAMPLES, 2) for side in green.shape)
    patches = green.unfold(0, 2, down).unfold(1, 2, across)
    checker = np.abs(download(patches).reshape(-1, 4) @ CHECKER)
    half = len(checker) // 2
    return float(np.partition(checker, half)[:half].mean()) / QUIET_HALF


def _moving(warp: Warp, gs: Tensor) -> Tensor:
    """Where nothing moves, the GS view is sharp already, and it has less noise."""
    shaken = warp.shake @ _power_steps(warp.scan, warp.shake.shape[1], gs.device)
    unit = pixels_per_unit(gs.shape[:2], gs.device)[:2]
    across, down = ((warp.rs_flow / 3 + shaken.T[:, :, None, None]) * unit).unbind(dim=1)
    travel = 1.5 * across.hypot(down).sum(dim=0)
    return ((travel - STILL) / (MOVING - STILL)).clamp(0, 1)


@lru_cache(maxsize=8)
def _power_steps(scan: Scan, terms: int, device: torch.device) -> Tensor:
    """How each power of the phase changes from one third of the exposure to the next."""
    powers = torch.arange(terms, device=device)[:, None]
    return (phase(scan, instants(3, device)) ** powers).diff(dim=1)
