"""Finding the motion that turns the RS view into the GS view. Everything here is small."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dualbr_ros.reconstruct.physics.global_step import Prior
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.photometry import Photometry, match_histograms, match_pixels
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.refine import align, refine
from dualbr_ros.reconstruct.physics.search import choose, misfit, search
from dualbr_ros.reconstruct.physics.verdict import Verdict, judge
from dualbr_ros.reconstruct.stopwatch import timed

KNOWN = 10.0  # the weight of an alignment that a pair has shown
DISPARITIES = (0.0, 0.035, 0.07, 0.105)  # image widths; alignment reaches half way between them


@dataclass(frozen=True)
class Problem:
    """One pair, and what is known of the rig beforehand."""

    views: Views
    preset: Preset
    rest: Motion  # no RS flow, and the alignment and the parallax that are expected
    rough: Photometry  # the rig file's
    aligned: bool  # whether a pair has shown that alignment
    baseline: float = 0.0  # on a stereo rig, its sign tells that of the parallax

    @property
    def prior(self) -> Prior:
        return Prior(self.rest.alignment, KNOWN if self.aligned else 1.0)


@dataclass(frozen=True)
class Guess:
    motion: Motion
    photometry: Photometry
    misfit: Tensor  # at the coarsest stage; of a prediction, the one that it should reach


@dataclass(frozen=True)
class Fit:
    motion: Motion
    photometry: Photometry
    verdict: Verdict
    coarse_misfit: Tensor


def solve(problem: Problem, prediction: Guess | None = None) -> Fit:
    """Track the predicted motion, search if that leaves too much unexplained, and refine.

    Only the choice to search waits for a GPU.
    """
    if prediction is None:
        return polish(problem, acquire(problem))
    guess = track(problem, prediction)
    if not guess.misfit < problem.preset.tolerance * prediction.misfit:
        guess = acquire(problem, rival=guess.motion)
    return polish(problem, guess)


def track(problem: Problem, prediction: Guess) -> Guess:
    """The coarsest stage, from a predicted motion."""
    stage = problem.preset.stages[0]
    with timed("track"):
        level = Level.of(_matched(problem, prediction.photometry, stage.side), stage)
        motion = refine(level, prediction.motion, problem.prior, stage)
        return Guess(motion, prediction.photometry, misfit(level, motion))


def acquire(problem: Problem, rival: Motion | None = None) -> Guess:
    """The coarsest stage, from a search. Where a `rival` fits better, it wins."""
    preset, stage = problem.preset, problem.preset.stages[0]
    with timed("search"):
        photometry = match_histograms(problem.rough, problem.views, problem.rest)
        grey = _matched(problem, photometry, stage.side)
        tiny, level = Level.of(grey, preset.search), Level.of(grey, stage)
        if problem.aligned:
            motion = search(tiny, problem.rest)
        else:
            rests = _disparities(problem) if problem.rest.stereo else [problem.rest]
            found = [search(tiny, align(tiny, search(tiny, x), problem.prior)) for x in rests]
            motion = _best(level, found)
        motion = refine(level, motion, problem.prior, stage)
        if rival:
            fields = [motion.field, rival.field]
            motion = choose(level, _best(level, [motion, rival]), fields)
        return Guess(motion, photometry, misfit(level, motion))


def polish(problem: Problem, guess: Guess) -> Fit:
    """The finer stages, each with a photometry that fits the motion so far."""
    preset, views, motion, photometry = (
        problem.preset,
        problem.views,
        guess.motion,
        guess.photometry,
    )
    for stage in preset.stages[1:]:
        with timed("tone"):
            photometry = match_pixels(problem.rough, photometry, views, motion, preset.tone)
        with timed("refine"):
            level = Level.of(_matched(problem, photometry, stage.side), stage)
            motion = refine(level, motion, problem.prior, stage)
    with timed("judge"):
        verdict = judge(level, motion, views, problem.rest.alignment if problem.aligned else None)
    return Fit(motion, photometry, verdict, guess.misfit)


def _matched(problem: Problem, photometry: Photometry, side: int) -> Views:
    return photometry.applied(problem.views.shrunk(side)).grey()


def _disparities(problem: Problem) -> list[Motion]:
    """A point lies further left in a camera that sits further right."""
    flow, parallax = problem.rest.field.split(2)
    shifts = (-each if problem.baseline > 0 else each for each in DISPARITIES)
    return [replace(problem.rest, field=torch.cat([flow, parallax + x])) for x in shifts]


def _best(level: Level, motions: list[Motion]) -> Motion:
    if len(motions) == 1:
        return motions[0]
    best = torch.stack([misfit(level, motion) for motion in motions]).argmin()[None]
    unknowns = {
        name: torch.stack([getattr(motion, name) for motion in motions]).index_select(0, best)[0]
        for name in ("alignment", "field", "shake")
    }
    return replace(motions[0], **unknowns)
