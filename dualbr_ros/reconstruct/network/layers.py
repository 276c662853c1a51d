"""The operations that the network's parts share. Tensors are batch × channels × H × W."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv(inputs: int, outputs: int, *, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """A 3×3 convolution that keeps the size, or halves it."""
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=bias)


def conv_up(inputs: int, outputs: int) -> nn.ConvTranspose2d:
    """A transposed convolution that doubles the size."""
    return nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)


def activated(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """Return a layer that is followed by a PReLU."""
    return nn.Sequential(layer, nn.PReLU(layer.out_channels))


def resize(stack: Tensor, factor: float) -> Tensor:
    """Scale the sides by `factor`, bilinearly. The values are not scaled."""
    if factor == 1:
        return stack
    size = [round(side * factor) for side in stack.shape[2:]]
    return F.interpolate(stack, size, mode="bilinear", align_corners=False)


def warp(image: Tensor, flows: Tensor) -> Tensor:
    """Sample `image` at x + flow(x), once for each flow, and stack the results frame by frame.

    `flows` has 2N channels, x then y, in pixels, and the result has N·C. The work is in float32
    under mixed precision too, because float16 cannot address a pixel in a large image.
    """
    batch, channels, height, width = flows.shape
    count = channels // 2
    xs, ys = (torch.linspace(-1, 1, side, device=flows.device) for side in (width, height))
    identity = torch.stack(torch.meshgrid(xs, ys, indexing="xy"))
    pixel = identity.new_tensor([2 / (width - 1), 2 / (height - 1)]).view(2, 1, 1)
    grid = torch.addcmul(identity, flows.float().reshape(-1, 2, height, width), pixel)
    warped = F.grid_sample(
        image.float().repeat_interleave(count, dim=0),
        grid.permute(0, 2, 3, 1),
        padding_mode="border",
        align_corners=True,
    )
    return warped.view(batch, -1, height, width)
