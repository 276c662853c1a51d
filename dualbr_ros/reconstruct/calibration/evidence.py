"""What one solved pair says of the eight numbers that all pairs share.

They are the 2×3 alignment, and the scan's `top` and `sweep`. A streak's length gives the motion,
and where the RS view shows the point along that streak gives the row's time.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import instants
from dualbr_ros.reconstruct.physics.global_step import SHAKE_STIFFNESS
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import ramps

SHARED = 8
CELL = 16  # pixels; each cell's motion is left free, so that none of it is put down to timing
CELL_DAMPING = 1e-3  # of the mean curvature, for a cell with no texture


@dataclass(frozen=True)
class Evidence:
    """The normal equations `curvature · shared = rhs`."""

    curvature: Tensor
    rhs: Tensor


def shared_of(motion: Motion) -> Tensor:
    scan = torch.tensor([motion.scan.top, motion.scan.sweep])
    return torch.cat([motion.alignment.flatten(), scan]).double()


def evidence(level: Level, motion: Motion, shake_terms: int) -> Evidence:
    """Linearise around a pair's own solution, and eliminate all that is the pair's own."""
    slopes, warp = level.linearise(motion, shake_terms), motion.on_grid(level.size).warp()
    by_time = (slopes.offset * warp.rs_flow).sum(dim=0)
    rows = instants(level.size[0])[:, None] + warp.offset[1]
    columns = torch.cat(
        [
            (slopes.offset[:, None] * ramps(level.size, rows.device)[:3]).flatten(0, 1),
            torch.stack([by_time, by_time * rows]),
            slopes.shake.flatten(0, 1),
            slopes.residual[None],
        ]
    )
    local = torch.cat([slopes.rs_flow, slopes.offset[:1]]) if motion.stereo else slopes.rs_flow
    system = _without_local(columns, local, slopes.weight)

    # The shake is expected to be small, as in the solver, and is then eliminated too.
    shake = motion.shake[:, :shake_terms].T.flatten().double()
    stiffness = SHAKE_STIFFNESS * max(level.size) * torch.arange(1, shake_terms + 1)
    stiffness = stiffness.repeat_interleave(2).double()
    ours, own = slice(SHARED), slice(SHARED, -1)
    system[own, -1] -= stiffness * shake
    held = system[own, own] + torch.diag(stiffness)
    reduced = system[ours] - system[ours, own] @ torch.linalg.solve(held, system[own])
    return Evidence(reduced[:, ours], reduced[:, -1] + reduced[:, ours] @ shared_of(motion))


def _without_local(columns: Tensor, local: Tensor, weight: Tensor) -> Tensor:
    """The mean weighted products of K×H×W columns, less what each cell's `local` ones explain."""
    count = len(columns)
    both = torch.cat([columns, local]) * (weight / weight.numel()).sqrt()
    cells = F.unfold(both[None], CELL, stride=CELL)[0].unflatten(0, (len(both), -1))
    cells = cells.permute(2, 0, 1).double()
    products = cells @ cells.mT
    cross, own = products[:, :count, count:], products[:, count:, count:]
    own = own + (CELL_DAMPING * own.diagonal(dim1=1, dim2=2).mean() + 1e-12) * torch.eye(len(local))
    return (products[:, :count, :count] - cross @ torch.linalg.solve(own, cross.mT)).sum(dim=0)
