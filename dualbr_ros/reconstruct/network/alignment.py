"""Shutter alignment and aggregation (the paper's section 3.2.3 and Figure 5c)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dualbr_ros.reconstruct.network.layers import activated, conv, resize

POOLED_SIDE = 4
DROPOUT = 0.5  # the authors' value; unlike them, we turn it off for inference


class Residual(nn.Sequential):
    """Convolution, ReLU, convolution, plus the input."""

    def __init__(self, width: int) -> None:
        super().__init__(conv(width, width), nn.ReLU(inplace=True), conv(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class SpatialTransformer(nn.Module):
    """Resamples features by an affine map that it predicts from them."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.conv1 = conv(inputs, width, bias=False)
        self.conv2 = conv(width, width, bias=False)
        self.conv3 = conv(width, width, bias=False)
        self.fc1 = nn.Linear(width * POOLED_SIDE**2, 8 * width)
        self.fc2 = nn.Linear(8 * width, 6)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, features: Tensor) -> Tensor:
        summary = F.max_pool2d(self.conv2(self.conv1(features).relu_()).relu_(), 2)
        summary = F.max_pool2d(self.conv3(summary).relu_(), 2)
        summary = F.adaptive_avg_pool2d(summary, POOLED_SIDE).flatten(1)
        affine = self.dropout(self.fc2(self.dropout(self.fc1(summary))))
        with torch.autocast(features.device.type, enabled=False):
            grid = F.affine_grid(affine.float().view(-1, 2, 3), [*features.shape], False)
            return F.grid_sample(features.float(), grid, align_corners=False)


class ShutterAlignment(nn.Module):
    """Looks at both views together, and says how each maps onto the other."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        fine, coarse = 2 * width, 4 * width
        self.fine_encoder = nn.Sequential(
            conv(inputs, width),
            Residual(width),
            Residual(width),
            activated(conv(width, fine, stride=2)),
        )
        self.coarse_encoder = nn.Sequential(
            Residual(fine), Residual(fine), activated(conv(fine, coarse, stride=2))
        )
        self.fine_transformers = nn.ModuleList(SpatialTransformer(fine, fine) for _ in range(2))
        self.coarse_transformers = nn.ModuleList(SpatialTransformer(coarse, fine) for _ in range(2))
        self.fine_decoder = nn.Sequential(activated(conv(2 * fine, coarse)), conv(coarse, fine))
        self.coarse_decoder = nn.Sequential(
            activated(conv(2 * coarse + fine, coarse)), conv(coarse, 2)
        )
        self.aggregate = conv(coarse, outputs)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The aggregated features, the GS-to-RS flow and the RS-to-GS flow, at a quarter size."""
        fine = self.fine_encoder(views)
        coarse = self.coarse_encoder(fine)

        def cross_flow(direction: int) -> Tensor:
            moved = self.fine_transformers[direction](fine)
            hint = resize(self.fine_decoder(torch.cat([fine, moved], 1)), 1 / 2)
            moved = self.coarse_transformers[direction](coarse)
            return self.coarse_decoder(torch.cat([coarse, moved, hint], 1))

        return self.aggregate(coarse), cross_flow(0), cross_flow(1)
