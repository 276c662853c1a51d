"""The scan's direction, the line delay and the GS exposure, as the images show them."""

import math
from collections import deque
from typing import NamedTuple

from dualbr_ros.imaging.rig import MIN_EXPOSURE, Rig
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.timing import Streaks, exposure_by_travel
from dualbr_ros.reconstruct.checks.travel import Travel
from dualbr_ros.reconstruct.checks.votes import Votes
from dualbr_ros.reconstruct.findings import Cause, Finding

# Deviations are logarithms of the ratio to the rig file's value, so 0.1 is about 10%.
CLEAR_SWEEP = 0.3  # a sweep with a larger error than this may have the wrong sign
SWEEP_FLOOR = 0.03  # no sweep is known better, as the motion changes during the scan
READOUT_KNOWN_TO = 0.08  # σ of a line delay from a data sheet or a calibration
READOUT_WRONG, READOUT_RIGHT = (
    0.33,
    0.18,
)  # beyond the first it is corrected, until within the second
READOUTS_KEPT, LOOKS_TO_NAME = 15, 2
EXPOSURE_CHANGED, EXPOSURE_BACK = 0.15, 0.07  # likewise
EXPOSURE_AT_START = 0.5  # σ
EXPOSURE_DRIFT = 0.03, 0.07  # σ from one look to the next: as stated, and once it has changed
STEADY_LOOKS, STEADY = (
    8,
    0.1,
)  # an exposure that has stayed this close for so long is looked at less
SIGNIFICANT = 3.0  # σ


class Deviation(NamedTuple):
    value: float
    sigma: float

    @classmethod
    def mean(cls, *readings: "Deviation") -> "Deviation":
        weight = sum(each.sigma**-2 for each in readings)
        return cls(sum(each.value / each.sigma**2 for each in readings) / weight, weight**-0.5)

    def beyond(self, least: float) -> bool:
        return abs(self.value) > max(least, SIGNIFICANT * self.sigma)

    def differs_from(self, other: "Deviation") -> bool:
        return abs(self.value - other.value) > SIGNIFICANT * math.hypot(self.sigma, other.sigma)


