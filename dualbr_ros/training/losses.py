"""The learning objectives (the paper's section 3.3). Stacks are batch × N × channels × H × W."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.network.model import NetworkOutput

EPSILON = 1e-3  # of the Charbonnier loss
OUTLIER_RANGES = 2  # the paper's k: interquartile ranges above the third quartile
ERROR_MARGIN = 0.01  # by which the student must be worse than the teacher
SOBEL = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])


class Losses(NamedTuple):
    """The terms of equation 19. Without a teacher, the last two are zero."""

    student: Tensor
    teacher: Tensor
    distillation: Tensor

    def total(self, distillation_weight: float) -> Tensor:
        """What training minimises."""
        return self.student + self.teacher + distillation_weight * self.distillation


def losses(prediction: NetworkOutput, truth: Tensor) -> Losses:
    """Compare a prediction with the true frames, batch × 3N × H × W."""
    reconstruction = charbonnier(prediction.frames, truth)
    student, teacher = prediction.student, prediction.teacher
    if teacher is None:
        return Losses(reconstruction, *reconstruction.new_zeros(2))
    frames, (height, width) = truth.shape[1] // 3, truth.shape[2:]

    def by_frame(stack: Tensor) -> Tensor:
        return stack[..., :height, :width].unflatten(1, (frames, -1))

    truth, taught = by_frame(truth), by_frame(teacher.merged)
    flows = torch.cat([by_frame(view) for view in student.flows], 2)
    with torch.no_grad():
        targets = torch.cat([by_frame(view) for view in teacher.flows], 2)
        errors = error_mask(by_frame(student.merged), taught, truth)
        mask = (dynamic_mask(targets) + boundary_mask(truth) + errors) / 3
    distillation = (mask * (flows - targets).abs()).mean()
    return Losses(reconstruction, charbonnier(taught, truth), distillation)


def charbonnier(frames: Tensor, truth: Tensor) -> Tensor:
    """A smooth mean absolute error (equation 18)."""
    return ((frames - truth).square() + EPSILON**2).sqrt().mean()


def dynamic_mask(flows: Tensor) -> Tensor:
    """Where the flow is an outlier among its frame's (equation 13)."""
    lengths = flows.square().sum(2, keepdim=True).sqrt()
    first, third = _quantile(lengths, 0.25), _quantile(lengths, 0.75)
    return (lengths > third + OUTLIER_RANGES * (third - first)).float()


def boundary_mask(truth: Tensor) -> Tensor:
    """The quarter of each true frame that has the strongest edges (equation 14)."""
    grey = F.pad(truth.mean(2, keepdim=True).flatten(0, 1), (1, 1, 1, 1), "replicate")
    slopes = F.conv2d(grey, torch.stack([SOBEL, SOBEL.T])[:, None].to(grey))
    edges = slopes.square().sum(1, keepdim=True).unflatten(0, truth.shape[:2])
    return (edges > _quantile(edges, 0.75)).float()


def error_mask(student: Tensor, teacher: Tensor, truth: Tensor) -> Tensor:
    """Where the student's merged frame is clearly worse than the teacher's (equation 15)."""
    excess = (student - truth).abs() - (teacher - truth).abs()
    return (excess.mean(2, keepdim=True) > ERROR_MARGIN).float()


def _quantile(stack: Tensor, share: float) -> Tensor:
    """For each frame. `torch.quantile` sorts, and refuses more than 16 million values."""
    values = stack.flatten(-2)
    return values.kthvalue(round(share * values.shape[-1]), keepdim=True).values[..., None]
