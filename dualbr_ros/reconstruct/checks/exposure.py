"""The GS exposure, which may change at every trigger."""

from collections import deque

from dualbr_ros.reconstruct.checks.evidence import Deviation

CHANGED, BACK = 0.15, 0.07  # beyond the first it is followed, until it is within the second
CHANGED_BY_TRAVEL = 0.3  # twice running, where the sweep says nothing; a travel can mislead
AT_START = 0.5  # σ
DRIFT_AS_STATED, DRIFT_CHANGED = 0.03, 0.07  # σ from one look to the next
SHARED = 0.6  # of a reading's error is the same in the next, and does not average out
STEADY_LOOKS, STEADY = 8, 0.1  # one that has stayed this close for so long is looked at less often


class Exposure:
    """A Kalman filter, which starts afresh at a jump."""

    def __init__(self) -> None:
        self.seen = Deviation(0, AT_START)
        self.changed = False
        self._recent: deque[float] = deque([0.0], maxlen=STEADY_LOOKS)

    @property
    def correction(self) -> float:
        """A deviation, and exactly 0 until the images clearly show another."""
        return self.seen.value if self.changed else 0.0

    @property
    def on_the_move(self) -> bool:
        return self.changed and max(self._recent) - min(self._recent) > STEADY

    def learn(self, by_sweep: Deviation, by_travel: Deviation) -> None:
        """Take two readings of it. If they disagree, something else is wrong."""
        if (by_sweep - by_travel).beyond(0):
            return
        reading = Deviation.mean(by_sweep, by_travel)
        before = self.seen + Deviation(0, DRIFT_CHANGED if self.changed else DRIFT_AS_STATED)
        if not (reading - before).beyond(0):
            mean = Deviation.mean(before, reading)
            self.seen = Deviation(mean.value, max(mean.sigma, SHARED * reading.sigma))
        elif (by_sweep - before).beyond(0):
            self.seen = reading
        else:  # a jump that only the travel shows: the next look decides
            self.seen = Deviation(before.value, abs(reading.value - before.value))
        if self.changed:
            self.changed = abs(self.seen.value) > BACK
        elif self.seen.beyond(CHANGED):
            twice_far = min(abs(self.seen.value), abs(self._recent[-1])) > CHANGED_BY_TRAVEL
            self.changed = twice_far or abs(by_sweep.value) > max(CHANGED, 2 * by_sweep.sigma)
        self._recent.append(self.seen.value)
