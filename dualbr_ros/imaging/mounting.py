"""Where each GS pixel lies in the RS view when nothing moves, according to the rig file.

The RS image is never rectified into a copy. It is read through this map, so each of its pixels
keeps the time of the sensor row that it came from, and is interpolated only once.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres
from dualbr_ros.imaging.rig import Lens, Rig, Row

UNTIL_CONVERGED = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 50, 1e-6)
MAX_OFFSET = 2.0  # image sizes; a distortion polynomial runs wild far outside its image


@dataclass(frozen=True)
class Mounting:
    """The part of a rig that relates the geometry of its views. Positions are in image sizes."""

    gs_lens: Lens | None = None
    rs_lens: Lens | None = None
    rotation: tuple[Row, Row, Row] | None = None
    alignment: tuple[Row, Row] | None = None

    @classmethod
    def of(cls, rig: Rig) -> Mounting:
        return cls(rig.gs.lens, rig.rs.lens, rig.rs.rotation, rig.rs.alignment)

    def in_rs(self, points: np.ndarray) -> np.ndarray:
        """The RS positions of N×2 GS positions: through both lenses, then the alignment."""
        if self.gs_lens and self.rs_lens:
            rays = _rays(self.gs_lens, points) @ np.array(self.rotation or np.eye(3)).T
            points = _project(self.rs_lens, rays)
        affine = np.array(self.alignment or np.eye(2, 3))
        return points @ affine[:, :2].T + affine[:, 2]

    def offset(self, size: tuple[int, int], device: torch.device) -> Tensor:
        """How far each pixel of an H×W GS image is from its place in the RS view: 2×H×W."""
        return _maps(self, size, device)[0]

    def in_gs(self, movement: Tensor) -> Tensor:
        """A 2×H×W field of small movements in the RS view, as the GS camera sees them."""
        gs_from_rs = _maps(self, (movement.shape[1], movement.shape[2]), movement.device)[1]
        return (gs_from_rs * movement).sum(dim=1)

    def rs_span(self) -> tuple[float, float]:
        """The RS view's height and width, in those of the GS view, going by the focal lengths."""
        if not (self.gs_lens and self.rs_lens):
            return 1.0, 1.0
        gs, rs = (
            np.divide(lens.resolution, lens.intrinsics[:2]) for lens in (self.gs_lens, self.rs_lens)
        )
        width, height = (rs / gs).clip(0.25, 4)
        return float(height), float(width)


@cache  # never evicted, because a captured CUDA graph goes on reading the result
def _maps(mounting: Mounting, size: tuple[int, int], device: torch.device) -> tuple[Tensor, Tensor]:
    """The offset, 2×H×W, and the inverse of the map's Jacobian, 2×2×H×W."""
    centres = pixel_centres(*size).flatten(1).T.double().numpy()
    offset = (mounting.in_rs(centres) - centres).clip(-MAX_OFFSET, MAX_OFFSET).reshape(*size, 2)
    down, across = np.gradient(offset, 1 / size[0], 1 / size[1], axis=(0, 1))
    jacobian = np.eye(2) + np.stack([across, down], axis=-1)
    inverse = np.linalg.inv(jacobian + 1e-9 * np.eye(2))
    return (
        torch.from_numpy(offset).permute(2, 0, 1).float().contiguous().to(device),
        torch.from_numpy(inverse).permute(2, 3, 0, 1).float().contiguous().to(device),
    )


def _matrix(lens: Lens) -> np.ndarray:
    fx, fy, cx, cy = lens.intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _rays(lens: Lens, points: np.ndarray) -> np.ndarray:
    pixels = np.ascontiguousarray(points * lens.resolution - 0.5)[:, None]
    model = _matrix(lens), np.array(lens.distortion_coeffs)
    if lens.distortion_model == "equidistant":
        ideal = cv2.fisheye.undistortPoints(pixels, *model)
    else:
        ideal = _undistort(pixels, *model, R=None, P=None, criteria=UNTIL_CONVERGED)
    return np.column_stack([ideal.reshape(-1, 2), np.ones(len(points))])


def _project(lens: Lens, rays: np.ndarray) -> np.ndarray:
    project = cv2.projectPoints if lens.distortion_model == "radtan" else cv2.fisheye.projectPoints
    pose = np.zeros(3), np.zeros(3)
    pixels = project(rays[:, None], *pose, _matrix(lens), np.array(lens.distortion_coeffs))[0]
    return (pixels.reshape(-1, 2) + 0.5) / lens.resolution


# OpenCV 5 folded the variant that iterates for longer into the plain function.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
