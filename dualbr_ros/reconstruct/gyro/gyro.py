"""A rig's gyro: its samples, its mounting and its bias."""

import numpy as np

from dualbr_ros.imaging.rig import Imu, Rig
from dualbr_ros.reconstruct.findings import Cause, Finding
from dualbr_ros.reconstruct.gyro.buffer import GyroBuffer
from dualbr_ros.reconstruct.gyro.turn import Turn

BIAS_AT_START = 0.1  # σ in rad/s, of a MEMS gyro that nobody has zeroed
BIAS_WALK = 5e-4  # rad/s from one measurement to the next, as it warms up
BIAS_GATE = 3.0  # σ; a measurement further off is of a moving scene
LATE_S = 0.5  # samples that lag by more have stopped, or are on another clock


class Gyro:
    """`samples` may be added from any thread. The rest belongs to the one that solves."""

    def __init__(self, rig: Rig) -> None:
        self.samples = GyroBuffer()
        imu = rig.imu or Imu()
        self._expected, self._has_lens = rig.imu is not None, rig.gs.lens is not None
        self._camera_from_imu, self._offset_ns = imu.camera_from_imu, imu.time_offset_ns
        self.forget_bias()

    def forget_bias(self) -> None:
        self.bias = np.zeros(3)  # rad/s about the GS optical frame's axes
        self._bias_variance = BIAS_AT_START**2

    def learn_bias(self, excess: np.ndarray, sigma: float) -> None:
        """A Kalman update, by the rad/s that a `Turn` had more than the images."""
        self._bias_variance += BIAS_WALK**2
        spread = self._bias_variance + sigma**2
        if excess @ excess < 3 * BIAS_GATE**2 * spread:
            self.bias = self.bias + excess * self._bias_variance / spread
            self._bias_variance *= sigma**2 / spread

    def turn(self, start_ns: int, end_ns: int) -> Turn | None:
        """What the samples around a span say, which need not cover it. None with too few."""
        stamps, rates = self.samples.around(start_ns - self._offset_ns, end_ns - self._offset_ns)
        if len(stamps) < 2:
            return None
        return Turn(stamps + self._offset_ns, rates @ self._camera_from_imu.T - self.bias)

    def trouble(self, turn: Turn | None, start_ns: int, end_ns: int) -> Finding | None:
        """Why a turn cannot serve for this span. None if it can, or if nobody expects one."""
        if not (self._expected or (turn and self._has_lens)):
            return None
        if turn is None:
            return Finding(Cause.IMU_MISSING, _NO_SAMPLES)
        if not self._has_lens:
            return Finding(Cause.IMU_CALIBRATION, _NO_LENS)
        if turn.covers(start_ns, end_ns):
            return None
        behind, ahead = (
            (end_ns - int(turn.stamps_ns[-1])) / 1e9,
            (int(turn.stamps_ns[0]) - start_ns) / 1e9,
        )
        if behind > LATE_S:
            return Finding(Cause.IMU_MISSING, _STOPPED.format(behind))
        if ahead > LATE_S:
            return Finding(Cause.IMU_MISSING, _AHEAD.format(ahead))
        if behind > 0:
            return Finding(Cause.IMU_LATE, _LATE.format(behind * 1e3))
        return Finding(Cause.IMU_MISSING, _GAPS)


_UNUSED = "the gyro is not used, as "
_NO_SAMPLES = _UNUSED + "no IMU sample has come: check imu_topic, or remove imu from the rig file"
_NO_LENS = _UNUSED + "the rig file has no gs.lens: add it with dualbr calibrate or dualbr kalibr"
_STOPPED = _UNUSED + "the IMU's last sample is {:.1f} s old: check its driver, and imu.time_offset"
_AHEAD = _UNUSED + "the IMU's stamps are {:.1f} s ahead of the images': set imu.time_offset"
_LATE = (
    _UNUSED + "the IMU is late: its samples end {:.0f} ms before the shutters close: shorten its "
    "driver's batches, or check imu.time_offset"
)
_GAPS = (
    _UNUSED + "the IMU's samples leave gaps: run it at 200 Hz or more, and see that none are lost"
)
