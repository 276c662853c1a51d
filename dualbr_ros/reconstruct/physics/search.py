"""Leaps that no gradient leads to: try whole other fields, and keep the best for each cell."""

from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import resize, scaled, size_of

MAX_DRIFT = 0.36  # image sizes in one exposure
DRIFT_STEPS = 7  # on each side of rest
WORST = 0.06  # no pixel's residual costs more than this
SEARCH_WINDOWS = (4, 12)  # pixels; the wide one settles what the narrow one leaves open
WHOLE_IMAGE = 0.5  # the weight of the whole image beside those windows
BORROW_WINDOW = 2.5  # pixels
PLAIN = 0.002  # the residual of a patch with no texture, which fits any motion
STRAY = 0.15  # a drift this far from the common one has to fit twice as well
LOYALTY = 0.9  # a cell keeps its motion unless another costs less than this share of it


def search(level: Level, motion: Motion) -> Motion:
    """Give each cell the constant drift that best explains its surroundings."""
    grid = scaled(level.size, 1 / 2)
    drifts = _drifts(level.gs.device)
    fields = F.pad(drifts, (0, len(motion.field) - 2))[:, :, None, None]
    parallax = motion.field.mean(dim=(1, 2), keepdim=True)[2:]
    fields = fields + F.pad(parallax, (0, 0, 0, 0, 2, 0))
    costs = _costs(level, motion, fields.expand(-1, -1, *level.size))
    total = WHOLE_IMAGE * costs.mean(dim=(1, 2), keepdim=True)
    for window in SEARCH_WINDOWS:
        total = total + resize(resize(costs, scaled(level.size, 1 / window)), grid)
    slowest_first = 1e-4 * drifts.norm(dim=1)[:, None, None]
    return _cheapest(motion, fields.expand(-1, -1, *grid), total + slowest_first)


def borrow(level: Level, motion: Motion, reaches: tuple[float, ...]) -> Motion:
    """Let each cell take a neighbour's motion, or stand still, or turn round.

    Turning round matters in the rows exposed at mid-exposure, where both directions blur alike.
    """
    field, grid = motion.field, size_of(motion.field)
    drift, parallax = field[:2], field[2:]
    others = [torch.cat([factor * drift, parallax]) for factor in (0, -1)]
    for reach in reaches:
        cells = max(1, round(reach * max(grid)))
        padded = F.pad(field, (cells,) * 4, mode="replicate")
        for top, left in ((0, cells), (2 * cells, cells), (cells, 0), (cells, 2 * cells)):
            others.append(padded[:, top : top + grid[0], left : left + grid[1]])
    fields = torch.stack([field, *others])

    costs = _costs(level, motion, fields)
    costs = resize(resize(costs, scaled(level.size, 1 / BORROW_WINDOW)), grid)
    common = drift.flatten(1).median(dim=1).values[:, None, None]
    stray = (fields[:, :2] - common).square().sum(dim=1).sqrt()
    costs = (costs + PLAIN) * (1 + (stray / STRAY).clamp(max=1))
    costs[0] *= LOYALTY
    return _cheapest(motion, fields, costs)


def _costs(level: Level, motion: Motion, fields: Tensor) -> Tensor:
    residual, _ = level.mismatch(motion, fields)
    return residual.abs().clamp(max=WORST)


def _cheapest(motion: Motion, fields: Tensor, costs: Tensor) -> Motion:
    best = costs.min(dim=0).indices
    return replace(motion, field=fields.gather(0, best.expand(1, *fields.shape[1:]))[0])


@cache
def _drifts(device: torch.device) -> Tensor:
    """K×2 drifts that fill a disc, most densely near rest."""
    even = torch.linspace(-1, 1, 2 * DRIFT_STEPS + 1)
    axis = even * (1 + even.abs()) / 2
    square = torch.cartesian_prod(axis, axis)
    return (MAX_DRIFT * square[square.norm(dim=1) <= 1.01]).to(device)
