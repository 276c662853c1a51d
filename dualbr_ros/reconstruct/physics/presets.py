"""How much work the estimator does. A *side* is the root of an image's area, in pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

LEAST_SIDE = 120


@dataclass(frozen=True)
class Stage:
    """One round of refinement."""

    side: int  # to which the images are shrunk
    cell: int  # the pixels along one cell of the motion field
    steps: int  # Gauss-Newton steps
    shake_terms: int = 0  # how many polynomials describe the shake
    reaches: tuple[float, ...] = ()  # from how far a cell may take motion, in image sizes
    smoothness: float = 0.007  # the cost of a pixel of change in the field, beside the residual's


@dataclass(frozen=True)
class Preset:
    search_side: int  # at which it searches, and fits the tone
    stages: tuple[Stage, ...]  # from coarse to fine
    deconvolve_steps: int
    outline: Stage | None = None  # with the flow to the RS image before
    refiner: bool = False  # whether the frames pass through the learned refiner
    borders: bool = False  # whether the strips that a pan hides from the RS view are deblurred
    highlights: bool = False  # whether the streaks of clipped highlights count for less
    least_shrink: float = 1.0  # the views shrink at least this much, though not below `LEAST_SIDE`
    tolerance: float = 0.0  # search again once the cost is this many times the last pair's
    second_try: bool = False  # whether a pair that fits poorly is solved again, `harder`
    refit_every: int = 1  # pairs, from one fit of the photometry and the timing to the next

    @cached_property
    def harder(self) -> Preset:
        """With the best preset's search and coarsest stage."""
        stages = QUALITY.stages[0], *self.stages[1:]
        return replace(self, search_side=QUALITY.search_side, stages=stages)

    def side(self, size: tuple[int, int]) -> int:
        """The finest side at which images of this height and width are compared."""
        shrunk = round(math.sqrt(size[0] * size[1]) / self.least_shrink)
        return min(self.stages[-1].side, max(shrunk, LEAST_SIDE))


COARSE = Stage(side=56, cell=2, steps=2, shake_terms=1, reaches=(0.15,))
HALFWAY = Stage(side=96, cell=3, steps=1, shake_terms=3, smoothness=0.005)
MIDDLE = Stage(side=160, cell=3, steps=3, shake_terms=3, reaches=(0.04, 0.12))
FINE = Stage(side=224, cell=4, steps=3, shake_terms=8)
# From one pair to the next. Between two sharp images, the residual outweighs a re-blur's.
ROUGH_FLOW, FINE_FLOW = (
    replace(stage, steps=3, shake_terms=0, smoothness=0.015) for stage in (COARSE, MIDDLE)
)

QUALITY = Preset(
    search_side=32,
    stages=(replace(COARSE, steps=5, reaches=(0.08, 0.25)), MIDDLE, FINE),
    deconvolve_steps=14,
    outline=replace(FINE, cell=3, steps=2, smoothness=0.012),
    refiner=True,
    borders=True,
    highlights=True,
)
REALTIME = Preset(
    search_side=24,
    stages=(COARSE, HALFWAY, replace(FINE, side=MIDDLE.side, steps=1, smoothness=0.005)),
    deconvolve_steps=5,
    least_shrink=4.4,
    tolerance=1.6,
    second_try=True,
    refit_every=16,
)
PRESETS = {"quality": QUALITY, "realtime": REALTIME}
# Enough to tell whether a pair's views can agree at all.
ROUGH = replace(
    REALTIME,
    stages=(COARSE, replace(HALFWAY, steps=2)),
    second_try=False,
)
