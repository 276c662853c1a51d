"""A pair at one working size, and how well a motion explains it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import instants, phase, to_display
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.motion import SHAKE_DEGREE, Motion, legendre, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Resolution
from dualbr_ros.reconstruct.resample import Size, resize, scaled, size_of, smooth

BLACK = 1e-3  # light added to both views, since the response is infinitely steep at zero
SHADING_REACH = 10  # pixels; smoother differences between the views are put down to lighting
NOISE = 0.01  # residuals beyond this count by their size, not by their square
OUTLIER_REACH = 3  # pixels; what the model cannot explain comes in patches
LEAST_SEEN = 0.75  # a pixel counts for nothing once less of its path is in the RS view


@dataclass(frozen=True)
class Slopes:
    """The re-blur around one motion. Derivatives are per image size of displacement."""

    residual: Tensor  # H×W: the GS view minus the re-blur
    weight: Tensor  # H×W: of each squared residual, so that their sum is a robust cost
    offset: Tensor  # 2×H×W
    drift: Tensor  # 2×H×W
    shake: Tensor  # J×2×H×W


@dataclass(frozen=True)
class Level:
    """Both views as grey linear light, and the number of instants that a re-blur takes."""

    gs: Tensor
    rs: Tensor
    samples: int

    @classmethod
    def of(cls, gs: Tensor, rs: Tensor, resolution: Resolution) -> Level:
        """Shrink two C×H×W views."""
        gs, rs = shrunk(gs.mean(dim=0), rs.mean(dim=0), resolution.side)
        return cls(gs, rs, resolution.samples)

    @property
    def size(self) -> Size:
        return size_of(self.gs)

    def mismatch(self, motion: Motion, fields: Tensor) -> tuple[Tensor, Tensor]:
        """The residual that each of K fields leaves, and how much of it was seen: K×H×W each."""
        no_slopes = self.gs.new_empty(self.samples, 0)
        warp = motion.warp(self.size, fields)
        light, seen = kernels(self.rs).reblur(self.rs, warp, no_slopes).unbind(1)
        return detail(brightness(self.gs) - brightness(light)), seen

    def slopes(self, motion: Motion, shake_terms: int) -> Slopes:
        """Linearise the re-blur around a motion."""
        scan, device = motion.scan, self.gs.device
        warp = motion.warp(self.size, motion.field[None])
        during = _time_basis(scan, instants(self.samples, device))[: 2 + shake_terms]
        means = kernels(self.rs).reblur(self.rs, warp, during.T)[0]
        predicted = brightness(means[0])
        unit = pixels_per_unit(size_of(self.rs), device)[:2]
        moments = means[2:].unflatten(0, (-1, 2)) * (unit * (0.5 / predicted))
        # A term f(t) of the motion displaces the sample at time t by f(τ) − f(t).
        rows = instants(self.size[0], device)[:, None] + warp.offset[0, 1].mean(dim=1, keepdim=True)
        at_row = _time_basis(scan, scan.top + scan.sweep * rows[:, 0])[1 : 2 + shake_terms]
        moments[1:] = moments[0] * at_row[:, None, :, None] - moments[1:]
        moments = detail(moments)

        residual = detail(brightness(self.gs) - predicted)
        energy = residual.square()
        energy = (energy + smooth(energy, OUTLIER_REACH)) / 2
        weight = counted(means[1]) * (energy + NOISE**2).rsqrt()
        return Slopes(residual, weight, moments[0], moments[1], moments[2:])


def shrink_factor(size: Size, side: int) -> float:
    """What brings an image down to the area of a square with this side."""
    return min(side / math.sqrt(size[0] * size[1]), 1)


def shrunk(gs: Tensor, rs: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Both views at the scale that gives the GS view the area of a square with this side."""
    factor = shrink_factor(size_of(gs), side)
    return resize(gs, scaled(size_of(gs), factor)), resize(rs, scaled(size_of(rs), factor))


def brightness(light: Tensor) -> Tensor:
    return to_display(light + BLACK)


def detail(image: Tensor) -> Tensor:
    return image - smooth(image, SHADING_REACH)


def counted(seen: Tensor) -> Tensor:
    """How much a pixel counts, given the share of its path that lies in the RS view."""
    return ((seen - LEAST_SEEN) / (1 - LEAST_SEEN)).clamp(min=0)


def _time_basis(scan: Scan, times: Tensor) -> Tensor:
    """1, t and the shake's polynomials, in rows, at these times."""
    powers = phase(scan, times) ** _degrees(times.device)
    return torch.cat([powers[:1], times[None], legendre(times.device) @ powers])


@cache
def _degrees(device: torch.device) -> Tensor:
    return torch.arange(SHAKE_DEGREE + 1, device=device)[:, None]
