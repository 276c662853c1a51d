"""The estimator's answer for one pair, from which frames and maps are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import in_view, positions, shake_at
from dualbr_ros.reconstruct.confidence import Survey
from dualbr_ros.reconstruct.deconvolve import Noisy, deconvolve
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.records import Blend
from dualbr_ros.reconstruct.physics.blend import INTERPOLATION, alone, blended
from dualbr_ros.reconstruct.physics.low_light import LOW_LIGHT, averaged, denoised, noise
from dualbr_ros.reconstruct.physics.motion import Motion, along_x, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.refiner import refined
from dualbr_ros.reconstruct.physics.refiner.inputs import MIN_PIXELS, PairInputs
from dualbr_ros.reconstruct.physics.solver import Fit, Problem
from dualbr_ros.reconstruct.physics.trace import RsImage, Trace
from dualbr_ros.reconstruct.resample import Size, laplacian
from dualbr_ros.reconstruct.stopwatch import timed

GYRO_CONFIDENCE = 0.5  # in frames that no GS image has checked


@dataclass(frozen=True)
class Images:
    """H×W×C uint8, on the estimator's device."""

    gs: Tensor | None  # in its own levels
    rs: Tensor  # with a gamma of 2; grey, unless both cameras have colour
    colour_rs: Tensor | None  # what a mono GS camera's frames take their colour from, if anything
    unlike: bool  # whether one camera is mono and the other colour
    shape: tuple[int, int, int]  # of a frame, before it takes that colour
    gamma: float  # the GS camera's


@dataclass(frozen=True, eq=False)
class PhysicsEstimate:
    """An `Estimate`. What drawing needs is prepared when a frame is first asked for."""

    images: Images
    problem: Problem
    fit: Fit
    rs_image: RsImage
    trace: Trace | None  # to the RS image before
    deconvolve: bool

    @property
    def motion(self) -> Motion:
        return self.fit.motion

    @property
    def preset(self) -> Preset:
        return self.problem.preset

    @property
    def size(self) -> Size:
        return self.images.shape[:2]

    @torch.inference_mode()
    def render(self, times: Sequence[float]) -> Tensor:
        (blend, survey), when = self.blend, self.motion.field.new_tensor(times)
        kernel = kernels(when)
        with timed("draw"):
            frames = kernel.draw(blend, when)
        # The refiner has learnt from frames with a row's blur, and would put some of it back.
        refine = self.preset.refiner and not self.deconvolve and math.prod(self.size) >= MIN_PIXELS
        if refine and survey and len(frames):
            with timed("refiner"):
                frames = refined(self.refiner_inputs, frames, when)
        if self._colours is None:
            return frames
        with timed("draw"):
            coloured = kernel.draw(self._colours, when).flatten(0, 1)
            lacking = frames.flatten(0, 1)[..., 0] - kernel.luma(coloured)
            return kernel.brighten(coloured, lacking).view(len(frames), *self.size, 3)

    @torch.inference_mode()
    def velocity(self, size: Size) -> np.ndarray:
        """The shake counts by its mean over the exposure."""
        warp, exposure = self.motion.reference_warp(), self.motion.shutters[0].exposure
        start, end = shake_at(warp, warp.flow.new_tensor([[[[-0.5]]], [[[0.5]]]]) * exposure)
        pixels = pixels_per_unit(self.size, warp.flow.device)[:2]
        return _enlarged((warp.flow + (end - start) / exposure) * pixels, size)

    @torch.inference_mode()
    def disparity(self) -> np.ndarray:
        parallax = self.motion.mounting.in_gs(along_x(self.motion.field[2:]))[:1]
        return _enlarged(parallax * -self.size[1], self.size)[..., 0]

    @torch.inference_mode()
    def confidence(self) -> np.ndarray:
        blend, survey = self.blend
        ends = blend.weights.new_tensor([-blend.reach, blend.reach])
        seen = in_view(positions(blend.warp, ends)).float().mean(dim=0)
        if survey is None:
            return _enlarged(GYRO_CONFIDENCE * seen, self.size)[..., 0]
        return download(survey.confidence(self.size, seen[0] * blend.weights[1]))

    @cached_property
    @torch.inference_mode()
    def blend(self) -> tuple[Blend, Survey | None]:
        """What the frames are drawn from, and how that compares with the GS image, if any."""
        gs = self.images.gs
        with timed("prepare"):
            rs = self._restored()
            if gs is None:
                return alone(rs, self.motion.warp(), self.images.shape), None
            change = self.trace.change if self.trace else None
            return blended(gs, rs, self.motion, self.images.gamma, change, self.preset)

    def _restored(self) -> Tensor:
        """The best RS image that the views allow, in the GS camera's levels."""
        images, preset, rs = self.images, self.preset, self._shaded(self.rs_image)
        sigma = noise(rs)
        if (low_light := sigma > LOW_LIGHT) and (trace := self.trace):
            rs, sigma = averaged(rs, sigma, self._shaded(trace.older), trace.fine[:2])
        clean = denoised(rs) if low_light else rs
        if not self.deconvolve:
            return clean
        # A sensor's colour is too coarse to show a row's blur, so the grey alone is sharpened.
        kernel, gs, exposure = kernels(rs), images.gs, self.motion.shutters[0].exposure
        grey = Noisy(levels := kernel.luma(rs), sigma)
        other = None if gs is None or images.unlike else Noisy(kernel.luma(gs), noise(gs))
        sharp = deconvolve(grey, other, self.motion.warp(), exposure, preset.deconvolve_steps)
        sharp = sharp.add(laplacian(sharp), alpha=-INTERPOLATION / 2)  # which drawing will undo
        return kernel.brighten(clean, sharp - (kernel.luma(clean) if low_light else levels))

    def _shaded(self, rs: RsImage) -> Tensor:
        return rs.photometry.shaded(rs.values, self.images.gamma)

    @cached_property
    @torch.inference_mode()
    def refiner_inputs(self) -> PairInputs:
        blend, survey = self.blend
        assert survey
        return PairInputs(blend, survey.lacking)

    @cached_property
    def _colours(self) -> Blend | None:
        if (rs := self.images.colour_rs) is None:
            return None
        return alone(
            self.fit.photometry.shaded(rs, self.images.gamma), self.motion.warp(), (*self.size, 3)
        )


def _enlarged(field: Tensor, size: Size) -> np.ndarray:
    return download(kernels(field).resize(field, size).permute(1, 2, 0).contiguous())
