"""All that passes from one pair to the next."""

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.method import Method
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.solution import Solution

MAX_GAP_PERIODS = 1.5  # beyond this, a pair is missing between two stamps
STEADY_S = 0.5  # for this long a rig keeps its alignment, so dropped pairs need not cost it


class Tracker:
    """Solves each trigger from the last one's solution."""

    def __init__(self, rig: Rig, settings: ReconstructSettings, method: Method) -> None:
        self._rig, self._settings, self._method = rig, settings, method
        self.reset()

    def reset(self) -> None:
        """Forget all earlier pairs."""
        self._last: Solution | None = None

    def estimate(self, gs: np.ndarray | None, rs: np.ndarray | None, stamp_ns: int) -> Solution:
        """Takes checked images that nobody changes afterwards, with the RS view unmirrored."""
        if gs is None:
            raise InputError("an RS image alone cannot be straightened without a gyro")
        last = self._last
        if last and not follows(self._rig, last.stamp_ns, stamp_ns, or_within_s=STEADY_S):
            last = None
        measurement = Measurement(gs, rs, stamp_ns, self._rig)
        shape = (*gs.shape[:2], 3) if self._settings.colour_from_rs else gs.shape
        if rs is None:
            return Solution(measurement, None, shape)
        estimate = self._method.estimate(measurement, last.estimate if last else None)
        self._last = Solution(measurement, estimate, shape, estimate.findings)
        return self._last


def follows(rig: Rig, last_ns: int | None, stamp_ns: int, or_within_s: float = 0) -> bool:
    """Whether a pair is the very next after the last one, or else comes this soon after it."""
    limit_s = max(MAX_GAP_PERIODS * rig.frame_period, or_within_s)
    return last_ns is not None and 0 < stamp_ns - last_ns <= limit_s * 1e9
