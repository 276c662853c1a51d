"""The physics solver's answer for one trigger, from which frames and maps are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import global_shutter, instants, shake_at, velocity_of
from dualbr_ros.reconstruct.confidence import confidence, sampled
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.physics.averaging import RsView
from dualbr_ros.reconstruct.physics.borders import filled, framed
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.threads import serial_torch
from dualbr_ros.reconstruct.physics.motion import Motion, along_x, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.refiner import Refining
from dualbr_ros.reconstruct.physics.render import INSTANTS, Renderer
from dualbr_ros.reconstruct.physics.restore import restored
from dualbr_ros.reconstruct.physics.solver import Fit
from dualbr_ros.reconstruct.physics.trace import Trace
from dualbr_ros.reconstruct.resample import Size
from dualbr_ros.reconstruct.stopwatch import timed


@dataclass(frozen=True)
class Images:
    """H×W×C uint8, on the method's device."""

    gs: Tensor | None
    rs: Tensor  # grey, unless both cameras have colour
    colour_rs: Tensor | None  # what a mono GS camera's frames take their colour from, if anything
    unlike: bool  # whether one camera is mono and the other colour
    shape: tuple[int, int, int]  # of a frame, before it takes that colour


@dataclass(frozen=True)
class PhysicsEstimate:
    images: Images
    exposure: float  # seconds
    fit: Fit
    gyro_flow: Tensor | None  # the part of the RS flow that a gyro predicted
    rs_views: tuple[RsView, ...]  # this trigger's, then those before
    trace: Trace | None
    preset: Preset
    deconvolve: bool
    explained: bool
    number: int  # how many pairs led up to it
    findings: tuple[Finding, ...] = ()

    @property
    def motion(self) -> Motion:
        return self.fit.motion

    @property
    def size(self) -> Size:
        return self.images.shape[:2]

    @torch.inference_mode()
    def render(self, times: Sequence[float]) -> np.ndarray:
        renderer, when = self.renderer, self.motion.field.new_tensor(times)
        with timed("draw"), serial_torch():
            drawn = renderer.draw(when)
        # The refiner has learnt from frames with a row's blur, and would put some of it back.
        if self.preset.refiner and self.images.gs is not None and not self.deconvolve:
            with timed("refiner"):
                self._refining.apply(drawn, when)
        with timed("draw"), serial_torch():
            frames = download(drawn)
            if self._colours is None:
                return frames
            coloured = download(self._colours.draw(when))
            for frame, brightness in zip(coloured, frames, strict=True):
                planes = cv2.cvtColor(frame, cv2.COLOR_BGR2YCrCb)
                planes[..., :1] = brightness
                cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR, dst=frame)
            return coloured

    @torch.inference_mode()
    @serial_torch()
    def velocity(self, size: Size) -> np.ndarray:
        """The shake counts by its mean over the exposure."""
        motion, device = self.motion, self.motion.field.device
        ends = torch.arange(2.0, device=device)[:, None, None, None]
        start, end = shake_at(motion.scan, motion.warp().shake, ends)
        in_rs = velocity_of(motion.scan, motion.field[:2]) + (end - start)
        per_second = pixels_per_unit(self.size, device)[:2] / self.exposure
        return _enlarged(motion.mounting.in_gs(in_rs) * per_second, size)

    @torch.inference_mode()
    @serial_torch()
    def disparity(self) -> np.ndarray:
        parallax = self.motion.mounting.in_gs(along_x(self.motion.field[2:]))[:1]
        return _enlarged(parallax * -self.size[1], self.size)[..., 0]

    @torch.inference_mode()
    @serial_torch()
    def confidence(self) -> np.ndarray:
        samples = self.preset.confidence_samples
        gs = sampled(self.renderer.gs, samples)
        frames = self.renderer.draw(instants(INSTANTS, gs.device), gs)
        if self.images.gs is None:
            gs = global_shutter(frames.float()).byte()
        return download(confidence(gs, frames, self.size, self.fit.verdict.trust, samples))

    @cached_property
    @torch.inference_mode()
    @serial_torch()
    def renderer(self) -> Renderer:
        images, preset, views, warp = self.images, self.preset, self.rs_views, self.motion.warp()
        with timed("prepare"):
            witness = None if images.unlike else images.gs
            rs, rs_noise = restored(views, witness, self.fit, preset, sharpen=self.deconvolve)
            if rs.shape[2] < images.shape[2]:
                rs = rs.repeat(1, 1, images.shape[2])
            if images.gs is None:
                return Renderer.without_gs(rs, warp, self.size)
            canvas = filled(rs, warp, self.trace) if self.trace else framed(rs)
            return Renderer.of(images.gs, canvas, rs_noise, self.fit, preset, unlike=images.unlike)

    @cached_property
    def _refining(self) -> Refining:
        return Refining(self.renderer)

    @cached_property
    def _colours(self) -> Renderer | None:
        if (rs := self.images.colour_rs) is None:
            return None
        return Renderer.without_gs(self._shaded(rs), self.motion.warp(), self.size)

    def _shaded(self, rs: Tensor) -> Tensor:
        photometry = self.fit.photometry
        return kernels(rs).shade(rs, photometry.tone.expand(rs.shape[2], -1), photometry.gain())


def _enlarged(field: Tensor, size: Size) -> np.ndarray:
    return download(kernels(field).enlarge(field, size))
