"""Optical flow: the solver on two images with the same blur, at different times."""

from dataclasses import replace

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import in_view, pixel_centres, sample
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.shutter import Shutter
from dualbr_ros.reconstruct.kernels.constants import BLACK
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.presets import FINE_FLOW, ROUGH_FLOW, Stage
from dualbr_ros.reconstruct.physics.refine import Prior, refine
from dualbr_ros.reconstruct.physics.search import (
    PLAIN,
    cell_by_cell,
    cheapest,
    costs,
    nudge,
    pooled,
    search,
)
from dualbr_ros.reconstruct.physics.solver import FAINT
from dualbr_ros.reconstruct.resample import resize, size_of

ONE_SECOND = Shutter(0.0, 0.0, 0.0), Shutter(1.0, 0.0, 0.0)
ONE_CAMERA = 1e6  # the certainty that two of its images are aligned
SEARCH_SIDE = 40  # finer than for a pair, as no blur widens a match
FREE = 1.3  # times the cost, of a flow that follows no guess
WINDOW = 8.0  # pixels, over which a match is checked


def flow(grey: Views, guess: Tensor) -> Tensor:
    """3×h×w: how far each cell of the reference lies in the other image, and how surely, 0 to 1.

    The 2×h×w guess is in image sizes. It may be far off, or point the wrong way.
    """
    return fine_flow(grey, guess, rough_flow(grey, guess))


def rough_flow(grey: Views, guess: Tensor) -> Tensor:
    """The first half of `flow`: a search, and the coarse stage."""
    rest, tiny = _moving(torch.zeros_like(guess)), Level.of(grey, SEARCH_SIDE)
    starts = [nudge(tiny, _moving(sign * guess)) for sign in (1, -1)]
    level, grid = Level.of(grey, ROUGH_FLOW.side), size_of(guess)
    found = search(tiny, rest).on_grid(grid)
    motion = cheapest(level, [*starts, found], last_by=FREE)
    # A thing that the guess has missed may be among what the search found.
    choices = torch.stack([motion.field, found.field])
    total = pooled(costs(level, motion, choices), WINDOW, grid) + PLAIN
    total[1] *= FREE**0.5
    return _refined(grey, guess, cell_by_cell(motion, choices, total), ROUGH_FLOW)


def fine_flow(grey: Views, guess: Tensor, rough: Tensor) -> Tensor:
    """The second half of `flow`."""
    return _refined(grey, guess, _moving(rough[:2]), FINE_FLOW)


def _moving(field: Tensor) -> Motion:
    rest = Motion.at_rest(ONE_SECOND, Mounting(), field.new_zeros(2, 3), stereo=False)
    return replace(rest, field=field)


def _refined(grey: Views, guess: Tensor, motion: Motion, stage: Stage) -> Tensor:
    backwards = (resize(motion.field, size_of(guess)) * guess).sum() < 0
    rival = _moving(torch.where(backwards, -guess, guess))
    prior = Prior(_moving(torch.zeros_like(guess)), ONE_CAMERA, trusts_rival=True)
    level = Level.of(_equally_bright(grey, motion), stage.side)
    motion = refine(level, motion, prior, stage, rival)
    residual, seen = level.mismatch(motion)
    planes = torch.cat([residual.square(), level.detail[None].square(), seen])
    left, there, seen = pooled(planes, WINDOW, size_of(motion.field))
    return torch.cat([motion.field, seen[None] / (1 + (left / (there + FAINT**2)) ** 2)])


def _equally_bright(grey: Views, motion: Motion) -> Views:
    """With the other image's light scaled to the reference's, where the two overlap."""
    where = pixel_centres(*size_of(motion.field), motion.field.device)
    seen = in_view(where + motion.field)
    ours, theirs = sample(grey.reference, where), sample(grey.other, where + motion.field)
    ratio = ((ours * seen).sum() + BLACK) / ((theirs * seen).sum() + BLACK)
    return replace(grey, other=grey.other * ratio)
