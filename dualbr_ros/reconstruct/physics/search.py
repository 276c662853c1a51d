"""Leaps that no gradient leads to: try whole other fields, and keep the best for each cell."""

from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import scaled, size_of

MAX_FLOW = 0.36  # image sizes in one exposure
MAX_NUDGE, NUDGES = (
    0.08,
    2,
)  # of that, from one pair to the next; and the tries along each half axis
WORST = 0.06  # no pixel's residual costs more than this
SEARCH_WINDOWS = (4, 12)  # pixels; the wide one settles what the narrow one leaves open
WHOLE_IMAGE = 0.5  # the weight of the whole image beside those windows
PROPAGATE_WINDOW = 2.5  # pixels
PLAIN = 0.002  # the residual of a patch with no texture, which fits any motion
STRAY = 0.15  # an RS flow this far from the common one has to fit twice as well
ADOPT_WINDOW = 4  # pixels
FAVOUR = 1.3  # a proposal with evidence of its own counts half at this many times the cost
LOYALTY = 0.9  # a cell keeps its motion unless another costs less than this share of it


def search(level: Level, motion: Motion, speeds: int) -> Motion:
    """Give each cell the constant RS flow that best explains its surroundings."""
    grid = scaled(level.size, 1 / 2)
    flows = _flows(speeds, level.gs.device)
    fields = F.pad(flows, (0, len(motion.field) - 2))[:, :, None, None]
    fields = fields + motion.stopped().on_grid(grid).field
    costs, resize = _costs(level, motion, fields), kernels(fields).resize
    total = WHOLE_IMAGE * costs.mean(dim=(1, 2), keepdim=True)
    for window in SEARCH_WINDOWS:
        total = total + resize(resize(costs, scaled(level.size, 1 / window)), grid)
    slowest_first = 1e-4 * flows.norm(dim=1)[:, None, None]
    return _cheapest(motion, fields, total + slowest_first)


def nudge(level: Level, motion: Motion) -> Motion:
    """Add the constant to the RS flow that best explains the whole image."""
    flows = _flows(NUDGES, level.gs.device) * (MAX_NUDGE / MAX_FLOW)
    changes = F.pad(flows, (0, len(motion.field) - 2))[:, :, None, None]
    fields = motion.on_grid(scaled(level.size, 1 / 4)).field + changes
    best = _costs(level, motion, fields).mean(dim=(1, 2)).argmin()
    return replace(motion, field=motion.field + changes[best[None]][0])


def propagate(
    level: Level, motion: Motion, reaches: tuple[float, ...], rival: Motion | None
) -> Motion:
    """Let each cell take a neighbour's motion, or stand still, or turn round, as in PatchMatch.

    Turning round matters in the rows exposed at mid-exposure, where both directions blur alike.
    A `rival` is offered as it is, and with the change in the camera's motion added.
    """
    field, grid = motion.field, size_of(motion.field)
    flow, parallax = field[:2], field[2:]
    others = [torch.cat([factor * flow, parallax]) for factor in (0, -1)]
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

    costs, resize = _costs(level, motion, fields), kernels(fields).resize
    costs = resize(resize(costs, scaled(level.size, 1 / PROPAGATE_WINDOW)), grid)
    stray = (fields[:, :2] - common).square().sum(dim=1).sqrt()
    costs = (costs + PLAIN) * (1 + (stray / STRAY).clamp(max=1))
    costs[0] *= LOYALTY
    return _cheapest(motion, fields, costs)


def adopt(level: Level, motion: Motion, proposal: Tensor, agreement: Tensor) -> Motion:
    """Move each cell towards a proposed field, as far as that is sure and fits about as well."""
    resize, grid = kernels(proposal).resize, size_of(proposal)
    costs = _costs(level, motion, torch.stack([motion.field, proposal]))
    ours, theirs = resize(resize(costs, scaled(level.size, 1 / ADOPT_WINDOW)), grid) + PLAIN / 2
    share = agreement.square() / (1 + (theirs / (FAVOUR * ours)) ** 8)
    return replace(motion, field=motion.field.lerp(proposal, share))


def misfit(level: Level, motion: Motion) -> Tensor:
    """The mean residual that a motion leaves, as a share of the GS view's detail."""
    there = level.energy.sqrt().clamp(max=WORST).mean()
    return _costs(level, motion, motion.field[None]).mean() / (there + PLAIN)


def _median(field: Tensor) -> Tensor:
    return field.flatten(1).median(dim=1).values[:, None, None]


def _costs(level: Level, motion: Motion, fields: Tensor) -> Tensor:
    residual, _ = level.mismatch(motion, fields)
    return residual.abs().clamp(max=WORST)


def _cheapest(motion: Motion, fields: Tensor, costs: Tensor) -> Motion:
    best = costs.min(dim=0).indices
    return replace(motion, field=fields.gather(0, best.expand(1, *fields.shape[1:]))[0])


@cache
def _flows(speeds: int, device: torch.device) -> Tensor:
    """K×2 RS flows that fill a disc, most densely near rest."""
    even = torch.linspace(-1, 1, 2 * speeds + 1)
    axis = even * (1 + even.abs()) / 2
    square = torch.cartesian_prod(axis, axis)
    return (MAX_FLOW * square[square.norm(dim=1) <= 1.01]).to(device)
