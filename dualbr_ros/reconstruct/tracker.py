"""All that passes from one pair to the next: the rig's state, the last estimate, and the gyro."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np
import torch

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.measurement import STEADY_S, Measurement, follows
from dualbr_ros.reconstruct.physics.estimate import PhysicsEstimate
from dualbr_ros.reconstruct.physics.estimator import Estimator
from dualbr_ros.reconstruct.physics.solver import GOOD, POOR, WORSE
from dualbr_ros.reconstruct.physics.trace import Trace
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.state import findings
from dualbr_ros.reconstruct.state.diagnosis import MAX_LAG, Diagnosis, frozen
from dualbr_ros.reconstruct.state.filter import Part, RigState, exposure_part
from dualbr_ros.reconstruct.state.gyro import Gyro
from dualbr_ros.reconstruct.state.learnt import learnt_rig
from dualbr_ros.reconstruct.state.look import LoadedPair, look
from dualbr_ros.reconstruct.stopwatch import timed

FIRST_LOOKS = 3  # pairs after a gap, at each of which it looks
LOOKS_IN_DOUBT = 32  # in a row; a doubt that outlasts them is one that this motion cannot settle
PAUSE = 16  # poor pairs from one diagnosis to the next, after the first few
LONG_DELAY = 0.25  # periods


class Tracker:
    """Solves each pair from the one before, and learns from it what the rig is really like.

    What it has learnt of the rig outlasts a gap in the stamps.
    """

    def __init__(self, rig: Rig, estimator: Estimator) -> None:
        self._rig, self._estimator, self._guessed = rig, estimator, False
        self._diagnosis = Diagnosis(estimator.device)
        self.gyro = Gyro(rig)
        self.reset()

    def reset(self) -> None:
        """Forget all earlier pairs, and all that they showed. The gyro's samples stay."""
        self.gyro.forget()
        self.state = RigState.as_stated(self._guessed)
        self._earlier: deque[Measurement] = deque(maxlen=MAX_LAG + 1)  # with the newest
        self._skipped: Measurement | None = None
        self._last: PhysicsEstimate | None = None
        self._shape: tuple[int, ...] = ()
        self._rows = 0  # of the last RS image
        self._exposure: tuple[bool, float] | None = None  # whether the last was given; its length
        self._fault: Finding | None = None  # why the views disagree, if that is known
        self._frozen = False  # whether a camera repeated its image in the last pair
        self._pairs = 0  # that were solved since the last gap
        self._poor = self._good = self._doubted = 0  # pairs in a row

    def doubt_rig(self) -> None:
        """Take the rig's scan for a guess, so that the images' word counts from the start."""
        self._guessed = True
        self.state = RigState.as_stated(guessed=True)

    def continue_from(self, earlier: Tracker) -> None:
        """Take over the gyro and the state from a tracker of the same rig."""
        self.gyro, self.state, self._exposure = earlier.gyro, earlier.state, earlier._exposure
        self._earlier, self._shape, self._rows = earlier._earlier, earlier._shape, earlier._rows
        self._guessed = earlier._guessed

    @property
    def learnt_rig(self) -> Rig:
        """The rig with what the images have shown of it so far. Any thread may ask."""
        return learnt_rig(self.state, self._rig, self._rows) if self._rows else self._rig

    def skip(self, stated: Measurement) -> None:
        """Keep a pair that is not solved, to compare the next one with."""
        self._keep(stated)
        self._skipped = stated if stated.rs is not None else None

    @torch.inference_mode()
    def estimate(self, stated: Measurement) -> Solution:
        """Takes checked images that nobody changes afterwards, with the RS view unmirrored."""
        before = self._keep(stated)
        since_ns = (before or stated).span_ns[0]
        rates, trouble = self.gyro.rates(since_ns, stated.span_ns)
        if stated.gs is None and not rates:
            why = f": {trouble.text}" if trouble else ""
            raise InputError(f"an RS image alone cannot be straightened without a gyro{why}")
        stated, self._shape = replace(stated, rates=rates), self._shape_of(stated)
        self._follow_exposure(stated)
        estimate, fault = None, before and frozen(stated, before, self._frozen)
        self._frozen = bool(fault)
        if stated.rs is not None and not fault:
            estimate = self._solve(stated, before)
            fault = self._fault

        measurement = self.state.applied(stated)
        found = [fault] if fault else list(findings.of_cameras(self.state, stated))
        found += [trouble] if trouble else findings.of_gyro(self.state, self.gyro.ratio)
        explained = estimate is not None and estimate.fit.explained and not fault
        if estimate and explained:
            found += findings.of_photometry(estimate.fit)
        self._exposure = stated.exposure_given, measurement.rig.gs.exposure
        return Solution(
            measurement=measurement,
            published=stated if stated.exposure_given else measurement,
            estimate=estimate,
            explained=explained and (stated.gs is not None or measurement.rates is not None),
            shape=self._shape,
            findings=(*found, *self._estimator.findings),
        )

    def _solve(self, stated: Measurement, before: Measurement | None) -> PhysicsEstimate:
        estimator, last, count = self._estimator, self._last, self._pairs
        pair = LoadedPair(estimator, stated, *estimator.load(stated, self._shape), last)
        following = self.state.refuted[Part.EXPOSURE] and not stated.exposure_given
        due = count < FIRST_LOOKS or count % estimator.preset.refit_every == 0
        self._doubted = self._doubted + 1 if self.state.in_doubt else 0
        due = due or 0 < self._doubted <= LOOKS_IN_DOUBT or bool(following)
        estimate = pair.solved(self.state, refit_photometry=due)

        worse = last is None or bool(estimate.fit.misfit > WORSE * last.fit.misfit)
        if stated.gs is not None:
            with timed("diagnose"):
                estimate = self._diagnosed(pair, estimate, worse)
        if (due or worse or self._poor) and not self._fault:
            trace, rates = self._trace(estimate, before), stated.rates
            of_gyro = self.gyro.compare(trace, rates) if trace and rates else None
            self.state, estimate = look(pair, self.state, estimate, trace, of_gyro)
        self._last, self._pairs = estimator.outlined(estimate), count + 1
        return self._last

    def _diagnosed(
        self, pair: LoadedPair, estimate: PhysicsEstimate, worse: bool
    ) -> PhysicsEstimate:
        """Try other hypotheses where there is cause to, and ever more seldom if none helps."""
        stated, state, misfit = pair.stated, self.state, float(estimate.fit.misfit)
        poor = misfit > POOR or self._delayed(stated)
        self._poor = self._poor + 1 if poor else 0
        self._good = 0 if poor else self._good + 1
        retry = poor and (self._poor <= MAX_LAG + 1 or self._poor % PAUSE == 0)
        if self._fault:
            ask = retry or (not poor and self._good % MAX_LAG == 0)
        else:
            usual = GOOD if self._last else GOOD / 2  # no earlier pair has borne the rig out
            ask = retry or self._doubted.bit_count() == 1 or (worse and misfit > usual)
            if ask and (better := self._diagnosis.timing(stated, state, estimate, retry)):
                self.state, estimate = better, pair.solved_again(better)
        if ask:
            self._find_fault(stated, state, float(estimate.fit.misfit), poor)
        return estimate

    def _find_fault(self, stated: Measurement, state: RigState, misfit: float, poor: bool) -> None:
        """Name a fault, or drop one. What was learnt under a fault is forgotten."""
        afresh, named = state.with_direction(state.forward), self._fault
        if self._delayed(stated):  # then the fit says nothing
            state, misfit = afresh, POOR
        earlier = list(self._earlier)[0 if poor or named else -2 : -1]
        if fault := self._diagnosis.fault(state.applied(stated), earlier, misfit, poor, named):
            self._fault, self.state, self._good = fault, afresh, 0
        elif not poor:
            self._fault = None

    def _delayed(self, stated: Measurement) -> bool:
        """Whether the delay in force is so long that it may make up for a wrong partner."""
        delay = self.state.in_force[Part.DELAY] * stated.readout
        return bool(abs(delay) > LONG_DELAY * self._rig.frame_period)

    def _trace(self, estimate: PhysicsEstimate, before: Measurement | None) -> Trace | None:
        """To the RS image just before, even if that one's pair was skipped."""
        now, newer = self._earlier[-1], estimate.rs_image
        if before is None or before is not self._skipped or before.shapes != now.shapes:
            return estimate.trace
        if (since_ns := now.rs_middle_ns - before.rs_middle_ns) < self._rig.period_ns / 2:
            return None
        images, views = self._estimator.load(before, self._shape)
        older = replace(newer, values=images.rs, small=views.other, solved=False)
        older = replace(older, middle_ns=newer.middle_ns - since_ns)
        return Trace(newer, older, self._estimator.graphs)

    def _keep(self, stated: Measurement) -> Measurement | None:
        """Note a pair, and return the one before it unless there was a gap."""
        before = self._earlier[-1] if self._earlier else None
        if not (before and follows(self._rig, before.stamp_ns, stated.stamp_ns, STEADY_S)):
            self._earlier.clear()
            before, self._last, self._pairs = None, None, 0
        self._earlier.append(stated)
        self._rows = self._rows if stated.rs is None else len(stated.rs)
        return before

    def _follow_exposure(self, stated: Measurement) -> None:
        """Start the exposure afresh once it is given, and go on from the last once it is not."""
        if self._exposure and self._exposure[0] != stated.exposure_given:
            value = 0.0 if stated.exposure_given else exposure_part(stated, self._exposure[1])
            self.state = self.state.restarted(Part.EXPOSURE, value)

    def _shape_of(self, measurement: Measurement) -> tuple[int, ...]:
        """Of a frame: like the GS image, or else like the last one, or like the lens says."""
        if measurement.gs is not None:
            return measurement.gs.shape
        shape, rig = np.shape(np.asarray(measurement.rs)), self._rig
        if rig.rs.lens and rig.gs.lens:
            shape = (*rig.gs.lens.resolution[::-1], *shape[2:])
        return self._shape or shape
