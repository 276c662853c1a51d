"""The solver's inner loops in plain torch. They run on CUDA, and define what `cpu` must compute."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import Warp
from dualbr_ros.reconstruct.resample import Size, resize

OVER_RELAXATION = 1.7
UNSEEN_DOUBT = 8.0  # of a sample that left the RS view, beside 1 for the GS view
UNSEEN_FADE = 0.4  # of such a sample to the GS view, as the repeated border is no better a guess
DETAIL_WINDOW, POWER_WINDOW = 3, 5  # pixels, for denoising


def shrink(image: Tensor, size: Size) -> Tensor:
    """An H×W×C uint8 image as C×h×w linear light."""
    return resize(forward.to_linear(image.permute(2, 0, 1) / 255), size)


def enlarge(field: Tensor, size: Size) -> Tensor:
    """A C×h×w field as H×W×C."""
    return F.interpolate(field[None], size, mode="bilinear")[0].permute(1, 2, 0).contiguous()


def survey(frames: Tensor) -> Tensor:
    """2×H×W from N×H×W uint8 frames: their re-blur, and the mean length of their gradients."""
    padded = F.pad(frames.float(), (1, 1, 1, 1), mode="replicate")
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    slopes = torch.hypot(across, down).mean(dim=0) / 2
    return torch.stack([forward.global_shutter(padded[:, 1:-1, 1:-1]), slopes])


def look_up(image: Tensor, table: Tensor) -> Tensor:
    """Pass an H×W×C uint8 image through a C×256 uint8 table."""
    return table.T.gather(0, image.flatten(0, 1).long()).view_as(image)


def denoise(image: Tensor, variance: Tensor) -> Tensor:
    """Wiener-filter an H×W×C uint8 image whose channels have independent noise of this variance.

    The finest detail is kept as far as it stands out from the noise, and its colour hardly at all.
    """
    planes = image.permute(2, 0, 1).float()
    fine = planes - _box(planes, DETAIL_WINDOW)
    grey = fine.mean(dim=0, keepdim=True)
    in_grey = variance / len(planes)
    lost = in_grey / (_box(grey.square(), POWER_WINDOW) + in_grey + 1e-6)
    planes = planes - lost * grey - (fine - grey) * (variance / (variance + 1))
    return planes.round().clamp(0, 255).byte().permute(1, 2, 0).contiguous()


def _box(planes: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(planes, (side // 2,) * 4, mode="replicate"), side, stride=1)


def reblur(light: Tensor, warp: Warp, weights: Tensor) -> Tensor:
    """Average a grey image along K warps of H×W pixels, at T instants.

    Returns K×(2 + 2J)×H×W: the mean, the share of instants that were in view, and for each column
    of the T×J `weights`, the weighted mean of the image's gradient per pixel, x then y.
    """
    height, width = light.shape
    where = forward.positions(warp, forward.instants(len(weights), light.device))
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


def relax(field: Tensor, inverse: Tensor, target: Tensor, links: Tensor, sweeps: int) -> Tensor:
    """Red-black over-relaxation of  field = inverse · (target + Σ link · neighbour).

    `field` and `target` are D×h×w, `inverse` is D×D×h×w, and `links` is 2×h×w: each cell's weight
    to its right and to its lower neighbour, 0 at the border.
    """
    _, height, width = field.shape
    rows, columns = (torch.arange(count, device=field.device) for count in (height, width))
    parity = (rows[:, None] + columns) % 2
    steps = [(parity == colour) * OVER_RELAXATION for colour in (0, 1)]
    for _ in range(sweeps):
        for step in steps:
            pull = target + neighbour_sum(field, links)
            field = torch.lerp(field, (inverse * pull).sum(dim=1), step)
    return field


def neighbour_sum(field: Tensor, links: Tensor) -> Tensor:
    """Σ link · neighbour over each cell's four neighbours."""
    right, down = links
    across = right * field.roll(-1, -1) + (right * field).roll(1, -1)
    return across + down * field.roll(-1, -2) + (down * field).roll(1, -2)


def draw(
    gs: Tensor, rs: Tensor, warp: Warp, trust: Tensor, doubt: Tensor, times: Tensor, count: int
) -> Tensor:
    """Draw `count` frames, N×H×W×C uint8, from H×W×C uint8 views and a coarse warp.

    What the frames' mean lacks of the GS view is shared among them, in proportion to how much each
    sample is doubted: `doubt` times as much as the GS view, or more where it left the RS view.
    Colour, which is noisy in a short exposure, is shared out in full.
    Where the coarse `trust` falls to 0, the frames are the GS view.
    """
    size = gs.shape[0], gs.shape[1]
    blurred, rolling = (view.permute(2, 0, 1).float() for view in (gs, rs))
    coarse = torch.cat([warp.drift, warp.offset, trust[None]])
    drift, offset, trust = resize(coarse, size, extrapolate=True).split(2)
    where = forward.positions(replace(warp, drift=drift, offset=offset), times)
    unseen = ~forward.in_view(where)
    frames = torch.lerp(forward.sample(rolling, where), blurred, UNSEEN_FADE * unseen)
    lacking = blurred - forward.global_shutter(frames[:count])
    brightness = lacking.mean(dim=0)
    doubts = doubt + UNSEEN_DOUBT * unseen
    usual = doubts[:count].mean(dim=0)
    frames += doubts / usual * (lacking - brightness / (usual + 1))
    frames = torch.lerp(blurred, frames[count:], trust.clamp(0, 1))
    return frames.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
