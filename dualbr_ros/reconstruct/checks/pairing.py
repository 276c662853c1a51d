"""Whether each RS image is paired with the GS image of its own exposure."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.checks.glimpse import Glimpse, View
from dualbr_ros.reconstruct.findings import Cause, Finding

MAX_LAG = 4  # periods, either way
ALIKE = 0.5  # the least correlation of two views of one exposure
BETTER = 0.6  # a partner is better if it leaves at most this share of the other's mismatch
MISMATCH_FLOOR = 0.03  # what noise and the skew leave in any case
MAX_DISPARITY = 0.12  # image widths
WINS_NEEDED = 3
MISALIGNED_PX = 10.0  # in a glimpse; no two cameras that line up are this far apart
VARIED_PX = 6.0  # nor does their alignment change by this much


class PairingCheck:
    """In a steady pan, a late partner looks like a camera that points aside, and does no more harm.

    So a lag counts only once the offset between the views is too large for that, or has changed.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self.lag = 0  # the periods by which the RS stamps are known to be late
        self._wins: deque[tuple[int, np.ndarray | None]] = deque(maxlen=4 * WINS_NEEDED)

    def look(self, now: Glimpse, earlier: Sequence[Glimpse]) -> bool:
        """Compare a pair with those before it. Returns whether it seems to be mismatched."""
        shift = now.rs_shift
        aside = shift.pixels * (not self._rig.stereo, 1)
        own = self._mismatch(now.gs, now.rs)
        if not (self.lag or aside.any() or own > 1 - ALIKE):
            self._wins.clear()
            return False
        others = {}
        for other in earlier:
            lag = round((now.stamp_ns - other.stamp_ns) / self._rig.period_ns)
            if 0 < lag <= MAX_LAG and other.whole:
                others[lag] = self._mismatch(other.gs, now.rs)
                others[-lag] = self._mismatch(now.gs, other.rs)
        best = min(others, key=others.__getitem__, default=0)
        if best and others[best] < min(BETTER * own, 1 - ALIKE):
            self._win(best, shift.pixels if shift.correlation > ALIKE else None)
            return True
        if own < min(BETTER * others.get(self.lag or best, 1), 1 - ALIKE):
            self._win(0, None)
        return bool(self.lag)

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

    def _win(self, lag: int, offset: np.ndarray | None) -> None:
        """Count a win for a lag. `offset` is between the paired views, if they overlap at all."""
        if self._wins and self._wins[-1][0] != lag:
            self._wins.clear()
        self._wins.append((lag, offset))
        if len(self._wins) < WINS_NEEDED:
            return
        offsets = np.array([each for _, each in self._wins if each is not None]).reshape(-1, 2)
        near = (np.abs(offsets * (not self._rig.stereo, 1)) < MISALIGNED_PX).all(axis=1).sum()
        if not lag or len(self._wins) - near > 1 or np.ptp(offsets, axis=0).max() > VARIED_PX:
            self.lag = lag
