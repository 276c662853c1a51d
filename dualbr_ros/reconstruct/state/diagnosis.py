"""Why a pair's views disagree: a table of hypotheses, each tried with the estimator itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np
import torch

from dualbr_ros.reconstruct.findings import Cause, Finding
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.physics.estimate import PhysicsEstimate
from dualbr_ros.reconstruct.physics.estimator import Estimator
from dualbr_ros.reconstruct.physics.presets import ROUGH
from dualbr_ros.reconstruct.physics.solver import POOR
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.state.filter import FORWARD, Part, RigState, exposure_part

MAX_LAG = 4  # periods, either way
EXPOSURES = 0.04, 0.1, 0.2, 0.36, 0.6, 0.9  # periods; a pair's own evidence reaches between them
DELAYS = -0.4, -0.2, 0.2, 0.4  # periods
NARROWER = 0.85, 0.72, 0.6  # one view's width, in the other's
# The most that a hypothesis may leave, as a share of what the pair as it is leaves.
BETTER, FAR_BETTER = 0.72, 0.4
CONVINCING = 1.5 * POOR  # and the most misfit
HIDING = 0.2  # the power of a longer exposure by which its misfit is raised
LEAST_CHANGE = 4.0  # levels; noise alone makes less

FROZEN = "the {} camera repeats its last image: restart its driver, and check its trigger"
LAGGING = (
    "the RS stamps are about {periods} {late}, so the wrong exposures are paired and the frames "
    "are the GS image: set rs.stamp_offset: {offset:g} in the rig file"
)
EXCHANGED = "the cameras are exchanged: give the global-shutter one first, or as gs_topic"
MIRRORED = "the RS image is mirrored against the GS image: set rs.mirrored: {} in the rig file"
FLIPPED = "the RS image is upside down against the GS image: have its driver {} it"
SIDEWAYS = (
    "the RS camera scans along the images' columns, as if they were rotated upright: switch that "
    "rotation off in both drivers"
)
PROJECTOR = "the GS view has bright dots that the RS view lacks: switch the projector's emitter off"
OTHER_LENS = (
    "the {} camera's field of view is about {:.0%} of the other's: give gs.lens and rs.lens in the "
    "rig file, as dualbr calibrate or dualbr kalibr writes them"
)


class Hypothesis(NamedTuple):
    reading: Measurement  # another one of a pair
    instead: Measurement  # the pair that it takes apart
    finding: Finding  # what it would mean


class Diagnosis:
    """Each trial is a quick solution, from scratch."""

    def __init__(self, device: torch.device) -> None:
        self._estimator = Estimator(ROUGH, ReconstructSettings(), device)

    def timing(
        self, stated: Measurement, state: RigState, estimate: PhysicsEstimate, poor: bool
    ) -> RigState | None:
        """A state with another timing or alignment, if that fits far better than the estimate.

        The scan is in doubt only if that is `poor`, or another exposure fits better.
        """
        views = estimate.problem.views.shrunk(ROUGH.stages[-1].side)
        parallax = estimate if estimate.motion.stereo else None  # which it takes from there

        @cache
        def misfit(state: RigState) -> float:
            alignment = views.other.new_tensor(state.in_force[:6]).view(2, 3)
            trial = state.applied(stated), estimate.images, views, parallax, alignment
            fit = self._estimator.estimate(*trial).fit
            # A longer blur hides more, whether it is there or not.
            longer = max(trial[0].rig.gs.exposure / estimate.motion.shutters[0].exposure, 1)
            return float(fit.misfit) * longer**HIDING if fit.misfit < CONVINCING else 1.0

        def better(own: RigState, rivals: list[RigState], share: float = BETTER) -> RigState:
            best = min(rivals, key=misfit)
            return best if misfit(best) < share * misfit(own) else own

        period, as_stated = stated.rig.frame_period, state.with_direction(state.forward)
        own = min([as_stated, state], key=misfit) if state.refuted.any() else as_stated
        exposures = (exposure_part(stated, share * period) for share in EXPOSURES)
        rivals = [state.restarted(Part.EXPOSURE, each) for each in exposures]
        if stated.rates and not state.gyro_believed and not state.refuted[Part.GYRO_TURN]:
            rivals.append(state.with_gyro())
        best = better(own, rivals)
        if poor or best is not own:  # a wrong scan can pass for another exposure
            scans = [as_stated.restarted(Part.DELAY, x * period / stated.readout) for x in DELAYS]
            scans.append(state.with_direction(2 * FORWARD * (1 if state.scan_reversed else -1)))
            best = better(best, scans, BETTER if best is own else FAR_BETTER)
        return best if misfit(best) < BETTER * float(estimate.fit.misfit) else None

    def fault(
        self,
        pair: Measurement,
        earlier: Sequence[Measurement],
        misfit: float,
        poor: bool,
        named: Finding | None,
    ) -> Finding | None:
        """Names another pairing or layout of the images, if that leaves far less than `misfit`.

        Only a `poor` fit puts the layout in doubt. A fault that is `named` already need only fit as
        well as the others.
        """
        if not (earlier or poor):
            return None
        misfit_of = cache(self.misfit)

        def weighed(each: Hypothesis) -> float:
            return misfit_of(each.reading) * (FAR_BETTER if each.finding == named else 1)

        own = misfit_of(pair)
        enough = min(FAR_BETTER * min(own, misfit), CONVINCING)
        for kind in (_partners(pair, earlier), _layouts(pair) if poor and own > POOR else ()):
            tried = [(weighed(each), each) for each in kind]
            least, best = min(tried, key=itemgetter(0), default=(enough, None))
            if not best or least >= enough:
                continue
            # An image that fitted its own partner belongs to no other.
            if best.finding == named or least < FAR_BETTER * misfit_of(best.instead):
                return best.finding
        return None

    def misfit(self, measurement: Measurement) -> float:
        """What a pair leaves unexplained with no help from a gyro, or from what is known."""
        measurement = replace(measurement, rates=None)
        loaded = self._estimator.load(measurement, np.asarray(measurement.gs).shape)
        return float(self._estimator.estimate(measurement, *loaded).fit.misfit)


def frozen(now: Measurement, before: Measurement, was_frozen: bool) -> Finding | None:
    """Names a camera whose view of a scene repeats exactly, since the other's changed."""
    if now.gs is None or now.rs is None or before.gs is None or before.rs is None:
        return None
    views = {"GS": (now.gs, before.gs), "RS": (now.rs, before.rs)}
    some = {name: [_sampled(image) for image in both] for name, both in views.items()}
    changes = {name: cv2.absdiff(*both).mean() for name, both in some.items()}
    if now.rs_stamped and abs(now.rs_middle_ns - before.rs_middle_ns) < now.rig.period_ns / 2:
        return None  # without a trigger, an RS image may serve twice
    still = min(changes, key=changes.__getitem__)
    moved = was_frozen or max(changes.values()) >= LEAST_CHANGE
    # A covered or a blinded camera repeats itself too.
    if changes[still] or not moved or some[still][0].std() < LEAST_CHANGE:
        return None
    return Finding(Cause.FROZEN, FROZEN.format(still))


