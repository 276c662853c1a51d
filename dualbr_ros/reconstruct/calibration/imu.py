"""The IMU's rotation and time offset, from the turns that the gyro feels and the GS camera sees."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.inertial import ImuBuffer, Signal
from dualbr_ros.imaging.rig import Imu, LensModel, Rig
from dualbr_ros.reconstruct.calibration.cameras import Calibration
from dualbr_ros.reconstruct.calibration.mount import (
    MountFit,
    SeenRotation,
    best_mount,
    seen_rotation,
)
from dualbr_ros.reconstruct.devices import as_tensor
from dualbr_ros.reconstruct.kernels import cpu
from dualbr_ros.reconstruct.measurement import Measurement, follows
from dualbr_ros.reconstruct.physics.estimate import PhysicsEstimate
from dualbr_ros.reconstruct.physics.estimator import turned
from dualbr_ros.reconstruct.physics.level import fitted
from dualbr_ros.reconstruct.physics.presets import FINE_FLOW
from dualbr_ros.reconstruct.physics.search import cost
from dualbr_ros.reconstruct.state.evidence import INDEPENDENT, LOOK_SIDE
from dualbr_ros.reconstruct.state.filter import SIGMAS

MAX_TURNS, LEAST_TURNS = 100, 8
SHAKEN_PAIRS = 12
LEAST_TURN = 0.01  # rad
REACH_S = 0.15  # of the search, on each side of the guessed time offset
ROUGH_STEP_S, FINE_REACH_S, FINE_STEP_S = 3e-3, 8e-3, 2e-4
MOUNTING = np.radians(2)  # by which a turn that is seen errs, besides its standard error
DOUBTFUL_ROTATION, DOUBTFUL_TIME = np.radians(3), 1e-3  # the latter is 45° of a shake at 120 Hz
MAX_UNEXPLAINED = 0.3  # of the turns' variation


class ImuFootage:
    """Gathers what the fit needs while the pairs go by, and keeps no images."""

    def __init__(self, rig: Rig, lens: LensModel | None) -> None:
        self._rig, self._lens, self._guess = rig, lens, rig.imu or Imu()
        self._samples = ImuBuffer(Imu(time_offset=self._guess.time_offset))  # in its own axes
        self.has_samples = False
        self._last: tuple[torch.Tensor, tuple[int, int]] | None = None
        self._waiting: list[SeenRotation] = []
        self._turns: list[tuple[SeenRotation, Signal]] = []

    @torch.inference_mode()
    def add(self, pair: Measurement, gyro: Iterable[GyroSample]) -> None:
        if len(self._turns) >= MAX_TURNS:
            return
        for sample in gyro:
            self._samples.add_gyro(*sample)
            self.has_samples = True
        if not (self.has_samples and self._lens):
            return
        gs, stamp_ns = as_tensor(np.asarray(pair.gs)), pair.stamp_ns
        light = cpu.shrink(gs, fitted((len(gs), gs.shape[1]), FINE_FLOW.side)).mean(0, True)
        last, self._last = self._last, (light, (stamp_ns, 2 * pair.middle_ns - stamp_ns))
        if last and last[0].shape == light.shape and follows(self._rig, last[1][0], stamp_ns):
            exposures_ns = np.array([last[1], self._last[1]])
            seen = seen_rotation(self._lens.as_lens(), last[0], light, exposures_ns)
            if seen and np.linalg.norm(seen.rotation) > LEAST_TURN:
                self._waiting.append(seen)
        while self._waiting and abs(stamp_ns - self._waiting[0].exposures_ns[1, 1]) > 2e9 * REACH_S:
            self._take(self._waiting.pop(0))

    @torch.inference_mode()
    def fit(self, found: Calibration) -> None:
        """Add the IMU to a calibration, by the best rotation and bias at each time offset.

        In an even swing, a delay looks much like a twist about the lens. The shake in the RS images
        of some solved pairs tells the two apart. What was guessed stays, unless it is refuted.
        """
        if not self.has_samples:
            raise InputError("the footage has no gyro samples: record its topic too")
        if not self._lens:
            raise InputError(
                "the GS lens is not known: give --camera-info, or gs.lens in the guess"
            )
        while self._waiting:
            self._take(self._waiting.pop(0))
        if len(self._turns) < LEAST_TURNS:
            raise InputError(
                f"the gyro covers {len(self._turns)} clear turns, and {LEAST_TURNS} are needed: "
                f"swing the rig for longer, and give imu.time_offset to within {REACH_S:g} s"
            )
        rough = min(self._tried(0, REACH_S, ROUGH_STEP_S), key=lambda each: each.cost)
        if rough.unexplained > MAX_UNEXPLAINED:
            raise InputError(
                "no rotation makes the gyro's turns match the images': check that it is fixed to "
                f"the cameras, reports rad/s about right-handed axes, and is within {REACH_S:g} s "
                "of imu.time_offset"
            )
        tried = self._tried(rough.offset, FINE_REACH_S, FINE_STEP_S)
        costs = np.array([each.cost for each in tried])
        for pair, estimate in found.solved[:: max(len(found.solved) // SHAKEN_PAIRS, 1)]:
            costs += self._shake_costs(pair, estimate, tried)
        best, shares = tried[costs.argmin()], np.exp(costs.min() - costs)
        shares /= shares.sum()
        delays = np.array([each.offset - best.offset for each in tried])
        twists = np.array([np.square(each.rotation - best.rotation).sum() / 2 for each in tried])
        rotation_error = float(np.sqrt(best.rotation_variance + shares @ twists))
        time_error = float(np.sqrt(shares @ delays**2 + FINE_STEP_S**2))
        guess, keys = self._guess, dict[str, Any]()
        miss = Rotation.from_matrix(best.rotation @ guess.camera_from_imu.T).magnitude()
        if not guess.rotation or miss > SIGMAS * rotation_error + MOUNTING:
            keys["rotation"] = (best.rotation.round(5) + 0.0).tolist()
        offset = best.offset if abs(best.offset) > 2 * time_error else 0.0
        keys["time_offset"] = round(guess.time_offset + offset, 5) + 0.0
        imu, lens = guess.model_dump(exclude_unset=True) | keys, self._lens.model_dump()
        found.rig = found.rig.changed(gs={"lens": lens}, imu=imu)
        found.errors |= {"imu.rotation": rotation_error, "imu.time_offset": time_error}
        if rotation_error > DOUBTFUL_ROTATION or time_error > DOUBTFUL_TIME:
            found.warnings.append(
                "the IMU's fit is rough: turn about each axis in turn, for longer"
            )

    def _tried(self, middle: float, reach: float, step: float) -> list[MountFit]:
        offsets = middle + np.arange(-reach, reach + step / 2, step)
        return [best_mount(self._turns, each) for each in offsets.tolist()]

    def _shake_costs(
        self, pair: Measurement, estimate: PhysicsEstimate, tried: list[MountFit]
    ) -> np.ndarray:
        """The negative log-likelihood of the shake that each mount gives a pair."""
        spans = ((seen.exposures_ns[1], felt) for seen, felt in self._turns)
        felt = next((it for (start, end), it in spans if start <= pair.middle_ns <= end), None)
        if felt is None:
            return np.zeros(len(tried))
        level = estimate.problem.level(estimate.fit.photometry, LOOK_SIDE)
        motion = replace(estimate.motion, shake=torch.zeros_like(estimate.motion.shake))
        shakes = (turned(motion, replace(pair, rates=x.apply(felt))).gyro_shake for x in tried)
        costs = [float(cost(level, replace(motion, gyro_shake=shake))) for shake in shakes]
        return INDEPENDENT * np.log(costs)

    def _take(self, seen: SeenRotation) -> None:
        """Keep the samples around a turn, in the IMU's axes and on the guessed clock."""
        (start_ns, _), (_, end_ns) = seen.exposures_ns.tolist()
        margin_ns = round((REACH_S + self._rig.frame_period) * 1e9)
        felt = self._samples.rates(start_ns - margin_ns, end_ns + margin_ns)
        if felt and not felt.fault(start_ns, end_ns):
            self._turns.append((seen, felt))
