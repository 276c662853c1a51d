"""A pair at one working size, and how well a motion explains it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import instants, phase
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.constants import BLACK
from dualbr_ros.reconstruct.physics.kernels.plain import brightness, detail
from dualbr_ros.reconstruct.physics.motion import SHAKE_DEGREE, Motion, legendre, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Resolution
from dualbr_ros.reconstruct.resample import Size, scaled, size_of

PATCH = 0.06  # image sizes
LEAST_SAMPLES = 2
SMEAR_INSTANTS = 4
NOISE = 0.01  # residuals beyond this count by their size, not by their square
OUTLIER = 10.0  # and those beyond this hardly at all
CLIPPED_LEVEL, CLIPPED_SIDE, CLIPPED_INSTANTS = 245, 64, 12
CLIPPED_SHARE = 0.01  # a pixel counts half if this much of its path is clipped
LEAST_WEIGHT = 0.4  # that the detail keeps on average, where nearly all of it is beside white


@dataclass(frozen=True)
class Views:
    """Both views as C×h×w linear light, with pixels that span the same angle."""

    gs: Tensor
    rs: Tensor
    clipped: Tensor | None = None  # coarse: the share of RS pixels that may be brighter than white

    @classmethod
    def of(
        cls, gs: Tensor, rs: Tensor, mounting: Mounting, side: int, highlights: bool = False
    ) -> Views:
        """From H×W×C uint8 images. With `highlights`, it notes where the RS view is `clipped`."""
        size = gs.shape[0], gs.shape[1]
        size = scaled(size, _shrink_factor(size, side))
        taller, wider = mounting.rs_span()
        rs_size = max(round(size[0] * taller), 2), max(round(size[1] * wider), 2)
        kernel, coarse = kernels(gs), scaled(rs_size, _shrink_factor(rs_size, CLIPPED_SIDE))
        clipped = kernel.clipped(rs, CLIPPED_LEVEL, coarse) if highlights else None
        return cls(kernel.shrink(gs, size), kernel.shrink(rs, rs_size), clipped)

    def grey(self) -> Views:
        return Views(*(view.mean(dim=0, keepdim=True) for view in (self.gs, self.rs)))

    def shrunk(self, side: int) -> Views:
        """At the scale that gives the GS view the area of a square with this side."""
        if (factor := _shrink_factor(size_of(self.gs), side)) > 0.99:
            return self
        resize = kernels(self.gs).resize
        return Views(*(resize(x, scaled(size_of(x), factor)) for x in (self.gs, self.rs)))


@dataclass(frozen=True)
class Linearisation:
    """The re-blur around one motion. Derivatives are per image size of displacement."""

    planes: Tensor  # as `terms_of` describes

    @property
    def offset(self) -> Tensor:
        return self.planes[:2]

    @property
    def rs_flow(self) -> Tensor:
        return self.planes[2:4]

    @property
    def shake(self) -> Tensor:
        """J×2×H×W."""
        return self.planes[4:-2].unflatten(0, (-1, 2))

    @property
    def residual(self) -> Tensor:
        """The GS view minus the re-blur."""
        return self.planes[-2]

    @property
    def weight(self) -> Tensor:
        """Of each squared residual, so that their sum is a robust cost."""
        return self.planes[-1]


@dataclass(frozen=True)
class Level:
    """The grey GS view's `brightness`, the grey RS view's light, and a re-blur's instants."""

    gs: Tensor
    rs: Tensor
    samples: int

    @classmethod
    def of(cls, grey: Views, resolution: Resolution) -> Level:
        small = grey.shrunk(resolution.side)
        return cls(brightness(small.gs[0]), small.rs[0], resolution.samples)

    @property
    def size(self) -> Size:
        return size_of(self.gs)

    @cached_property
    def energy(self) -> Tensor:
        """The square of the GS view's detail."""
        return detail(self.gs).square()

    def patches(self, planes: Tensor) -> Tensor:
        """The means of K×H×W planes over the patches that are judged one by one."""
        return kernels(planes).resize(planes, scaled(self.size, 1 / (PATCH * max(self.size))))

    def mismatch(self, motion: Motion, fields: Tensor) -> tuple[Tensor, Tensor]:
        """The residual that each of K fields leaves, and how much of it was seen: K×H×W each."""
        kernel, times = kernels(self.rs), _instants(motion.scan, self.samples, self.gs.device)
        no_slopes = times.new_empty(len(times), 0)
        means = kernel.reblur(self.rs, motion.warp(fields), self.size, times, no_slopes)
        return kernel.mismatch(self.gs, means), means[:, 1]

    def smear(self, motion: Motion) -> Tensor:
        """1×H×W: each pixel's variance over the exposure, which is the GS view's squared error."""
        kernel, times = kernels(self.rs), _even(SMEAR_INSTANTS, self.gs.device)
        path = motion.warp(motion.field[None]), self.size, times, times.new_empty(len(times), 0)
        views = self.rs + BLACK, brightness(self.rs)
        squares, values = (kernel.reblur(view, *path)[0, :1] for view in views)
        return (squares - values.square()).clamp(min=0)

    def unclipped(self, motion: Motion, clipped: Tensor) -> Tensor:
        """H×W weights that are low where a highlight, whose light is unknown, has left a streak."""
        kernel, times = kernels(self.rs), _even(CLIPPED_INSTANTS, self.gs.device)
        warp, no_slopes = motion.warp(motion.field[None]), times.new_empty(len(times), 0)
        share = kernel.reblur(clipped, warp, size_of(clipped), times, no_slopes)[0, :1]
        weight = kernel.resize(1 / (1 + share / CLIPPED_SHARE), self.size)[0]
        kept = (weight * self.energy).sum() / (self.energy.sum() + 1e-9)
        return (weight * (LEAST_WEIGHT / (kept + 1e-3)).clamp(min=1)).clamp(max=1)

    def linearise(
        self, motion: Motion, shake_terms: int, weight: Tensor | None = None
    ) -> Linearisation:
        kernel, device = kernels(self.rs), self.gs.device
        times, during, at_row = _time_bases(
            motion.scan, motion.mounting, self.size, self.samples, shake_terms, device
        )
        means = kernel.reblur(self.rs, motion.warp(motion.field[None]), self.size, times, during)[0]
        unit = pixels_per_unit(size_of(self.rs), device)[:2, 0, 0]
        planes = kernel.linearise(self.gs, means, at_row, unit, NOISE, OUTLIER)
        if weight is not None:
            planes[-1] *= weight
        return Linearisation(planes)


