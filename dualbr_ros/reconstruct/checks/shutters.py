"""The scan's direction, the line delay and the GS exposure, as the images show them."""

import math

from dualbr_ros.imaging.rig import MIN_EXPOSURE, Rig
from dualbr_ros.reconstruct.checks.direction import Direction
from dualbr_ros.reconstruct.checks.evidence import Deviation
from dualbr_ros.reconstruct.checks.exposure import CHANGED, Exposure
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.readout import Readout
from dualbr_ros.reconstruct.checks.timing import Streaks, exposure_by_travel, sharing_sweep
from dualbr_ros.reconstruct.checks.travel import Travel
from dualbr_ros.reconstruct.findings import Cause, Finding

CLEAR_SWEEP = 0.3  # a sweep with a larger error than this may have the wrong sign
SWEEP_FLOOR = 0.03  # no sweep is known better, as the motion changes during the scan
# A shake makes the travel far too short for the blur and the skew, and it may point backwards.
LONGEST_EXPOSURE = 1.25  # periods
PLAUSIBLE_READOUT = 1.0  # a deviation


class ShutterCheck:
    """`rig` is the stated one, with not a digit changed, until the images refute it."""

    def __init__(self, rig: Rig, follow_exposure: bool) -> None:
        self.rig = self._stated = rig
        self._follow_exposure = follow_exposure
        self._direction = Direction()
        self._readout, self._exposure = Readout(), Exposure()
        self._last: tuple[Glimpse, Streaks] | None = None

    def restate(self, rig: Rig, follow_exposure: bool) -> None:
        """Take the same rig with other exposures."""
        if rig.gs.exposure != self._stated.gs.exposure:
            self._exposure = Exposure()
        self._stated, self._follow_exposure = rig, follow_exposure
        self.rig = self._corrected()

    @property
    def settled(self) -> bool:
        """Whether the scan's direction has been seen."""
        return self._direction.known

    def look(self, travel: Travel) -> bool:
        """Learn from the pairs at the ends of a travel. Returns whether to look again at once."""
        guess = travel.moved * self.rig.gs.exposure / travel.interval
        last, now = self._last, Streaks.of(travel.later, guess)
        if now is None:
            return False
        self._last = travel.later, now
        if last and last[0] is travel.earlier:
            before: Streaks | None = last[1]
        elif self._as_expected(now):
            self._direction.learn(self._vote(now))
            return False
        else:
            before = Streaks.of(travel.earlier, guess)
        ends = sharing_sweep(before.along(travel), now) if before else (now,)
        doubt = self._learn(travel, ends)
        self.rig = self._corrected()
        return doubt or self._readout.in_doubt or self._exposure.on_the_move

    def findings(self) -> list[Finding]:
        found, stated, rs = [], self._stated, self.rig.rs
        if self._direction.reversed:
            found.append(Finding(Cause.SCAN, _SCAN.format(rs.scan)))
        if self._readout.wrong:
            text = _LINE_DELAY.format(rs.line_delay, stated.rs.line_delay)
            found.append(Finding(Cause.LINE_DELAY, text))
        if not self._follow_exposure and abs(self._exposure.correction) > 2 * CHANGED:
            text = _EXPOSURE.format(self._seen_exposure(), stated.gs.exposure)
            found.append(Finding(Cause.EXPOSURE, text))
        return found

    def _as_expected(self, streaks: Streaks) -> bool:
        """Whether one pair alone shows that the timing in force holds."""
        forward = self._vote(streaks) == (-1 if self._direction.reversed else 1)
        calm = not (self._direction.young or self._readout.in_doubt or self._exposure.on_the_move)
        return forward and calm and not self._surprises(self._by_sweep(streaks))

    def _learn(self, travel: Travel, ends: tuple[Streaks, ...]) -> bool:
        """Returns whether they leave a doubt."""
        votes = [self._vote(end) for end in ends]
        sweep = self._sweep(ends[-1])
        jumped = (sweep - self._sweep(ends[0])).beyond(0)
        seconds, error = exposure_by_travel(travel, *ends[jumped:])
        by_travel = Deviation(math.log(seconds / self._stated.gs.exposure), error)
        turned_round = min(votes) < 0 < max(votes)
        if turned_round or seconds > LONGEST_EXPOSURE * self._stated.frame_period:
            self._direction.learn(None)
            return turned_round or self._direction.young
        plausible = (sweep + by_travel).value - self._readout.correction < PLAUSIBLE_READOUT
        self._direction.learn(sum(votes) if plausible else None)
        if not jumped and max(sweep.sigma, by_travel.sigma) < CLEAR_SWEEP:
            self._readout.learn(sweep, by_travel)
        by_sweep = self._by_sweep(ends[-1])
        self._exposure.learn(by_sweep, by_travel)
        return self._direction.young or self._surprises(by_sweep if votes[-1] else by_travel)

    def _surprises(self, exposure: Deviation) -> bool:
        return abs(exposure.value - self._exposure.correction) > CHANGED + exposure.sigma / 2

    def _vote(self, streaks: Streaks) -> int:
        """1 for the stated direction, −1 against it, or 0."""
        if streaks.error > CLEAR_SWEEP:
            return 0
        return 1 if (streaks.sweep > 0) == (self._stated.rs.scan == "top_down") else -1

    def _sweep(self, streaks: Streaks) -> Deviation:
        ratio = abs(streaks.sweep / self._stated.scan(streaks.rs_height).sweep)
        return Deviation(math.log(max(ratio, 1e-3)), math.hypot(streaks.error, SWEEP_FLOOR))

    def _by_sweep(self, streaks: Streaks) -> Deviation:
        """The exposure that a sweep implies."""
        return self._readout.best - self._sweep(streaks)

    def _seen_exposure(self) -> float:
        seconds = round(self._stated.gs.exposure * math.exp(self._exposure.correction), 6)
        return min(max(seconds, MIN_EXPOSURE), self._stated.frame_period)

    def _corrected(self) -> Rig:
        stated = self._stated
        gs, rs = {}, dict[str, object]()
        if self._direction.reversed:
            rs["scan"] = "bottom_up" if stated.rs.scan == "top_down" else "top_down"
        if self._readout.correction and self._last:
            rows = stated.rs.rows or self._last[1].rs_height
            line_delay = stated.rs.line_delay * math.exp(self._readout.correction)
            rs["line_delay"] = min(line_delay, stated.frame_period / rows)
        if self._exposure.changed and self._follow_exposure:
            gs["exposure"] = self._seen_exposure()
        views = {"gs": stated.gs.model_copy(update=gs), "rs": stated.rs.model_copy(update=rs)}
        return stated.model_copy(update=views) if gs or rs else stated


_SCAN = (
    "the RS camera's scan runs the other way than the rig file says, and the frames are corrected "
    "for it: set rs.scan: {}"
)
_LINE_DELAY = (
    "the images show an rs.line_delay of about {:.1e} s, not {:g} s, and the frames are corrected "
    "roughly: run dualbr calibrate"
)
_EXPOSURE = (
    "the blur shows an exposure of about {:.2g} s, not the gs_exposure of {:g} s: correct that, or "
    "set it to 0 to follow the images"
)
