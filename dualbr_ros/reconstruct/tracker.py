"""All that passes from one pair to the next."""

from dataclasses import replace

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.checks import Monitor
from dualbr_ros.reconstruct.gyro.gyro import Gyro
from dualbr_ros.reconstruct.measurement import STEADY_S, Measurement, follows
from dualbr_ros.reconstruct.method import Estimate, Method
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.solution import Solution

SAME_TIMING = 0.2  # of the sweep; the alignment has made up for a larger error in it


class Tracker:
    """Checks each trigger against those before it, and solves it from the last one's solution."""

    def __init__(self, rig: Rig, settings: ReconstructSettings, method: Method) -> None:
        self._rig, self._settings, self._method = rig, settings, method
        self.gyro = Gyro(rig)
        self.reset()

    def reset(self) -> None:
        """Forget all earlier pairs, and all that they showed. The gyro's samples stay."""
        self._last: Solution | None = None
        self.gyro.forget_bias()
        self.monitor = Monitor(self._rig, self.gyro, self._settings)

    def continue_from(self, earlier: "Tracker") -> None:
        """Take over the gyro and the checks from a tracker of the same rig."""
        self.gyro, self.monitor = earlier.gyro, earlier.monitor
        self.monitor.restate(self._rig, self._settings)

    def estimate(
        self,
        gs: np.ndarray | None,
        rs: np.ndarray | None,
        stamp_ns: int,
        gs_exposure: float | None,
        rs_exposure: float | None,
        rs_lag: float,
    ) -> Solution:
        """Takes checked images that nobody changes afterwards, with the RS view unmirrored."""
        measurement, findings, mispaired = self.monitor.check(gs, rs, stamp_ns)
        if gs is None and measurement.gyro is None:
            why = "".join(f": {finding.text}" for finding in findings[-1:])
            raise InputError(f"an RS image alone cannot be straightened without a gyro{why}")
        shape = self._shape(measurement)
        rig = measurement.rig
        of_gs = {"exposure": gs_exposure or rig.gs.exposure}
        of_rs = {"exposure": rs_exposure or rig.rs.exposure}
        of_rs["start_delay"] = rig.rs.start_delay + rs_lag
        views = {"gs": rig.gs.model_copy(update=of_gs), "rs": rig.rs.model_copy(update=of_rs)}
        measurement = replace(measurement, shape=shape, rig=rig.model_copy(update=views))
        if rs is None or mispaired:
            return Solution(measurement, None, shape, findings)
        last = self._start(measurement)
        estimate = self._method.estimate(measurement, last)
        if last and last.explained and not estimate.explained:
            self.monitor.schedule.hurry()
        self._last = Solution(measurement, estimate, shape, findings + estimate.findings)
        return self._last

    def _start(self, measurement: Measurement) -> Estimate | None:
        """The last estimate, if it is recent and its timing has not been corrected since."""
        last = self._last
        if not (last and follows(self._rig, last.stamp_ns, measurement.stamp_ns, STEADY_S)):
            return None
        rows = len(np.asarray(measurement.rs))
        then, now = (each.rig.scan(rows).sweep for each in (last.measurement, measurement))
        return last.estimate if abs(now - then) < SAME_TIMING * abs(then) else None

    def _shape(self, measurement: Measurement) -> tuple[int, ...]:
        """Of a frame: like the GS image, or else like the last one, or like the lens says."""
        if measurement.gs is not None:
            shape = measurement.gs.shape
        elif self._last:
            shape = self._last.shape
        else:
            shape = np.shape(np.asarray(measurement.rs))
            if self._rig.rs.lens and self._rig.gs.lens:
                shape = (*self._rig.gs.lens.resolution[::-1], *shape[2:])
        return (*shape[:2], 3) if self._settings.colour_from_rs else shape
