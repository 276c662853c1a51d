"""How far each pixel of a result can be trusted, judged without the truth."""

import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import global_shutter
from dualbr_ros.reconstruct.resample import smooth

STRIDE = 4  # errors come in patches, so a sample of the pixels is enough
DETAIL_AT_RISK = 0.3  # the share of the restored detail that small errors of motion misplace
HALF_CONFIDENCE = 10.0  # the expected error, in levels, that gives a confidence of ½


def confidence(gs: Tensor, frames: Tensor) -> Tensor:
    """H×W values from 0 to 1, for the N×H×W×C uint8 frames made from an H×W×C uint8 GS image.

    The expected error is what the re-blurred frames fail to explain of the GS image, plus a share
    of what the frames add to it.
    """
    first = STRIDE // 2
    blurred = gs[first::STRIDE, first::STRIDE, gs.shape[2] // 2].float()
    sharp = frames[:, first::STRIDE, first::STRIDE, gs.shape[2] // 2].float()
    unexplained = (blurred - global_shutter(sharp)).abs()
    added = (sharp - blurred).abs().mean(dim=0)
    error = smooth(2 * unexplained + DETAIL_AT_RISK * added, 2)
    score = 1 / (1 + error / HALF_CONFIDENCE)
    return F.interpolate(score[None, None], gs.shape[:2], mode="bilinear")[0, 0]
