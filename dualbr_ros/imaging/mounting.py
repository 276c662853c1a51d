"""Where each GS pixel lies in the RS view when nothing moves, according to the rig file.

The RS image is never rectified into a copy. It is read through this map, so each of its pixels
keeps the time of the sensor row that it came from, and is interpolated only once.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Rig, Row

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
        gs, rs = (view.lens.as_lens() if view.lens else None for view in (rig.gs, rig.rs))
        return cls(gs, rs, rig.rs.rotation, rig.rs.alignment)

    def in_rs(self, points: np.ndarray) -> np.ndarray:
        """The RS positions of N×2 GS positions: through both lenses, then the alignment."""
        if self.gs_lens and self.rs_lens:
            rays = self.gs_lens.normalise(points * self.gs_lens.size - 0.5)
            turned = np.c_[rays, np.ones(len(rays))] @ np.array(self.rotation or np.eye(3)).T
            pixels = self.rs_lens.project(turned[:, :2] / turned[:, 2:].clip(1e-6))
            offsets = (pixels + 0.5) / self.rs_lens.size - points
            # A fisheye's rim looks backwards, where a ray has no slope. It moves like what is next.
            rim, mapped = ~np.isfinite(rays).all(axis=1), np.isfinite(offsets).all(axis=1)
            if rim.any() and mapped.any():
                offsets[rim] = offsets[mapped][KDTree(points[mapped]).query(points[rim])[1]]
            points = np.nan_to_num(points + offsets, nan=-MAX_OFFSET)
        affine = np.array(self.alignment or np.eye(2, 3))
        return points @ affine[:, :2].T + affine[:, 2]

    def offset(self, size: tuple[int, int], device: torch.device) -> Tensor:
        """How far each pixel of an H×W GS image is from its place in the RS view: 2×H×W."""
        return _maps(self, size, device)[0]

    def in_gs(self, movement: Tensor) -> Tensor:
        """…×2×H×W fields of small movements in the RS view, as the GS camera sees them."""
        gs_from_rs = _maps(self, (movement.shape[-2], movement.shape[-1]), movement.device)[1]
        return (gs_from_rs * movement.unsqueeze(-4)).sum(dim=-3)

    def movement_in_rs(self, movement: Tensor) -> Tensor:
        """The inverse of `in_gs`."""
        rs_from_gs = _maps(self, (movement.shape[-2], movement.shape[-1]), movement.device)[2]
        return (rs_from_gs * movement.unsqueeze(-4)).sum(dim=-3)

    def rs_span(self) -> tuple[float, float]:
        """The RS view's height and width, in those of the GS view, going by the focal lengths."""
        if not (self.gs_lens and self.rs_lens):
            return 1.0, 1.0
        gs, rs = (lens.size / lens.matrix.diagonal()[:2] for lens in (self.gs_lens, self.rs_lens))
        width, height = (rs / gs).clip(0.25, 4)
        return float(height), float(width)


@cache  # never evicted, because a captured CUDA graph goes on reading the result
def _maps(mounting: Mounting, size: tuple[int, int], device: torch.device) -> list[Tensor]:
    """The offset, 2×H×W, the inverse of the map's Jacobian, and the Jacobian, 2×2×H×W."""
    centres = pixel_centres(*size).flatten(1).T.double().numpy()
    offset = (mounting.in_rs(centres) - centres).clip(-MAX_OFFSET, MAX_OFFSET).reshape(*size, 2)
    down, across = np.gradient(offset, 1 / size[0], 1 / size[1], axis=(0, 1))
    jacobian = np.eye(2) + np.stack([across, down], axis=-1)
    inverse = np.linalg.inv(jacobian + 1e-9 * np.eye(2))
    maps = map(torch.from_numpy, (offset, inverse, jacobian))
    return [each.movedim((0, 1), (-2, -1)).float().contiguous().to(device) for each in maps]
