"""What a few hundred pixels of each view say, which is cheap enough for every pair."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from dualbr_ros.reconstruct.findings import Cause, Finding

SAMPLES = 24  # along each side of an image
NOISE = 2.0  # levels


@dataclass(frozen=True)
class Cues:
    samples: tuple[np.ndarray, ...]  # of the GS view and the RS view
    changes: tuple[float, ...]  # of each since the pair before, in mean levels

    @classmethod
    def of(cls, gs: np.ndarray, rs: np.ndarray, before: Cues | None) -> Cues:
        samples = _samples(gs), _samples(rs)
        pairs = zip(samples, before.samples if before else samples, strict=True)
        return cls(samples, tuple(cv2.norm(*each, cv2.NORM_L1) / SAMPLES**2 for each in pairs))

    @property
    def light(self) -> float:
        """The GS view's level over the RS view's."""
        gs, rs = (cv2.mean(each)[0] + NOISE for each in self.samples)
        return gs / rs

    def frozen(self) -> Finding | None:
        """Names a camera whose view of a scene repeats exactly, while the other's changes."""
        still = int(np.argmin(self.changes))
        if self.changes[still] or max(self.changes) < 2 * NOISE:
            return None
        if np.ptp(np.percentile(self.samples[still], (10, 90))) < 8 * NOISE:
            return None  # a covered or a blinded one repeats itself too
        name = ("GS", "RS")[still]
        text = (
            f"the {name} camera repeats its last image: restart its driver, and check its trigger"
        )
        return Finding(Cause.FROZEN, text)


def _samples(image: np.ndarray) -> np.ndarray:
    some = cv2.resize(image, (SAMPLES, SAMPLES), interpolation=cv2.INTER_NEAREST_EXACT)
    return some if some.ndim == 2 else some[..., 1].copy()
