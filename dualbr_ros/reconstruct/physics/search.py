"""Leaps that no gradient leads to: try whole other fields, and keep the best for each cell."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.plain import counted
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion, length
from dualbr_ros.reconstruct.resample import Size, scaled, size_of

MAX_FLOW = 0.36  # image sizes in one span
SPACING = 2  # pixels, on average, between the flows that are tried
MAX_NUDGE = 0.08  # image sizes, from one pair to the next
WORST = 0.06  # no pixel's residual costs more than this
WHOLE_IMAGE = 0.5  # the weight of the whole image in a search, beside a cell's surroundings
SEARCH_WINDOW, WINDOW = 4, 2.5  # pixels, over which a cell compares flows and neighbours' motions
PLAIN = 0.002  # the residual of a patch with no texture, which fits any motion
STRAY = 0.15  # a flow this far from the common one has to fit twice as well


def search(level: Level, motion: Motion) -> Motion:
    """Add to each cell the constant flow that best explains its surroundings."""
    speeds = round(math.prod(level.size) ** 0.5 * MAX_FLOW / SPACING)
    grid, flows = scaled(level.size, 1 / 2), _flows(speeds, len(motion.field), motion.field.device)
    fields = motion.on_grid(grid).field + flows
    found = costs(level, motion, fields)
    total = WHOLE_IMAGE * found.mean(dim=(1, 2), keepdim=True)
    total = total + pooled(found, SEARCH_WINDOW, grid)
    return cell_by_cell(motion, fields, (total + PLAIN) * (1 + PLAIN * length(flows) / MAX_NUDGE))


def nudge(level: Level, motion: Motion) -> Motion:
    """Add the small constant to the flow that best explains the whole image."""
    changes = _flows(2, len(motion.field), motion.field.device) * (MAX_NUDGE / MAX_FLOW)
    fields = motion.on_grid(scaled(level.size, 1 / 4)).field + changes
    best = costs(level, motion, fields).mean(dim=(1, 2)).argmin()
    return replace(motion, field=motion.field + changes[best[None]][0])


def propagate(
    level: Level,
    motion: Motion,
    rest: Tensor,
    reaches: tuple[float, ...],
    rival: Motion | None,
    trusted: bool,
) -> Motion:
    """Let each cell take a neighbour's motion, or the flow at `rest`, or turn round: PatchMatch.

    Turning round matters in the rows exposed at mid-exposure, where both directions blur alike.
    A `rival` is offered as it is, and with the change in the camera's motion added. Cells are
    expected to move like the latter if it is `trusted`, and otherwise like most others.
    """
    field, grid = motion.field, size_of(motion.field)
    flow, parallax = field[:2], field[2:]
    others = [torch.cat([each, parallax]) for each in (rest, -flow)]
    for reach in reaches:
        cells = max(1, round(reach * max(grid)))
        padded = F.pad(field, (cells,) * 4, mode="replicate")
        for top, left in ((0, cells), (2 * cells, cells), (cells, 0), (cells, 2 * cells)):
            others.append(padded[:, top : top + grid[0], left : left + grid[1]])
    common = _median(flow)
    if rival:
        earlier = rival.on_grid(grid).field
        others += [earlier, torch.cat([earlier[:2] + common - _median(earlier[:2]), earlier[2:]])]
    fields = torch.stack([field, *others])

    stray = length(fields[:, :2] - (fields[-1, :2] if rival and trusted else common))
    total = pooled(costs(level, motion, fields), WINDOW, grid) + PLAIN
    return cell_by_cell(motion, fields, total * (1 + (stray / STRAY).clamp(max=1)))


def cheapest(level: Level, motions: list[Motion], last_by: float = 1.0) -> Motion:
    """The motion with the least cost, picked without waiting for a GPU to say which.

    The last one's cost counts `last_by` times.
    """
    if len(motions) == 1:
        return motions[0]
    *others, last = (cost(level, motion) for motion in motions)
    index = torch.stack([*others, last * last_by]).argmin()
    unknowns: dict[str, Any] = {
        name: torch.stack([getattr(motion, name) for motion in motions])[index[None]][0]
        for name in ("alignment", "field")
    }
    return replace(motions[0], **unknowns)


def cost(level: Level, motion: Motion) -> Tensor:
    """The mean residual that a motion leaves where it is seen, as a share of the detail there."""
    residual, seen = level.mismatch(motion)
    planes = torch.cat([residual, level.detail * counted(seen)])
    left, there = planes.abs().clamp(max=WORST).mean(dim=(1, 2))
    return (left + PLAIN / 4) / (there + PLAIN)


def costs(level: Level, motion: Motion, fields: Tensor) -> Tensor:
    """What each pixel costs with each of K fields. An unseen one costs half its detail."""
    residual, seen = level.mismatch(motion, fields)
    unseen = (1 - counted(seen)) * (level.detail.abs() / 2)
    return (residual.abs() + unseen).clamp(max=WORST)


def pooled(planes: Tensor, window: float, grid: Size) -> Tensor:
    """The means of K×H×W planes over a window of pixels around each cell of a grid."""
    resize = kernels(planes).resize
    return resize(resize(planes, scaled(size_of(planes), 1 / window)), grid)


def _median(field: Tensor) -> Tensor:
    return field.flatten(1).median(dim=1).values[:, None, None]


def cell_by_cell(motion: Motion, fields: Tensor, costs: Tensor) -> Motion:
    best = costs.min(dim=0).indices
    return replace(motion, field=fields.gather(0, best.expand(1, *fields.shape[1:]))[0])


@cache
def _flows(speeds: int, depth: int, device: torch.device) -> Tensor:
    """K×`depth`×1×1 fields whose flows fill a disc, most densely near rest."""
    even = torch.linspace(-1, 1, 2 * speeds + 1)
    axis = even * (1 + even.abs()) / 2
    square = torch.cartesian_prod(axis, axis)
    disc = MAX_FLOW * square[square.norm(dim=1) <= 1.01]
    return F.pad(disc, (0, depth - 2))[:, :, None, None].to(device)
