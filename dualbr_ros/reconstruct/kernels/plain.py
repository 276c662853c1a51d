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
from dualbr_ros.reconstruct.kernels.constants import (
    BANDS,
    BLACK,
    BLOCK,
    DUAL_STEP,
    FLAT,
    KNOTS,
    LEAST_SEEN,
    NOISE,
    OUTLIER_REACH,
    OVER_RELAXATION,
    SHADING_REACH,
)
from dualbr_ros.reconstruct.kernels.records import Blend, Blur
from dualbr_ros.reconstruct.resample import Size, hats, ramps, size_of, smooth

LUMA = 0.114, 0.587, 0.299  # of blue, green and red


def shrink(image: Tensor, size: Size) -> Tensor:
    """An H×W×C uint8 image as C×h×w linear light."""
    return resize(forward.to_linear(image.permute(2, 0, 1) / 255), size)


def resize(planes: Tensor, size: Size) -> Tensor:
    """`resample.resize`, for K×H×W planes."""
    return resample.resize(planes, size)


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


def luma(image: Tensor) -> Tensor:
    """The H×W levels of an H×W×C uint8 image's grey, as whole floats."""
    planes = _planar(image).expand(3, -1, -1)
    return (LUMA[0] * planes[0] + LUMA[1] * planes[1] + LUMA[2] * planes[2]).round()


def brighten(image: Tensor, levels: Tensor) -> Tensor:
    """An H×W×C uint8 image with H×W levels added to each channel."""
    return _levels(_planar(image) + levels)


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


def solve(matrix: Tensor, targets: Tensor) -> Tensor:
    """Solve a small positive definite system for N×K targets. What is not finite becomes 0."""
    system = torch.cat([matrix, targets], dim=1)
    for pivot, others in enumerate(1 - torch.eye(len(matrix), device=matrix.device)):
        system = system - (system[:, pivot] * others / system[pivot, pivot]).outer(system[pivot])
    return (system[:, len(matrix) :] / system.diagonal()[:, None]).nan_to_num(0, 0, 0)


def pool(planes: Tensor, step: Tensor, unit: Tensor, grid: Size) -> Tensor:
    """D×(D + 1)×h×w: each cell's normal equations for its field, after a global `step`.

    The field's D channels are measured in pixels, of which an image size has `unit`.
    """
    columns = _columns(planes)
    left = (columns[-1] - step @ columns[:-1]).view_as(planes[:1])
    slopes = torch.cat([planes[2:4], planes[:1]])[: len(unit)] / unit[:, None, None]
    return resample.resize((slopes * planes[-1])[:, None] * torch.cat([slopes, left]), grid)


