"""The motion from one RS image to the one before, and what it adds to a pair.

Both are sharp, so it outlines moving things far better than a blur can. But it spans a whole
period, and is lost on plain surfaces and where things come into view. So it only proposes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres, positions, sample
from dualbr_ros.reconstruct.kernels.plain import brightness, detail
from dualbr_ros.reconstruct.physics.cuda_graph import CudaGraphs
from dualbr_ros.reconstruct.physics.flow import fine_flow, rough_flow
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.photometry import Photometry
from dualbr_ros.reconstruct.physics.presets import Stage
from dualbr_ros.reconstruct.physics.refine import Prior, dominant, refine
from dualbr_ros.reconstruct.physics.search import PLAIN, costs, pooled
from dualbr_ros.reconstruct.physics.solver import JUDGED_SIDE, Fit, Problem, or_at_rest
from dualbr_ros.reconstruct.resample import resize, scaled, size_of
from dualbr_ros.reconstruct.stopwatch import timed

ADOPT_WINDOW = 4  # pixels
FAVOUR = 1.3  # a traced flow has evidence of its own, and counts half at this many times the cost


@dataclass(frozen=True, eq=False)
class RsImage:
    """What later pairs need of an RS image."""

    values: Tensor  # H×W×C uint8, with a gamma of 2
    small: Tensor  # C×h×w light
    middle_ns: int  # of its scan
    photometry: Photometry
    motion: Motion  # of its pair
    solved: bool  # whether that motion explains the pair, or is only a guess

    @cached_property
    def grey(self) -> Tensor:
        return self.photometry.applied(Views(self.small, self.small)).other.mean(0, keepdim=True)

    @cached_property
    def flow(self) -> Tensor:
        """Its pair's, in image sizes a second, about where this image has each point."""
        warp, device = self.motion.warp(), self.values.device
        taller, wider = self.motion.mounting.rs_span()
        x, y = pixel_centres(*size_of(warp.flow), device) - 0.5
        return sample(warp.flow, torch.stack([x * wider, y * taller]) + 0.5)


@dataclass(frozen=True, eq=False)
class Trace:
    """Its flows are found when first read. They are as `flow` gives them, on the newer image."""

    newer: RsImage
    older: RsImage
    graphs: CudaGraphs

    @property
    def seconds(self) -> float:
        return (self.newer.middle_ns - self.older.middle_ns) / 1e9

    @property
    def change(self) -> Tensor:
        """1×h×w levels of detail, from the older image to the newer."""
        return 255 * detail(brightness(self.newer.grey) - brightness(self.older.grey))

    @cached_property
    def rough(self) -> Tensor:
        return self._found(rough_flow)

    @cached_property
    def fine(self) -> Tensor:
        return self._found(fine_flow, self.rough)

    def to(self, newer: RsImage) -> Trace:
        """From the same newer image, after it was solved again. What has been found is kept."""
        older = replace(self.older, middle_ns=newer.middle_ns - round(self.seconds * 1e9))
        trace = replace(self, newer=newer, older=older)
        vars(trace).update({key: vars(self)[key] for key in ("rough", "fine") if key in vars(self)})
        return trace

    def expected(self, image: RsImage) -> Tensor:
        """The flow that one end's motion predicts, on the newer one's grid.

        A pair shows its skew, which is its flow times its sweep, whichever sweep it was given.
        """
        image = image if image.solved else self.newer
        scale = image.motion.shutters[1].sweep / self.newer.motion.shutters[1].sweep
        return resize(image.flow, size_of(self.newer.flow)) * (-scale * self.seconds)

    def _found(self, step: Callable[..., Tensor], *earlier: Tensor) -> Tensor:
        with timed("trace"):
            now, then = self.expected(self.newer), self.expected(self.older)
            guess = now + (then - now).mean(dim=(1, 2), keepdim=True) / 2
            return self.graphs(step, Views(self.newer.grey, self.older.grey), guess, *earlier)


def outline(problem: Problem, fit: Fit, stage: Stage, traced: Tensor) -> Fit:
    """One more stage, from a field that takes the outlines of a trace where they fit this pair.

    `traced` is scaled to the pair's span. The camera's own motion changes within a period, so that
    much is kept from the pair.
    """
    with timed("refine"):
        level = Level.of(grey := problem.grey(fit.photometry, stage.side), stage.side)
        grid = scaled(level.size, 1 / stage.cell)
        motion = fit.motion.on_grid(grid)
        found = sample(traced, positions(motion.warp(), traced.new_zeros(1))[0])
        change = dominant(motion.field[:2] - found[:2], found[2])
        fields = torch.stack([motion.field, motion.with_flow(found[:2] + change).field])
        ours, theirs = pooled(costs(level, motion, fields), ADOPT_WINDOW, grid) + PLAIN / 2
        share = found[2].square() / (1 + (theirs / (FAVOUR * ours)) ** 8)
        motion = replace(motion, field=fields[0].lerp(fields[1], share))
        prior = Prior(replace(motion, alignment=problem.rest.alignment), clipped=problem.clipped)
        motion = refine(level, motion, prior, stage)
        return replace(fit, motion=or_at_rest(Level.of(grey, JUDGED_SIDE), motion, problem)[0])
