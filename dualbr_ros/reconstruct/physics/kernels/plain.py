"""The solver's inner loops in plain torch. They run anywhere, and define what the others compute.

A warp is given on a coarse grid, and interpolated to the size that a kernel works at.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import Warp
from dualbr_ros.reconstruct import resample
from dualbr_ros.reconstruct.physics.kernels.constants import (
    BANDS,
    BLACK,
    FLAT,
    KNOTS,
    LEAST_SEEN,
    NOISE,
    OUTLIER_REACH,
    OVER_RELAXATION,
    SHADING_REACH,
    TILT_CELLS,
)
from dualbr_ros.reconstruct.physics.kernels.records import Blend
from dualbr_ros.reconstruct.resample import Size, hats, ramps, size_of, smooth


def shrink(image: Tensor, size: Size) -> Tensor:
    """An H×W×C uint8 image as C×h×w linear light."""
    return resize(forward.to_linear(image.permute(2, 0, 1) / 255), size)


def resize(planes: Tensor, size: Size) -> Tensor:
    """`resample.resize`, for K×H×W planes."""
    return resample.resize(planes, size)


def enlarge(field: Tensor, size: Size) -> Tensor:
    """A C×h×w field as H×W×C."""
    return F.interpolate(field[None], size, mode="bilinear")[0].permute(1, 2, 0).contiguous()


def halve(image: Tensor) -> Tensor:
    """An H×W×C uint8 image at half its size."""
    size = len(image) // 2, image.shape[1] // 2
    return _levels(F.interpolate(_planar(image)[None], size, mode="bilinear")[0])


def shade(image: Tensor, tone: Tensor, gain: Tensor) -> Tensor:
    """Pass an H×W×C uint8 image through a C×256 tone, and multiply it by a coarse gain."""
    toned = tone.gather(1, image.flatten(0, 1).T.long()).view(-1, *image.shape[:2])
    return _levels(255 * toned * resample.resize(gain, size_of(toned), extrapolate=True))


def shade_light(light: Tensor, tone: Tensor, gain: Tensor) -> Tensor:
    """The same for C×h×w linear light and an h×w gain."""
    level = (forward.to_display(light).flatten(1) * 255).clamp(max=254.999)
    below = level.long()
    toned = tone.gather(1, below).lerp(tone.gather(1, below + 1), level - below)
    return forward.to_linear((toned.view_as(light) * gain).clamp(max=1))


def reblur(light: Tensor, warp: Warp, size: Size, times: Tensor, weights: Tensor) -> Tensor:
    """Average a grey image along K warps, at T instants.

    Returns K×(2 + 2J)×H×W: the mean, the share of instants that were in view, and for each column
    of the T×J `weights`, the weighted mean of the image's gradient per pixel, x then y.
    """
    height, width = light.shape
    where = positions(warp, size, times)
    means = [forward.sample(light[None], where).mean(1), forward.in_view(where).float().mean(1)]
    if weights.shape[1]:
        x = (where[:, :, 0] * width - 0.5).clamp(0, width - 1.001).floor()
        y = (where[:, :, 1] * height - 0.5).clamp(0, height - 1.001).floor()
        # Along one axis, the slope of a bilinear patch is a difference, blended along the other.
        across = torch.stack([(x + 0.5) / (width - 1), where[:, :, 1]], dim=2)
        down = torch.stack([where[:, :, 0], (y + 0.5) / (height - 1)], dim=2)
        slopes = torch.cat(
            [
                forward.sample(light.diff(dim=1)[None], across),
                forward.sample(light.diff(dim=0)[None], down),
            ],
            dim=2,
        )
        means.append(torch.einsum("ktchw,tj->kjchw", slopes, weights / len(weights)).flatten(1, 2))
    return torch.cat(means, dim=1)


def mismatch(wanted: Tensor, means: Tensor) -> Tensor:
    """The K×H×W detail that K re-blurs lack of one `brightness`, or of K, where they are seen."""
    return detail((wanted - brightness(means[:, 0])) * counted(means[:, 1]))


def linearise(wanted: Tensor, means: Tensor, at_row: Tensor, unit: Tensor) -> Tensor:
    """The planes that `terms_of` describes, from one re-blur with weights 1 and f₁(t), f₂(t), ….

    A term f(t) of the motion displaces the sample at time t by f(τ) − f(t), and `at_row` holds
    each f(τ) for each row. `unit` is the width and height of the image that was re-blurred.
    """
    predicted, seen = brightness(means[0]), counted(means[1])
    moments = means[2:].unflatten(0, (-1, 2)) * (unit[:, None, None] * (0.5 / predicted))
    moments[1:] = moments[0] * at_row[:, None, :, None] - moments[1:]
    planes = detail(torch.cat([moments.flatten(0, 1), (wanted - predicted)[None]]) * seen)
    energy = planes[-1].square()
    energy = (energy + smooth(energy, OUTLIER_REACH)) / 2
    return torch.cat([planes, (seen * (energy + NOISE**2).rsqrt())[None]])


def normal_equations(planes: Tensor) -> Tensor:
    """The mean weighted products of the global unknowns' columns, and of the residual."""
    columns = _columns(planes)
    return (columns * (planes[-1].flatten() / planes[-1].numel())) @ columns.T


