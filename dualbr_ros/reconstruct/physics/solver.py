"""Finding the motion that turns the RS view into the GS view. Everything here is small."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from dualbr_ros.reconstruct.physics.global_step import Prior
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.photometry import (
    Photometry,
    match_brightness,
    match_gamma,
    match_histograms,
    match_pixels,
)
from dualbr_ros.reconstruct.physics.presets import Preset, Stage
from dualbr_ros.reconstruct.physics.refine import align, refine
from dualbr_ros.reconstruct.physics.search import adopt, misfit, nudge, search
from dualbr_ros.reconstruct.physics.stillness import Stillness, stand_still
from dualbr_ros.reconstruct.physics.verdict import Verdict, judge
from dualbr_ros.reconstruct.resample import resize, size_of
from dualbr_ros.reconstruct.stopwatch import timed

KNOWN = 1.5  # the weight of an alignment that a pair has shown
GOOD, HOPELESS = 0.03, 0.6  # a verdict's misfits, beyond which no second try is worth its time
WORSE = 2.0  # times the last pair's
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
    shaded: bool = False  # whether the last pair needed a gain
    thorough: bool = True  # or else it takes the last pair's word for the tone and for what moves
    noisy: bool = False  # whether the RS view's noise would pass for a misfit at the finest stage

    @property
    def prior(self) -> Prior:
        return Prior(self.rest.alignment, KNOWN if self.aligned else 1.0)


@dataclass(frozen=True)
class Guess:
    motion: Motion
    photometry: Photometry
    misfit: Tensor  # at the coarsest stage; of a prediction, the one that it should reach
    fits: Tensor | None = None  # one bool, of a prediction that has been tried


@dataclass(frozen=True)
class Fit:
    motion: Motion
    photometry: Photometry
    verdict: Verdict
    stillness: Stillness | None
    coarse_misfit: Tensor

    @property
    def still(self) -> bool:
        return bool(self.stillness and self.stillness.still)

    @property
    def misfit(self) -> float:
        return float(self.verdict.misfit)

    def as_guess(self) -> Guess:
        return Guess(self.motion, self.photometry, self.coarse_misfit)


def _call(phase: Callable[..., Any], *arguments: Any) -> Any:
    return phase(*arguments)


def solve(
    problem: Problem,
    prediction: Guess | None = None,
    run: Callable[..., Any] = _call,
    last_misfit: float = 0.0,
) -> Fit:
    """Take the predicted motion if it fits, or adjust it, or else search. Refine it, and judge it.

    A result that is much worse than the last pair's gets a second try, with more effort. Each phase
    goes through `run`, and only the choices between them wait for a GPU.
    """
    if problem.thorough:
        problem = replace(problem, rough=run(match_gamma, problem.rough, problem.views))
    moving = not problem.thorough and bool(prediction and prediction.motion.field[:2].any())
    fit = run(polish, problem, _first_guess(problem, prediction, run), moving)
    enough = max(GOOD, WORSE * last_misfit)
    if (harder := problem.preset.second_try) and enough < fit.misfit < HOPELESS:
        problem, rival = replace(problem, preset=harder), fit.as_guess()
        again = run(polish, problem, run(acquire, problem, rival), moving)
        return min(fit, again, key=lambda each: each.misfit)
    return fit


def _first_guess(problem: Problem, prediction: Guess | None, run: Callable[..., Any]) -> Guess:
    if prediction and problem.preset.tolerance:
        grey = run(_matched, problem, prediction.photometry, problem.preset.stages[0].side)
        for phase in (track,) if problem.thorough else (track, catch_up):
            if (guess := run(phase, problem, prediction, grey)).fits:
                return guess
    return run(acquire, problem, prediction)


def track(problem: Problem, prediction: Guess, grey: Views) -> Guess:
    """The prediction as it is, in place of the coarsest stage."""
    with timed("track"):
        return _tried(problem, Level.of(grey, problem.preset.stages[0]), prediction)


def catch_up(problem: Problem, prediction: Guess, grey: Views) -> Guess:
    """The prediction after a change in the camera's turn, and one step of the coarsest stage."""
    with timed("track"):
        stage = replace(problem.preset.stages[0], steps=1)
        level, tiny = Level.of(grey, stage), Level.of(grey, problem.preset.search)
        motion = refine(level, nudge(tiny, prediction.motion), problem.prior, stage)
        return _tried(problem, level, replace(prediction, motion=motion))


