"""Downhill from a rough motion, by Gauss-Newton steps on the residual.

A step first moves what the whole image shares: the 2×3 alignment, 2×6 multiples of `ramps` to add
to the flow, and the shake's J×2 coefficients. Then it moves each cell of the field, with total
variation between cells.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion, combine, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Stage
from dualbr_ros.reconstruct.physics.search import propagate
from dualbr_ros.reconstruct.resample import Size, ramps, resize, scaled, size_of

ALIGNMENT, FLOW, SHAKE = slice(0, 6), slice(6, 18), slice(18, None)

# What a squared image size of each unknown costs, per pixel along the image's side.
DAMPING = 1e-4  # holds a flow that no texture shows
SHIFT_STIFFNESS = 0.01  # or two sharp images would trade a flow for a shift between the cameras
BEND_STIFFNESS = 0.05  # of a turn or a zoom between the cameras, and of a step that curves the flow
SHAKE_STIFFNESS = 0.016  # times the square of the term's number
SPARSE_POWER = 3  # the less of the span an image covers, the more of a shake would go unseen
SWEEPS = 20
SAMPLED_CELLS = 28  # along each side, from which a field's trend is judged
ROBUST_ROUNDS = 5


@dataclass(frozen=True)
class Prior:
    """What is expected before the images are looked at."""

    motion: Motion  # its field, which is a gyro's or else at rest, may vary at no cost
    certainty: float = 0.0  # what a squared image size of misalignment costs besides
    clipped: Tensor | None = None  # as `Level.unclipped` takes it
    trusts_rival: bool = False  # as `propagate` takes it


def refine(
    level: Level, motion: Motion, prior: Prior, stage: Stage, rival: Motion | None = None
) -> Motion:
    """Improve everything. Motion propagates after the first step, which puts it in focus."""
    grid = scaled(level.size, 1 / stage.cell)
    motion, guide = motion.on_grid(grid), resize(prior.motion.field[:2], grid, extrapolate=True)
    weight = None if prior.clipped is None else level.unclipped(motion, prior.clipped)
    for number in range(stage.steps):
        if number == 1 and stage.reaches:
            motion = propagate(level, motion, guide, stage.reaches, rival, prior.trusts_rival)
        planes = level.linearise(motion, stage.shake_terms)
        if weight is not None:
            planes[-1] *= weight
        motion, step = global_step(motion, planes, prior)
        motion = _local_step(motion, planes, step, stage.smoothness, guide)
    return motion


def global_step(motion: Motion, planes: Tensor, prior: Prior) -> tuple[Motion, Tensor]:
    """The motion with what the whole image shares improved, and the step in those unknowns."""
    size, device, terms = size_of(planes), motion.field.device, len(planes) // 2 - 3
    products = kernels(planes).normal_equations(planes)
    steady, shaking = _stiffness(size, terms, prior.certainty, motion.stereo, device)
    held = steady + shaking * motion.sparseness**SPARSE_POWER
    strain = torch.cat(
        [
            (motion.alignment - prior.motion.alignment).flatten(),
            products.new_zeros(FLOW.stop - FLOW.start),
            motion.shake[:, :terms].T.flatten(),
        ]
    )
    rhs = products[:-1, -1] - held * strain
    step = kernels(planes).solve(products[:-1, :-1] + held.diag(), rhs[:, None])[:, 0]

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


def shake_stiffness(motion: Motion, terms: int) -> np.ndarray:
    """What the square of each of the shake's first terms costs."""
    return SHAKE_STIFFNESS * motion.sparseness**SPARSE_POWER * np.arange(1, terms + 1) ** 2


def dominant(field: Tensor, weight: Tensor) -> Tensor:
    """The quadratic field that most of a D×h×w field follows."""
    whole = ramps(size_of(field), field.device)
    down, across = (slice(None, None, -(-side // SAMPLED_CELLS)) for side in size_of(field))
    basis = whole[:, down, across].flatten(1)
    values = field[:, down, across].flatten(1)
    weight, ridge = weight[down, across].flatten(), 1e-6 * torch.eye(6, device=field.device)
    left = values - values.median(dim=1, keepdim=True).values
    for _ in range(ROBUST_ROUNDS):
        squares = left.square().sum(dim=0)
        usual = ((squares.sqrt() * weight).sum() / (weight.sum() + 1e-9)).square() + 1e-12
        weighted = basis * (weight / (1 + squares / usual) ** 2 / len(weight))
        fit = kernels(field).solve(weighted @ basis.T + ridge, weighted @ values.T).T
        left = values - fit @ basis
    return combine(fit, whole)


def _local_step(
    motion: Motion, planes: Tensor, step: Tensor, smoothness: float, guide: Tensor
) -> Motion:
    """The motion with an improved field, after a global `step` from the same linearisation."""
    kernel, size, grid = kernels(planes), size_of(planes), size_of(motion.field)
    unit = pixels_per_unit(size, planes.device)[: len(motion.field)]
    pooled = kernel.pool(planes, step, unit[:, 0, 0], grid)
    # A turning or advancing camera tilts the whole field, which should cost nothing.
    field = torch.cat([motion.field[:2] - guide, motion.field[2:]]) * unit
    field = field - _tilt(field)
    relaxed = kernel.relax(field, pooled, smoothness, size[0] / grid[0], DAMPING, SWEEPS)
    return replace(motion, field=motion.field + (relaxed - field) / unit)


def _tilt(field: Tensor) -> Tensor:
    """The plane with a D×h×w field's median slopes."""
    height, width = grid = size_of(field)
    down, across = (side // SAMPLED_CELLS + 1 for side in grid)
    some, right, below = (
        field[:, y : height - 1 + y : down, x : width - 1 + x : across]
        for y, x in ((0, 0), (0, 1), (1, 0))
    )
    slopes = torch.stack([(right - some) * width, (below - some) * height], dim=1)
    return combine(slopes.flatten(2).median(dim=2).values, ramps(grid, field.device)[1:])


@lru_cache(maxsize=128)
def _stiffness(
    size: Size, shake_terms: int, certainty: float, stereo: bool, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The diagonal of the prior's quadratic form, in two parts: the shake's is the second."""
    axis = torch.tensor([SHIFT_STIFFNESS, BEND_STIFFNESS, BEND_STIFFNESS]) + certainty
    parallax = torch.tensor([DAMPING, BEND_STIFFNESS, BEND_STIFFNESS])
    alignment = parallax if stereo else axis, axis
    flow = torch.tensor([DAMPING, BEND_STIFFNESS]).repeat_interleave(3)
    steady = torch.cat([*alignment, flow, flow])
    shake = SHAKE_STIFFNESS * torch.arange(1, shake_terms + 1).repeat_interleave(2) ** 2
    parts = F.pad(steady, (0, len(shake))), F.pad(shake, (len(steady), 0))
    of_steady, of_shake = (math.sqrt(size[0] * size[1]) * part.to(device) for part in parts)
    return of_steady, of_shake
