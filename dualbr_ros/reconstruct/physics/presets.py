"""How much work the solver does."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

LEAST_SIDE = 120


@dataclass(frozen=True)
class Resolution:
    """How finely the views are compared, in space and in time."""

    side: int  # the images are shrunk to the area of a square with this side, in pixels
    samples: int  # the instants in one re-blur


@dataclass(frozen=True)
class Stage(Resolution):
    """One round of refinement."""

    cell: int  # the pixels along one cell of the motion field
    steps: int  # Gauss-Newton steps
    shake_terms: int  # how many polynomials describe the shake
    reaches: tuple[float, ...] = ()  # from how far a cell may take motion, in image sizes
    smoothness: float = 0.007  # the cost of a pixel of change in the field, beside the residual's


@dataclass(frozen=True)
class Preset:
    search: Resolution
    speeds: int  # that the search tries along each axis, on each side of rest
    tone: Resolution
    stages: tuple[Stage, ...]  # from coarse to fine
    low_light: float  # levels of noise above which averaging and a finer filter pay off
    averaged: int  # how many RS images are averaged in low light
    deconvolve_steps: int
    halvings: int  # of the views, for the re-blur that corrects the frames
    outline: Stage | None  # with the flow to the RS image before, which then fills the borders too
    confidence_samples: int  # along an image's side
    highlights: bool  # whether the streaks of clipped highlights count for less
    refiner: bool  # whether the frames pass through the learned refiner
    least_shrink: float = 1.0  # the views shrink at least this much, though not below `LEAST_SIDE`
    stillness: Resolution = Resolution(side=96, samples=8)
    tolerance: float = 0.0  # search again once the misfit is this many times the last pair's
    thorough_every: int = 1  # pairs, from one `Problem.thorough` one to the next

    @cached_property
    def second_try(self) -> Preset | None:
        """With the best preset's search and coarsest stage, unless this has them already."""
        best = PRESETS["quality"]
        stages = best.stages[0], *self.stages[1:]
        harder = replace(self, search=best.search, speeds=best.speeds, stages=stages)
        return None if harder == self else harder

    def side(self, size: tuple[int, int]) -> int:
        """The finest side at which images of this height and width are compared."""
        shrunk = round(math.sqrt(size[0] * size[1]) / self.least_shrink)
        return min(self.stages[-1].side, max(shrunk, LEAST_SIDE))


PRESETS = {
    "quality": Preset(
        search=Resolution(side=32, samples=6),
        speeds=7,
        tone=Resolution(side=40, samples=8),
        stages=(
            Stage(side=56, samples=8, cell=2, steps=5, shake_terms=1, reaches=(0.08, 0.25)),
            Stage(side=144, samples=12, cell=3, steps=4, shake_terms=3, reaches=(0.04, 0.12)),
            Stage(side=224, samples=18, cell=4, steps=4, shake_terms=3, reaches=(0.04,)),
        ),
        low_light=3.5,
        averaged=4,
        deconvolve_steps=14,
        halvings=1,
        outline=Stage(side=224, samples=18, cell=3, steps=2, shake_terms=3, smoothness=0.012),
        confidence_samples=256,
        highlights=True,
        refiner=True,
    ),
    "realtime": Preset(
        search=Resolution(side=24, samples=4),
        speeds=4,
        tone=Resolution(side=24, samples=4),
        stages=(
            Stage(side=56, samples=6, cell=2, steps=2, shake_terms=1, reaches=(0.15,)),
            Stage(side=160, samples=7, cell=4, steps=2, shake_terms=3, smoothness=0.005),
        ),
        low_light=6.0,
        averaged=2,
        deconvolve_steps=6,
        halvings=2,
        outline=None,
        confidence_samples=128,
        highlights=False,
        refiner=False,
        least_shrink=4.4,
        tolerance=1.6,
        thorough_every=5,
    ),
}
