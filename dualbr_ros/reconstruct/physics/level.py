"""A pair at one working size, and how well a motion explains it."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import instants, phase, to_display
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.motion import SHAKE_DEGREE, Motion, legendre, ramps
from dualbr_ros.reconstruct.resample import Size, size_of, smooth

BLACK = 1e-3  # light added to both views, since the response is infinitely steep at zero
SHADING_REACH = 6  # pixels; smoother differences between the views are put down to lighting


@dataclass(frozen=True)
class Slopes:
    """The re-blur residual, H×W, and the prediction's derivatives per pixel of displacement."""

    residual: Tensor
    seen: Tensor  # H×W, 0 to 1: how fully the RS view covers the pixel's path
    offset: Tensor  # 2×H×W
    drift: Tensor  # 2×H×W
    shake: Tensor  # J×2×H×W


@dataclass(frozen=True)
class Level:
    """Both views as H×W linear light, and the number of instants that a re-blur takes."""

    gs: Tensor
    rs: Tensor
    samples: int

    @property
    def size(self) -> Size:
        return size_of(self.gs)

    def mismatch(self, motion: Motion, fields: Tensor) -> tuple[Tensor, Tensor]:
        """The residual that each of K fields leaves, and how much of it was seen: K×H×W each."""
        no_slopes = self.gs.new_empty(self.samples, 0)
        warp = motion.warp(self.size, fields)
        light, seen = kernels(self.rs).reblur(self.rs, warp, no_slopes).unbind(1)
        return _detail(to_display(self.gs + BLACK) - to_display(light + BLACK)), seen

    def slopes(self, motion: Motion, shake_terms: int) -> Slopes:
        """Linearise the re-blur around a motion."""
        scan, device = motion.scan, self.gs.device
        warp = motion.warp(self.size, motion.field[None])
        during = _time_basis(scan, self.samples, False, device)[: 2 + shake_terms]
        at_row = _time_basis(scan, self.size[0], True, device)[1 : 2 + shake_terms]
        means = kernels(self.rs).reblur(self.rs, warp, during.T)[0]
        predicted = to_display(means[0] + BLACK)
        moments = (means[2:] * (0.5 / predicted)).unflatten(0, (-1, 2))
        # A term f(t) of the motion displaces the sample at time t by f(τ) − f(t).
        moments[1:] = moments[0] * at_row[:, None, :, None] - moments[1:]
        moments = _detail(moments)
        residual = _detail(to_display(self.gs + BLACK) - predicted)
        seen = (means[1] * SEEN - (SEEN-1)).clamp(min=0)
        return Slopes(residual, seen, moments[0], moments[1], moments[2:])

SEEN=4

def _detail(image: Tensor) -> Tensor:
    return image - smooth(image, SHADING_REACH)


@lru_cache(maxsize=256)
def _time_basis(scan: Scan, count: int, rows: bool, device: torch.device) -> Tensor:
    """1, t and the shake's polynomials, at `count` instants of the exposure or at as many rows."""
    times = scan.top + scan.sweep * instants(count, device) if rows else instants(count, device)
    powers = phase(scan, times) ** torch.arange(SHAKE_DEGREE + 1, device=device)[:, None]
    return torch.cat([powers[:1], times[None], legendre(device) @ powers])
