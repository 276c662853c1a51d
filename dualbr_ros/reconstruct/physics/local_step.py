"""One Gauss-Newton step on every cell of the motion field, with total variation between cells."""

from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Slopes
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit, ramps
from dualbr_ros.reconstruct.resample import Size, resize, size_of

SMOOTHNESS = 0.007  # the cost of a pixel of change in the field, beside that of the residual
FLAT = 0.01  # pixels per pixel; a gentler change costs its square
DAMPING = 1e-4  # holds a cell that has no texture and no neighbours
SWEEPS = 20


def local_step(motion: Motion, slopes: Slopes) -> Motion:
    """The motion with an improved field. The step is worked out in the level's pixels."""
    depth, grid, device = len(motion.field), size_of(motion.field), motion.field.device
    size = size_of(slopes.residual)
    unit = pixels_per_unit(size, device)[:depth]
    columns = (
        torch.cat([slopes.drift, slopes.offset[:1]]) if motion.stereo else slopes.drift
    ) / unit
    products = (columns * slopes.weight)[:, None] * torch.cat([columns, slopes.residual[None]])
    pooled = resize(products, grid)
    identity = torch.eye(depth, device=device)[:, :, None, None]
    curvature, pull = pooled[:, :depth] + DAMPING * identity, pooled[:, depth]

    # A turning or advancing camera tilts the whole field, which should cost nothing.
    field = motion.field * unit
    tilt = _tilt(field)
    field = field - tilt
    links = _links(field, cell=size[0] / grid[0])
    held = links.sum(dim=0) + links[0].roll(1, -1) + links[1].roll(1, -2)
    inverse = _invert(curvature + held * identity)
    target = pull + (curvature * field).sum(dim=1)
    field = kernels(field).relax(field, inverse, target, links, SWEEPS)
    return replace(motion, field=(field + tilt) / unit)


def _tilt(field: Tensor) -> Tensor:
    """The plane with the field's median slopes, judged from about 16×16 of its cells."""
    height, width = grid = size_of(field)
    few = slice(None), slice(None, None, height // 16 + 1), slice(None, None, width // 16 + 1)
    across, down = (field.diff(dim=axis)[few].flatten(1).median(dim=1).values for axis in (2, 1))
    _, x, y = ramps(grid, field.device)[:3]
    return (across * width)[:, None, None] * x + (down * height)[:, None, None] * y


def _links(field: Tensor, cell: float) -> Tensor:
    """How strongly each cell is tied to its right and its lower neighbour: weakly at an edge."""
    inside = _has_neighbour(size_of(field), field.device)
    changes = torch.stack([field.roll(-1, -1), field.roll(-1, -2)]) - field
    steepness = (changes.square().sum(dim=1) * inside).sum(dim=0) / cell**2
    return (SMOOTHNESS / cell**2) * (steepness + FLAT**2).rsqrt() * inside


@cache
def _has_neighbour(grid: Size, device: torch.device) -> Tensor:
    inside = torch.ones(2, *grid)
    inside[0, :, -1] = inside[1, -1] = 0
    return inside.to(device)


def _invert(matrices: Tensor) -> Tensor:
    """Invert D×D×h×w symmetric matrices, for D of 2 or 3."""
    if len(matrices) == 2:
        (a, b), (_, d) = matrices
        adjugate = torch.stack([d, -b, -b, a]).view_as(matrices)
    else:
        adjugate = torch.linalg.cross(matrices.roll(-1, 0), matrices.roll(-2, 0), dim=1)
    return adjugate / (adjugate[0] * matrices[0]).sum(dim=0)
