"""The RS camera's readout time, which stays the same, from many looks at the images."""

from collections import deque
from collections.abc import Iterable

from dualbr_ros.reconstruct.checks.evidence import Deviation

KNOWN_TO = 0.08  # σ of a line delay from a data sheet or a calibration
# Outside this range it is corrected. A patch that holds a moving thing and a still one understates
# the sweep, so it takes more to call a readout shorter than longer.
PLAUSIBLE = (-0.52, 0.33)
RIGHT = 0.2  # within this, a correction is dropped again
EXPOSURE_HOLDS = 0.15  # with the exposure this close to the stated one, the sweep alone is best
LOOKS_KEPT, LOOKS_TO_NAME, LOOKS_TO_SETTLE = 15, 2, 6


class Readout:
    """Each look gives the sweep and the exposure, whose product is the readout."""

    def __init__(self) -> None:
        self.correction = 0.0  # a deviation
        self._looks: deque[tuple[Deviation, Deviation]] = deque(maxlen=LOOKS_KEPT)
        self._corrected_for = 0  # looks

    @property
    def wrong(self) -> bool:
        return self._corrected_for >= LOOKS_TO_NAME

    @property
    def in_doubt(self) -> bool:
        return 0 < self._corrected_for < LOOKS_TO_SETTLE

    @property
    def best(self) -> Deviation:
        """With what the looks add to the stated or the corrected value."""
        held = Deviation(self.correction, KNOWN_TO)
        if self._looks and not ((seen := self._seen()) - held).beyond(0):
            return Deviation.mean(held, seen)
        return held

    def learn(self, sweep: Deviation, exposure: Deviation) -> None:
        self._looks.append((sweep, exposure))
        sweeps, exposures = map(self._typical, zip(*self._looks, strict=True))
        seen = self._seen()
        # The sweep has to be off the same way, so that a misleading travel alone is never enough.
        low, high = (-RIGHT, RIGHT) if self.correction else PLAUSIBLE
        both = sweeps.value, seen.value
        if (max(both) < low or min(both) > high) and seen.beyond(0) and sweeps.beyond(0):
            self.correction = seen.value if exposures.beyond(EXPOSURE_HOLDS) else sweeps.value
            self._corrected_for += 1
        else:
            self.correction, self._corrected_for = 0.0, 0

    def _seen(self) -> Deviation:
        return self._typical(sweep + exposure for sweep, exposure in self._looks)

    def _typical(self, readings: Iterable[Deviation]) -> Deviation:
        """No better than the best sweep, since a shear between the views biases all alike."""
        seen = Deviation.typical(readings)
        return Deviation(seen.value, max(seen.sigma, min(each.sigma for each, _ in self._looks)))
