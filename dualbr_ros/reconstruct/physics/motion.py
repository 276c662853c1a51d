"""The solver's unknowns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, pixel_centres
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.resample import Size, resize

SHAKE_DEGREE = 6  # follows about one and a half cycles of vibration in an exposure


@dataclass(frozen=True)
class Motion:
    """One pair's motion, and how its views line up. Lengths are in image sizes."""

    scan: Scan
    field: Tensor  # D×h×w: the drift, x then y, and on a stereo rig the parallax along x
    shake: Tensor  # 2×(SHAKE_DEGREE − 1): Legendre coefficients, from the second degree up
    alignment: Tensor  # 2×3: the RS view's offset, as multiples of `ramps`
    lag: Tensor  # 2: how much later than `scan` says a row is exposed, as a + b·(y − ½)

    def warp(self, size: Size, fields: Tensor | None = None) -> Warp:
        """The forward model's warp at this size, for our field or for a batch of others."""
        field = resize(self.field if fields is None else fields, size)
        basis = ramps(size, field.device)
        drift = field[..., :2, :, :]
        late = self.lag[0] + self.lag[1] * basis[2, :, :1]
        offset = torch.addcmul(torch.tensordot(self.alignment, basis, dims=1), drift, late)
        if field.shape[-3] > 2:
            offset[..., 0, :, :] += field[..., 2, :, :]
        return Warp(self.scan, drift, offset, self.shake @ legendre(field.device))

    def on_grid(self, size: Size) -> Motion:
        """The same motion, with a field of this size."""
        return replace(self, field=resize(self.field, size))


@lru_cache(maxsize=64)
def ramps(size: Size, device: torch.device) -> Tensor:
    """1, x − ½ and y − ½ at every pixel: 3×H×W."""
    centred = pixel_centres(*size, device) - 0.5
    return torch.cat([torch.ones_like(centred[:1]), centred])


@lru_cache(maxsize=64)
def pixels_per_unit(size: Size, device: torch.device) -> Tensor:
    """The pixels in one image size, for each channel of a field: 3×1×1."""
    height, width = size
    return torch.tensor([width, height, width], dtype=torch.float32, device=device)[:, None, None]


@lru_cache
def legendre(device: torch.device) -> Tensor:
    """The power series of the shake's Legendre polynomials, one in each row."""
    series = np.zeros((SHAKE_DEGREE + 1, SHAKE_DEGREE + 1), np.float32)
    for degree, unit in enumerate(np.eye(SHAKE_DEGREE + 1)):
        series[degree, : degree + 1] = np.polynomial.legendre.leg2poly(unit)
    return torch.from_numpy(series[2:]).to(device)
