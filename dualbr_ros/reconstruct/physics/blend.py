"""Weighing what the two images offer for each pixel and instant, by its expected error.

The GS image errs by its blur, which the RS image shows: that is how far a sharp frame lies from
the re-blur. The RS image errs by whatever its motion, tone, lens or noise gets wrong, which the GS
image shows: that is how far the re-blur lies from it. So the frames tend to the GS image at rest,
in short exposures, and wherever the views disagree. What the RS camera missed is the GS image,
deblurred along the motion.
"""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, in_view, positions, sample
from dualbr_ros.imaging.rig import MIN_SIDE
from dualbr_ros.reconstruct.confidence import Survey
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.plain import detail
from dualbr_ros.reconstruct.kernels.records import Blend
from dualbr_ros.reconstruct.physics.level import fitted, matching_instants, reblurred
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.search import pooled
from dualbr_ros.reconstruct.resample import size_of

WINDOW = 8.0  # coarse pixels, over which an error is averaged
BLAME = 0.4  # of the squared detail that the re-blur misses, which a single frame has as its error
PROOF = 0.6  # times what a motion leaves, which it has to explain to be believed by half
MOST_BLUR = 8.0  # times the squared change from pair to pair
NOISELESS = 64  # pixels a side, at which that change is taken
LEAST_ERROR = 0.1  # squared levels, from rounding
CORRECTED = 0.5  # of the brightness that the re-blur lacks, which a frame lacks too
UNSEEN = 6.0  # times a seen sample's variance, of one that the RS view missed
DEBLUR_STEPS = 4  # Richardson and Lucy's, each half as long again
INTERPOLATION = 1 / 6  # square pixels of blur, from reading an image between its pixels
DARK = 0.01  # light that is added for those, so that shadows do not ring


def blended(
    gs: Tensor, rs: Tensor, motion: Motion, gamma: float, change: Tensor | None, preset: Preset
) -> tuple[Blend, Survey]:
    """Weigh an H×W×C uint8 GS image with this gamma against the RS image in its levels.

    `change` is how that differs from the RS image before, in coarse grey levels. Without the
    preset's `borders`, the GS image is deblurred only if the RS camera's view is the narrower one.
    """
    kernel, warp, gs_warp = kernels(gs), motion.warp(), motion.reference_warp()
    small, coarse = _coarse(gs, rs, motion, preset.stages[-1].side)
    levels = small.permute(2, 0, 1).float().contiguous()
    times = matching_instants(warp.shutter, gs_warp.shutter, size_of(levels), gs.device)
    reach, grey = gs_warp.shutter.exposure / 2, levels.mean(dim=0)
    deblur = preset.borders or min(motion.mounting.rs_span()) < 1
    blend = Blend(
        gs=small,
        rs=coarse,
        warp=warp,
        weights=torch.ones_like(warp.flow),
        reach=reach,
        correction=torch.zeros_like(levels),
        blurred=grey,
        deblurred=_deblurred(grey, gs_warp, times, gamma) if deblur else grey,
        gs_warp=gs_warp,
    )
    probes = torch.arange(-1.0, 2.0, device=gs.device).roll(-1) * reach
    drawn = kernel.draw(blend, torch.cat([probes, times]))
    survey = Survey.of(small, drawn[:3], drawn[3:], gamma)

    missed, grid = survey.lacking.mean(dim=0), size_of(warp.flow)
    unmoved = _missed_at_rest(grey, coarse, motion)
    blur, fine = survey.frames + (missed - grey), detail(torch.cat([missed[None], unmoved]))
    squares = torch.cat([blur, fine, (missed - fine[0])[None]]).square_()
    middle, late, early, fine, aligned, stated, smooth = pooled(squares, WINDOW, grid)
    # A motion that explains little more than rest does may be made up, and so may its blur.
    gained = (aligned.minimum(stated) - fine).clamp(min=0).square()
    of_gs = (
        torch.stack([middle, (late + early) / 2])
        * gained
        / (gained + (PROOF * fine + LEAST_ERROR) ** 2)
    )
    where = positions(warp, torch.cat([probes[:1], times]))
    if change is not None:  # nor has anything blurred more than it changed in a whole period
        change = kernel.resize(change, fitted(size_of(change), NOISELESS))
        most = pooled(change.square(), WINDOW, grid)
        most = MOST_BLUR * sample(most, where[0])
        of_gs = of_gs * most / (of_gs + most + LEAST_ERROR)
    weights = of_gs / (of_gs + BLAME * fine + (1 - CORRECTED) ** 2 * smooth + LEAST_ERROR)
    # What the re-blur lacks is shared out by variance: an unseen sample's, a seen one's, the GS's.
    unseen = 1 - in_view(where[1:]).float().mean(dim=0)
    unseen, weight = kernel.resize(torch.cat([unseen, weights[:1]]), size_of(grey))
    share = missed * CORRECTED / (1 + CORRECTED * (UNSEEN - 1) * unseen)
    return replace(
        blend,
        gs=gs,
        rs=rs,
        weights=weights,
        correction=survey.lacking + (share - missed),
        blurred=grey - UNSEEN * share * weight,
    ), survey