def relax(
    field: Tensor, pooled: Tensor, stiffness: float, cell: float, damping: float, sweeps: int
) -> Tensor:
    """A D×h×w field after a step on its `pool`ed equations and its total variation.

    `stiffness` is what a pixel of change costs towards a neighbour, which is `cell` pixels away.
    The step is found by red-black over-relaxation.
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


def correlate(plane: Tensor, blur: Blur) -> Tensor:
    """Blur a plane of whole blocks, each by its Fourier transform. The border is repeated."""
    reach, (rows, columns, _) = blur.reach, blur.weights.shape
    height, width = sides = [side + 2 * reach for side in BLOCK]
    padded = F.pad(plane[None], (reach,) * 4, mode="replicate")[0]
    blocks = padded.unfold(0, height, BLOCK[0]).unfold(1, width, BLOCK[1])
    x, y = (blur.shifts + reach).unbind(dim=-1)
    taps = plane.new_zeros(rows, columns, height * width)
    taps = taps.scatter_add(2, y * width + x, blur.weights).unflatten(2, sides)
    blurred = torch.fft.irfft2(torch.fft.rfft2(blocks) * torch.fft.rfft2(taps).conj(), sides)
    return blurred[..., : BLOCK[0], : BLOCK[1]].transpose(1, 2).reshape(plane.shape)


def flatten(levels: Tensor, dual: Tensor, strength: float, rounds: int) -> Tensor:
    """Lower the total variation of H×W levels, by Chambolle's projection.

    `dual` is its 2×(H + 1)×(W + 1) variable, which starts at 0 and is changed in place.
    """
    across, down = dual[0, :-1], dual[1, :, :-1]

    def flattened() -> Tensor:
        return (levels + across.diff(dim=1) + down.diff(dim=0)).clamp(min=0)

    for _ in range(rounds):
        now = flattened()
        right = across[:, 1:-1] + DUAL_STEP * now.diff(dim=1)
        lower = down[1:, :-1] + DUAL_STEP * now.diff(dim=0, append=now[-1:])[:, :-1]
        scale = strength / right.hypot(lower).clamp(min=strength)
        across[:, 1:-1], down[1:, :-1] = right * scale, lower * scale
    return flattened()


def draw(blend: Blend, times: Tensor) -> Tensor:
    """T×H×W×C uint8 frames, as `Blend` describes."""
    gs = _planar(blend.gs)
    size = size_of(gs)
    where = positions(blend.warp, size, times)
    change = forward.sample(_planar(blend.rs), where) + resize(blend.correction, size) - gs
    (x, y), (height, width, _) = (0.5 - (where - 0.5).abs()).split(1, dim=1), blend.rs.shape
    unseen = (1 - (x * width + 0.5).clamp(0, 1) * (y * height + 0.5).clamp(0, 1)) * blend.bounded
    middle, ends = resample.resize(blend.weights, size, extrapolate=True).clamp(0, 1)
    weight = middle.lerp(ends, (times.abs() / blend.reach).clamp(max=1)[:, None, None, None])
    moved = forward.sample(blend.deblurred[None], positions(blend.gs_warp, size, times))
    return _levels(gs + (weight * change).lerp(moved - resize(blend.blurred, size), unseen))


def splat(values: Tensor, ends: Tensor) -> Tensor:
    """T×C×h×w sums of C×h×w values, each shared by the four cells around its T×2×h×w position."""
    (channels, height, width), count = values.shape, len(ends)
    x, y = (ends[:, axis].flatten(1) * side - 0.5 for axis, side in enumerate((width, height)))
    totals = values.new_zeros(count, channels, height * width)
    for column in (x.floor(), x.floor() + 1):
        for row in (y.floor(), y.floor() + 1):
            inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            share = (1 - (x - column).abs()) * (1 - (y - row).abs()) * inside
            cell = (row * width + column).where(inside, 0).long()[:, None].expand_as(totals)
            totals.scatter_add_(2, cell, values.flatten(1) * share[:, None])
    return totals.unflatten(2, (height, width))


def morph(first: Tensor, second: Tensor, sources: Tensor) -> Tensor:
    """T×H×W×C uint8 mixtures of two images of that shape.

    `sources` is T×5×h×w: where each is read, x then y, and the second one's share.
    """
    size = len(first), first.shape[1]
    here, there, share = resample.resize(sources, size, extrapolate=True).split(2, dim=1)
    views = forward.sample(_planar(first), here), forward.sample(_planar(second), there)
    return _levels(torch.lerp(*views, share.clamp(0, 1)))


def amend(images: Tensor, changes: Tensor) -> Tensor:
    """T×H×W×C uint8 images, with T×(C + 2)×h×w changes added. The former may be overwritten.

    Those are levels for each channel, then a multiple of the image's grey, and one of its colour.
    """
    planes = images.movedim(3, 1).float()
    levels, of_grey, of_colour = resize(changes, size_of(planes)).tensor_split([-2, -1], dim=1)
    grey = planes.mean(dim=1, keepdim=True)
    return _levels(planes + levels + of_grey * grey + of_colour * (planes - grey))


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
