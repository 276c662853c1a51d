"""The refiner with the weights that `make refiner` trains, applied to frames at full size."""

from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.records import Blend
from dualbr_ros.reconstruct.physics.refiner.inputs import PairInputs
from dualbr_ros.reconstruct.physics.refiner.model import Refiner

WEIGHTS = Path(__file__).with_name("weights.safetensors")
BATCH = 5  # frames; on a CPU, both fewer and more are slower


class Refining:
    """For the frames of one pair."""

    def __init__(self, blend: Blend, lacking: Tensor) -> None:
        self._pair = PairInputs(blend, lacking)

    def apply(self, frames: Tensor, times: Tensor) -> None:
        """Change, in place, the T×H×W×C uint8 frames that were drawn at these times."""
        refiner = _loaded(frames.device)
        for some, when in zip(frames.split(BATCH), times.split(BATCH), strict=True):
            changes = refiner(self._pair.of_frames(some, when))
            for frame, change in zip(some, changes, strict=True):
                frame.copy_(kernels(frame).amend(frame, change))


@cache
def _loaded(device: torch.device) -> Refiner:
    with torch.device("meta"):  # so that no random numbers are drawn
        refiner = Refiner()
    refiner.load_state_dict(load_file(WEIGHTS, str(device)), assign=True)
    return refiner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
