"""A gyro that is fixed to the GS camera, with the bias and the noise of a consumer MEMS part."""

import numpy as np

from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.rig import Imu, Rig
from dualbr_ros.simulate.motion import Motion
from dualbr_ros.simulate.scenarios import Scenario

STEP_S = 1e-5  # over which the poses are differenced; far below a cycle of any vibration
MARGIN_SAMPLES = 2  # after the last shutter closes, so that no reader has to extrapolate
STREAM = 3  # of random numbers; the images use the lower ones


def read_gyro(
    motion: Motion, rig: Rig, scenario: Scenario, span_s: tuple[float, float], seed: int
) -> tuple[GyroSample, ...]:
    """The samples that cover a span of time. Spans that adjoin give samples that adjoin."""
    first, end = (int(np.floor(time * scenario.gyro_hz)) + MARGIN_SAMPLES + 1 for time in span_s)
    times = np.arange(first, end) / scenario.gyro_hz
    before, after = (motion.world_from_camera(times + step) for step in (-STEP_S / 2, STEP_S / 2))
    turns = before[:, :3, :3].swapaxes(1, 2) @ after[:, :3, :3]
    in_camera = (turns - turns.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / (2 * STEP_S)
    imu = rig.imu or Imu()
    bias = np.random.default_rng([seed, 0, STREAM]).normal(0, scenario.gyro_bias, 3)
    random = np.random.default_rng([seed, first % 2**63, STREAM, 1])
    rates = in_camera @ imu.camera_from_imu + bias
    rates += random.normal(0, scenario.gyro_noise, rates.shape)
    return tuple(
        GyroSample(round(time * 1e9) - imu.time_offset_ns, tuple(rate))
        for time, rate in zip(times.tolist(), rates.tolist(), strict=True)
    )
