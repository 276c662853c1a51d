"""What an IMU delivers, of which only the gyro is used."""

from typing import NamedTuple


class GyroSample(NamedTuple):
    """One reading as the IMU gave it: the rig's `imu` keys have not been applied."""

    stamp_ns: int
    rate: tuple[float, float, float]  # rad/s about the IMU's axes
