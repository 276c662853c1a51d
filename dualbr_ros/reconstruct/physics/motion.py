"""The solver's geometric unknowns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, rs_flow_of
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.resample import Size, ramps, resize, size_of

SHAKE_DEGREE = 4  # follows about one cycle of vibration in an exposure
GYRO_DEGREE = 14  # follows about three
REST_GRID = 16, 16  # fine enough for a lens's distortion


@dataclass(frozen=True)
class Motion:
    """One pair's motion, and how its views line up. Lengths are in image sizes."""

    scan: Scan
    mounting: Mounting
    alignment: Tensor  # 2×3: the offset that the mounting leaves, as multiples of `ramps`
    field: Tensor  # D×h×w: the RS flow, x then y, and on a stereo rig the parallax along x
    shake: Tensor  # 2×(SHAKE_DEGREE − 1): Legendre coefficients, from the second degree up
    gyro_shake: Tensor  # 2×P: what a gyro measured besides, as in `Warp.shake`

    @classmethod
    def at_rest(cls, scan: Scan, mounting: Mounting, alignment: Tensor, stereo: bool) -> Motion:
        field = alignment.new_zeros(3 if stereo else 2, *REST_GRID)
        shakes = (alignment.new_zeros(2, SHAKE_DEGREE + extra) for extra in (-1, 1))
        return cls(scan, mounting, alignment, field, *shakes)

    @property
    def stereo(self) -> bool:
        return len(self.field) > 2

    def warp(self, fields: Tensor | None = None) -> Warp:
        """The forward model's warp, on the grid of our field or of a batch of others."""
        field = self.field if fields is None else fields
        flow, grid, device = field[..., :2, :, :], size_of(field), field.device
        known, plane = _offset_terms(self.mounting, grid, device)
        offset = known.addmm(self.alignment, plane).view(2, *grid)
        if self.stereo:
            offset = offset + along_x(field[..., 2:, :, :])
        series = legendre(self.gyro_shake.shape[1], device)
        return Warp(
            self.scan, flow, offset.expand_as(flow), self.gyro_shake.addmm(self.shake, series)
        )

    def on_grid(self, size: Size) -> Motion:
        """The same motion, with a field of this size."""
        return replace(self, field=resize(self.field, size, extrapolate=True))

    def with_gyro(self, velocity: np.ndarray, shake: np.ndarray) -> Motion:
        """The motion that a `GyroPrior` describes, with our alignment and parallax."""
        grid, device = size_of(self.field), self.field.device
        steady = resize(torch.from_numpy(velocity).to(device), grid, extrapolate=True)
        flow = rs_flow_of(self.scan, self.mounting.movement_in_rs(steady))
        series = torch.from_numpy(shake @ _power_series_fit(shake.shape[1])).float().to(device)
        series = series / series.new_tensor(self.mounting.rs_span()[::-1])[:, None]
        return replace(self.stopped(), field=torch.cat([flow, self.field[2:]]), gyro_shake=series)

    def stopped(self) -> Motion:
        """The same views of a scene in which nothing moves."""
        parallax, shakes = self.field[2:], map(torch.zeros_like, (self.shake, self.gyro_shake))
        field = F.pad(parallax, (0, 0, 0, 0, 2, 0))
        return Motion(self.scan, self.mounting, self.alignment, field, *shakes)


def along_x(lengths: Tensor) -> Tensor:
    """…×1×H×W lengths as …×2×H×W horizontal vectors."""
    return F.pad(lengths, (0, 0, 0, 0, 0, 1))


def combine(weights: Tensor, basis: Tensor) -> Tensor:
    """D×K weights of the first K images of a basis, as D×H×W."""
    return (weights @ basis[: weights.shape[1]].flatten(1)).view(-1, *basis.shape[1:])


@cache
def pixels_per_unit(size: Size, device: torch.device) -> Tensor:
    """The pixels in one image size, for each channel of a field: 3×1×1."""
    height, width = size
    return torch.tensor([width, height, width], dtype=torch.float32, device=device)[:, None, None]


@lru_cache(maxsize=32)
def _offset_terms(mounting: Mounting, grid: Size, device: torch.device) -> tuple[Tensor, Tensor]:
    """The mounting's offset, and the ramps that an alignment adds, each flattened."""
    return mounting.offset(grid, device).flatten(1), ramps(grid, device)[:3].flatten(1)


@cache
def _power_series_fit(samples: int) -> np.ndarray:
    """The matrix that takes values, evenly spaced from −1 to 1, to their polynomial's terms."""
    return np.linalg.pinv(np.vander(np.linspace(-1, 1, samples), GYRO_DEGREE + 1, True)).T


@cache
def legendre(terms: int, device: torch.device) -> Tensor:
    """The first terms of the power series of the shake's Legendre polynomials, one in each row."""
    series = np.zeros((SHAKE_DEGREE + 1, terms), np.float32)
    for degree, unit in enumerate(np.eye(SHAKE_DEGREE + 1)):
        series[degree, : degree + 1] = np.polynomial.legendre.leg2poly(unit)
    return torch.from_numpy(series[2:]).to(device)