def _partners(pair: Measurement, earlier: Sequence[Measurement]) -> Iterator[Hypothesis]:
    rig = pair.rig
    for other in earlier:
        lag = round((pair.stamp_ns - other.stamp_ns) / rig.period_ns)
        if not (other.shapes == pair.shapes and 0 < lag <= MAX_LAG):
            continue
        for late, paired in ((lag, replace(pair, gs=other.gs)), (-lag, replace(pair, rs=other.rs))):
            text = LAGGING.format(
                periods="a period" if lag == 1 else f"{lag} periods",
                late="late" if late > 0 else "early",
                offset=round(rig.rs.stamp_offset - late * rig.frame_period, 6) + 0,
            )
            yield Hypothesis(paired, other, Finding(Cause.STAMP_OFFSET, text))


def _layouts(pair: Measurement) -> Iterator[Hypothesis]:
    gs, rs, rig = np.asarray(pair.gs), np.asarray(pair.rs), pair.rig
    layouts = [
        (replace(pair, rs=rs[:, ::-1]), MIRRORED.format(str(not rig.rs.mirrored).lower())),
        (replace(pair, rs=rs[::-1]), FLIPPED.format("flip")),
        (replace(pair, rs=rs[::-1, ::-1]), FLIPPED.format("rotate")),
        (replace(pair, gs=_without_dots(gs)), PROJECTOR),
    ]
    if gs.shape[:2] == rs.shape[:2]:
        layouts.append((replace(pair, gs=rs, rs=gs), EXCHANGED))
    if not rig.rs.lens:
        columns = replace(pair, gs=gs.swapaxes(0, 1), rs=rs.swapaxes(0, 1))
        layouts.append((columns.with_rs(rows=rig.rs.rows or len(rs)), SIDEWAYS))
        for share in NARROWER:
            layouts.append((replace(pair, gs=_zoomed(gs, share)), OTHER_LENS.format("RS", share)))
            layouts.append((replace(pair, rs=_zoomed(rs, share)), OTHER_LENS.format("GS", share)))
    return (Hypothesis(each, pair, Finding(Cause.LAYOUT, text)) for each, text in layouts)


def _zoomed(image: np.ndarray, share: float) -> np.ndarray:
    down, across = (round(side * (1 - share) / 2) for side in image.shape[:2])
    return cv2.resize(image[down:-down, across:-across], image.shape[1::-1])


def _without_dots(image: np.ndarray) -> np.ndarray:
    side = max(min(image.shape[:2]) // 100, 2) | 1
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))


def _sampled(image: np.ndarray) -> np.ndarray:
    some = cv2.resize(image, (24, 24), interpolation=cv2.INTER_NEAREST)
    return np.atleast_3d(some)[..., 0].copy()
