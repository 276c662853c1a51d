"""What gives the RS view the GS view's values: a tone curve for each channel, and a smooth gain.

The gain varies by row, as under flickering lamps, and by region, as from another lens's vignetting.
Both act on *values*: light to the power of ½, from 0 to 1, whatever each camera's own gamma is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import to_display
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.constants import BANDS, BLACK, KNOTS
from dualbr_ros.reconstruct.physics.level import Views, matching_instants
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import Size, hats, ramps, resize, scaled, size_of

THUMBNAIL = 24  # pixels a side; so small that blur hardly changes an image's statistics
OVERSAMPLED = 2  # views are compared finer and then averaged, as interpolation costs contrast
REGIONS = 7  # the patterns in `_shadings`
GAIN_GRID = 4 * BANDS, 16
EVEN = 0.03  # the σ of a gain's logarithm that errors of the motion alone give

# What the square of each costs, beside the mean squared residual.
TONE_BEND = 5e-3
BAND_BEND = 1e-3
SHADING = 1e-4
OUTLIER = 0.03  # a pixel that is this far off counts half, unless most are

LEVELS = np.linspace(0, 1, 256)


@dataclass(frozen=True)
class Photometry:
    tone: Tensor  # C×256: for each channel, the GS values at evenly spaced RS values
    shading: Tensor  # the gain's logarithm, as multiples of `_shadings`

    @classmethod
    def of(cls, rig: Rig, channels: int, device: torch.device) -> Photometry:
        """The tone in the rig file, or else the one that passes the light on unchanged."""
        return _given(rig.rs.tone, (rig.gs.gamma, rig.rs.gamma), channels, device)

    def gain(self, size: Size = GAIN_GRID) -> Tensor:
        grid = size if size[0] < GAIN_GRID[0] else GAIN_GRID
        gain = (self.shading @ _shadings(grid, self.tone.device)).exp().view(grid)
        return resize(gain, size, extrapolate=True)

    def applied(self, views: Views) -> Views:
        rs = views.other
        return Views(
            views.reference, kernels(rs).shade_light(rs, self.tone, self.gain(size_of(rs)))
        )

    def shaded(self, rs: Tensor, gs_gamma: float) -> Tensor:
        """An H×W×C uint8 RS image of values, in the GS camera's own levels."""
        tone, power = self.tone.expand(rs.shape[2], -1), 2 / gs_gamma
        return kernels(rs).shade(rs, tone**power, self.gain() ** power)

    def in_levels(self, rig: Rig, levels: np.ndarray) -> np.ndarray:
        """C×N GS levels at N RS levels, each from 0 to 1, as the rig file's `rs.tone` has them."""
        tones = (self.tone * self.gain().median()).clamp(max=1).cpu().numpy()
        values = [np.interp(levels ** (rig.rs.gamma / 2), LEVELS, tone) for tone in tones]
        return np.array(values) ** (2 / rig.gs.gamma)


def as_values(image: Tensor, gamma: float) -> Tensor:
    """An H×W×C uint8 image from a camera with this gamma, as one with a gamma of 2 gives it."""
    if gamma == 2:
        return image
    tone = torch.linspace(0, 1, 256, device=image.device).pow(gamma / 2)
    return kernels(image).shade(image, tone.expand(image.shape[2], -1), tone.new_ones(2, 2))


def match_gamma(rough: Photometry, views: Views, motion: Motion) -> Photometry:
    """Bend a rough tone by the power that gives both views the same contrast.

    A few knots cannot follow a power in the shadows.
    """
    both, share = _overlap(rough, views, motion)
    grey = both.mean(dim=1)
    logs = (grey / (grey @ share)[:, None].clamp(min=BLACK**2) + 2 * BLACK).log()
    gs, rs = ((logs - (logs @ share)[:, None]).square() @ share).sqrt() + BLACK
    return replace(rough, tone=rough.tone ** (gs / rs).log().clamp(-1, 1).exp())


def match_brightness(earlier: Photometry, views: Views, motion: Motion) -> Photometry:
    """Follow a change of exposure or gain in either camera, which each channel's light shows."""
    both, share = _overlap(earlier, views, motion)
    gs, rs = both @ share + BLACK**2
    return replace(earlier, tone=earlier.tone * to_display(gs / rs)[:, None])


