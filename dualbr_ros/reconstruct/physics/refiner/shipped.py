"""The refiner with the weights that `make refiner` trains, applied to frames at full size."""

from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.physics.refiner.inputs import PairInputs, resized, split
from dualbr_ros.reconstruct.physics.refiner.model import OUTPUTS, Refiner
from dualbr_ros.reconstruct.resample import size_of

WEIGHTS = Path(__file__).with_name("weights.safetensors")
CPU_BATCH = 3  # frames; the planes of more would be fresh pages of memory at every call


def refined(pair: PairInputs, frames: Tensor, times: Tensor) -> Tensor:
    """From the T×H×W×C uint8 frames that were drawn at these times."""
    refiner, changes = _loaded(frames.device), []
    # A convolution's rounding depends on its batch, and on a CPU a frame should not.
    batch, together = (CPU_BATCH, 1) if frames.is_cpu else (len(frames), len(frames))
    for some, when in zip(frames.split(batch), times.split(batch), strict=True):
        inputs = pair.of_frames(some, when)
        each = map(refiner, inputs.features.split(together), inputs.weight.split(together))
        weights = resized(torch.cat([*each]), size_of(inputs.frames))
        of_greys, of_colours, fine_grey, fine_colour = weights.split(OUTPUTS, dim=1)
        grey, colour = split(inputs.frames)
        change = (of_colours[:, :, None] * inputs.colour).sum(dim=1) - fine_colour * colour
        change += (of_greys[:, :, None] * inputs.grey).sum(dim=1) - fine_grey * grey
        changes.append(torch.cat([change, fine_grey, fine_colour], dim=1))
    return kernels(frames).amend(frames, torch.cat(changes))


@cache
def _loaded(device: torch.device) -> Refiner:
    with torch.device("meta"):  # so that no random numbers are drawn
        refiner = Refiner()
    refiner.load_state_dict(load_file(WEIGHTS, str(device)), assign=True)
    return refiner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
