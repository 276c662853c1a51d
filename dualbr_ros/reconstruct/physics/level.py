"""Two images at one working size, and how well a motion makes them agree.

They agree if each, moved along the motion and blurred over the other's exposure, matches the other.
The blur that they share is left out, so only the sharper image is blurred, and only by the rest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, instants, phase
from dualbr_ros.imaging.shutter import Shutter
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.plain import brightness, detail
from dualbr_ros.reconstruct.physics.motion import SHAKE_DEGREE, Motion, legendre, pixels_per_unit
from dualbr_ros.reconstruct.resample import Size, gaussian, scaled, size_of

INSTANTS = 0.75  # the most in a re-blur, in roots of the image's side
CLIPPED_SIDE = 64
CLIPPED_SHARE = 0.01  # a pixel counts half if this much of its path is clipped


@dataclass(frozen=True)
class Views:
    """A reference and another image as C×h×w linear light, with pixels that span the same angle."""

    reference: Tensor
    other: Tensor

    def grey(self) -> Views:
        return Views(*(view.mean(dim=0, keepdim=True) for view in (self.reference, self.other)))

    def softened(self, variance: float) -> Views:
        """With the sharper lens as soft as the other. The reference's is softer by `variance`."""
        if not variance:
            return self
        pixels = abs(variance) * math.prod(size_of(self.reference))
        if variance > 0:
            return Views(self.reference, gaussian(self.other, pixels))
        return Views(gaussian(self.reference, pixels), self.other)

    def shrunk(self, side: int) -> Views:
        """At the scale that gives the reference the area of a square with this side."""
        if (factor := side / math.prod(size_of(self.reference)) ** 0.5) > 0.99:
            return self
        resize = kernels(self.other).resize
        return Views(*(resize(x, scaled(size_of(x), factor)) for x in (self.reference, self.other)))


@dataclass(frozen=True)
class Level:
    """The grey light of both images."""

    reference: Tensor
    other: Tensor

    @classmethod
    def of(cls, grey: Views, side: int) -> Level:
        small = grey.shrunk(side)
        return cls(small.reference[0], small.other[0])

    @property
    def size(self) -> Size:
        return size_of(self.reference)

    @cached_property
    def brightness(self) -> Tensor:
        """The reference's."""
        return brightness(self.reference)

    @cached_property
    def detail(self) -> Tensor:
        """The reference's, which is what a motion has to explain."""
        return detail(self.brightness)

    def mismatch(self, motion: Motion, fields: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The residual that each of K fields leaves, and how much of it was seen: K×H×W each."""
        fields = motion.field[None] if fields is None else fields
        ours, theirs = motion.shutters
        if _sharper(ours, theirs):
            warps = motion.reference_warp(fields), motion.warp(fields)
            return residual((self.reference, self.other), warps, self.size)
        means = reblurred(self.other, motion.warp(fields), ours, self.size)
        return kernels(means).mismatch(self.brightness[None], means), means[:, 1]

    def unclipped(self, motion: Motion, clipped: Tensor) -> Tensor:
        """H×W weights that are low where a highlight, whose light is unknown, has left a streak.

        `clipped` is the share of the other image's pixels that are white, on a coarse grid.
        """
        size, warp = fitted(self.size, CLIPPED_SIDE), motion.warp(motion.field[None])
        share = reblurred(clipped, warp, motion.shutters[0], size)[0, :1]
        weight = kernels(share).resize(1 / (1 + share / CLIPPED_SHARE), self.size)[0]
        kept = (weight * self.detail.abs()).sum() / (self.detail.abs().sum() + 1e-9)
        return (weight / (2 * kept + 1e-3).clamp(max=1)).clamp(max=1)  # or too little would count

    def linearise(self, motion: Motion, shake_terms: int, only_blur: bool = False) -> Tensor:
        """The planes that `terms_of` describes. Derivatives are per image size of displacement.

        With `only_blur`, those by the motion leave out how it displaces each row.
        """
        kernel, device, (ours, theirs) = kernels(self.other), self.other.device, motion.shutters
        wanted, fields = self.brightness, motion.field[None]
        if _sharper(ours, theirs):  # that blur follows the motion, but does not steer it
            warp = motion.reference_warp(fields)
            wanted = brightness(reblurred(self.reference, warp, theirs, self.size)[0, 0])
        times = matching_instants(theirs, ours, self.size, device)
        during, at_row = _time_bases(motion, times, self.size)
        weights = during[:, : 2 + shake_terms]
        means = kernel.reblur(self.other, motion.warp(fields), self.size, times, weights)[0]
        unit = pixels_per_unit(size_of(self.other), device)[:2, 0, 0]
        return kernel.linearise(wanted, means, at_row[: 1 + shake_terms] * (not only_blur), unit)


def residual(lights: Sequence[Tensor], warps: Sequence[Warp], size: Size) -> tuple[Tensor, Tensor]:
    """The first image's detail less the second's, once they are alike in time and in blur.

    Returns it for a batch of K warps each, and the share of it that both saw: K×H×W.
    """
    first, second = (
        reblurred(light, warp, other.shutter, size)
        for light, warp, other in zip(lights, warps, warps[::-1], strict=True)
    )
    second[:, 1] *= first[:, 1]
    return kernels(second).mismatch(brightness(first[:, 0]), second), second[:, 1]


def reblurred(light: Tensor, warp: Warp, like: Shutter, size: Size) -> Tensor:
    """K×2×H×W: an image at time 0 with at least another shutter's blur, and how much was seen."""
    times = matching_instants(warp.shutter, like, size, light.device)
    return kernels(light).reblur(light, warp, size, times, times.new_empty(len(times), 0))


def matching_instants(own: Shutter, like: Shutter, size: Size, device: torch.device) -> Tensor:
    """Times around 0 whose copies of an image, each with its own blur, spread like another's."""
    if not _sharper(own, like):
        return torch.zeros(1, device=device)
    samples = max(round(INSTANTS * math.prod(size) ** 0.25), 2)
    if not isinstance(own.exposure, Tensor) and own.exposure:  # more copies would only overlap
        samples = max(round(min(like.exposure / own.exposure, samples)), 2)
    excess = like.exposure**2 - own.exposure**2
    return (instants(samples, device) - 0.5) * (excess * (excess > 0) / (1 - 1 / samples**2)) ** 0.5


def fitted(size: Size, side: int) -> Size:
    """A size, shrunk if need be to the area of a square with this side."""
    return scaled(size, min(side / math.prod(size) ** 0.5, 1))


def _sharper(own: Shutter, other: Shutter) -> bool:
    """Whether an image needs blur to match another. A CUDA graph has to allow for either."""
    return isinstance(own.exposure, Tensor) or own.exposure < other.exposure


def _time_bases(motion: Motion, during: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """1, the time in spans and the shake's polynomials at a re-blur's times: T×J.

    Also all of them but 1 at the time of each row: (J − 1)×H.
    """
    theirs, span, device = motion.shutters[1], motion.span, during.device
    rows = instants(size[0], device) + motion.mounting.offset(size, device)[1].mean(dim=1)
    times = torch.cat([during, theirs.top + theirs.sweep * rows])
    powers = phase(span, times) ** torch.arange(SHAKE_DEGREE + 1, device=device)[:, None]
    shakes = legendre(SHAKE_DEGREE + 1, device) @ powers
    basis, count = torch.cat([powers[:1], times[None] / motion.duration, shakes]), len(during)
    return basis[:, :count].T.contiguous(), basis[1:, count:].contiguous()
