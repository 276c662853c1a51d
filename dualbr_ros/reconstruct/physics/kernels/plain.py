"""The solver's inner loops in plain torch. They run on CUDA, and define what `cpu` must compute."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.forward import Warp
from dualbr_ros.reconstruct.resample import Size, resize

OVER_RELAXATION = 1.7
UNSEEN_DOUBT = 8.0


def shrink(image: Tensor, size: Size) -> Tensor:
    """An H×W×C uint8 image as C×h×w linear light."""
    return F.adaptive_avg_pool2d(forward.to_linear(image.permute(2, 0, 1) / 255), size)


def enlarge(field: Tensor, size: Size) -> Tensor:
    """A C×h×w field as H×W×C."""
    return resize(field, size).permute(1, 2, 0).contiguous()


def reblur(light: Tensor, warp: Warp, weights: Tensor) -> Tensor:
    """Average an H×W image along K warps, at T instants.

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


def draw(gs: Tensor, rs: Tensor, warp: Warp, trust: Tensor, doubt: Tensor, count: int) -> Tensor:
    """Draw `count` frames, N×H×W×C uint8, from H×W×C uint8 views and a coarse warp.

    What the frames' mean lacks of the GS view is shared among them, in proportion to how much each
    sample is doubted: `doubt` times as much as the GS view, or more where it left the RS view.
    Colour, which is noisy in a short exposure, is made to match the GS view in full.
    Where the coarse `trust` falls to 0, the frames are the GS view.
    """
    size = gs.shape[0], gs.shape[1]
    blurred, rolling = (view.permute(2, 0, 1).float() for view in (gs, rs))
    warp = replace(warp, drift=resize(warp.drift, size), offset=resize(warp.offset, size))
    where = forward.positions(warp, forward.instants(count, gs.device))
    frames = forward.sample(rolling, where)
    lacking = blurred - forward.global_shutter(frames)
    brightness = lacking.mean(dim=0)
    doubts = torch.where(forward.in_view(where), doubt, UNSEEN_DOUBT)
    frames += lacking - brightness + brightness * doubts / (doubts.mean(dim=0) + 1)
    frames = torch.lerp(blurred, frames, resize(trust, size))
    return frames.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
