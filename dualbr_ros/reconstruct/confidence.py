"""How far each pixel of a result can be trusted, judged without the truth."""

import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.resample import Size, resize, size_of

SAMPLES = 256  # along an image's side; errors come in patches, so more would add little
EDGE_AT_RISK = 0.4  # the share of a frame's step to the next sample that misplacement gets wrong
LEVEL_AT_RISK = 0.02  # the share of the brightness that errors of tone do
HALF_CONFIDENCE = 12.0  # the expected error, in levels, that gives a confidence of ½


def sampled(images: Tensor, samples: int = SAMPLES) -> Tensor:
    """The pixels of …×H×W×C images that their confidence is judged from."""
    stride = max(round((images.shape[-3] * images.shape[-2]) ** 0.5 / samples), 1)
    return images[..., stride // 2 :: stride, stride // 2 :: stride, :]


def confidence(
    gs: Tensor, frames: Tensor, size: Size, trust: Tensor | None = None, samples: int = SAMPLES
) -> Tensor:
    """Values from 0 to 1 at this size, for `sampled` uint8 frames and their GS image.

    The expected error is what the re-blurred frames fail to explain of the GS image, plus a share
    of all that a small error would spoil. A method that falls back to the GS image says where, by
    a coarse `trust` of less than 1.
    """
    green = gs.shape[2] // 2
    blurred = gs[..., green].float()
    reblurred, edges = kernels(gs).survey(frames[..., green])
    at_risk = EDGE_AT_RISK * (samples / SAMPLES) ** 0.5  # a scene's steps grow with their length
    error = (blurred - reblurred).abs() + at_risk * edges + LEVEL_AT_RISK * blurred
    score = 1 / (1 + _with_neighbours(error) / HALF_CONFIDENCE)
    if trust is not None:
        score = score * resize(trust, size_of(score))
    return kernels(gs).enlarge(score.clamp(0, 1)[None], size)[..., 0]


def _with_neighbours(image: Tensor) -> Tensor:
    """A 3×3 binomial mean."""
    image = F.pad(image[None], (1, 1, 1, 1), mode="replicate")[0]
    for _ in range(2):
        image = image[1:] + image[:-1]
        image = image[:, 1:] + image[:, :-1]
    return image / 16
