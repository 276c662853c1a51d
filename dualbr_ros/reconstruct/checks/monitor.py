"""What to make of a trigger, in the light of all that the images have shown so far."""

from collections import deque
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dualbr_ros.imaging.rig import MIN_SIDE, Rig
from dualbr_ros.reconstruct.checks.cues import Cues
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.imu import ImuCheck
from dualbr_ros.reconstruct.checks.pairing import MAX_LAG, PairingCheck
from dualbr_ros.reconstruct.checks.patches import fit_patches
from dualbr_ros.reconstruct.checks.schedule import Schedule
from dualbr_ros.reconstruct.checks.shutters import ShutterCheck
from dualbr_ros.reconstruct.checks.travel import Travel
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.gyro.gyro import Gyro
from dualbr_ros.reconstruct.gyro.prior import prior_of
from dualbr_ros.reconstruct.gyro.turn import Turn
from dualbr_ros.reconstruct.measurement import STEADY_S, Measurement, follows
from dualbr_ros.reconstruct.settings import ReconstructSettings

LONGEST_PAUSE = {"realtime": 16, "quality": 3}  # triggers from one look to the next
MAX_TRAVEL_S = 0.11  # over longer, an ordinary swing can seem to run backwards


class Checked(NamedTuple):
    measurement: Measurement  # with the timing that the images show, and a gyro that they bear out
    findings: tuple[Finding, ...]
    mispaired: bool  # whether its two images are of different exposures


class Monitor:
    """Keeps the last few triggers' images, which nobody may change.

    What it has learnt of the rig outlasts a gap in the stamps.
    """

    def __init__(self, rig: Rig, gyro: Gyro, settings: ReconstructSettings) -> None:
        self.schedule = Schedule(LONGEST_PAUSE[settings.preset])
        self._rig, self._gyro = rig, gyro
        self._lens = rig.gs.lens.as_lens() if rig.gs.lens else None
        self._shutters = ShutterCheck(rig, follow_exposure=not settings.gs_exposure)
        self._pairing = PairingCheck(rig)
        self._imu = ImuCheck(gyro, self._lens) if self._lens else None
        self._earlier: deque[Glimpse] = deque(maxlen=MAX_LAG)
        self._cues: Cues | None = None

    def restate(self, rig: Rig, settings: ReconstructSettings) -> None:
        """Go on with other settings of the same rig."""
        self._shutters.restate(rig, follow_exposure=not settings.gs_exposure)
        self.schedule.longest_pause = LONGEST_PAUSE[settings.preset]

    def check(self, gs: np.ndarray | None, rs: np.ndarray | None, stamp_ns: int) -> Checked:
        """Learn from a trigger, if it is time to, and describe it for the solver."""
        _load_kernels(self._rig)
        now = self._glimpse(gs, rs, stamp_ns)
        self._cues = None if gs is None or rs is None else Cues.of(gs, rs, self._cues)
        if self._cues and (frozen := self._cues.frozen()):
            return Checked(now.measurement, (frozen,), mispaired=True)
        due = self.schedule.is_due(self._cues, needs_motion=not self._shutters.settled)
        if looking := due and self._within(now, MAX_TRAVEL_S):
            self.schedule.looked(doubt=self._look(now))
            now.measurement = replace(now.measurement, rig=self._shutters.rig)
        measurement, trouble = self._with_gyro(now, looking)
        self._earlier.append(now)
        findings = self._pairing.findings() or self._shutters.findings()
        findings += [trouble] if trouble else self._imu.findings() if self._imu else []
        return Checked(measurement, tuple(findings), now.whole and self._pairing.mispaired)

    def skip(self, gs: np.ndarray | None, rs: np.ndarray | None, stamp_ns: int) -> None:
        """Keep a trigger that is not solved, to compare the next one with."""
        self._earlier.append(self._glimpse(gs, rs, stamp_ns))

    def _glimpse(self, gs: np.ndarray | None, rs: np.ndarray | None, stamp_ns: int) -> Glimpse:
        now = Glimpse(Measurement(gs, rs, stamp_ns, self._shutters.rig))
        if not (self._within(now, STEADY_S) and now.shape == self._earlier[-1].shape):
            self._earlier.clear()
        return now

    def _within(self, now: Glimpse, seconds: float) -> bool:
        return bool(self._earlier) and follows(
            self._rig, self._earlier[-1].stamp_ns, now.stamp_ns, seconds
        )

    def _look(self, now: Glimpse) -> bool:
        """Returns whether something is in doubt."""
        last = self._earlier[-1]
        doubt = now.whole and self._pairing.look(now, self._earlier) and not self._pairing.lag
        if travel := Travel.between(last, now):
            if last.whole and now.whole and not self._pairing.mispaired:
                doubt |= self._shutters.look(travel)
            span_ns = last.measurement.span_ns[0], now.measurement.span_ns[1]
            if self._imu and (turn := self._gyro.turn(*span_ns)):
                doubt |= self._imu.look_at_turn(travel, turn)
        return doubt

    def _with_gyro(self, now: Glimpse, looking: bool) -> tuple[Measurement, Finding | None]:
        """The measurement, with the gyro's prior if it can be trusted, and what keeps it out."""
        measurement = now.measurement
        start_ns, end_ns = measurement.span_ns
        turn = self._gyro.turn(min([start_ns, *(each.stamp_ns for each in self._earlier)]), end_ns)
        trouble = self._gyro.trouble(turn, start_ns, end_ns)
        if trouble or not (turn and self._imu and self._lens):
            return measurement, trouble
        prior = prior_of(turn, self._lens, measurement)
        if now.whole and not self._pairing.mispaired and self._imu.wants_shake(now, prior, looking):
            self._imu.look_at_shake(now, prior)
        if self._imu.believed and (self._imu.tested or not now.whole):
            return replace(measurement, gyro=prior, turn=turn), None
        return measurement, None


@lru_cache(8)
def _load_kernels(rig: Rig) -> None:
    """With a stream's first trigger, which may be slow, and not in the middle of it."""
    black = np.zeros((MIN_SIDE, MIN_SIDE), np.uint8)
    glimpse = Glimpse(Measurement(black, black, 0, rig))
    fit_patches(glimpse, np.zeros(glimpse.centres.shape))
    if rig.gs.lens:
        Turn(np.arange(2), np.zeros((2, 3))).since(0, np.zeros(1))