class ShutterCheck:
    """`rig` is the rig file's own, with not a digit changed, until the images refute it."""

    def __init__(self, rig: Rig, follow_exposure: bool) -> None:
        self.rig = self._stated = rig
        self._follow_exposure = follow_exposure
        self._direction = Votes(needed=2, limit=8)  # for the stated scan
        self._readouts: deque[tuple[Deviation, Deviation]] = deque(maxlen=READOUTS_KEPT)
        self._readout = 0.0  # the correction in force
        self._exposure, self._exposure_changed = Deviation(0, EXPOSURE_AT_START), False
        self._exposures: deque[float] = deque(maxlen=STEADY_LOOKS)
        self._readout_looks = 0  # for which the correction has been in force
        self._last: tuple[Glimpse, Streaks] | None = None

    @property
    def settled(self) -> bool:
        """Whether the scan's direction has been seen."""
        return self._direction.confirmed or self._direction.refuted

    def look(self, travel: Travel) -> bool:
        """Learn from the pairs at both ends of a travel. Returns whether to look again at once."""
        guess = travel.moved * self.rig.gs.exposure / travel.interval
        last, now = self._last, Streaks.of(travel.later, guess)
        if now is None:
            return False
        self._last = travel.later, now
        before = last[1] if last and last[0] is travel.earlier else None
        if before is None and self._fits(now, travel):
            self._direction.add(self._vote(now, travel))
            return False
        before = before or Streaks.of(travel.earlier, guess)
        ends = [end.along(travel) for end in (before, now) if end]
        votes = [self._vote(end, travel) for end in ends]
        if min(votes) < 0 < max(votes):
            return True  # the motion turned round on the way
        sweep = self._sweep(now, travel)
        jumped = sweep.differs_from(self._sweep(ends[0], travel))
        if not (timed := exposure_by_travel(travel, *ends[jumped:])):
            return False
        self._direction.add(sum(votes) if self._plausible(timed[0]) else 0)
        by_travel = Deviation(math.log(timed[0] / self._stated.gs.exposure), timed[1])
        if not jumped and sweep.sigma < CLEAR_SWEEP:
            self._learn_readout(sweep, by_travel)
        self._learn_exposure(sweep, by_travel)
        self.rig = self._corrected()
        unnamed = 0 < self._readout_looks < LOOKS_TO_NAME
        return unnamed or self._in_doubt(sweep, by_travel) or (min(votes) < 0 and not self.settled)

    def findings(self) -> list[Finding]:
        found, rs = [], self.rig.rs
        if self._direction.refuted:
            text = (
                f"the RS camera's scan runs the other way than the rig file says, and the frames "
                f"are corrected for it: set rs.scan: {rs.scan}"
            )
            found.append(Finding(Cause.SCAN, text))
        if self._readout_looks >= LOOKS_TO_NAME:
            text = (
                f"the images show an rs.line_delay of about {rs.line_delay:.1e} s, not "
                f"{self._stated.rs.line_delay:g} s, and the frames are corrected roughly: "
                "run dualbr calibrate"
            )
            found.append(Finding(Cause.LINE_DELAY, text))
        if not self._follow_exposure and self._exposure.beyond(READOUT_WRONG):
            seconds = self._stated.gs.exposure * math.exp(self._exposure.value)
            text = (
                f"the blur shows an exposure of about {seconds:.2g} s, not the gs_exposure of "
                f"{self._stated.gs.exposure:g} s: correct that, or set it to 0 to follow the images"
            )
            found.append(Finding(Cause.EXPOSURE, text))
        return found

    def _sweep(self, streaks: Streaks, travel: Travel) -> Deviation:
        stated = self._stated.scan(travel.later.rs_height).sweep
        ratio = max(abs(streaks.sweep / stated), 1e-3)
        return Deviation(math.log(ratio), math.hypot(streaks.error, SWEEP_FLOOR))

    def _vote(self, streaks: Streaks, travel: Travel) -> int:
        """1 for the stated direction, −1 against it, or 0."""
        if streaks.error > CLEAR_SWEEP:
            return 0
        return 1 if (streaks.sweep > 0) == (self._stated.rs.scan == "top_down") else -1

    def _fits(self, streaks: Streaks, travel: Travel) -> bool:
        """Whether one pair alone shows that the timing in force holds."""
        sweep = self._sweep(streaks, travel)
        forward = self._vote(streaks, travel) == (-1 if self._direction.refuted else 1)
        return forward and not self._in_doubt(sweep)

    def _in_doubt(self, sweep: Deviation, by_travel: Deviation | None = None) -> bool:
        """Whether the exposure is on the move, or a reading is far from the timing in force."""
        exposure = self._exposure.value * self._exposure_changed
        steady = (
            len(self._exposures) == STEADY_LOOKS
            and max(self._exposures) - min(self._exposures) < STEADY
        )
        if self._exposure_changed and not steady:
            return True
        if by_travel and sweep.sigma > CLEAR_SWEEP:
            return abs(by_travel.value - exposure) > EXPOSURE_CHANGED + by_travel.sigma
        return abs(sweep.value - self._readout + exposure) > EXPOSURE_CHANGED + sweep.sigma

    def _plausible(self, exposure: float) -> bool:
        """A shake can make the travel point backwards, but then it is too short for the blur."""
        return exposure < 1.25 * self._stated.frame_period

    def _learn_readout(self, sweep: Deviation, by_travel: Deviation) -> None:
        self._readouts.append((sweep, by_travel))
        sweeps = _typical([each for each, _ in self._readouts])
        exposures = _typical([each for _, each in self._readouts])
        readouts = self._readout_seen()
        # The sweep has to be off the same way, so that a misleading travel alone is never enough.
        agreed = min(abs(sweeps.value), abs(readouts.value)) * (sweeps.value * readouts.value > 0)
        if agreed > (READOUT_RIGHT if self._readout else READOUT_WRONG) and readouts.beyond(0):
            self._readout = readouts.value if exposures.beyond(EXPOSURE_CHANGED) else sweeps.value
            self._readout_looks += 1
        else:
            self._readout, self._readout_looks = 0.0, 0

    def _readout_seen(self) -> Deviation:
        return _typical(
            [Deviation(a.value + b.value, math.hypot(a.sigma, b.sigma)) for a, b in self._readouts]
        )

    def _learn_exposure(self, sweep: Deviation, by_travel: Deviation) -> None:
        """A Kalman filter, which starts afresh when both readings show a jump."""
        readout = Deviation(self._readout, READOUT_KNOWN_TO)
        if self._readouts and not readout.differs_from(seen := self._readout_seen()):
            readout = Deviation.mean(readout, seen)
        by_sweep = Deviation(readout.value - sweep.value, math.hypot(sweep.sigma, readout.sigma))
        if by_sweep.differs_from(by_travel):
            return
        reading = Deviation.mean(by_sweep, by_travel)
        drift = EXPOSURE_DRIFT[self._exposure_changed]
        before = Deviation(self._exposure.value, math.hypot(self._exposure.sigma, drift))
        self._exposure = (
            reading if reading.differs_from(before) else Deviation.mean(before, reading)
        )
        self._exposures.append(self._exposure.value)
        if self._exposure_changed:
            self._exposure_changed = abs(self._exposure.value) > EXPOSURE_BACK
        else:
            self._exposure_changed = self._exposure.beyond(EXPOSURE_CHANGED)

    def _corrected(self) -> Rig:
        stated = self._stated
        gs, rs = {}, dict[str, object]()
        if self._direction.refuted:
            rs["scan"] = "bottom_up" if stated.rs.scan == "top_down" else "top_down"
        if self._readout and self._last:
            longest = stated.frame_period / (stated.rs.rows or self._last[0].rs_height)
            rs["line_delay"] = min(stated.rs.line_delay * math.exp(self._readout), longest)
        if self._exposure_changed and self._follow_exposure:
            seconds = round(stated.gs.exposure * math.exp(self._exposure.value), 6)
            gs["exposure"] = min(max(seconds, MIN_EXPOSURE), stated.frame_period)
        views = {"gs": stated.gs.model_copy(update=gs), "rs": stated.rs.model_copy(update=rs)}
        return stated.model_copy(update=views) if gs or rs else stated


def _typical(readings: list[Deviation]) -> Deviation:
    """The mean of those near the median."""
    middle = sorted(readings)[len(readings) // 2]
    return Deviation.mean(*(each for each in readings if not each.differs_from(middle)))
