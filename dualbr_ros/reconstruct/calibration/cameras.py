"""Fitting the cameras: the tracker goes over the footage a few times, each from its last result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from tqdm import tqdm

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.calibration.footage import LEAST
from dualbr_ros.reconstruct.findings import Cause
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.physics.estimate import PhysicsEstimate
from dualbr_ros.reconstruct.physics.estimator import Estimator
from dualbr_ros.reconstruct.physics.presets import PRESETS
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.state.diagnosis import Diagnosis
from dualbr_ros.reconstruct.state.filter import Part, RigState
from dualbr_ros.reconstruct.state.learnt import learnt_rig
from dualbr_ros.reconstruct.tracker import Tracker

PASSES = 4
PRESET = replace(PRESETS["realtime"], least_shrink=1.0, refit_every=1, tolerance=0.0)
STEADY = 0.15  # an exposure that most pairs show to within this share is the guess's
ONE_WAY = 0.9  # the mean velocity's share of the mean speed, beyond which the motion has no variety
DOUBTFUL_TIMING = 0.04  # of the readout; twice this starts to show in the frames
LINEAR = 1.7  # the power of the tone curve from which one camera has no gamma
TONE_KNOTS = 18  # every fifteenth level
CPU = torch.device("cpu")


@dataclass
class Calibration:
    rig: Rig
    solved: list[tuple[Measurement, PhysicsEstimate]]  # the pairs that it rests on
    errors: dict[str, float]  # the standard error of each fitted key that has one, in s or rad
    timing_error: float  # in GS exposures: that of a row's time, at the worse edge
    warnings: list[str]  # one line each, with a remedy


@torch.inference_mode()
def fit_cameras(pairs: Sequence[Measurement], guess: Rig) -> Calibration:
    """Fit a rig to pairs that were stated with this guess, their RS images as they came."""
    mirrored, rows = _is_mirrored(pairs), pairs[0].rig.rs.rows
    pairs = [_unmirrored(pair, mirrored) for pair in pairs]
    rig = guess.changed(rs={"mirrored": mirrored, "rows": rows})
    for number in tqdm(range(PASSES), desc="fitting", leave=False, unit="pass", disable=None):
        tracker = Tracker(rig, Estimator(PRESET, ReconstructSettings(), CPU))
        tracker.state = RigState.as_stated(guessed=True, drift=0.0)
        if all(pair.exposure_given for pair in pairs):
            tracker.state = tracker.state.pinned(Part.EXPOSURE)
        solutions = [tracker.estimate(_restated(pair, guess, rig)) for pair in pairs]
        solved = _explained(solutions, final=number == PASSES - 1)
        seen = np.array([pair.rig.gs.exposure for pair, _ in solved] or [guess.gs.exposure])
        if number == 0 and np.quantile(abs(seen / guess.gs.exposure - 1), 0.7) < STEADY:
            pairs = [replace(pair, exposure_given=True) for pair in pairs]
        rig = learnt_rig(tracker.state, rig, len(np.asarray(pairs[0].rs)))
        rig = _with_gammas(rig, solved) if number == 0 else rig

    if not all(pair.exposure_given for pair in pairs):
        rig = rig.changed(gs={"exposure": float(f"{np.median(seen):.3g}")})
    levels = np.linspace(0, 1, TONE_KNOTS)
    tones = np.broadcast_arrays(*(each.fit.photometry.in_levels(rig, levels) for _, each in solved))
    curves = np.maximum.accumulate(255 * np.median(tones, axis=0), axis=1).clip(0, 255)
    rig = rig.changed(rs={"tone": curves.round(1).tolist()})
    return _judged(rig, solved, tracker.state)


def _with_gammas(rig: Rig, solved: list[tuple[Measurement, PhysicsEstimate]]) -> Rig:
    """A camera is taken for linear if its levels go with the square of the other's."""
    if rig.rs.tone or "gamma" in rig.gs.model_fields_set | rig.rs.model_fields_set:
        return rig
    levels = np.array([0.3, 0.6])
    tones = [each.fit.photometry.in_levels(rig, levels).mean(axis=0) for _, each in solved]
    dark, bright = np.median(tones, axis=0) + 1e-3
    power = np.log2(bright / dark)
    if power > LINEAR:
        return rig.changed(gs={"gamma": 1.0})
    return rig.changed(rs={"gamma": 1.0}) if 0 < power < 1 / LINEAR else rig


def _is_mirrored(pairs: Sequence[Measurement]) -> bool:
    """Whichever explains some pairs better, with the scan either way."""
    some, misfit = pairs[:: max(len(pairs) // 6, 1)], Diagnosis(CPU).misfit

    def total(choice: tuple[bool, str]) -> float:
        return sum(misfit(_unmirrored(pair, choice[0]).with_rs(scan=choice[1])) for pair in some)

    choices = [(flip, scan) for flip in (False, True) for scan in ("top_down", "bottom_up")]
    return min(choices, key=total)[0]


def _unmirrored(pair: Measurement, mirrored: bool) -> Measurement:
    return replace(pair, rs=np.asarray(pair.rs)[:, ::-1].copy()) if mirrored else pair


def _restated(pair: Measurement, guess: Rig, rig: Rig) -> Measurement:
    """A pair under a better rig, with what is its own: its exposures, and its RS stamp."""
    own, lag = pair.rig, pair.rig.rs.start_delay - guess.rs.start_delay
    gs = own.gs.model_copy(update={"gamma": rig.gs.gamma})
    pair = replace(pair, rig=rig.model_copy(update={"gs": gs, "imu": None}))
    return pair.with_rs(exposure=own.rs.exposure, start_delay=rig.rs.start_delay + lag)


def _explained(solutions: list[Solution], final: bool) -> list[tuple[Measurement, PhysicsEstimate]]:
    good = [
        (each.measurement, each.estimate)
        for each in solutions
        if each.explained and isinstance(each.estimate, PhysicsEstimate)
    ]
    if len(good) >= max(LEAST, len(solutions) / 2) or (good and not final):
        return good
    faults = Cause.LAYOUT, Cause.STAMP_OFFSET, Cause.FROZEN
    named = Counter(x.text for each in solutions for x in each.findings if x.cause in faults)
    why = max(named, key=named.__getitem__, default="check that both cameras see one scene")
    raise InputError(
        f"no rig explains the footage: the best fits {len(good)} of {len(solutions)} pairs: {why}"
    )


def _judged(
    rig: Rig, solved: list[tuple[Measurement, PhysicsEstimate]], state: RigState
) -> Calibration:
    """The rig with its standard errors, and what the footage has left in doubt."""
    timing, readout = [Part.DELAY, Part.READOUT], rig.rs.line_delay * (rig.rs.rows or 0)
    covariance = state.covariance[np.ix_(timing, timing)] * readout**2
    first, last = np.sqrt([covariance[0, 0], covariance.sum()]).tolist()
    of_line = rig.rs.line_delay * float(state.sigma[Part.READOUT])
    errors, warnings = {"rs.start_delay": first, "rs.line_delay": of_line}, []
    flows = torch.stack([each.motion.warp().flow.mean(dim=(1, 2)) for _, each in solved])
    if flows.mean(dim=0).norm() > ONE_WAY * flows.square().sum(dim=1).mean().sqrt():
        warnings.append("all motion goes one way, so a delay looks like a shift: swing back too")
    if max(first, last) > DOUBTFUL_TIMING * solved[0][0].readout:
        warnings.append(
            "the footage shows the timing only roughly: record faster motion, or more of it"
        )
    return Calibration(rig, solved, errors, max(first, last) / rig.gs.exposure, warnings)
