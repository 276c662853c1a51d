"""The network of Ji et al., "Moment-Reenacting" (its section 3.2 and Figure 5a)."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dualbr_ros.reconstruct.network import guidance
from dualbr_ros.reconstruct.network.config import NetworkConfig
from dualbr_ros.reconstruct.network.motion import Flows, MotionBlock, PairBatch
from dualbr_ros.reconstruct.network.refinement import LEVELS, Refinement


@dataclass(frozen=True)
class NetworkOutput:
    """The network's answer. Its motions include the padding, at the bottom and right."""

    frames: Tensor  # batch × 3N × H × W, from 0 to 1
    student: Flows
    teacher: Flows | None


class Network(nn.Module):
    """Interprets the motion in a pair, then draws the frames."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        stages = list(zip(config.widths, config.scales, strict=True))
        self.blocks = nn.ModuleList(
            MotionBlock(config, *stage, first=index == 0) for index, stage in enumerate(stages)
        )
        self.teacher = None
        if config.teacher:
            self.teacher = MotionBlock(config, *stages[-1], first=False, teacher=True)
        self.refinement = Refinement(config) if config.refinement else None

    def forward(
        self, gs: Tensor, rs: Tensor, encoding: Tensor, truth: Tensor | None = None
    ) -> NetworkOutput:
        """Reconstruct a batch of pairs of any size, with the `encoding` of their rows.

        The teacher runs only when it is given the `truth`, as batch × 3N × H × W.
        """
        size = gs.shape[2:]
        shrink = self.config.shrink(size)
        if self.config.guided:
            rs = guidance.match_gain(rs, gs)
        height, width = (self._padded_side(side, shrink) for side in size)
        padding = (0, width - size[1], 0, height - size[0])
        gs, rs = (F.pad(view, padding, "replicate") for view in (gs, rs))
        views = PairBatch(gs, rs, _continued(encoding, height))
        small = views.shrunk(shrink)

        motion = None
        for block in self.blocks:
            motion = block(small, motion)
        assert motion is not None
        student = motion.enlarged(views, shrink)
        frames = student.merged
        if self.refinement is not None:
            frames = (frames + self.refinement(student)).clamp(0, 1)

        teacher = None
        if self.teacher is not None and truth is not None:
            truth = F.avg_pool2d(F.pad(truth, padding, "replicate"), shrink)
            teacher = self.teacher(small, motion, truth).enlarged(views, shrink)
        return NetworkOutput(frames[..., : size[0], : size[1]], student, teacher)

    def _padded_side(self, side: int, shrink: int) -> int:
        """The next side that every layer can halve: 64, 96, 128 and so on in the paper's model."""
        coarsest = max(self.config.scales) * (8 if self.config.alignment else 4)
        step = shrink * max(coarsest, 2**LEVELS)
        return step * max(2, math.ceil(side / step))


def _continued(encoding: Tensor, height: int) -> Tensor:
    """The encoding of `height` rows, as if the scan had gone on into the padding."""
    first, rows = encoding[:, :, :1], encoding.shape[2]
    per_row = (encoding[:, :, -1:] - first) / (rows - 1)
    return first + per_row * torch.arange(height, device=encoding.device).view(-1, 1)
