"""Finding the motion that makes a pair's views agree. Everything here is small."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import to_display
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.plain import counted, detail
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit
from dualbr_ros.reconstruct.physics.photometry import (
    Photometry,
    match_brightness,
    match_gamma,
    match_pixels,
)
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.refine import Prior, global_step, refine
from dualbr_ros.reconstruct.physics.search import (
    PLAIN,
    cheapest,
    cost,
    nudge,
    pooled,
    search,
)
from dualbr_ros.reconstruct.resample import laplacian, resize, size_of
from dualbr_ros.reconstruct.stopwatch import timed

ALIGN_STEPS = 4
ALIGNED = 1.5  # the `Prior.certainty` of an alignment that an earlier pair has shown
DISPARITIES = (0.0, 0.035, 0.07, 0.105)  # image widths; alignment reaches half way between them

JUDGED_SIDE = 96  # coarse enough for noise not to pass for a misfit
PATCHES = 16, 16
FAINT = 0.01  # a patch with this little detail has half a say, where 1 is white
GOOD, POOR, UNEXPLAINED = 0.03, 0.08, 0.25  # misfits; few true pairs leave more than the second
WORSE = 2.0  # a misfit of this many times the last pair's is worth more effort
MAX_CONTRAST_RATIO = 12  # that a tone curve may make up for; beyond it, one lens is covered


@dataclass(frozen=True)
class Problem:
    """One pair, and what is known beforehand."""

    views: Views
    preset: Preset
    rest: Motion  # a gyro's motion or else none, and the alignment and parallax that are expected
    rough: Photometry  # the rig file's
    aligned: bool  # whether a pair has shown that alignment
    rs_on_right: bool = False  # on a stereo rig, where it tells the parallax's sign
    shaded: bool = False  # whether the last pair needed a gain, which may flicker
    refit_photometry: bool = True
    clipped: Tensor | None = None  # coarse: the share of the RS pixels that are white

    @property
    def prior(self) -> Prior:
        return Prior(self.rest, ALIGNED * self.aligned)

    def matched(self, close: Photometry, motion: Motion) -> Photometry:
        return match_pixels(self.rough, close, self.views, motion, self.preset.search_side)

    def level(self, photometry: Photometry, side: int) -> Level:
        return Level.of(self.grey(photometry, side), side)

    def grey(self, photometry: Photometry, side: int) -> Views:
        """Both views in one tone, at this size or less."""
        return photometry.applied(self.views.shrunk(side)).grey()


@dataclass(frozen=True)
class Guess:
    motion: Motion
    photometry: Photometry
    cost: Tensor  # at the coarsest stage; of a prediction, the one that it should reach
    fits: Tensor | None = None  # one bool, of a prediction that has been tried


@dataclass(frozen=True)
class Fit:
    motion: Motion
    photometry: Photometry
    cost: Tensor  # at the coarsest stage
    misfit: Tensor  # the share of a patch's detail that the motion leaves, on average

    @property
    def explained(self) -> bool:
        return float(self.misfit) < UNEXPLAINED

    def as_guess(self) -> Guess:
        return Guess(self.motion, self.photometry, self.cost)


def _call(phase: Callable[..., Any], *arguments: Any) -> Any:
    return phase(*arguments)


def solve(
    problem: Problem,
    prediction: Guess | None = None,
    run: Callable[..., Any] = _call,
    last_misfit: float = 0.0,
) -> Fit:
    """Take the predicted motion if it fits, or adjust it, or else search. Then refine it.

    A result that is much worse than the last pair's gets a second try, with more effort. Each phase
    goes through `run`, and only the choices between them wait for a GPU.
    """
    guess = _tracked(problem, prediction, run) if prediction and problem.preset.tolerance else None
    if problem.refit_photometry or guess is None:
        rough = run(match_gamma, problem.rough, problem.views, problem.rest)
        problem = replace(problem, rough=rough, refit_photometry=True)
    fit = run(polish, problem, guess or run(acquire, problem, prediction))
    enough = max(GOOD, WORSE * last_misfit)
    if problem.preset.second_try and enough < fit.misfit < WORSE * UNEXPLAINED:
        problem = replace(problem, preset=problem.preset.harder)
        again = run(polish, problem, run(acquire, problem, fit.as_guess()))
        return min(fit, again, key=lambda each: float(each.misfit))
    return fit


def _tracked(problem: Problem, prediction: Guess, run: Callable[..., Any]) -> Guess | None:
    grey = run(Problem.grey, problem, prediction.photometry, problem.preset.stages[0].side)
    for phase in (track,) if problem.refit_photometry else (track, catch_up):
        if (guess := run(phase, problem, prediction, grey)).fits:
            return guess
    return None


def track(problem: Problem, prediction: Guess, grey: Views) -> Guess:
    """Test whether the predicted motion fits this pair, so that the search can be skipped."""
    with timed("track"):
        return _tried(problem, Level.of(grey, problem.preset.stages[0].side), prediction)


def catch_up(problem: Problem, prediction: Guess, grey: Views) -> Guess:
    """Test the prediction after a change in the camera's turn, and one step of refinement."""
    with timed("track"):
        stage = replace(problem.preset.stages[0], steps=1)
        level, tiny = Level.of(grey, stage.side), Level.of(grey, problem.preset.search_side)
        motion = refine(level, nudge(tiny, prediction.motion), problem.prior, stage)
        return _tried(problem, level, replace(prediction, motion=motion))


