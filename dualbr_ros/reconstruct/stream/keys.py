"""The two frames that a gap is interpolated from."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from dualbr_ros.reconstruct.optical_flow.fields import margin, rescaled, small_grey
from dualbr_ros.reconstruct.solution import Solution

FIELD_WINDOW = 2.0  # σ in cells; the solved velocity is rough where there is little texture
UNSEEN = 0.1  # the worth of a cell that the RS view missed, and the renderer filled in


@dataclass(frozen=True)
class KeyFrame:
    """The arrays besides `image` are on the optical flow's grid."""

    image: np.ndarray
    time_ns: int
    exposure_ns: tuple[int, int]  # the start and the end of the one that it is from
    grey: np.ndarray
    velocity: np.ndarray  # cells a second, as a mean over the exposure
    seen: np.ndarray  # from UNSEEN to 1

    @classmethod
    def of(cls, solution: Solution, phase: float, side: int) -> KeyFrame:
        """The frame at `phase` exposures after the solution's stamp."""
        start_ns, exposure = solution.stamp_ns, solution.exposure
        time_ns, end_ns = (start_ns + round(share * exposure * 1e9) for share in (phase, 1))
        (image,) = solution.render([time_ns])
        grey = small_grey(image, side)
        velocity = cv2.GaussianBlur(rescaled(solution.velocity, grey.shape), (0, 0), FIELD_WINDOW)
        scan = solution.measurement.rig.scan(len(np.asarray(solution.measurement.rs)))
        row_phase = scan.top + scan.sweep * np.linspace(0, 1, len(grey), dtype=np.float32)
        until_scanned = velocity * ((row_phase - phase) * exposure)[:, None, None]
        seen = ((margin(until_scanned) + 1.5) / 2).clip(UNSEEN, 1)
        return cls(image, time_ns, (start_ns, end_ns), grey, velocity, seen)