def pool(planes: Tensor, step: Tensor, unit: Tensor, grid: Size) -> Tensor:
    """D×(D + 1)×h×w: each cell's normal equations for its field, after a global `step`.

    The field's D channels are measured in pixels, of which an image size has `unit`.
    """
    columns = _columns(planes)
    left = (columns[-1] - step @ columns[:-1]).view_as(planes[:1])
    slopes = torch.cat([planes[2:4], planes[:1]])[: len(unit)] / unit[:, None, None]
    return resample.resize((slopes * planes[-1])[:, None] * torch.cat([slopes, left]), grid)


def tilt(field: Tensor) -> Tensor:
    """The plane with a D×h×w field's median slopes."""
    height, width = grid = size_of(field)
    few = slice(None), *(slice(0, side - 1, side // TILT_CELLS + 1) for side in grid)
    across, down = (field.diff(dim=axis)[few].flatten(1).median(dim=1).values for axis in (2, 1))
    _, x, y = ramps(grid, field.device)[:3]
    return (across * width)[:, None, None] * x + (down * height)[:, None, None] * y


def relax(
    field: Tensor, pooled: Tensor, stiffness: Tensor, cell: float, damping: float, sweeps: int
) -> Tensor:
    """A D×h×w field after a step on its `pool`ed equations and its total variation.

    `stiffness` is 2×h×w: what a pixel of change costs towards the right and the lower neighbour,
    which are `cell` pixels away. The step is found by red-black over-relaxation.
    """
    depth, height, width = field.shape
    rows, columns = (torch.arange(count, device=field.device) for count in (height, width))
    inside = torch.stack(torch.broadcast_tensors(columns < width - 1, rows[:, None] < height - 1))
    changes = torch.stack([field.roll(-1, -1), field.roll(-1, -2)]) - field
    steepness = (changes.square().sum(dim=1) * inside).sum(dim=0) / cell**2
    right, down = stiffness / cell**2 * (steepness + FLAT**2).rsqrt() * inside

    identity = torch.eye(depth, device=field.device)[:, :, None, None]
    curvature = pooled[:, :depth] + damping * identity
    inverse = _invert(curvature + (right + down + right.roll(1, -1) + down.roll(1, -2)) * identity)
    rhs = pooled[:, depth] + (curvature * field).sum(dim=1)
    steps = [((rows[:, None] + columns) % 2 == colour) * OVER_RELAXATION for colour in (0, 1)]
    for step in steps * sweeps:
        total = rhs + right * field.roll(-1, -1) + (right * field).roll(1, -1)
        total = total + down * field.roll(-1, -2) + (down * field).roll(1, -2)
        field = torch.lerp(field, (inverse * total).sum(dim=1), step)
    return field


def photometric_slopes(
    knots: Tensor, shown: Tensor, gain: Tensor, warp: Warp, size: Size, times: Tensor
) -> Tensor:
    """C×H×W×(2 + KNOTS + BANDS): a re-blur's light, the share of it seen, and half its derivatives.

    Those are by the knots of the tone, and by the gain of each band of rows. `shown` is the C×h×w
    RS view after its tone and its h×w `gain`, and `knots` says where each of its values lies among
    the knots.
    """
    where = positions(warp, size, times)
    values, levels, gains = (forward.sample(each, where) for each in (shown, knots, gain[None]))
    light = forward.to_linear(values)
    parts = (
        torch.stack([light, forward.in_view(where).expand_as(light)], dim=-1),
        hats(levels.clamp(0, KNOTS - 1), KNOTS) * (values * gains)[..., None],
        hats(where[:, 1:].clamp(0, 1) * (BANDS - 1), BANDS) * light[..., None],
    )
    return torch.cat(parts, dim=-1).mean(dim=0)


def frame(image: Tensor, margins: Size) -> Tensor:
    """A canvas's pixels for an H×W×C uint8 view, whose border is repeated."""
    sides = margins[1], margins[1], margins[0], margins[0]
    colours = F.pad(_planar(image).expand(3, -1, -1), sides, mode="replicate")
    unseen = F.pad(colours.new_zeros(1, *image.shape[:2]), sides, value=255)
    return _levels(torch.cat([colours, unseen]))


def draw(blend: Blend, times: Tensor) -> Tensor:
    """T×H×W×C uint8 frames, as `Blend` describes."""
    (height, width, channels), canvas = blend.gs.shape, blend.canvas
    size, gs = (height, width), _planar(blend.gs)
    where = positions(blend.warp, size, times) - 0.5
    where = torch.stack([where[:, 0] * canvas.inner[1], where[:, 1] * canvas.inner[0]], dim=1)
    found = forward.sample(_planar(canvas.pixels), where + 0.5)
    change, unseen = found[:, :channels] + resize(blend.correction, size) - gs, found[:, 3:] / 255
    grey = change.mean(dim=1, keepdim=True)
    energy = (change - grey).square().mean(dim=1, keepdim=True) + 1e-6
    change = grey.lerp(change, energy / (energy + blend.colour_error))
    middle, ends = resample.resize(blend.weights, size, extrapolate=True).clamp(0, 1)
    weight = middle.lerp(ends, (times.abs() / blend.reach).clamp(max=1)[:, None, None, None])
    moved = forward.sample(blend.deblurred[None], positions(blend.gs_warp, size, times))
    return _levels(gs + (weight * change).lerp(moved - resize(blend.blurred, size), unseen))


def mix(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    """An H×W×C uint8 image, with a coarse h×w share of a second one in it."""
    weight = enlarge(share[None], (first.shape[0], first.shape[1])).permute(2, 0, 1)
    return _levels(_planar(first).lerp(_planar(second), weight))


def amend(image: Tensor, change: Tensor) -> Tensor:
    """An H×W×C uint8 image plus C×h×w levels, which are enlarged bicubically."""
    return _levels(_planar(image) + F.interpolate(change[None], image.shape[:2], mode="bicubic")[0])


def positions(warp: Warp, size: Size, times: Tensor) -> Tensor:
    """`forward.positions` at this size."""
    flow, offset = (resample.resize(x, size, extrapolate=True) for x in (warp.flow, warp.offset))
    return forward.positions(replace(warp, flow=flow, offset=offset), times)


def brightness(light: Tensor) -> Tensor:
    return forward.to_display(light + BLACK)


def detail(image: Tensor) -> Tensor:
    return image - smooth(image, SHADING_REACH)


def counted(seen: Tensor) -> Tensor:
    """How much a pixel counts, given the share of its path that lies in the RS view."""
    return ((seen - LEAST_SEEN) / (1 - LEAST_SEEN)).clamp(min=0)


def _columns(planes: Tensor) -> Tensor:
    basis = ramps(size_of(planes), planes.device)
    by_ramps = planes[:2, None] * basis[:3], planes[2:4, None] * basis
    return torch.cat([*(part.flatten(0, 1) for part in by_ramps), planes[4:-1]]).flatten(1)


def _invert(matrices: Tensor) -> Tensor:
    """Invert D×D×h×w symmetric matrices, for D of 2 or 3."""
    if len(matrices) == 2:
        (a, b), (_, d) = matrices
        adjugate = torch.stack([d, -b, -b, a]).view_as(matrices)
    else:
        adjugate = torch.linalg.cross(matrices.roll(-1, 0), matrices.roll(-2, 0), dim=1)
    return adjugate / (adjugate[0] * matrices[0]).sum(dim=0)


def _planar(image: Tensor) -> Tensor:
    return image.permute(2, 0, 1).float()


def _levels(planes: Tensor) -> Tensor:
    """…×C×H×W values as …×H×W×C uint8."""
    return (planes + 0.5).clamp(0, 255).byte().movedim(-3, -1).contiguous()
