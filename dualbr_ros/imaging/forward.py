"""The forward model: how a moving scene becomes an RS image and a GS image.

Time is in GS exposures and position in image sizes, so both run from 0 to 1. Row y of the RS view R
is exposed at τ(y). If the point at x moves with velocity v(x), the sharp frame at time t is

    S(t, x) = R(x + u·(τ(y) − t)),    u = v / (1 − sweep·v_y),

and the GS view is the mean of S over t, in linear light. u is the point's *RS flow*: its velocity
as the scan meets it. Unlike v, it enters linearly and has no pole. `Warp` adds an offset between
the two views, and a shake of the whole image that no constant velocity describes.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.rig import Scan

Image = TypeVar("Image", Tensor, np.ndarray)

# 1 + sweep·u_y is the scene's height in the RS view. At 0 the scene outruns the scan infinitely.
MIN_STRETCH = 0.2


@dataclass(frozen=True)
class Warp:
    """Where each GS pixel is found in the RS view, at each instant. Leading axes are a batch."""

    scan: Scan
    rs_flow: Tensor  # …×2×H×W, x then y, in image sizes per exposure
    offset: Tensor  # …×2×H×W: where the pixel lies in the RS view when nothing moves
    shake: Tensor  # 2×P: a polynomial in `phase`, constant term first, in image sizes


def to_linear(image: Image) -> Image:
    """Undo the camera's response, for values from 0 to 1."""
    return image * image


def to_display(light: Image) -> Image:
    """Apply the camera's response, which is close to a square root."""
    return light**0.5


def instants(count: int, device: torch.device | None = None) -> Tensor:
    """The middles of `count` equal parts of the range from 0 to 1."""
    return (torch.arange(count, device=device) + 0.5) / count


def pixel_centres(height: int, width: int, device: torch.device | None = None) -> Tensor:
    """The position of every pixel, 2×H×W, x then y."""
    return torch.stack(
        torch.meshgrid(instants(width, device), instants(height, device), indexing="xy")
    )


def phase(scan: Scan, time: Tensor) -> Tensor:
    """Time, rescaled to run from −1 to 1 while either shutter is open."""
    first, last = scan.span
    return ((time - first) * (2 / (last - first)) - 1).clamp(-1, 1)


def shake_at(scan: Scan, shake: Tensor, time: Tensor) -> Tensor:
    """How far the shake has moved the image at these times: …×1×H×W in, …×2×H×W out."""
    variable = phase(scan, time)
    total = torch.zeros_like(variable)
    for coefficient in shake.flip(1).T:
        total = total * variable + coefficient[:, None, None]
    return total


def velocity_of(scan: Scan, rs_flow: Tensor) -> Tensor:
    """The velocity, 2×H×W, of points with this RS flow."""
    return rs_flow / (1 + scan.sweep * rs_flow[1]).clamp(min=MIN_STRETCH)


def rs_flow_of(scan: Scan, velocity: Tensor) -> Tensor:
    """The inverse of `velocity_of`."""
    return velocity / (1 - scan.sweep * velocity[1]).clamp(min=MIN_STRETCH)


def positions(warp: Warp, times: Tensor) -> Tensor:
    """Where to read the RS view to draw the frames at these times: …×T×2×H×W."""
    scan, times = warp.scan, times[:, None, None, None]
    height, width = warp.rs_flow.shape[-2:]
    at_rest = (pixel_centres(height, width, times.device) + warp.offset).unsqueeze(-4)
    wait = scan.top + scan.sweep * at_rest[..., 1:, :, :] - times
    moved = at_rest + warp.rs_flow.unsqueeze(-4) * wait - shake_at(scan, warp.shake, times)
    return moved + shake_at(scan, warp.shake, scan.top + scan.sweep * moved[..., 1:, :, :])


def sample(image: Tensor, where: Tensor) -> Tensor:
    """Read a C×H×W image bilinearly at …×2×h×w positions, repeating its border: …×C×h×w."""
    *batch, _, height, width = where.shape
    grid = where.movedim(-3, -1).reshape(1, -1, width, 2) * 2 - 1
    values = F.grid_sample(image[None], grid, padding_mode="border", align_corners=False)
    return values.reshape(-1, *batch, height, width).movedim(0, -3)


def in_view(where: Tensor) -> Tensor:
    """Which of these …×2×H×W positions lie inside the image: …×1×H×W."""
    return ((where >= 0) & (where <= 1)).all(dim=-3, keepdim=True)


def sharp_frames(rs: Tensor, warp: Warp, times: Tensor) -> Tensor:
    """The frames, T×C×H×W, behind a C×H×W RS image."""
    return sample(rs, positions(warp, times))


def global_shutter(frames: Tensor) -> Tensor:
    """What a global shutter records of frames that are stacked along the first axis."""
    return to_display(to_linear(frames).mean(dim=0))
