"""Where the last frame's landmarks should be now, by the gyro or by the images' velocity fields."""

from collections import deque
from typing import NamedTuple

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Imu
from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.features import Features
from dualbr_ros.perception.slam.map import View

KEPT = 4000  # gyro samples: four seconds at 1 kHz
MAX_GYRO_GAP_S = 0.03
GYRO_STEP_S = 0.01  # over which a rotation's axis is taken to stay
MAX_GYRO_S = 3.0  # between two frames
MAX_VELOCITY_S = 0.2


class Prediction(NamedTuple):
    """Rays that lie close together where a landmark and a feature are the same corner."""

    landmarks: np.ndarray
    features: np.ndarray


class Gyro:
    """An IMU's rates. One thread may add them while another asks how the camera has turned."""

    def __init__(self, imu: Imu) -> None:
        self._camera_from_imu, self._offset_ns = imu.camera_from_imu, imu.time_offset_ns
        self._samples: deque[tuple[int, tuple[float, ...]]] = deque(maxlen=KEPT)

    def add(self, stamp_ns: int, rate: np.ndarray) -> None:
        if rate.shape != (3,) or not np.isfinite(rate).all():
            raise InputError("a gyro sample should be three finite rates")
        if self._samples and stamp_ns < self._samples[-1][0]:
            self._samples.clear()
        self._samples.append((stamp_ns, tuple(rate.tolist())))

    def turn(self, start_ns: int, stop_ns: int) -> np.ndarray | None:
        """The 4×4 `start_from_stop`, if the samples cover that time."""
        start_ns, stop_ns = start_ns - self._offset_ns, stop_ns - self._offset_ns
        span_s, rows = (stop_ns - start_ns) / 1e9, []
        if not 0 < span_s <= MAX_GYRO_S:
            return None
        for stamp_ns, rate in reversed(self._samples.copy()):
            rows.append(((stamp_ns - start_ns) / 1e9, *rate))
            if stamp_ns <= start_ns:
                break
        times_s, *rates = np.reshape(rows[::-1], (-1, 4)).T
        gaps_s = np.diff([0, *np.clip(times_s, 0, span_s), span_s])
        if not np.any(abs(times_s - span_s) < MAX_GYRO_GAP_S) or gaps_s.max() > MAX_GYRO_GAP_S:
            return None
        steps = int(span_s / GYRO_STEP_S) + 1
        fine_s = (np.arange(10 * steps) + 0.5) * span_s / (10 * steps)
        means = np.reshape([np.interp(fine_s, times_s, each) for each in rates], (3, steps, 10))
        start_from_stop = np.eye(4)
        for rate in (self._camera_from_imu @ means.mean(axis=2)).T:
            start_from_stop = start_from_stop @ geometry.rigid(rate * span_s / steps, np.zeros(3))
        return start_from_stop


def by_pose(world_from_camera: np.ndarray, points: np.ndarray, features: Features) -> Prediction:
    return Prediction(geometry.project(world_from_camera, points), features.rays)


def by_velocity(last: View, features: Features, elapsed_s: float) -> Prediction | None:
    """Move both frames' corners to the instant halfway, each at the velocity of its own frame."""
    before, after = last.features.velocities, features.velocities
    if before is None or after is None or not 0 < elapsed_s <= MAX_VELOCITY_S:
        return None
    ahead = last.features.rays + before * elapsed_s / 2
    return Prediction(ahead[last.matched], features.rays - after * elapsed_s / 2)
