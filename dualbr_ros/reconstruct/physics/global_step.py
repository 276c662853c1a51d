"""One Gauss-Newton step on what the whole image shares: alignment, camera motion and shake.

The unknowns, in order: the 2×3 alignment, 2×6 multiples of `ramps` to add to the RS flow, and the
shake's J×2 coefficients.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Linearisation
from dualbr_ros.reconstruct.physics.motion import Motion, combine
from dualbr_ros.reconstruct.resample import Size, ramps, size_of

ALIGNMENT, FLOW, SHAKE = slice(0, 6), slice(6, 18), slice(18, None)

# What a squared image size of each unknown costs, per pixel along the image's side.
SHIFT_STIFFNESS = 1e-4  # the cameras are easily a few pixels apart
TURN_STIFFNESS = 0.02  # less easily turned or zoomed
SHEAR_STIFFNESS = 0.3  # and a shear is far more likely to be motion
FLOW_DAMPING = 2e-4
BEND_DAMPING = 0.03  # of the RS flow's quadratic terms
SHAKE_STIFFNESS = 0.02  # times the term's number


@dataclass(frozen=True)
class Prior:
    """What the alignment is expected to be, and the weight of that: 1 suits a rig in use."""

    alignment: Tensor
    weight: float = 1.0


def global_step(motion: Motion, slopes: Linearisation, prior: Prior) -> tuple[Motion, Tensor]:
    """The improved motion, and the step in the unknowns."""
    size, device, terms = size_of(slopes.planes), motion.field.device, len(slopes.planes) // 2 - 3
    products = kernels(slopes.planes).normal_equations(slopes.planes)
    held = stiffness(size, terms, prior.weight, motion.stereo, device)
    strain = torch.cat(
        [
            (motion.alignment - prior.alignment).flatten(),
            products.new_zeros(FLOW.stop - FLOW.start),
            motion.shake[:, :terms].T.flatten(),
        ]
    )
    rhs = products[:-1, -1] - held @ strain
    step = solve_normal(products[:-1, :-1] + held, rhs[:, None])[:, 0]

    alignment, field = step[ALIGNMENT].view(2, 3), step[FLOW].view(2, 6)
    if motion.stereo:  # an offset along the baseline is parallax
        field = torch.cat([field, F.pad(alignment[:1], (0, 3))])
        alignment = F.pad(alignment[1:], (0, 0, 1, 0))
    shake = F.pad(step[SHAKE].view(terms, 2).T, (0, motion.shake.shape[1] - terms))
    motion = replace(
        motion,
        alignment=motion.alignment + alignment,
        field=motion.field + combine(field, ramps(size_of(motion.field), device)),
        shake=motion.shake + shake,
    )
    return motion, step


def solve_normal(matrix: Tensor, targets: Tensor) -> Tensor:
    """Solve positive definite systems, without the check that would wait for a GPU."""
    lower = torch.linalg.cholesky_ex(matrix).L
    half = torch.linalg.solve_triangular(lower, targets, upper=False)
    return torch.linalg.solve_triangular(lower.mT, half, upper=True).nan_to_num(0, 0, 0)


@cache
def stiffness(
    size: Size, shake_terms: int, weight: float, stereo: bool, device: torch.device
) -> Tensor:
    """The prior's quadratic form over the unknowns."""
    aspect = size[1] / size[0]
    # How much of each kind of movement an alignment holds, measured in square pixels.
    kinds = torch.tensor(
        [
            [1, 0, 0, 0, 0, 0],  # shift along x
            [0, 0, 0, 1, 0, 0],  # shift along y
            [0, 0.5, 0, 0, 0, 0.5],  # zoom
            [0, 0, -0.5 * aspect, 0, 0.5 / aspect, 0],  # turn
            [0, 0.5, 0, 0, 0, -0.5],  # squeeze
            [0, 0, 0.5 * aspect, 0, 0.5 / aspect, 0],  # shear
        ]
    )
    costs = torch.tensor([SHIFT_STIFFNESS, TURN_STIFFNESS, SHEAR_STIFFNESS]).repeat_interleave(2)
    alignment = weight * kinds.T @ torch.diag(costs) @ kinds
    if stereo:
        alignment[:3], alignment[:, :3] = 0, 0
        alignment[:3, :3] = torch.diag(torch.tensor([SHIFT_STIFFNESS, BEND_DAMPING, BEND_DAMPING]))
    flow = torch.tensor([FLOW_DAMPING, BEND_DAMPING]).repeat_interleave(3).repeat(2)
    shake = SHAKE_STIFFNESS * torch.arange(1, shake_terms + 1).repeat_interleave(2)
    prior = torch.block_diag(alignment, torch.diag(flow), torch.diag(shake))
    return (math.sqrt(size[0] * size[1]) * prior).to(device)
