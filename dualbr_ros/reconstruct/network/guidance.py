"""What a guided block is told of the image formation model. This is not in the paper.

The paper's blocks take days on GPUs to learn how the views relate to the motion. A guided block
predicts a velocity in place of N flows, and sees how well the velocity so far explains the GS
view, so it learns in minutes on a CPU. Velocities are in pixels per exposure.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import global_shutter
from dualbr_ros.reconstruct.network.layers import warp

CHANNELS = 11
WINDOWS = (3, 9)  # pixels: the small one follows objects, and the large one sees through noise
NOISE = 0.003  # residuals and slopes below about one level say nothing
SPEED = 4.0  # a usual one, by which velocities are divided to bring them near one


def match_gain(rs: Tensor, gs: Tensor) -> Tensor:
    """The RS view, with each channel as bright on average as the GS view's."""
    wanted, found = (view.mean((2, 3), keepdim=True) + NOISE for view in (gs, rs))
    return (rs * (wanted / found)).clamp_(max=1)


def straight_flows(gs: Tensor, rs: Tensor, encoding: Tensor) -> tuple[Tensor, Tensor]:
    """The flows from N frames to both views, if each point keeps the velocity given for each."""
    return _travel(gs, encoding - encoding.mean(1, keepdim=True)), _travel(rs, encoding)


def hints(gs: Tensor, rs: Tensor, encoding: Tensor, velocity: Tensor) -> Tensor:
    """The velocity, each row's time, and the Gauss-Newton steps that would explain `gs` better."""
    with torch.no_grad(), torch.autocast(gs.device.type, enabled=False):
        frames = warp(rs.mean(1, keepdim=True), _travel(velocity, encoding))
        residual = gs.mean(1, keepdim=True) - global_shutter(frames.transpose(0, 1))[:, None]
        residual = residual - _local_mean(residual, WINDOWS[-1])  # the cameras' gains may differ
        y, x = ((slope * encoding).mean(1, True) for slope in torch.gradient(frames, dim=(2, 3)))
        products = torch.cat([x * x, x * y, y * y, x * residual, y * residual, residual**2], 1)
        steps = [_step(_local_mean(products, window)) for window in WINDOWS]
    row_time = encoding.mean(1, keepdim=True).expand_as(residual)
    return torch.cat([velocity / SPEED, SPEED * row_time, *steps], 1)


def _step(products: Tensor) -> Tensor:
    """The least-squares change of velocity, and the sizes of the slopes and residual behind it."""
    xx, xy, yy, xr, yr, rr = products.unbind(1)
    damping = NOISE**2 + rr / SPEED**2  # so no step is much longer than SPEED / 2
    xx, yy = xx + damping, yy + damping
    step = torch.stack([yy * xr - xy * yr, xx * yr - xy * xr], 1) / (xx * yy - xy * xy)[:, None]
    sizes = torch.stack([xx + yy, rr], 1) / NOISE**2
    return torch.cat([step, sizes.log1p() / 2 - 1], 1)


def _travel(velocity: Tensor, delays: Tensor) -> Tensor:
    return (velocity.unsqueeze(1) * delays.unsqueeze(2)).flatten(1, 2)


def _local_mean(stack: Tensor, window: int) -> Tensor:
    box = stack.new_full((stack.shape[1], 1, window, window), window**-2)
    return F.conv2d(F.pad(stack, [window // 2] * 4, "replicate"), box, groups=len(box))
