"""The refiner with the weights that `make refiner` trains, applied to frames at full size."""

from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.motion import pixels_per_unit
from dualbr_ros.reconstruct.physics.refiner.clues import Pair
from dualbr_ros.reconstruct.physics.refiner.model import Refiner
from dualbr_ros.reconstruct.physics.render import Renderer

WEIGHTS = Path(__file__).with_name("weights.safetensors")
BATCH = 5  # frames; on a CPU, both fewer and more are slower
# Pixels an exposure, at a pair's fastest point. A slow pair has little to mend, and would lose.
SLOW, FAST = 3.0, 10.0
DIM, DARK = 4.0, 6.0  # variance ratios; it has not learnt from noisier RS views, and blurs them


class Refining:
    """For the frames of one pair."""

    def __init__(self, renderer: Renderer) -> None:
        flow = (
            renderer.warp.rs_flow * pixels_per_unit(renderer.gs.shape[:2], renderer.gs.device)[:2]
        )
        fastest = float((flow.norm(dim=0) * renderer.trust).max())
        moving, lit = (
            (fastest - SLOW) / (FAST - SLOW),
            (DARK - renderer.variance_ratio) / (DARK - DIM),
        )
        self._strength = min(moving, lit, 1)
        self._pair = Pair(renderer) if self._strength > 0 else None

    def apply(self, frames: Tensor, times: Tensor) -> None:
        """Change, in place, the T×H×W×C uint8 frames that the renderer drew at these times."""
        if self._pair is None:
            return
        refiner = _loaded(frames.device)
        for some, when in zip(frames.split(BATCH), times.split(BATCH), strict=True):
            changes = refiner(self._pair.clues(some, when)).mul_(self._strength)
            for frame, change in zip(some, changes, strict=True):
                frame.copy_(kernels(frame).amend(frame, change))


@cache
def _loaded(device: torch.device) -> Refiner:
    with torch.device("meta"):  # so that no random numbers are drawn
        refiner = Refiner()
    refiner.load_state_dict(load_file(WEIGHTS, str(device)), assign=True)
    return refiner.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
