"""What gives the RS view the GS view's values: a tone curve for each channel, and a smooth gain.

The gain varies by row, as under flickering lamps, and by region, as from another lens's vignetting.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import to_display
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.physics.global_step import solve_normal
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.constants import BLACK
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.presets import Resolution
from dualbr_ros.reconstruct.resample import Size, hats, ramps, resize, size_of

HISTOGRAM_SIDE = 24  # so small that blur hardly changes a histogram
KNOTS = 6  # from black to the RS view's brightest value
SHADOW = 0.002  # of the mean light; what is darker says little of a gamma
SAME_GAMMA = 0.12  # its logarithm, up to which it counts as 1, and from twice which in full
LEAST_RANGE = 0.05
BANDS = 17  # of rows; enough for four cycles of flicker
REGIONS = 7
GAIN_GRID = 4 * BANDS, 16
# The σ of its logarithm, up to which a gain counts as even, and from twice which in full.
EVEN = 0.03

# What the square of each costs, beside the mean squared residual.
TONE_BEND = 5e-3
BAND_BEND = 1e-3
SHADING = 1e-4
OUTLIER = 0.03  # a pixel that is this far off counts half, unless most are


@dataclass(frozen=True)
class Photometry:
    tone: Tensor  # C×256: for each channel, the GS value of every RS level, where 1 is white
    shading: Tensor  # the gain's logarithm, as multiples of `_shadings`

    @classmethod
    def of(cls, rig: Rig, channels: int, device: torch.device) -> Photometry:
        """The tone in the rig file, or else the one that changes nothing."""
        return _given(rig.rs.tone, channels, device)

    def gain(self, size: Size = GAIN_GRID) -> Tensor:
        grid = size if size[0] < GAIN_GRID[0] else GAIN_GRID
        gain = (self.shading @ _shadings(grid, self.tone.device)).exp().view(grid)
        return resize(gain, size, extrapolate=True)

    def applied(self, views: Views) -> Views:
        rs = kernels(views.rs).shade_light(views.rs, self.tone, self.gain(size_of(views.rs)))
        return Views(views.gs, rs)


def match_gamma(rough: Photometry, views: Views) -> Photometry:
    """Bend a rough tone by the power that gives both views the same contrast.

    A few knots cannot follow a power in the shadows. One that is near 1 is left to them.
    """
    small = rough.applied(views.shrunk(HISTOGRAM_SIDE)).grey()
    gs, rs = ((view / view.mean().clamp(min=1e-6) + SHADOW).log() for view in (small.gs, small.rs))
    change = ((gs.std() + 1e-3) / (rs.std() + 1e-3)).log().clamp(-1, 1)
    power = (change * (change.abs() / SAME_GAMMA - 1).clamp(0, 1)).exp()
    return replace(rough, tone=rough.tone**power)


def match_brightness(earlier: Photometry, views: Views) -> Photometry:
    """Follow a change of exposure or gain in either camera, which the views' mean light shows."""
    small = earlier.applied(views.shrunk(HISTOGRAM_SIDE))
    ratio = (small.gs.mean() + BLACK) / (small.rs.mean() + BLACK)
    return replace(earlier, tone=earlier.tone * to_display(ratio))


def match_histograms(rough: Photometry, views: Views, motion: Motion) -> Photometry:
    """Correct a rough tone before the motion is known, so that both views have the same values.

    Blur has narrowed the GS view's histogram, so this tone has too little contrast.
    """
    small = rough.applied(views.shrunk(HISTOGRAM_SIDE))
    size = size_of(small.gs)
    where = forward.pixel_centres(*size, small.gs.device) + motion.on_grid(size).warp().offset
    both = torch.stack([small.gs, forward.sample(small.rs, where)]) * forward.in_view(where)
    wanted, found = to_display(both).flatten(2).sort().values
    shared = forward.in_view(where).flatten().float().sort().values
    spacing = _spacing(found)
    basis = hats(found / spacing, KNOTS)
    weighted = (basis * (shared / len(shared))[:, None]).mT
    held = _stiffness(1, found.device)[:KNOTS, :KNOTS]
    change = solve_normal(weighted @ basis + held, weighted @ (wanted - found)[..., None])
    return replace(rough, tone=_bent(rough.tone, spacing, change))


