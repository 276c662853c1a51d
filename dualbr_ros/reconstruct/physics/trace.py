"""The optical flow from one RS image to the one before, and what it says of the motion.

Both are sharp, so it outlines moving things far better than a blur can. But it spans a whole
period, and is lost on plain surfaces and where things come into view. So it only proposes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import positions, sample
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.optical_flow.fields import dominant, margin, resized, small_grey, warped
from dualbr_ros.reconstruct.physics.averaging import FLOW_SIDE, RsView, traced_back
from dualbr_ros.reconstruct.physics.motion import Motion

WINDOW = 3.0  # σ in cells of the flow, over which it is checked
MISMATCH_FLOOR = 3.0  # levels; a cell counts half where the images differ by this and their detail
MEDIAN_CELLS = 5


@dataclass(frozen=True)
class Trace:
    earlier: np.ndarray  # the RS image before, in the GS view's tone
    flow: np.ndarray  # h×w×2 cells, from the newer image to that one
    agreement: np.ndarray  # h×w, 0 to 1: how well it carries one onto the other
    seconds: float  # between the two

    @classmethod
    def of(cls, views: Sequence[RsView]) -> Trace:
        """From the first of these views to the second."""
        earlier, flow = next(traced_back(views[:2]))
        both = download(views[0].shaded()), earlier
        ours, theirs = (small_grey(image, FLOW_SIDE).astype(np.float32) for image in both)
        difference = ours - warped(resized(theirs, flow.shape), flow)
        allowed = _mean((ours - _mean(ours)) ** 2) + MISMATCH_FLOOR**2
        agreement = margin(flow).clip(0, 1) / (1 + (_mean(difference**2) / allowed) ** 2)
        return cls(earlier, flow, agreement, (views[0].stamp_ns - views[1].stamp_ns) / 1e9)

    def proposal(self, motion: Motion, exposure: float) -> tuple[Tensor, Tensor]:
        """A field like this motion's but with our outlines, and each cell's agreement.

        The camera's own motion changes within a period, so that much is kept from the motion.
        """
        cells, device = np.array(self.flow.shape[1::-1], np.float32), motion.field.device
        flow = cv2.medianBlur(self.flow, MEDIAN_CELLS) * np.float32(-exposure / self.seconds)
        planes = torch.from_numpy(np.dstack([flow, self.agreement])).permute(2, 0, 1).to(device)
        found = sample(planes, positions(motion.warp(), planes.new_tensor([0.5]))[0])
        ours, solved = (download(x.permute(1, 2, 0).contiguous()) for x in (found, motion.field))
        change, _ = dominant(solved[..., :2] * cells - ours[..., :2], ours[..., 2], degree=2)
        flow = ((ours[..., :2] + change) / cells).astype(np.float32)
        proposed = torch.from_numpy(flow).permute(2, 0, 1).to(device)
        return torch.cat([proposed, motion.field[2:]]), found[2]


def _mean(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), WINDOW)
