"""The IMU as a term of bundle adjustment: GTSAM's preintegrated factor (Forster and others, 2017).

The map keeps its own unit and axes. Its scale and the direction of gravity are unknowns beside the
biases, so there is no phase in which the IMU is initialised: at first they are merely uncertain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import gtsam
import numpy as np

from dualbr_ros.imaging.inertial import GRAVITY, ImuBuffer
from dualbr_ros.perception.slam import geometry

# Of a consumer MEMS part on a robot that vibrates.
GYRO_NOISE = 5e-4  # rad/s/√Hz
ACCEL_NOISE = 1e-2  # m/s²/√Hz
GYRO_SKEW = 0.005  # of the rate about one axis, that shows about another
INTEGRATION_NOISE = 1e-4  # m/s/√Hz
MAX_SPAN_S = 3.0

# The calibration: the unknowns that all states share.
# Its metres are the accelerometer's, whose gain shows in the size of gravity.
SCALE = 0  # metres a unit of the map
DOWN = slice(1, 4)  # gravity in m/s², along the map's axes
BIAS, ACCEL_BIAS, GYRO_BIAS = slice(4, 10), slice(4, 7), slice(7, 10)
DELAY = 10  # seconds by which the IMU's stamps are still later than the images'
MOUNT = slice(11, 14)  # the rotation vector by which its mounting is off
GYRO_GAIN = slice(14, 17)  # the share by which each rate is too large
SHARED = 17
# A state's own: the six of its pose, and then its velocity in m/s along the map's axes.
OWN = 9


class NavState(NamedTuple):
    """The camera at one instant."""

    world_from_camera: np.ndarray
    velocity: np.ndarray  # of the IMU


@dataclass(frozen=True)
class Preintegration:
    """What the IMU measured from one image to a later one."""

    measured: gtsam.PreintegratedImuMeasurements
    delay_s: float  # that was assumed
    rates: np.ndarray  # 2×3 rad/s, at both ends
    mean_rate: np.ndarray
    lever_m: np.ndarray  # where the IMU lies in the optical frame

    @classmethod
    def of(
        cls, imu: ImuBuffer, start_ns: int, end_ns: int, shared: np.ndarray
    ) -> "Preintegration | None":
        """Preintegrate a span, if both sensors cover it."""
        span_s, delay_s = (end_ns - start_ns) / 1e9, float(shared[DELAY])
        span = start_ns + round(delay_s * 1e9), end_ns + round(delay_s * 1e9)
        if not (0 < span_s <= MAX_SPAN_S and (accel := imu.forces(*span))):
            return None
        if not (gyro := imu.rates(*span)) or gyro.fault(*span) or accel.fault(*span):
            return None
        steps = int(np.ceil(span_s * 1e9 / min(gyro.step_ns, accel.step_ns)))
        step_s = span_s / steps
        middles_s = (np.arange(steps) + 0.5) * step_s
        rates, forces = gyro.at(span[0], middles_s), accel.at(span[0], middles_s)
        forces += np.cross(rates, forces) * step_s / 2  # GTSAM turns each by the step's start

        noise = gtsam.PreintegrationParams(np.zeros(3))  # gravity is an unknown of ours
        skew_noise = GYRO_SKEW**2 * np.mean(rates**2) * span_s
        noise.setGyroscopeCovariance((GYRO_NOISE**2 + skew_noise) * np.eye(3))
        noise.setAccelerometerCovariance(ACCEL_NOISE**2 * np.eye(3))
        noise.setIntegrationCovariance(INTEGRATION_NOISE**2 * np.eye(3))
        mean_rate = rates.mean(axis=0)
        measured = gtsam.PreintegratedImuMeasurements(noise, _bias(shared, mean_rate))
        for force, rate in zip(forces, rates, strict=True):
            measured.integrateMeasurement(force, rate, step_s)
        at_ends = gyro.at(span[0], np.array([0, span_s])) - shared[GYRO_BIAS]
        return cls(measured, delay_s, at_ends, mean_rate, np.array(imu.mounting.translation))

    @property
    def span_s(self) -> float:
        return float(self.measured.deltaTij())

    @property
    def turn(self) -> np.ndarray:
        """The 3×3 `start_from_end`."""
        return np.asarray(self.measured.deltaRij().matrix())

    def predict(self, start: NavState, shared: np.ndarray) -> NavState:
        """The camera at the end, by dead reckoning."""
        mount, before = geometry.rotation(shared[MOUNT]), start.world_from_camera[:3, :3]
        axes, fall = before @ mount, shared[DOWN] * self.span_s
        pose = np.eye(4)
        pose[:3, :3] = axes @ self.turn @ mount.T
        shift_m = axes @ self.measured.deltaPij() + (start.velocity + fall / 2) * self.span_s
        shift_m += (before - pose[:3, :3]) @ self.lever_m
        pose[:3, 3] = start.world_from_camera[:3, 3] + shift_m / shared[SCALE]
        return NavState(pose, start.velocity + fall + axes @ self.measured.deltaVij())

    def linearise(
        self, start: NavState, end: NavState, shared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Nine errors in σ, and their Jacobian by the unknowns of the start, the end, and both.

        GTSAM is given the IMU's two states in a frame that falls freely.
        """
        scale, fall = shared[SCALE], shared[DOWN] * self.span_s
        early_s = self.delay_s - shared[DELAY]
        travel = end.world_from_camera[:3, 3] - start.world_from_camera[:3, 3]
        cameras = [each.world_from_camera[:3, :3] for each in (start, end)]
        mounts = [geometry.rotation(shared[MOUNT] + early_s * rate) for rate in self.rates]
        places = np.zeros(3), scale * travel - fall * self.span_s / 2
        values = gtsam.Values()
        for k, motion in enumerate((start, end)):
            place = places[k] + cameras[k] @ self.lever_m + early_s * motion.velocity
            values.insert(2 * k, gtsam.Pose3(gtsam.Rot3(cameras[k] @ mounts[k]), place))
            values.insert(2 * k + 1, motion.velocity - k * fall)
        values.insert(4, _bias(shared, self.mean_rate))
        factor = gtsam.ImuFactor(0, 1, 2, 3, 4, self.measured)
        theirs, wanted = factor.linearize(values).jacobian()

        jacobian = np.zeros((9, 2 * OWN + SHARED))
        by_shared, lever = jacobian[:, 2 * OWN :], np.cross(np.eye(3), self.lever_m)
        for k, motion in enumerate((start, end)):
            by_turn, by_shift, by_velocity = (theirs[:, OWN * k + i :][:, :3] for i in (0, 3, 6))
            by_shift = by_shift @ mounts[k].T
            by_place = by_shift @ cameras[k].T
            own = jacobian[:, OWN * k :]
            own[:, :3] = scale * by_shift
            own[:, 3:6] = by_turn @ mounts[k].T - by_shift @ lever
            own[:, 6:9] = by_velocity + early_s * by_place
            by_shared[:, DELAY] -= by_turn @ self.rates[k] + by_place @ motion.velocity
            by_shared[:, MOUNT] += by_turn
        by_shared[:, SCALE] = by_place @ travel
        by_shared[:, DOWN] = -(by_place * self.span_s / 2 + by_velocity) * self.span_s
        by_shared[:, BIAS] = theirs[:, 2 * OWN :]
        by_shared[:, GYRO_GAIN] = by_shared[:, GYRO_BIAS] * self.mean_rate
        return -wanted, jacobian


def metres_per_unit(shared: np.ndarray) -> tuple[float, np.ndarray]:
    """The true scale, and the gradient of its logarithm by the calibration."""
    down, gradient = shared[DOWN], np.zeros(SHARED)
    gradient[SCALE], gradient[DOWN] = 1 / shared[SCALE], -down / (down @ down)
    return float(shared[SCALE] * GRAVITY / np.linalg.norm(down)), gradient


def _bias(shared: np.ndarray, mean_rate: np.ndarray) -> gtsam.imuBias.ConstantBias:
    """Both biases, with the gyro's error of gain, which acts as one over a short span."""
    gyro_bias = shared[GYRO_BIAS] + shared[GYRO_GAIN] * mean_rate
    return gtsam.imuBias.ConstantBias(shared[ACCEL_BIAS], gyro_bias)