def alone(image: Tensor, warp: Warp, shape: tuple[int, ...]) -> Blend:
    """What draws frames of this shape from one image, and repeats its border."""
    channels, nothing = shape[2], warp.flow.new_zeros(2, 2)
    return Blend(
        gs=image.new_zeros(shape),
        rs=image,
        warp=warp,
        weights=torch.ones_like(warp.flow),
        reach=1.0,
        correction=nothing.expand(channels, -1, -1),
        blurred=nothing,
        deblurred=nothing,
        gs_warp=warp,
        bounded=False,
    )


def _coarse(gs: Tensor, rs: Tensor, motion: Motion, side: int) -> tuple[Tensor, Tensor]:
    """Both images halved until they are nearest to a square with this side, and to one scale."""

    def halved(image: Tensor, area: float) -> Tensor:
        while math.prod(image.shape[:2]) > 2 * area and min(image.shape[:2]) >= MIN_SIDE:
            image = kernels(image).halve(image)
        return image

    small = halved(gs, side**2)
    return small, halved(rs, math.prod(small.shape[:2]) * math.prod(motion.mounting.rs_span()))


def _missed_at_rest(grey: Tensor, rs: Tensor, motion: Motion) -> Tensor:
    """2×h×w: a grey GS image less an RS image that is aligned as solved, and as the rig states.

    A made-up motion comes with a made-up alignment, so rest is granted either.
    """
    solved, stated = motion.warp(), replace(motion, alignment=0 * motion.alignment).warp()
    offsets = torch.stack([solved.offset, stated.offset])
    still = replace(solved, flow=0 * offsets, offset=offsets, shake=0 * solved.shake)
    levels = rs.float() @ grey.new_full(rs.shape[2:], 1 / rs.shape[2])
    found, seen = reblurred(levels, still, still.shutter, size_of(grey)).unbind(1)
    return (grey - found) * seen


def _deblurred(levels: Tensor, warp: Warp, times: Tensor, gamma: float) -> Tensor:
    """An h×w image at time 0, without the blur of its motion through these times."""
    if len(times) < 2:
        return levels
    kernel, no_slopes = kernels(levels), times.new_empty(len(times), 0)
    forth = replace(warp, flow=warp.flow[None], offset=warp.offset[None])
    back = replace(forth, flow=-forth.flow, shake=-forth.shake)
    sharp = light = (levels / 255) ** gamma + DARK
    for _ in range(DEBLUR_STEPS):
        ratio = light / kernel.reblur(sharp, forth, size_of(light), times, no_slopes)[0, 0]
        share = kernel.reblur(ratio, back, size_of(light), times, no_slopes)[0, 0]
        sharp = sharp * share * share.sqrt()
    # Those steps have also undone the blur of their own interpolation, which is not in the image.
    spread = (warp.flow * pixels_per_unit(size_of(light), light.device)[:2]).square().sum(dim=0)
    spread = spread * times.square().mean()
    share = kernel.resize((spread / (spread + INTERPOLATION))[None], size_of(light))[0]
    return levels.lerp(255 * (sharp - DARK).clamp(0, 1) ** (1 / gamma), share)
