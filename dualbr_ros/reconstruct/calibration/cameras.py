"""Find the mirror, then the timing and the alignment together, and last the arrow of time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.forward import pixel_centres
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Rig, Scan
from dualbr_ros.reconstruct.calibration import footage
from dualbr_ros.reconstruct.calibration.evidence import SHARED, Evidence, evidence, shared_of
from dualbr_ros.reconstruct.calibration.footage import Sample
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.photometry import Photometry
from dualbr_ros.reconstruct.physics.presets import PRESETS, Preset
from dualbr_ros.reconstruct.physics.search import WORST
from dualbr_ros.reconstruct.physics.solver import Fit, Problem, solve
from dualbr_ros.reconstruct.resample import resize, size_of

ROUGH, FINE = PRESETS["realtime"], PRESETS["quality"]
ROUNDS = (ROUGH,) * 3 + (FINE,) * 4
# What it costs to leave the guess: next to nothing, unless the footage says nothing.
ALIGNMENT_HOLD, TIMING_HOLD = 1e-2, 1e-5
MAX_TIMING_STEP = 0.2  # exposures in one round
LEAST_AGREEMENT = 0.2  # the mean cosine between the blur's direction and the optical flow's
ONE_WAY = 0.9  # the mean velocity's share of the mean speed, beyond which the motion has no variety
TONE_KNOTS = 18  # every fifteenth level


@dataclass(frozen=True)
class CameraFit:
    rig: Rig
    pairs: list[Measurement]  # that it rests on, at the solver's size
    timing_error: float  # in GS exposures: the jackknife's standard error, at the worse edge
    one_way: bool  # whether the motion kept one direction, so that a delay looks like a shift


@torch.inference_mode()
def fit_cameras(
    pairs: Iterable[tuple[np.ndarray, np.ndarray, int]], guess: Rig, rows: int
) -> CameraFit:
    """Fit a rig to a stream of GS image, RS image and stamp. `rows` is the RS images' height."""
    samples = footage.choose(pairs, guess, FINE.stages[-1].side)
    mirrored, rest = _layout(samples, guess, rows)
    samples, start = [_unmirrored(sample, mirrored) for sample in samples], shared_of(rest)
    for number in trange(len(ROUNDS), desc="fitting", leave=False, unit="round", disable=None):
        preset = ROUNDS[number]
        solved = [(each, *_solve(each, rest, guess, preset, number > 0)) for each in samples]
        if number == len(ROUNDS) - 1:
            solved = _explained(solved)
        shake_terms = preset.stages[-1].shake_terms
        said = [evidence(level, it.motion, shake_terms) for _, it, level in solved]
        rest = _moved(rest, _best(said, start))

    motions = [(sample, solution.motion) for sample, solution, _ in solved]
    scan = rest.scan if _runs_forward(motions) else _time_reversed(rest.scan)
    tones = [fit.photometry.tone * fit.photometry.gain().median() for _, fit, _ in solved]
    curves = torch.stack(torch.broadcast_tensors(*tones)).median(dim=0).values
    rs = {"mirrored": mirrored, "alignment": _alignment(rest), "tone": _knots(curves)}
    rig = _with_rs(guess, rs | _timing(scan, guess, rows))
    used = [sample.measurement(rig) for sample, _ in motions]
    return CameraFit(rig, used, _timing_error(said, start), _is_one_way(samples))


def _layout(samples: Sequence[Sample], guess: Rig, rows: int) -> tuple[bool, Motion]:
    """The mirroring and the scan, as guessed or turned over, that explain some pairs best."""
    scan, mounting = guess.scan(rows), Mounting.of(guess)
    rests = [
        Motion.at_rest(each, mounting, torch.zeros(2, 3), guess.stereo is not None)
        for each in (scan, replace(scan, top=scan.top + scan.sweep, sweep=-scan.sweep))
    ]

    def misfit(choice: tuple[bool, Motion]) -> float:
        total = 0.0
        for sample in samples[::2]:
            found, level = _solve(_unmirrored(sample, choice[0]), choice[1], guess, ROUGH, False)
            residual, _ = level.mismatch(found.motion, found.motion.field[None])
            total += float(residual.abs().clamp(max=WORST).mean())
        return total

    return min(((mirrored, rest) for mirrored in (False, True) for rest in rests), key=misfit)


def _unmirrored(sample: Sample, mirrored: bool) -> Sample:
    return replace(sample, rs=sample.rs.flip(-1)) if mirrored else sample


def _solve(
    sample: Sample, rest: Motion, guess: Rig, preset: Preset, aligned: bool
) -> tuple[Fit, Level]:
    views, rough = (
        Views(sample.gs, sample.rs),
        Photometry.of(guess, len(sample.gs), sample.gs.device),
    )
    baseline = guess.stereo.baseline if guess.stereo else 0.0
    fit = solve(Problem(views, preset, rest, rough, aligned, baseline))
    return fit, Level.of(fit.photometry.applied(views).grey(), preset.stages[-1])