def match_pixels(
    rough: Photometry, close: Photometry, views: Views, motion: Motion, resolution: Resolution
) -> Photometry:
    """Correct a rough tone, and a `close` gain, so that the re-blur has the GS view's values.

    A re-blur averages the squares of the values, so it is linearised around the close photometry.
    """
    small, kernel, device = views.shrunk(resolution.side), kernels(views.gs), views.gs.device
    channels, size, gain = len(small.gs), size_of(small.gs), close.gain(size_of(small.rs))
    values = to_display(kernel.shade_light(small.rs, rough.tone, torch.ones_like(gain)))
    shown = to_display(kernel.shade_light(small.rs, close.tone, gain))
    spacing, counts = _spacing(values.flatten(1)), (resolution.samples, KNOTS, BANDS)
    sums = kernel.photometric_slopes(
        values / spacing[..., None], shown, gain, motion.warp(), size, counts
    ).flatten(1, 2)

    found, wanted = to_display(sums[..., :1] + 1e-8), to_display(small.gs).flatten(1)[..., None]
    slopes = torch.cat([sums[..., 2:] / found, found * _shadings(size, device)[BANDS:].T], dim=-1)
    unbent = slopes[..., :KNOTS] @ (torch.arange(KNOTS, device=device) * spacing)[..., None]
    miss = (found - wanted).abs().mean(dim=0)
    weight = (sums[0, :, 1:2] > 0.99) / (1 + (miss / miss.mean().clamp(min=OUTLIER)) ** 2)
    columns = torch.cat([slopes, wanted - unbent], dim=-1)
    products = (columns * (weight / len(weight))).mT @ columns

    # Each channel has knots of its own, and all share the gain.
    spread, held = _spread(channels, device), _stiffness(channels, device)
    normal = (spread.mT @ products[:, :-1, :-1] @ spread).sum(dim=0) + held
    tones = channels * KNOTS
    rhs = (spread.mT @ products[:, :-1, -1:]).sum(dim=0) - held[:, tones:] @ close.shading[:, None]
    shading = _significant(close.shading + solve_normal(normal, rhs)[tones:, 0])
    rhs = rhs[:tones] - normal[:tones, tones:] @ (shading - close.shading)[:, None]
    change = solve_normal(normal[:tones, :tones], rhs).view(channels, KNOTS, 1)
    return Photometry(_bent(rough.tone, spacing, change), shading)


def _significant(shading: Tensor) -> Tensor:
    """A gain that is nearly even is more likely to come from errors of motion, and is dropped."""
    unevenness = (shading @ _shadings(GAIN_GRID, shading.device)).std()
    return shading.clamp(-3, 3) * (unevenness / EVEN - 1).clamp(0, 1)


def _spacing(values: Tensor) -> Tensor:
    """Of the knots, for C×N values."""
    return values.amax(dim=1, keepdim=True).clamp(min=LEAST_RANGE) / (KNOTS - 1)


def _bent(tone: Tensor, spacing: Tensor, change: Tensor) -> Tensor:
    """Add the broken line with these C×K×1 knots to a tone."""
    return (tone + (hats(tone / spacing, KNOTS) @ change)[..., 0]).clamp(min=0)


@cache
def _given(
    curves: tuple[tuple[float, ...], ...] | None, channels: int, device: torch.device
) -> Photometry:
    levels = np.linspace(0, 1, 256)
    full = [np.interp(levels, np.linspace(0, 1, len(at)), at) for at in curves or [(0, 255)]]
    tone = torch.from_numpy(np.array(full) / 255).float().to(device)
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
