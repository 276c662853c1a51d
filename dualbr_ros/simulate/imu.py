"""An IMU that is fixed to the GS camera, with the bias and the noise of a consumer MEMS part."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualbr_ros.imaging.imu import AccelSample, GyroSample
from dualbr_ros.imaging.inertial import GRAVITY
from dualbr_ros.imaging.rig import Imu, Rig
from dualbr_ros.simulate.motion import Trajectories
from dualbr_ros.simulate.scenarios import Scenario

STEP_S = 1e-5  # over which the poses are differenced; far below a cycle of any vibration
FORCE_STEP_S = 1e-4  # the same for a second difference, which rounding would swamp
ACCEL_NOISE, ACCEL_BIAS = 0.05, 0.08  # σ in m/s², of one sample and of each axis's bias
MARGIN_SAMPLES = 2  # after the last shutter closes, so that no reader has to extrapolate
STREAM = 3  # of random numbers; the images use the lower ones


def read_imu(
    motion: Trajectories, rig: Rig, scenario: Scenario, span_s: tuple[float, float], seed: int
) -> tuple[tuple[GyroSample, ...], tuple[AccelSample, ...]]:
    """Return the samples that cover a span of time. Spans that adjoin give samples that do."""
    first, end = (int(np.floor(time * scenario.gyro_hz)) + MARGIN_SAMPLES + 1 for time in span_s)
    times, imu = np.arange(first, end) / scenario.gyro_hz, rig.imu or Imu()
    stamps_ns = [round(time * 1e9) - imu.time_offset_ns for time in times.tolist()]

    def measured(in_camera: np.ndarray, stream: int, bias: float, noise: float) -> Iterator[Any]:
        offset = np.random.default_rng([seed, 0, STREAM, stream]).normal(0, bias, 3)
        random = np.random.default_rng([seed, first % 2**63, STREAM, stream + 1])
        return map(tuple, random.normal(in_camera @ imu.camera_from_imu + offset, noise).tolist())

    before, after = (motion.world_from_camera(times + step) for step in (-STEP_S / 2, STEP_S / 2))
    turns = before[:, :3, :3].swapaxes(1, 2) @ after[:, :3, :3]
    turning = (turns - turns.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / (2 * STEP_S)
    rates = measured(turning, 0, scenario.gyro_bias, scenario.gyro_noise)

    poses = [motion.world_from_camera(times + step * FORCE_STEP_S) for step in (-1, 0, 1)]
    bend = (poses[0] - 2 * poses[1] + poses[2])[:, :3] @ [*imu.translation, 1] / FORCE_STEP_S**2
    felt = np.einsum("nij,ni->nj", poses[1][:, :3, :3], bend + np.array([0, 0, GRAVITY]))
    forces = measured(felt, 2, ACCEL_BIAS, ACCEL_NOISE)
    return tuple(map(GyroSample, stamps_ns, rates)), tuple(map(AccelSample, stamps_ns, forces))