_even = cache(instants)


def _shrink_factor(size: Size, side: int) -> float:
    """What brings an image down to the area of a square with this side."""
    return min(side / math.sqrt(size[0] * size[1]), 1)


@lru_cache(maxsize=32)
def _instants(scan: Scan, samples: int, device: torch.device) -> Tensor:
    """Times whose copies of the RS view, each with a row's own blur, spread like the GS view."""
    own = min(scan.row_exposure, 1 / LEAST_SAMPLES)
    count = min(samples, round(1 / own)) if own else samples
    return 0.5 + (instants(count, device) - 0.5) * math.sqrt((1 - own**2) / (1 - 1 / count**2))


@lru_cache(maxsize=32)
def _time_bases(
    scan: Scan, mounting: Mounting, size: Size, samples: int, shake_terms: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """A re-blur's times; 1, t and the shake's polynomials at them; and all but 1 at each row's."""
    during = _instants(scan, samples, device)
    rows = instants(size[0], device) + mounting.offset(size, device)[1].mean(dim=1)
    times = torch.cat([during, scan.top + scan.sweep * rows])
    powers = phase(scan, times) ** torch.arange(SHAKE_DEGREE + 1, device=device)[:, None]
    shakes = legendre(SHAKE_DEGREE + 1, device)[:shake_terms] @ powers
    basis, count = torch.cat([powers[:1], times[None], shakes]), len(during)
    return during, basis[:, :count].T.contiguous(), basis[1:, count:].contiguous()
