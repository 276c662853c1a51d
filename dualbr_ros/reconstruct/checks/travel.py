"""How far the scene has moved from one trigger's image to the next one's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.gyro.optics import turn_between

LEAST_PATCHES = 6  # fewer than this say nothing of a whole image


@dataclass(frozen=True)
class Travel:
    """Of the N patches of the later glimpse, in its pixels."""

    earlier: Glimpse
    later: Glimpse
    moved: np.ndarray  # N×2; one that was not found has moved as the nearest one that was
    found: np.ndarray  # N bools
    by_gs: bool

    @classmethod
    def between(cls, earlier: Glimpse, later: Glimpse) -> Travel | None:
        """By the GS views if both have one, else by the RS views. None if too little is found."""
        if by_gs := earlier.has_gs and later.has_gs:
            before, now = earlier.gs, later.gs
        elif earlier.has_rs and later.has_rs:
            before, now = earlier.rs, later.rs
        else:
            return None
        centres, shift = later.centres, now.shift_to(before)
        back, found = now.track(before, centres, shift.pixels)
        if found.sum() < LEAST_PATCHES or not shift.unique:
            return None
        gaps = np.square(centres[:, None] - centres[found]).sum(axis=2)
        return cls(earlier, later, -back[found][gaps.argmin(axis=1)], found, by_gs)

    @property
    def interval(self) -> float:
        """In seconds."""
        return (self.later.stamp_ns - self.earlier.stamp_ns) / 1e9

    def turn(self, lens: Lens) -> tuple[np.ndarray, float]:
        """The rotation vector that explains it best, and what that leaves of it, in rad."""
        now, size = self.later.centres[self.found], self.later.size
        return turn_between(lens, (now - self.moved[self.found]) / size, now / size)
