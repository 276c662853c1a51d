"""Whether each RS image is paired with the GS image of its own exposure."""

from collections.abc import Sequence

import numpy as np

from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.checks.glimpse import Glimpse, View
from dualbr_ros.reconstruct.checks.robust import median
from dualbr_ros.reconstruct.checks.travel import LEAST_PATCHES
from dualbr_ros.reconstruct.findings import Cause, Finding

MAX_LAG = 4  # periods, either way
ALIKE = 0.45  # the least correlation of two views of one exposure
BETTER = 0.6  # a partner is better if it leaves at most this share of the other's mismatch
MISMATCH_FLOOR = 0.02  # what noise and the skew leave in any case
MAX_DISPARITY = 0.12  # image widths
WINS_NEEDED = 3
# In a glimpse's pixels: an offset between the views that is worth a look, one that no two cameras
# that line up have, and a change from one pair to the next that no alignment makes.
ASIDE_PX, MISALIGNED_PX, CHANGE_PX = 0.7, 10.0, 0.7
PARALLAX_SHARE = 0.25  # that an offset along a baseline counts for


class PairingCheck:
    """In a steady pan, a late partner looks like a camera that points aside, and does no harm.

    So a better partner counts only if the views' offset is too large for that, or has changed.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._scale = np.array([PARALLAX_SHARE if rig.stereo else 1, 1])
        self.lag = 0  # the periods by which the RS stamps are known to be late
        self._suspect = False  # whether the last look found a better partner, and no excuse
        self._winner, self._wins, self._unexcused = 0, 0, 0

    @property
    def mispaired(self) -> bool:
        return bool(self.lag) or self._suspect

    def look(self, now: Glimpse, earlier: Sequence[Glimpse]) -> bool:
        """Compare a pair with those before it. Returns whether to look again at once."""
        own, offset = self._mismatch(now.gs, now.rs), self._offset(now)
        if not self.lag and own < 1 - ALIKE and offset is not None and max(abs(offset)) < ASIDE_PX:
            return self._draw()
        others, homes = {}, {}
        for other in earlier:
            lag = round((now.stamp_ns - other.stamp_ns) / self._rig.period_ns)
            if 0 < lag <= MAX_LAG and other.whole:
                others[lag] = self._mismatch(other.gs, now.rs)
                others[-lag] = self._mismatch(now.gs, other.rs)
                homes[lag] = other
        best = min(others, key=others.__getitem__, default=0)
        if best and others[best] < min(BETTER * own, 1 - ALIKE):
            home = homes[abs(best)]
            if others[best] > BETTER * self._mismatch(home.gs, home.rs):
                return self._draw()  # it fits its own pair too: the scene stands still, or repeats
            self._win(best, self._is_no_alignment(offset, earlier[-1]))
            return True
        if own < min(BETTER * others.get(self.lag or best, 1), 1 - ALIKE):
            self._win(0, unexcused=True)
            return bool(self.lag)
        return self._draw() or len(earlier) < MAX_LAG

    def findings(self) -> list[Finding]:
        if not self.lag:
            return []
        offset = self._rig.rs.stamp_offset - self.lag * self._rig.frame_period
        periods = "a period" if abs(self.lag) == 1 else f"{abs(self.lag)} periods"
        text = (
            f"the RS stamps are about {periods} {'late' if self.lag > 0 else 'early'}, so the "
            f"wrong exposures are paired and the frames are the GS image: set rs.stamp_offset: "
            f"{round(offset, 6) + 0:g} in the rig file"
        )
        return [Finding(Cause.STAMP_OFFSET, text)]

    def _mismatch(self, gs: View, rs: View) -> float:
        """0 for views that are alike where the rig file says, and about 1 for unrelated ones."""
        reach = MAX_DISPARITY * np.sign(self._rig.stereo.baseline) if self._rig.stereo else 0
        return 1 - gs.likeness(rs, reach) + MISMATCH_FLOOR

    def _offset(self, pair: Glimpse) -> np.ndarray | None:
        """Of the RS view as a whole. None if it is not found."""
        offsets, found = pair.rs_offsets
        if found.sum() < LEAST_PATCHES:
            return None
        return np.array([median(axis) for axis in offsets[found].T]) * self._scale

    def _is_no_alignment(self, offset: np.ndarray | None, last: Glimpse) -> bool:
        if offset is None or max(abs(offset)) > MISALIGNED_PX:
            return True
        before = self._offset(last) if last.whole else None
        return before is not None and max(abs(offset - before)) > CHANGE_PX

    def _draw(self) -> bool:
        """No partner is better, as where a swing turns round. Suspicion fades with the wins."""
        self._suspect = self._suspect and self._wins > 0
        self._wins = max(self._wins - 1, 0)
        return self.mispaired

    def _win(self, lag: int, unexcused: bool) -> None:
        if lag != self._winner or not self._wins:
            self._winner, self._wins, self._unexcused = lag, 0, 0
        self._wins, self._unexcused = min(self._wins + 1, WINS_NEEDED), self._unexcused + unexcused
        self._suspect = bool(lag) and (unexcused or self._suspect)
        if self._wins >= WINS_NEEDED and self._unexcused > 1:
            self.lag = lag
