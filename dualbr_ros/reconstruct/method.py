"""What the tracker asks of a method."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.measurement import Measurement


class Estimate(Protocol):
    """A method's answer for one trigger. It never changes, and any thread may draw it."""

    @property
    def explained(self) -> bool:
        """False if the views disagree. Such an estimate is drawn only to warm up."""

    @property
    def findings(self) -> tuple[Finding, ...]: ...

    def render(self, times: Sequence[float]) -> np.ndarray:
        """N×H×W×C uint8 frames, at times in GS exposures since the shutter opened."""

    def velocity(self, size: tuple[int, int]) -> np.ndarray:
        """h×w×2 float32 on a grid of this size: the frames' pixels a second, at mid-exposure."""

    def confidence(self) -> np.ndarray:
        """H×W float32, 0 to 1."""

    def disparity(self) -> np.ndarray:
        """H×W float32 pixels. Asked for on a stereo rig only."""


class Method(Protocol):
    """It keeps nothing from one call to the next, so a measurement can be tried in several ways."""

    description: str  # what it is, for a log

    def estimate(self, measurement: Measurement, last: Estimate | None) -> Estimate:
        """Explain a measurement that has an RS image, and a GS image or a gyro.

        `last` is this method's answer for a trigger shortly before, if there is one to start from.
        """
