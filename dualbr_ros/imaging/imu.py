"""What an IMU delivers. The rig's `imu` keys have not been applied to it."""

from typing import NamedTuple


class GyroSample(NamedTuple):
    stamp_ns: int
    rate: tuple[float, float, float]  # rad/s about the IMU's axes


class AccelSample(NamedTuple):
    stamp_ns: int
    force: tuple[float, float, float]  # m/s² or g along the IMU's axes; it points up at rest


ImuSample = GyroSample | AccelSample