def acquire(problem: Problem, rival: Guess | None = None) -> Guess:
    """The coarsest stage, from a search. Cells take a `rival` motion where that fits better."""
    preset, stage = problem.preset, problem.preset.stages[0]
    with timed("search"):
        if rival and not problem.shaded:
            photometry = match_brightness(rival.photometry, problem.views)
        else:
            photometry = match_histograms(problem.rough, problem.views, problem.rest)
        grey = _matched(problem, photometry, stage.side)
        tiny, level = Level.of(grey, preset.search), Level.of(grey, stage)
        if problem.aligned:
            motion = search(tiny, problem.rest, preset.speeds)
        else:
            rests = _disparities(problem) if problem.rest.stereo else [problem.rest]
            motion = _best(
                level, [align(tiny, search(tiny, x, preset.speeds), problem.prior) for x in rests]
            )
        if problem.shaded or not problem.aligned:  # shading looks like detail, so look again
            shaded = match_pixels(problem.rough, photometry, problem.views, motion, preset.tone)
            photometry = match_pixels(problem.rough, shaded, problem.views, motion, preset.tone)
            grey = _matched(problem, photometry, stage.side)
            tiny, level = Level.of(grey, preset.search), Level.of(grey, stage)
            motion = search(tiny, motion, preset.speeds)
    with timed("refine"):
        motion = refine(level, motion, problem.prior, stage, rival=rival.motion if rival else None)
        return Guess(motion, photometry, misfit(level, motion))


def polish(problem: Problem, guess: Guess, moving: bool) -> Fit:
    """The finer stages, each with a photometry that fits the motion so far.

    Unless the scene is known to be `moving`, rest competes with the result.
    """
    preset, views = problem.preset, problem.views
    motion, photometry = guess.motion, guess.photometry
    for stage in preset.stages[1:]:
        if problem.thorough:
            with timed("tone"):
                photometry = match_pixels(problem.rough, photometry, views, motion, preset.tone)
        with timed("refine"):
            grey = _matched(problem, photometry, stage.side)
            level = Level.of(grey, stage)
            motion = refine(level, motion, problem.prior, stage, views.clipped)
    with timed("judge"):
        expected, stillness = problem.rest.alignment, None
        if not moving:
            stillness = stand_still(Level.of(grey, preset.stillness), motion, expected)
        coarse, known = Level.of(grey, preset.stages[0]), expected if problem.aligned else None
        verdict = judge(coarse if problem.noisy else level, coarse, motion, stillness, views, known)
        if stillness:
            rest = replace(motion.stopped(), alignment=stillness.alignment)
            motion = _picked([motion, rest], stillness.still.long())
    return Fit(motion, photometry, verdict, stillness, guess.misfit)


def outline(problem: Problem, fit: Fit, stage: Stage, proposal: Tensor, agreement: Tensor) -> Fit:
    """One more stage, which keeps the outlines of a field that is proposed on the stage's grid."""
    with timed("refine"):
        level = Level.of(_matched(problem, fit.photometry, stage.side), stage)
        motion = adopt(level, fit.motion.on_grid(size_of(proposal)), proposal, agreement)
        motion = refine(
            level, motion, problem.prior, stage, problem.views.clipped, guide=motion.field
        )
        trust = resize(fit.verdict.trust, size_of(proposal))
    return replace(fit, motion=motion, verdict=replace(fit.verdict, trust=trust))


def _matched(problem: Problem, photometry: Photometry, side: int) -> Views:
    return photometry.applied(problem.views.shrunk(side)).grey()


def _tried(problem: Problem, level: Level, prediction: Guess) -> Guess:
    """The misfit that a prediction should reach never rises, so errors cannot creep in."""
    left = misfit(level, prediction.motion)
    fits = left < problem.preset.tolerance * prediction.misfit
    return replace(prediction, misfit=left.minimum(prediction.misfit), fits=fits)


def _disparities(problem: Problem) -> list[Motion]:
    """A point lies further left in a camera that sits further right."""
    flow, parallax = problem.rest.field.split(2)
    shifts = (-each if problem.baseline > 0 else each for each in DISPARITIES)
    return [replace(problem.rest, field=torch.cat([flow, parallax + x])) for x in shifts]


def _best(level: Level, motions: list[Motion]) -> Motion:
    if len(motions) == 1:
        return motions[0]
    return _picked(motions, torch.stack([misfit(level, motion) for motion in motions]).argmin())


def _picked(motions: list[Motion], index: Tensor) -> Motion:
    """One of these motions, without waiting for a GPU to say which."""
    unknowns: dict[str, Any] = {
        name: torch.stack([getattr(motion, name) for motion in motions])[index[None]][0]
        for name in ("alignment", "field", "shake")
    }
    return replace(motions[0], **unknowns)
