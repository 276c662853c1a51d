"""Frames that the physics method drew of made-up footage, each with what it lacks of the truth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from dualbr_ros.imaging.forward import instants
from dualbr_ros.reconstruct.physics.estimate import PhysicsEstimate
from dualbr_ros.reconstruct.physics.kernels import cpu
from dualbr_ros.reconstruct.physics.kernels.records import Blend
from dualbr_ros.reconstruct.physics.refiner.inputs import Inputs, PairInputs, working_size
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.training.processes import progress
from dualbr_ros.training.refiner.collage import EXPOSURE_S, Collage

CROP = 32  # cells
OVERHANG = 6  # cells that a crop may start outside, to be moved in: borders need practice
# The nearest guess has less contrast than the truth, so the aim has this much more detail.
SHARPENING = 0.04


@dataclass(frozen=True)
class Example:
    inputs: Inputs
    aim: Tensor  # T×C×H×W levels that the frames should gain

    @classmethod
    def batch(cls, examples: list[Example]) -> Example:
        *inputs, aim = map(torch.cat, zip(*(x._parts for x in examples), strict=True))
        return cls(Inputs(*inputs), aim)

    def crop(self, rng: Generator) -> Example:
        """A random square of one of the frames."""
        cells, frame = (
            self.inputs.features.shape[-1],
            slice(n := rng.integers(len(self.aim)), n + 1),
        )
        y, x = rng.integers(-OVERHANG, cells - CROP + OVERHANG + 1, 2).clip(0, cells - CROP)

        def cut(planes: Tensor) -> Tensor:
            k = planes.shape[-1] // cells
            return planes[frame, ..., k * y : k * (y + CROP), k * x : k * (x + CROP)]

        *inputs, aim = map(cut, self._parts)
        return Example(Inputs(*inputs), aim)

    @property
    def _parts(self) -> tuple[Tensor, ...]:
        return *vars(self.inputs).values(), self.aim


@dataclass(frozen=True)
class Solved:
    blend: Blend
    lacking: Tensor  # as `PairInputs` takes it
    truth: Tensor  # N×C×h×w uint8, at the working size

    def example(self, numbers: Tensor) -> Example:
        """Of the true frames with these numbers."""
        times, truth = (
            (instants(len(self.truth))[numbers] - 0.5) * EXPOSURE_S,
            self.truth[numbers].float(),
        )
        frames, grey = cpu.draw(self.blend, times), truth.mean(dim=1, keepdim=True)
        detail = grey - F.avg_pool2d(grey, 3, stride=1, padding=1, count_include_pad=False)
        aim = truth + SHARPENING * detail - working_size(frames)
        return Example(PairInputs(self.blend, self.lacking).of_frames(frames, times), aim)


def solve_collages(seeds: range) -> list[Solved]:
    """The pairs of these scenes that the solver explains."""
    solved = list[Solved]()
    with progress("solving", len(seeds), "scene") as bar:
        for seed in seeds:
            solved += _solve(seed)
            bar.update()
    return solved


def _solve(seed: int) -> list[Solved]:
    collage, solved = Collage(seed), []
    reconstructor = Reconstructor(
        collage.rig, preset="quality", device="cpu", gs_exposure=EXPOSURE_S
    )
    for index, shot in enumerate(collage.shots()):
        estimate = reconstructor.estimate(shot.gs, shot.rs, index * collage.rig.period_ns).estimate
        if isinstance(estimate, PhysicsEstimate) and (survey := estimate.blend[1]):
            truth = working_size(torch.from_numpy(np.ascontiguousarray(shot.truth))).byte()
            solved.append(Solved(estimate.blend[0], survey.lacking, truth))
    return solved
