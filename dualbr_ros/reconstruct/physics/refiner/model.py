"""A small U-Net that says, cell by cell, how much of each band to add to a frame."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dualbr_ros.reconstruct.physics.refiner.inputs import (
    COLOUR_BANDS,
    FEATURES,
    FINE_BANDS,
    GREY_BANDS,
    LEVELS,
    Inputs,
    bilinear,
)
from dualbr_ros.reconstruct.resample import size_of

WIDTHS = 32, 48, 64
OUTPUTS = FINE_BANDS, GREY_BANDS, COLOUR_BANDS, 4  # the last are levels, for a cell's quarters


class Refiner(nn.Module):
    """Untrained, it changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        a, b, c = WIDTHS
        self.down = nn.ModuleList(
            [
                nn.Sequential(_layer(FEATURES, a, side=1), _layer(a, a)),
                nn.Sequential(_layer(a, b, stride=2), _layer(b, b)),
                nn.Sequential(_layer(b, c, stride=2), _layer(c, c), _layer(c, b)),
            ]
        )
        self.up = nn.ModuleList([_layer(b, a), _layer(a, a)])
        self.head = nn.Conv2d(a, sum(OUTPUTS), 1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, inputs: Inputs) -> Tensor:
        """T×C×H×W levels to add. Where the frames are the GS view, they are 0."""
        x, skipped = inputs.features.contiguous(memory_format=torch.channels_last), []
        for block in self.down:
            skipped.append(x := block(x))
        for block, skip in zip(self.up, skipped[-2::-1], strict=True):
            x = block(skip + F.interpolate(x, skip.shape[2:]))
        fine, grey, colour, own = (self.head(x) * inputs.weight).contiguous().split(OUTPUTS, dim=1)

        size, half = size_of(inputs.fine), size_of(inputs.grey)
        coarse = (bilinear(colour, half)[:, :, None] * inputs.colour).sum(dim=1)
        coarse = coarse + _weighed(grey, inputs.grey) + 2 * LEVELS * F.pixel_shuffle(own, 2)
        return (bilinear(coarse, size) + _weighed(fine, inputs.fine)) / 2


def _layer(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding=side // 2)
    nn.init.kaiming_normal_(convolution.weight, a=0.7)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


def _weighed(weights: Tensor, bands: Tensor) -> Tensor:
    return (bilinear(weights, size_of(bands)) * bands).sum(dim=1, keepdim=True)