def _explained(
    solved: list[tuple[Sample, Fit, Level]],
) -> list[tuple[Sample, Fit, Level]]:
    good = [each for each in solved if each[1].verdict.explained]
    if len(good) < max(footage.LEAST, len(solved) / 2):
        raise InputError(
            f"no rig explains the footage: the best fits {len(good)} of {len(solved)} pairs: check "
            "that one trigger drives both cameras, and that GS and RS are not exchanged"
        )
    return good


def _best(said: Sequence[Evidence], start: Tensor) -> Tensor:
    hold = torch.tensor([ALIGNMENT_HOLD] * (SHARED - 2) + [TIMING_HOLD] * 2).double()
    curvature = torch.stack([each.curvature for each in said]).mean(dim=0) + torch.diag(hold)
    rhs = torch.stack([each.rhs for each in said]).mean(dim=0) + hold * start
    return torch.linalg.solve(curvature, rhs)


def _moved(rest: Motion, target: Tensor) -> Motion:
    now = shared_of(rest)
    step = target - now
    new = now + step * (MAX_TIMING_STEP / step[-2:].abs().max()).clamp(max=1)
    alignment = new[:-2].view(2, 3).float()
    if rest.stereo:  # along the baseline, an offset is parallax
        alignment[0] = 0
    scan = replace(rest.scan, top=float(new[-2]), sweep=float(new[-1]))
    return replace(rest, scan=scan, alignment=alignment)


def _runs_forward(motions: Sequence[tuple[Sample, Motion]]) -> bool:
    """One pair looks the same played backwards, so ask the way from one pair to the next."""
    cosines = [
        F.cosine_similarity(
            resize(sample.travel, size_of(motion.field)).flatten(),
            motion.field[:2].flatten(),
            dim=0,
        )
        for sample, motion in motions
    ]
    agreement = float(torch.stack(cosines).mean())
    if abs(agreement) < LEAST_AGREEMENT:
        raise InputError(
            "the scan's direction cannot be told, as the motion changes too much from one pair to "
            "the next: swing the rig smoothly, and do not shake it"
        )
    return agreement > 0


def _time_reversed(scan: Scan) -> Scan:
    return replace(scan, top=1 - scan.top, sweep=-scan.sweep)


def _timing_error(said: list[Evidence], start: Tensor) -> float:
    others = (said[:index] + said[index + 1 :] for index in range(len(said)))
    edges = torch.stack([_best(each, start)[-2:].cumsum(dim=0) for each in others])
    return float(edges.std(dim=0).max()) * (len(said) - 1) / len(said) ** 0.5


def _is_one_way(samples: Sequence[Sample]) -> bool:
    travels = torch.stack([sample.travel.mean(dim=(1, 2)) for sample in samples])
    return bool(travels.mean(dim=0).norm() > ONE_WAY * travels.square().sum(dim=1).mean().sqrt())


def _timing(scan: Scan, guess: Rig, rows: int) -> dict[str, object]:
    """The inverse of `Rig.scan`."""
    rows, first = guess.rs.rows or rows, min(scan.top, scan.top + scan.sweep)
    return {
        "rows": rows,
        "line_delay": float(f"{abs(scan.sweep) * guess.gs.exposure / rows:.4g}"),
        "start_delay": round(first * guess.gs.exposure - guess.rs.exposure / 2, 6),
        "scan": "top_down" if scan.sweep > 0 else "bottom_up",
    }


def _alignment(rest: Motion) -> list[list[float]]:
    """The rig file's affine map that does the work of the guessed one and the correction."""
    size = 16, 16
    centres = pixel_centres(*size)
    points, wanted = (
        each.flatten(1).T.numpy() for each in (centres, centres + rest.on_grid(size).warp().offset)
    )
    through_lenses = replace(rest.mounting, alignment=None).in_rs(points.astype(float))
    affine = np.linalg.lstsq(np.c_[through_lenses, np.ones(len(points))], wanted, rcond=None)[0]
    return (affine.T.round(5) + 0.0).tolist()


def _knots(curves: Tensor) -> list[list[float]]:
    levels = 255 * curves[:, :: 255 // (TONE_KNOTS - 1)].clamp(max=1).cummax(dim=1).values
    return levels.double().round(decimals=1).tolist()


def _with_rs(guess: Rig, changes: dict[str, object]) -> Rig:
    try:
        return guess.changed(rs=changes)
    except InputError as error:
        raise InputError(f"the footage fits no real rig, so check the guess: {error}") from None
