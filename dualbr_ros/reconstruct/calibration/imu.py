"""The IMU's rotation and time offset, from the turns that the gyro feels and the GS camera sees."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Imu, Rig
from dualbr_ros.reconstruct.calibration.mount import Mount, best_mount
from dualbr_ros.reconstruct.calibration.turns import SeenTurn, seen_turn
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.wobble import Wobble
from dualbr_ros.reconstruct.gyro.buffer import GyroBuffer
from dualbr_ros.reconstruct.gyro.prior import prior_of
from dualbr_ros.reconstruct.gyro.turn import Turn
from dualbr_ros.reconstruct.measurement import Measurement, follows

MAX_TURNS, LEAST_TURNS = 150, 8
LEAST_TURN = 0.01  # rad
REACH_S = 0.15  # of the search, on each side of the guessed time offset
ROUGH_STEP_S, FINE_REACH_S, FINE_STEP_S = 3e-3, 8e-3, 2e-4
WOBBLE_WEIGHT = 0.5  # since neighbouring patches err alike
MAX_UNEXPLAINED = 0.3  # of the turns' variation


@dataclass(frozen=True)
class ImuFit:
    imu: Imu
    rotation_error: float  # rad: the standard error about the worst axis
    time_error: float  # seconds


class ImuFootage:
    """Gathers what the fit needs while the pairs go by, and keeps no images."""

    def __init__(self, rig: Rig, lens: Lens | None) -> None:
        self._rig, self._lens, self._samples = rig, lens, GyroBuffer()
        self._guess_ns = (rig.imu or Imu()).time_offset_ns
        self.has_samples = False
        self._last: Glimpse | None = None
        self._waiting: list[SeenTurn] = []
        self._turns: list[tuple[SeenTurn, Turn]] = []

    def add(self, gs: np.ndarray, stamp_ns: int, gyro: Iterable[GyroSample]) -> None:
        if len(self._turns) >= MAX_TURNS:
            return
        for sample in gyro:
            self._samples.add(*sample)
            self.has_samples = True
        if not (self.has_samples and self._lens):
            return
        last, self._last = self._last, Glimpse(Measurement(gs.copy(), None, stamp_ns, self._rig))
        if last and last.shape == self._last.shape and follows(self._rig, last.stamp_ns, stamp_ns):
            seen = seen_turn(self._lens, last, self._last)
            if seen and np.linalg.norm(seen.rotation) > LEAST_TURN:
                self._waiting.append(seen)
        while self._waiting and abs(stamp_ns - self._waiting[0].end_ns) > 2e9 * REACH_S:
            self._take(self._waiting.pop(0))

    def fit(self, pairs: Iterable[Measurement]) -> ImuFit:
        """Search for the time offset, with the best rotation and bias at each one.

        In an even swing, a delay looks much like a twist about the lens. The shake in the RS images
        of some `pairs`, whose rig is calibrated, tells the two apart.
        """
        if not self.has_samples:
            raise InputError("the footage has no gyro samples: record its topic too")
        if not (lens := self._lens):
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
        for pair in pairs:
            costs += WOBBLE_WEIGHT * self._wobble_costs(pair, lens, rough, tried)
        best, shares = tried[costs.argmin()], np.exp(costs.min() - costs)
        shares /= shares.sum()
        delays = np.array([each.offset - best.offset for each in tried])
        twists = np.array([np.square(each.rotation - best.rotation).sum() / 2 for each in tried])
        imu = Imu(
            rotation=(best.rotation.round(5) + 0.0).tolist(),
            time_offset=round(self._guess_ns / 1e9 + best.offset, 5) + 0.0,
        )
        rotation_error = float(np.sqrt(best.rotation_variance + shares @ twists))
        time_error = float(np.sqrt(shares @ delays**2 + FINE_STEP_S**2))
        return ImuFit(imu, rotation_error, time_error)

    def _tried(self, middle: float, reach: float, step: float) -> list[Mount]:
        offsets = middle + np.arange(-reach, reach + step / 2, step)
        return [best_mount(self._turns, self._rig.gs.exposure, each) for each in offsets.tolist()]

    def _wobble_costs(
        self, pair: Measurement, lens: Lens, rough: Mount, tried: list[Mount]
    ) -> np.ndarray:
        felt = next((felt for seen, felt in self._turns if seen.end_ns == pair.stamp_ns), None)
        if felt and (wobble := Wobble.of(Glimpse(pair), prior_of(rough.apply(felt), lens, pair))):
            priors = (prior_of(each.apply(felt), lens, pair) for each in tried)
            return np.array([wobble.cost_of(prior) for prior in priors])
        return np.zeros(len(tried))

    def _take(self, seen: SeenTurn) -> None:
        """Keep the samples around a turn, in the IMU's axes and on the guessed clock."""
        margin_ns = round((REACH_S + self._rig.gs.exposure) * 1e9)
        start_ns, end_ns = seen.start_ns - self._guess_ns, seen.end_ns - self._guess_ns
        stamps, rates = self._samples.around(start_ns - margin_ns, end_ns + margin_ns)
        if len(stamps) > 1:
            felt = Turn(stamps + self._guess_ns, rates)
            if felt.covers(seen.start_ns, seen.end_ns):
                self._turns.append((seen, felt))
