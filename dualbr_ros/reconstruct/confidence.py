"""How far each pixel of a result can be trusted, judged without the truth."""

import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.resample import resize, size_of

SAMPLES = 256  # along an image's side; errors come in patches, so more would add little
EDGE_AT_RISK = 0.4  # the share of a frame's step to the next sample that misplacement gets wrong
LEVEL_AT_RISK = 0.02  # the share of the brightness that errors of tone do
HALF_CONFIDENCE = 12.0  # the expected error, in levels, that gives a confidence of ½


def confidence(gs: Tensor, frames: Tensor, trust: Tensor | None = None) -> Tensor:
    """H×W values from 0 to 1, for the N×H×W×C uint8 frames made from an H×W×C uint8 GS image.

    The expected error is what the re-blurred frames fail to explain of the GS image, plus a share
    of all that a small error would spoil. A method that falls back to the GS image says where, by
    a coarse `trust` of less than 1.
    """
    height, width, channels = gs.shape
    stride = max(round((height * width) ** 0.5 / SAMPLES), 1)
    some = slice(stride // 2, None, stride)
    blurred = gs[some, some, channels // 2].float()
    reblurred, edges = kernels(gs).survey(frames[:, some, some, channels // 2])
    error = (blurred - reblurred).abs() + EDGE_AT_RISK * edges + LEVEL_AT_RISK * blurred
    score = 1 / (1 + _with_neighbours(error) / HALF_CONFIDENCE)
    if trust is not None:
        score = score * resize(trust, size_of(score))
    return kernels(gs).enlarge(score.clamp(0, 1)[None], (height, width))[..., 0]


def _with_neighbours(image: Tensor) -> Tensor:
    """A 3×3 binomial mean."""
    image = F.pad(image[None], (1, 1, 1, 1), mode="replicate")[0]
    for _ in range(2):
        image = image[1:] + image[:-1]
        image = image[:, 1:] + image[:, :-1]
    return image / 16
