"""How far each pixel of a result can be trusted, judged without the truth."""

from torch import Tensor

from dualbr_ros.imaging.forward import global_shutter
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.resample import resize, size_of, smooth

STRIDE = 4  # errors come in patches, so a sample of the pixels is enough
DETAIL_AT_RISK = 0.3  # the share of the restored detail that small errors of motion misplace
HALF_CONFIDENCE = 10.0  # the expected error, in levels, that gives a confidence of ½


def confidence(gs: Tensor, frames: Tensor, trust: Tensor | None = None) -> Tensor:
    """H×W values from 0 to 1, for the N×H×W×C uint8 frames made from an H×W×C uint8 GS image.

    The expected error is what the re-blurred frames fail to explain of the GS image, plus a share
    of what the frames add to it. A method that falls back to the GS image says where, by a coarse
    `trust` of less than 1.
    """
    first = STRIDE // 2
    blurred = gs[first::STRIDE, first::STRIDE, gs.shape[2] // 2].float()
    sharp = frames[:, first::STRIDE, first::STRIDE, gs.shape[2] // 2].float()
    unexplained = (blurred - global_shutter(sharp)).abs()
    added = (sharp - blurred).abs().mean(dim=0)
    error = smooth(2 * unexplained + DETAIL_AT_RISK * added, 2)
    score = 1 / (1 + error / HALF_CONFIDENCE)
    if trust is not None:
        score = score * resize(trust, size_of(score))
    return kernels(gs).enlarge(score.clamp(0, 1)[None], (gs.shape[0], gs.shape[1]))[..., 0]
