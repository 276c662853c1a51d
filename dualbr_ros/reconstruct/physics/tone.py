"""The curves that give the RS view the GS view's tone.

A tone is C×256 values from 0 to 1: for each channel, the GS value of every RS level. Views are
C×H×W linear light.
"""

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import to_display, to_linear
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.physics.global_step import solve_normal
from dualbr_ros.reconstruct.physics.level import shrunk
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.presets import Resolution
from dualbr_ros.reconstruct.resample import hats, size_of

HISTOGRAM_SIDE = 24  # so small that blur hardly changes a histogram
KNOTS = 6  # from black to the RS view's brightest value
LEAST_RANGE = 0.05
STIFFNESS = 5e-3  # of the curve's bends, where few pixels have that value
OUTLIER = 0.03  # a pixel that is this far off counts half


def of_rig(rig: Rig, channels: int) -> Tensor:
    """The tone in the rig file, or else the one that changes nothing."""
    levels = np.linspace(0, 1, 256)
    curves = [np.interp(levels, np.linspace(0, 1, len(at)), at) for at in rig.rs.tone or [(0, 255)]]
    tone = torch.from_numpy(np.array(curves) / 255).float()
    return tone if len(tone) == channels else tone.mean(dim=0).repeat(channels, 1)


def toned(tone: Tensor, rs: Tensor) -> Tensor:
    """The RS view in the GS view's tone."""
    return to_linear(_look_up(tone, to_display(rs)))


def match_histograms(rough: Tensor, gs: Tensor, rs: Tensor, motion: Motion) -> Tensor:
    """Correct a rough tone before the motion is known, so that both views have the same values.

    Blur has narrowed the GS view's histogram, so this tone has too little contrast.
    """
    gs, rs = shrunk(gs, rs, HISTOGRAM_SIDE)
    where = forward.pixel_centres(*size_of(gs), gs.device) + motion.warp(size_of(gs)).offset
    views = torch.stack([gs, forward.sample(toned(rough, rs), where)]) * forward.in_view(where)
    wanted, found = to_display(views).flatten(2).sort().values
    shared = forward.in_view(where).flatten().float().sort().values
    spacing = _spacing(found)
    return _corrected(rough, spacing, hats(found / spacing, KNOTS), wanted, shared)


def match_pixels(
    rough: Tensor, close: Tensor, gs: Tensor, rs: Tensor, motion: Motion, resolution: Resolution
) -> Tensor:
    """Correct a rough tone so that the re-blurred RS view has the GS view's values.

    A re-blur averages the squares of the values, so it is linearised around a `close` tone.
    """
    gs, rs = shrunk(gs, rs, resolution.side)
    values, near = (_look_up(tone, to_display(rs)) for tone in (rough, close))
    spacing = _spacing(values.flatten(1))
    parts = torch.cat([near[..., None], hats(values / spacing[..., None], KNOTS)], dim=-1)
    parts = (parts * near[..., None]).movedim(-1, 1).flatten(0, 1)

    times = forward.instants(resolution.samples, gs.device)
    where = forward.positions(motion.warp(size_of(gs)), times)
    means = forward.sample(parts, where).mean(dim=0).view(len(rs), 1 + KNOTS, -1)
    found, wanted = to_display(means[:, 0]), to_display(gs).flatten(1)
    basis = (means[:, 1:] / (found[:, None] + 1e-6)).mT
    seen = forward.in_view(where).all(dim=0).flatten()
    weight = seen / (1 + ((found - wanted).abs().mean(dim=0) / OUTLIER) ** 2)
    return _corrected(rough, spacing, basis, wanted, weight)


def _spacing(values: Tensor) -> Tensor:
    """Of the knots, for C×N values."""
    return values.amax(dim=1, keepdim=True).clamp(min=LEAST_RANGE) / (KNOTS - 1)


def _corrected(
    tone: Tensor, spacing: Tensor, basis: Tensor, wanted: Tensor, weight: Tensor
) -> Tensor:
    """Follow a tone with the broken line whose knots, mixed by a C×N×K basis, give C×N values."""
    found = basis @ torch.arange(float(KNOTS), device=tone.device) * spacing
    weighted = (basis * (weight / len(weight))[:, None]).mT
    identity = torch.eye(KNOTS, device=tone.device)
    bends = identity.diff(n=2, dim=0)
    prior = STIFFNESS * bends.T @ bends + 1e-6 * identity
    change = solve_normal(weighted @ basis + prior, weighted @ (wanted - found)[..., None])
    return (tone + (hats(tone / spacing, KNOTS) @ change)[..., 0]).clamp(0, 1)


def _look_up(tone: Tensor, values: Tensor) -> Tensor:
    level = (values.flatten(1) * 255).clamp(0, 254.999)
    below = level.long()
    return tone.gather(1, below).lerp(tone.gather(1, below + 1), level - below).view_as(values)
