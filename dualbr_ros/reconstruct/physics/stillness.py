"""Whether a scene at rest explains the views as well as the motion that was found.

Any blur lowers a residual, so the solver invents motion where the GS view is merely out of focus,
and stripes let it have any motion along them. Rest gets a fit of its own here, to compete with it.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.global_step import solve_normal
from dualbr_ros.reconstruct.physics.kernels.plain import counted, detail
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import ramps

PROOF = 1.2  # times what the motion leaves there and on average, rest must leave in a moving patch
FLOOR = 0.001  # no smaller residual proves anything, where 1 is white
NOISE = 0.003
WELL = 0.25  # of its squared detail, the most that the motion may leave in such a patch
OUT_OF_FOCUS = 0.003  # image sizes of σ; two good lenses differ by half of it
OUTLIER = 3.0  # times the mean residual, at which a pixel counts half
BLEMISH = 0.02  # a residual beyond a patch's own detail, which is a mark on one lens


@dataclass(frozen=True)
class Stillness:
    """All but `still` describe the scene at rest, and mean little if it is not."""

    still: Tensor  # one bool: no patch needs any motion
    alignment: Tensor
    misfit: Tensor  # the share of the squared detail that is left
    defocus: Tensor  # σ² of the GS view's blur less the RS view's, in image sizes
    blemished: Tensor  # one bool


def stand_still(level: Level, motion: Motion, expected: Tensor) -> Stillness:
    """Rest starts from the motion's alignment or from the `expected` one, whichever is better."""
    moving, seen = level.mismatch(motion, motion.field[None])
    rest, snapshot = motion.stopped(), replace(level, samples=2)
    own, other = (
        snapshot.mismatch(each, rest.field[None])[0][0]
        for each in (rest, replace(rest, alignment=expected))
    )
    keep = own.abs().sum() < other.abs().sum()
    residual, step = _refitted(level, torch.where(keep, own, other), counted(seen[0]))

    energies = torch.stack([moving[0].square(), residual.square(), level.energy])
    left, left_at_rest, there = level.patches(energies * counted(seen[0]))
    explained = left < WELL * there + NOISE**2
    shown = explained & (left_at_rest > PROOF * (left + left.mean() + FLOOR**2))
    right, down, zoom, turn, _, *variances = step
    defocus = (variances[0] + variances[1]) / residual.numel()
    soft = (defocus > OUT_OF_FOCUS**2) & (left_at_rest.sum() < left.sum())
    aspect = level.size[1] / level.size[0]
    change = torch.stack([right, zoom, -turn / aspect, down, turn * aspect, zoom]).view(2, 3)
    return Stillness(
        still=soft | ~shown.any(),
        alignment=torch.where(keep, motion.alignment, expected) + change,
        misfit=left_at_rest.sum() / (there.sum() + left.numel() * NOISE**2),
        defocus=defocus,
        blemished=(left_at_rest > there / 2 + BLEMISH**2).any(),
    )


def _refitted(level: Level, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The residual after one step in shift, zoom, turn, contrast and defocus, and that step.

    Blur of variance σ² adds σ²/2 times the Laplacian, which is taken partly from each view.
    """
    (height, width), (_, x, y) = level.size, ramps(level.size, residual.device)[:3]
    gs = detail(level.gs)
    both = torch.stack([gs, gs - residual])
    wide = F.pad(both, (1, 1, 1, 1), mode="replicate")
    left, right, above, below = (
        wide[:, 1:-1, :-2],
        wide[:, 1:-1, 2:],
        wide[:, :-2, 1:-1],
        wide[:, 2:, 1:-1],
    )
    across, down = (
        (right - left).sum(dim=0) * (width / 4),
        (below - above).sum(dim=0) * (height / 4),
    )
    zoom, turn = across * x + down * y, down * x * (width / height) - across * y * (height / width)
    blurs = (left + right + above + below) / 2 - 2 * both
    columns = torch.stack([across, down, zoom, turn, both[1], *blurs]).flatten(1)
    weight = weight / (1 + (residual / (OUTLIER * residual.abs().mean() + 1e-6)).square())
    weighted = columns * weight.flatten()
    normal = weighted @ columns.T
    normal = normal + 1e-3 * normal.diagonal().clamp(min=1e-3).diag()
    step = solve_normal(normal, weighted @ residual.flatten()[:, None])[:, 0]
    return residual - (step @ columns).view_as(residual), step
