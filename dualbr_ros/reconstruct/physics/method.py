"""The physics solver as a method of `Reconstructor`: shrink, solve, draw."""

from functools import partial

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import shake_at, velocity_of
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.confidence import confidence
from dualbr_ros.reconstruct.method import Estimate
from dualbr_ros.reconstruct.physics import tone
from dualbr_ros.reconstruct.physics.draw import draw
from dualbr_ros.reconstruct.physics.graph import CudaGraph
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import shrink_factor
from dualbr_ros.reconstruct.physics.motion import Motion, along_x, legendre, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import PRESETS
from dualbr_ros.reconstruct.physics.solver import Solution, solve
from dualbr_ros.reconstruct.resample import Size, scaled
from dualbr_ros.reconstruct.stopwatch import timed

LEAST_INSTANTS = 8  # that a mean of frames needs, to be compared with the GS view


class PhysicsMethod:
    """Solves each pair afresh. Only an explained pair's alignment carries over, to the next."""

    def __init__(self, rig: Rig, frames: int, device: torch.device, preset: str) -> None:
        self.description = f"physics, preset {preset}"
        self._rig, self._frames, self._preset = rig, frames, PRESETS[preset]
        self._mounting = Mounting.of(rig)
        self._tones = {channels: tone.of_rig(rig, channels).to(device) for channels in (1, 3)}
        self._alignment = torch.zeros(2, 3, device=device)
        self._explained = torch.tensor(False)
        self._shapes: tuple[torch.Size, torch.Size] | None = None
        self._solvers: dict[bool, CudaGraph[Solution]] = {}

    def __call__(self, gs: Tensor, rs: Tensor, *, follows: bool) -> Estimate:
        if self._shapes != (gs.shape, rs.shape):
            self._shapes, self._solvers, follows = (gs.shape, rs.shape), {}, False
        aligned = follows and bool(self._explained)
        if not aligned:
            self._alignment = torch.zeros_like(self._alignment)
        with timed("shrink"):
            inputs = *shrink(gs, rs, self._mounting, self._preset.stages[-1].side), self._alignment
        if aligned not in self._solvers:
            self._solvers[aligned] = CudaGraph(partial(self._solve, len(rs), aligned), *inputs)
        solution = self._solvers[aligned](*inputs)
        motion, verdict = solution.motion, solution.verdict
        self._alignment, self._explained = motion.alignment.clone(), verdict.explained

        stride = -(-LEAST_INSTANTS // self._frames) | 1  # odd, so that ours are among those drawn
        with timed("draw"):
            drawn = draw(gs, rs, solution, self._frames * stride)
            frames = drawn[stride // 2 :: stride].contiguous()
        with timed("maps"):
            size, enlarge = (gs.shape[0], gs.shape[1]), kernels(gs).enlarge
            velocity = enlarge(self._velocity(motion, size) * verdict.explained, size)
            disparity = None
            if motion.stereo:
                parallax = self._mounting.in_gs(along_x(motion.field[2:]))[:1]
                disparity = enlarge(parallax * -size[1] * verdict.explained, size)[..., 0]
            certainty = confidence(gs, drawn, verdict.trust)
        return Estimate(frames, velocity, certainty, disparity, verdict.explained)

    def _solve(
        self, rs_height: int, aligned: bool, gs: Tensor, rs: Tensor, alignment: Tensor
    ) -> Solution:
        scan, stereo = self._rig.scan(rs_height), self._rig.stereo is not None
        rest = Motion.at_rest(scan, self._mounting, alignment, stereo)
        return solve(gs, rs, rest, self._tones[len(gs)], self._preset, aligned=aligned)

    def _velocity(self, motion: Motion, size: Size) -> Tensor:
        """2×h×w pixels per second. The shake counts by its mean over the exposure."""
        device = motion.field.device
        ends = torch.arange(2.0, device=device)[:, None, None, None]
        start, end = shake_at(motion.scan, motion.shake @ legendre(device), ends)
        in_rs = velocity_of(motion.scan, motion.field[:2]) + (end - start)
        per_second = pixels_per_unit(size, device)[:2] / self._rig.gs.exposure
        return self._mounting.in_gs(in_rs) * per_second


def shrink(gs: Tensor, rs: Tensor, mounting: Mounting, side: int) -> tuple[Tensor, Tensor]:
    """Two H×W×C uint8 views as C×h×w linear light, with pixels that span the same angle."""
    size = gs.shape[0], gs.shape[1]
    size = scaled(size, shrink_factor(size, side))
    taller, wider = mounting.rs_span()
    rs_size = max(round(size[0] * taller), 2), max(round(size[1] * wider), 2)
    return kernels(gs).shrink(gs, size), kernels(rs).shrink(rs, rs_size)