def acquire(problem: Problem, rival: Guess | None = None) -> Guess:
    """Search, and refine at the coarsest stage. Cells take a `rival` motion if it is better."""
    preset, views, stage = problem.preset, problem.views, problem.preset.stages[0]
    with timed("search"):
        photometry = rival.photometry if rival and not problem.shaded else problem.rough
        photometry = match_brightness(photometry, views, problem.rest)
        grey = problem.grey(photometry, stage.side)
        tiny, level = Level.of(grey, preset.search_side), Level.of(grey, stage.side)
        if problem.aligned:
            motion = search(tiny, problem.rest)
        else:
            motion = cheapest(level, [_aligned(problem, tiny, x) for x in _disparities(problem)])
        if problem.shaded or not problem.aligned:  # shading looks like detail, so look again
            for _ in range(2):
                photometry = problem.matched(photometry, motion)
            grey = problem.grey(photometry, stage.side)
            tiny, level = Level.of(grey, preset.search_side), Level.of(grey, stage.side)
            motion = search(tiny, motion.with_flow(problem.rest.field[:2]))
    with timed("refine"):
        motion = refine(level, motion, problem.prior, stage, rival.motion if rival else None)
        return Guess(motion, photometry, cost(level, motion))


def polish(problem: Problem, guess: Guess) -> Fit:
    """Refine at the finer stages, each with a photometry that fits the motion so far."""
    preset, views = problem.preset, problem.views
    motion, photometry = guess.motion, guess.photometry
    prior = replace(problem.prior, clipped=problem.clipped)  # their streaks are known by now
    for stage in preset.stages[1:]:
        if problem.refit_photometry:
            with timed("tone"):
                photometry = problem.matched(photometry, motion)
        with timed("refine"):
            grey = problem.grey(photometry, stage.side)
            motion = refine(Level.of(grey, stage.side), motion, prior, stage)
    with timed("judge"):
        level = Level.of(grey, JUDGED_SIDE)
        motion, (residual, seen) = or_at_rest(level, motion, problem)
        misfit = _misfit(views, residual, level.detail, counted(seen))
        return Fit(motion, photometry, guess.cost, misfit)


def or_at_rest(level: Level, motion: Motion, problem: Problem) -> tuple[Motion, Tensor]:
    """A motion and its mismatch, or rest if no patch needs more: stripes fit any along them.

    Two still cameras differ by a shift, their sharpness and their tone, which a small motion can
    imitate. So rest is granted those.
    """
    rest = problem.rest
    flow = resize(rest.field[:2], size_of(motion.field), extrapolate=True)
    still = replace(motion.with_flow(flow), shake=rest.shake, alignment=rest.alignment)
    if not problem.aligned:
        still = cheapest(level, [still, replace(still, alignment=motion.alignment)])
    moved, unmoved = (torch.cat(level.mismatch(each)) for each in (motion, still))
    down, across = torch.gradient(sharp := level.detail - unmoved[0] / 2)
    lenses = torch.stack([across, down, laplacian(sharp), sharp, detail(sharp.square())])
    lenses = (lenses * counted(unmoved[1])).flatten(1)
    normal = lenses @ lenses.T + PLAIN * torch.eye(len(lenses), device=sharp.device)
    amounts = kernels(normal).solve(normal, lenses @ unmoved[0].view(-1, 1))
    left = unmoved[:1] - (amounts.T @ lenses).view_as(sharp)
    needed = pooled(left.abs() * counted(moved[1]) - moved[:1].abs(), 1, PATCHES).max() > PLAIN
    shift = amounts[:2] / pixels_per_unit(size_of(level.other), sharp.device)[:2, 0]
    return replace(
        motion,
        alignment=motion.alignment.where(needed, still.alignment + F.pad(shift, (0, 2))),
        field=motion.field.where(needed, still.field),
        shake=motion.shake * needed,
    ), moved.where(needed, unmoved)


def _misfit(views: Views, residual: Tensor, wanted: Tensor, seen: Tensor) -> Tensor:
    """The residual's share of the squared detail, on average over the patches that have any.

    What is out of view has the say of one patch, or a motion that hides everything would fit.
    """
    left, there = pooled(torch.stack([residual, wanted * seen]).square(), 1, PATCHES)
    say = there / (there + FAINT**2)
    shares = say * (left / (there + FAINT**2 / 4)).clamp(max=1)
    share = (shares.sum() + 1 - seen.mean()) / (say.sum() + 1)
    # A tone curve can flatten any RS view to fit a covered GS lens, so compare them without it.
    gs, rs = (to_display(view[0, ::6, ::6]).std() for view in (views.reference, views.other))
    return torch.where(gs.maximum(rs) < MAX_CONTRAST_RATIO * gs.minimum(rs) + FAINT, share, 1)


def _aligned(problem: Problem, tiny: Level, rest: Motion) -> Motion:
    """Search, and improve only what the whole image shares, which the field would hide."""
    motion = search(tiny, rest)
    for _ in range(ALIGN_STEPS):
        motion, _ = global_step(motion, tiny.linearise(motion, shake_terms=0), problem.prior)
    return motion


def _tried(problem: Problem, level: Level, prediction: Guess) -> Guess:
    """The prediction with its cost, and whether that is within tolerance."""
    left = cost(level, prediction.motion)
    fits = left < problem.preset.tolerance * prediction.cost
    # The cost to reach never rises, so errors cannot creep in.
    return replace(prediction, cost=left.minimum(prediction.cost), fits=fits)


def _disparities(problem: Problem) -> list[Motion]:
    """The motions at rest to start from. A point lies further left in a camera further right."""
    if not problem.rest.stereo:
        return [problem.rest]
    flow, parallax = problem.rest.field.split(2)
    shifts = (-each if problem.rs_on_right else each for each in DISPARITIES)
    return [replace(problem.rest, field=torch.cat([flow, parallax + x])) for x in shifts]
