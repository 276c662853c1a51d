"""How far each pixel of a result can be trusted, judged without the truth."""

import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import global_shutter
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.resample import resize, size_of

SAMPLES = 256  # along an image's side; errors come in patches, so more would add little
EDGE_FRAMES = 5  # at most, in which edges are sought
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
    blurred, sharp = (each[..., some, some, channels // 2].float() for each in (gs, frames))
    unexplained = (blurred - global_shutter(sharp)).abs()
    edges = _slopes(sharp[:: -(-len(sharp) // EDGE_FRAMES)]).mean(dim=0)
    error = unexplained + EDGE_AT_RISK * edges + LEVEL_AT_RISK * blurred
    score = 1 / (1 + _with_neighbours(error) / HALF_CONFIDENCE)
    if trust is not None:
        score = score * resize(trust, size_of(score))
    return kernels(gs).enlarge(score.clamp(0, 1)[None], (height, width))[..., 0]


def _slopes(images: Tensor) -> Tensor:
    """The gradient's length in N×H×W images. `torch.gradient` takes several times as long."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    return (across.square_() + down.square_()).sqrt_() / 2


def _with_neighbours(image: Tensor) -> Tensor:
    """A 3×3 binomial mean."""
    image = F.pad(image[None], (1, 1, 1, 1), mode="replicate")[0]
    for _ in range(2):
        image = image[1:] + image[:-1]
        image = image[:, 1:] + image[:, :-1]
    return image / 16
