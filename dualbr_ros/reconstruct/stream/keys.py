"""The two frames that a gap is interpolated from."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, in_view, positions
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.physics.level import fitted
from dualbr_ros.reconstruct.physics.motion import Motion, length
from dualbr_ros.reconstruct.physics.presets import FINE_FLOW
from dualbr_ros.reconstruct.solution import Solution

INSET = 0.06  # of a pair's span, from the end of its exposure; the very end is drawn less well
UNSEEN = 0.05  # the worth of a cell that the RS view missed, if it has much blur
STREAK = 0.01  # image sizes of blur, at which it has lost half of the rest


@dataclass(frozen=True)
class KeyFrame:
    image: Tensor  # H×W×C uint8
    grey: Tensor  # 1×h×w light
    time_ns: int
    middle_ns: int  # of its pair's GS exposure, from which the motion counts its seconds
    motion: Motion
    warp: Warp  # the GS view's
    worth: Tensor  # 1×h×w on the motion's grid, from UNSEEN to 1

    @classmethod
    def of(cls, solution: Solution, towards: int) -> KeyFrame:
        """The last good frame of an exposure if `towards` is 1, or the first if it is −1."""
        assert solution.estimate
        motion, middle_ns = solution.estimate.motion, solution.measurement.middle_ns
        (gs, rs), warp = motion.shutters, motion.reference_warp()
        time = towards * max(gs.exposure / 2 - INSET * motion.duration, 0)
        time_ns = middle_ns + round(time * 1e9)
        image = solution.estimate.render([time])[0]
        size = fitted((image.shape[0], image.shape[1]), FINE_FLOW.side)
        grey = kernels(image).shrink(image, size).mean(dim=0, keepdim=True)
        seen = in_view(positions(motion.warp(), warp.flow.new_tensor([time])))[0]
        streak = length(warp.flow) * max(gs.exposure - rs.exposure, 0)
        worth = torch.where(seen, 1, UNSEEN + (1 - UNSEEN) / (1 + (streak / STREAK) ** 2))
        return cls(image, grey, time_ns, middle_ns, motion, warp, worth)