def match_pixels(
    rough: Photometry, close: Photometry, views: Views, motion: Motion, side: int
) -> Photometry:
    """Correct a rough tone, and a `close` gain, so that the re-blur has the GS view's values.

    A re-blur averages the squares of the values, so it is linearised around the close photometry.
    """
    small = views.shrunk(OVERSAMPLED * side)
    gs, rs, kernel, device = small.reference, small.other, kernels(small.other), small.other.device
    channels, size, gain = len(gs), scaled(size_of(gs), 1 / OVERSAMPLED), close.gain(size_of(rs))
    values = to_display(kernel.shade_light(rs, rough.tone, torch.ones_like(gain)))
    shown = to_display(kernel.shade_light(rs, close.tone, gain))
    spacing = (values.flatten(1).amax(dim=1, keepdim=True) + OUTLIER) / (KNOTS - 1)
    times = matching_instants(*motion.shutters[::-1], size_of(gs), device)
    sums = kernel.photometric_slopes(
        values / spacing[..., None], shown, gain, motion.warp(), size_of(gs), times
    )
    sums = F.adaptive_avg_pool2d(sums.permute(0, 3, 1, 2), size).permute(0, 2, 3, 1).flatten(1, 2)
    gs = F.adaptive_avg_pool2d(gs, size)

    found, wanted = to_display(sums[..., :1] + 1e-8), to_display(gs).flatten(1)[..., None]
    slopes = torch.cat([sums[..., 2:] / found, found * _shadings(size, device)[BANDS:].T], dim=-1)
    unbent = slopes[..., :KNOTS] @ (torch.arange(KNOTS, device=device) * spacing)[..., None]
    seen = (sums[0, :, 1:2] > 0.99).float()
    miss, count = (found - wanted).abs().mean(dim=0) * seen, seen.sum() + 1
    weight = seen / (1 + (miss / (miss.sum() / count).clamp(min=OUTLIER)) ** 2)
    columns = torch.cat([slopes, wanted - unbent], dim=-1)
    products = (columns * (weight / count)).mT @ columns

    # Each channel has knots of its own, and all share the gain.
    spread, held = _spread(channels, device), _stiffness(channels, device)
    normal = (spread.mT @ products[:, :-1, :-1] @ spread).sum(dim=0) + held
    tones = channels * KNOTS
    rhs = (spread.mT @ products[:, :-1, -1:]).sum(dim=0) - held[:, tones:] @ close.shading[:, None]
    shading = (close.shading + kernel.solve(normal, rhs)[tones:, 0]).clamp(-3, 3)
    # None of a gain that chance explains, and all of one that is twice as large.
    shading = shading * ((shading @ _shadings(GAIN_GRID, device)).std() / EVEN - 1).clamp(0, 1)
    rhs = rhs[:tones] - normal[:tones, tones:] @ (shading - close.shading)[:, None]
    change = kernel.solve(normal[:tones, :tones], rhs).view(channels, KNOTS, 1)
    bend = (hats(rough.tone / spacing, KNOTS) @ change)[..., 0]
    return Photometry((rough.tone + bend).clamp(min=0), shading)


def _overlap(photometry: Photometry, views: Views, motion: Motion) -> tuple[Tensor, Tensor]:
    """2×C×N light of both views at rest, and N weights of sum 1 that are 0 where one is blind."""
    small = photometry.applied(views.shrunk(OVERSAMPLED * THUMBNAIL))
    size = size_of(small.reference)
    where = forward.pixel_centres(*size, small.other.device) + motion.on_grid(size).warp().offset
    planes = torch.cat(
        [small.reference, forward.sample(small.other, where), forward.in_view(where)]
    )
    planes = F.adaptive_avg_pool2d(planes, scaled(size, 1 / OVERSAMPLED)).flatten(1)
    seen = (planes[-1] > 0.99) + 1e-6
    return planes[:-1].view(2, -1, len(seen)), seen / seen.sum()


@lru_cache(maxsize=32)
def _given(
    curves: tuple[tuple[float, ...], ...] | None,
    gammas: tuple[float, float],
    channels: int,
    device: torch.device,
) -> Photometry:
    gs, rs = gammas
    tones = [
        (np.interp(LEVELS ** (2 / rs), np.linspace(0, 1, len(curve)), curve) / 255) ** (gs / 2)
        for curve in curves or ()
    ]
    tone = torch.from_numpy(np.array(tones or [LEVELS])).float().to(device)
    tone = tone if len(tone) == channels else tone.mean(dim=0).repeat(channels, 1)
    return Photometry(tone, tone.new_zeros(BANDS + REGIONS))


@cache
def _shadings(size: Size, device: torch.device) -> Tensor:
    """The bands of rows, then the patterns of regions: one flattened image in each row."""
    _, x, y, xx, xy, _ = ramps(size, device).flatten(1)
    bands = hats((y + 0.5) * (BANDS - 1), BANDS).T
    regions = 2 * x, 4 * xx, 4 * xy, 8 * xx * y, 8 * xy * y, 16 * xy * xy, 16 * xx * xx
    return torch.cat([bands, torch.stack(regions)])


@cache
def _spread(channels: int, device: torch.device) -> Tensor:
    """For each channel, the matrix that picks its unknowns from those of all."""
    shared = torch.eye(BANDS + REGIONS)
    own = torch.eye(channels * KNOTS).split(KNOTS)
    return torch.stack([torch.block_diag(each, shared) for each in own]).to(device)


@cache
def _stiffness(channels: int, device: torch.device) -> Tensor:
    """The prior's quadratic form over each channel's knots, the bands and the regions."""

    def bending(count: int) -> Tensor:
        bends = torch.eye(count).diff(n=2, dim=0)
        return bends.T @ bends

    tone = TONE_BEND * bending(KNOTS) + 1e-6 * torch.eye(KNOTS)
    bands = BAND_BEND * bending(BANDS) + SHADING / 4 * torch.eye(BANDS)
    gain = channels * torch.block_diag(bands, SHADING * torch.eye(REGIONS))
    return torch.block_diag(*[tone] * channels, gain).to(device)
