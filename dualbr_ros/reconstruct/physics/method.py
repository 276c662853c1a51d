"""The physics solver as a method of the tracker: shrink, solve, and later draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import instants, shake_at, velocity_of
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.confidence import confidence
from dualbr_ros.reconstruct.devices import download, upload
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.method import Estimate
from dualbr_ros.reconstruct.physics import tone
from dualbr_ros.reconstruct.physics.draw import INSTANTS, draw
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import shrink_factor
from dualbr_ros.reconstruct.physics.motion import Motion, along_x, legendre, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import PRESETS
from dualbr_ros.reconstruct.physics.solver import Solution, solve
from dualbr_ros.reconstruct.resample import Size, scaled
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.stopwatch import timed


@dataclass(frozen=True)
class PhysicsEstimate:
    rig: Rig
    gs: Tensor
    rs: Tensor
    fit: Solution
    explained: bool
    findings: tuple[Finding, ...] = ()

    @property
    def motion(self) -> Motion:
        return self.fit.motion

    @property
    def size(self) -> Size:
        return self.gs.shape[0], self.gs.shape[1]

    def render(self, times: Sequence[float]) -> np.ndarray:
        with timed("draw"):
            return download(draw(self.gs, self.rs, self.fit, self.fit.tone.new_tensor(times)))

    def velocity(self) -> np.ndarray:
        """The shake counts by its mean over the exposure."""
        motion, device = self.motion, self.gs.device
        ends = torch.arange(2.0, device=device)[:, None, None, None]
        start, end = shake_at(motion.scan, motion.shake @ legendre(device), ends)
        in_rs = velocity_of(motion.scan, motion.field[:2]) + (end - start)
        per_second = pixels_per_unit(self.size, device)[:2] / self.rig.gs.exposure
        return self._enlarged(motion.mounting.in_gs(in_rs) * per_second)

    def disparity(self) -> np.ndarray:
        parallax = self.motion.mounting.in_gs(along_x(self.motion.field[2:]))[:1]
        return self._enlarged(parallax * -self.size[1])[..., 0]

    def confidence(self) -> np.ndarray:
        frames = draw(self.gs, self.rs, self.fit, instants(INSTANTS, self.gs.device))
        return download(confidence(self.gs, frames, self.fit.verdict.trust))

    def _enlarged(self, field: Tensor) -> np.ndarray:
        return download(kernels(field).enlarge(field, self.size))


class PhysicsMethod:
    """Solves each pair afresh. Only an explained pair's alignment carries over, to the next."""

    def __init__(self, settings: ReconstructSettings, device: torch.device) -> None:
        self.description = f"physics, preset {settings.preset}"
        self._preset, self._device = PRESETS[settings.preset], device

    def estimate(self, measurement: Measurement, last: Estimate | None) -> PhysicsEstimate:
        rig, mounting = measurement.rig, Mounting.of(measurement.rig)
        gs, rs = (
            upload(np.asarray(view), self._device) for view in (measurement.gs, measurement.rs)
        )
        if gs.shape[2] != rs.shape[2]:
            rs = rs.float().mean(dim=2, keepdim=True).byte().repeat(1, 1, gs.shape[2])
        alignment, aligned = torch.zeros(2, 3, device=self._device), False
        if isinstance(last, PhysicsEstimate) and last.explained and last.gs.shape == gs.shape:
            alignment, aligned = last.motion.alignment, True
        with timed("shrink"):
            views = shrink(gs, rs, mounting, self._preset.stages[-1].side)
        rest = Motion.at_rest(rig.scan(len(rs)), mounting, alignment, rig.stereo is not None)
        curves = tone.of_rig(rig, gs.shape[2]).to(self._device)
        fit = solve(*views, rest, curves, self._preset, aligned=aligned)
        return PhysicsEstimate(rig, gs, rs, fit, bool(fit.verdict.explained))


def shrink(gs: Tensor, rs: Tensor, mounting: Mounting, side: int) -> tuple[Tensor, Tensor]:
    """Two H×W×C uint8 views as C×h×w linear light, with pixels that span the same angle."""
    size = gs.shape[0], gs.shape[1]
    size = scaled(size, shrink_factor(size, side))
    taller, wider = mounting.rs_span()
    rs_size = max(round(size[0] * taller), 2), max(round(size[1] * wider), 2)
    return kernels(gs).shrink(gs, size), kernels(rs).shrink(rs, rs_size)
