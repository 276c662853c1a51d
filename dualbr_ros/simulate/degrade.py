"""The paper's ways to spoil the RS view, which a method is not told about."""

from dataclasses import dataclass

import cv2
import numpy as np

from dualbr_ros.imaging.rig import Rig

DARK_GAMMAS = (1.5, 2.5)  # the paper draws a gamma but gives no range; mid-grey becomes 90 to 45


@dataclass(frozen=True)
class Degradation:
    """Faults of the RS camera. The seed fixes the shift and the gamma, as one real rig would."""

    shift_px: float = 0.0  # each axis is off by up to this; the paper uses 4, 6 and 8
    delay_s: float = 0.0  # every row is exposed this much later than the rig says
    peak: float | None = None  # photons at white in low light; the paper uses 300, 500 and 800
    seed: int = 0

    def delayed(self, rig: Rig) -> Rig:
        """The rig with its RS camera running late."""
        rs = rig.rs.model_copy(update={"start_delay": rig.rs.start_delay + self.delay_s})
        return rig.model_copy(update={"rs": rs})

    def __call__(self, rs: np.ndarray, index: int) -> np.ndarray:
        """Shift and darken the uint8 RS image of pair `index`."""
        random = np.random.default_rng(self.seed)
        x, y = random.uniform(-1, 1, 2) * self.shift_px
        if self.shift_px:
            move, size = np.array([[1, 0, x], [0, 1, y]]), rs.shape[1::-1]
            rs = cv2.warpAffine(rs, move, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
        if self.peak:
            expected = (rs / 255) ** random.uniform(*DARK_GAMMAS) * self.peak
            photons = np.random.default_rng([self.seed, index, 2]).poisson(expected)
            rs = (photons * (255 / self.peak)).round().clip(0, 255).astype(np.uint8)
        return rs
