"""The solver's unknowns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, pixel_centres
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.resample import Size, resize

SHAKE_DEGREE = 4  # follows about one cycle of vibration in an exposure


@dataclass(frozen=True)
class Motion:
    """One pair's motion, and how its views line up. Lengths are in image sizes."""

    scan: Scan
    mounting: Mounting
    alignment: Tensor  # 2×3: the offset that the mounting leaves, as multiples of `ramps`
    field: Tensor  # D×h×w: the drift, x then y, and on a stereo rig the parallax along x
    shake: Tensor  # 2×(SHAKE_DEGREE − 1): Legendre coefficients, from the second degree up

    @classmethod
    def at_rest(cls, scan: Scan, mounting: Mounting, alignment: Tensor, stereo: bool) -> Motion:
        field = alignment.new_zeros(3 if stereo else 2, 2, 2)
        return cls(scan, mounting, alignment, field, alignment.new_zeros(2, SHAKE_DEGREE - 1))

    @property
    def stereo(self) -> bool:
        return len(self.field) > 2

    def warp(self, size: Size, fields: Tensor | None = None) -> Warp:
        """The forward model's warp at this size, for our field or for a batch of others."""
        field = resize(self.field if fields is None else fields, size, extrapolate=True)
        drift, device = field[..., :2, :, :], field.device
        offset = self.mounting.offset(size, device) + combine(self.alignment, ramps(size, device))
        if self.stereo:
            offset = offset + along_x(field[..., 2:, :, :])
        return Warp(self.scan, drift, offset.expand_as(drift), self.shake @ legendre(device))

    def on_grid(self, size: Size) -> Motion:
        """The same motion, with a field of this size."""
        return replace(self, field=resize(self.field, size, extrapolate=True))


def along_x(lengths: Tensor) -> Tensor:
    """…×1×H×W lengths as …×2×H×W horizontal vectors."""
    return F.pad(lengths, (0, 0, 0, 0, 0, 1))


def combine(weights: Tensor, basis: Tensor) -> Tensor:
    """D×K weights of the first K images of a basis, as D×H×W."""
    return (weights @ basis[: weights.shape[1]].flatten(1)).view(-1, *basis.shape[1:])


@cache
def ramps(size: Size, device: torch.device) -> Tensor:
    """1, x, y, x², xy and y² at every pixel, with the origin in the middle: 6×H×W."""
    x, y = pixel_centres(*size, device) - 0.5
    return torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y])


@cache
def pixels_per_unit(size: Size, device: torch.device) -> Tensor:
    """The pixels in one image size, for each channel of a field: 3×1×1."""
    height, width = size
    return torch.tensor([width, height, width], dtype=torch.float32, device=device)[:, None, None]


@cache
def legendre(device: torch.device) -> Tensor:
    """The power series of the shake's Legendre polynomials, one in each row."""
    series = np.zeros((SHAKE_DEGREE + 1, SHAKE_DEGREE + 1), np.float32)
    for degree, unit in enumerate(np.eye(SHAKE_DEGREE + 1)):
        series[degree, : degree + 1] = np.polynomial.legendre.leg2poly(unit)
    return torch.from_numpy(series[2:]).to(device)
