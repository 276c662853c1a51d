"""Whether the gyro agrees with the images: in the turn between two pairs, and in the shake."""

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.reconstruct.checks.evidence import Votes
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.travel import Travel
from dualbr_ros.reconstruct.checks.wobble import Wobble
from dualbr_ros.reconstruct.findings import Cause, Finding
from dualbr_ros.reconstruct.gyro.gyro import Gyro
from dualbr_ros.reconstruct.gyro.turn import Turn
from dualbr_ros.reconstruct.measurement import GyroPrior

LEAST_TURN = 0.02  # rad; a smaller one drowns in the parallax of a robot that drives
AGREES, DISAGREES = 0.45, 0.6  # the difference of the two turns, as a share of the larger
DEGREES = (30, 110)  # times the images' turn, of a gyro that reports degrees
BIAS_FLOOR, BIAS_SHARE = 0.003, 0.05  # σ of a bias: in rad/s, and as a share of the turn's rate
NO_PARALLAX = 0.002  # rad that a turn leaves of a travel; with more, driving would pass for a bias
LEAST_SHAKE_PX = 0.1  # root mean square, in a glimpse; less does no harm if it is wrong
HELPS = 0.5  # the share of the gyro's shake that the images must have, for it to do any good


class ImuCheck:
    """A gyro is used until it disagrees, and named once it has gone on disagreeing."""

    def __init__(self, gyro: Gyro, lens: Lens) -> None:
        self._gyro, self._lens = gyro, lens
        self._turns, self._shakes = Votes(needed=3, limit=6), Votes(needed=3, limit=4)
        self._ratio = 1.0  # of the gyro's turn to the images', when they last disagreed
        self._largest_shake = 0.0  # that has been looked at
        self.tested = False  # whether it has been held against the images at all

    @property
    def believed(self) -> bool:
        return self._turns.total >= 0 and self._shakes.total >= 0

    @property
    def settled(self) -> bool:
        return self._turns.confirmed or self._turns.refuted

    def wants_shake(self, glimpse: Glimpse, prior: GyroPrior, routine: bool) -> bool:
        """Whether to look at this shake: if it could do harm, and more than any before it."""
        shake = float((prior.shake.std(axis=1) * glimpse.size).max())
        if self._turns.refuted or shake < LEAST_SHAKE_PX:
            return False
        if shake > 1.5 * self._largest_shake:
            self._largest_shake = shake
            return True
        in_doubt = self._shakes.total < 0 and not self._shakes.refuted
        return in_doubt or (routine and not self._shakes.confirmed)

    def look_at_turn(self, travel: Travel, turn: Turn) -> bool:
        """Compare, and learn the bias. Returns whether to look again at once."""
        before_ns, after_ns = (
            _open_ns(end, travel.by_gs) for end in (travel.earlier, travel.later)
        )
        if not turn.covers(before_ns[0], after_ns[1]):
            return False
        felt, (seen, misfit) = turn.between(before_ns, after_ns), travel.turn(self._lens)
        self.tested = True
        felt_size, seen_size = float(np.linalg.norm(felt)), float(np.linalg.norm(seen))
        difference = np.linalg.norm(felt - seen) / max(felt_size, seen_size, LEAST_TURN)
        if self.believed and misfit < NO_PARALLAX:
            sigma = BIAS_FLOOR + (BIAS_SHARE * seen_size + misfit) / travel.interval
            self._gyro.learn_bias((felt - seen) / travel.interval, float(sigma))
        if felt_size < LEAST_TURN:  # the scene or the robot may move, with no turn at all
            return False
        if difference < AGREES:
            self._turns.add(1)
        elif difference > DISAGREES and misfit < DISAGREES * max(felt_size, seen_size) / 3:
            self._turns.add(-1)
            self._ratio = float(
                np.linalg.norm(turn.rates.mean(axis=0)) * travel.interval / (seen_size + 1e-9)
            )
            self._gyro.forget_bias()
            return not self._turns.refuted
        return False

    def look_at_shake(self, glimpse: Glimpse, prior: GyroPrior) -> None:
        """See whether the RS rows wobble as the gyro says, which takes an exact clock."""
        if not (wobble := Wobble.of(glimpse, prior)):
            return
        share, error = wobble.share_of(prior)
        if abs(share - HELPS) > 2 * error and error < HELPS:
            self._shakes.add(1 if share > HELPS else -1)
            self.tested = True

    def findings(self) -> list[Finding]:
        if self._turns.refuted and DEGREES[0] < self._ratio < DEGREES[1]:
            text = "its rates look like degrees a second: have the IMU's driver publish rad/s"
        elif self._turns.refuted:
            text = (
                "the IMU turns otherwise than the images do, so imu.rotation or imu.time_offset "
                "is wrong: run dualbr calibrate"
            )
        elif self._shakes.refuted:
            text = (
                "the IMU's shake is out of step with the images', so imu.time_offset is wrong, or "
                "its mount is loose: run dualbr calibrate"
            )
        else:
            return []
        return [Finding(Cause.IMU_CALIBRATION, f"the gyro is not used, as {text}")]


def _open_ns(glimpse: Glimpse, gs: bool) -> tuple[int, int]:
    """From when to when one of the images was taken."""
    rig, phases = glimpse.measurement.rig, [0.0, 1.0]
    if not gs:
        scan = rig.scan(glimpse.rs_height)
        phases = sorted([scan.top, scan.top + scan.sweep])
    start_ns, end_ns = (glimpse.stamp_ns + round(phase * rig.gs.exposure * 1e9) for phase in phases)
    return start_ns, end_ns
