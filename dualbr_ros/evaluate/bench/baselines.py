"""What a robot could do with one of the two cameras. Each gives N×H×W×3 frames for a pair."""

import cv2
import numpy as np
import torch

from dualbr_ros.imaging import forward
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.imaging.rig import Rig


class Blurred:
    """The GS image stands in for every frame."""

    def __init__(self, rig: Rig, frames: int) -> None:
        self._frames = frames

    def __call__(self, gs: np.ndarray, rs: np.ndarray, stamp_ns: int) -> np.ndarray:
        return np.stack([gs] * self._frames)


class FlowCorrection:
    """The RS image, straightened by DIS optical flow to the RS image before it."""

    def __init__(self, rig: Rig, frames: int) -> None:
        self._rig, self._frames = rig, frames
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._last: np.ndarray | None = None

    def __call__(self, gs: np.ndarray, rs: np.ndarray, stamp_ns: int) -> np.ndarray:
        rig, now = self._rig, grey(rs)
        before, self._last = now if self._last is None else self._last, now
        back_px = self._flow.calc(now, before, None)  # type: ignore[call-overload]
        # From scan to scan, a point moves by its drift times the period, whatever its row does.
        per_px = -1 / rig.frame_period / np.array(now.shape[::-1], np.float32)
        drift = torch.from_numpy(back_px * per_px).permute(2, 0, 1).float()
        warp = forward.Warp.steady(rig.shutters(len(rs))[1], drift)
        image = torch.from_numpy(rs).permute(2, 0, 1).float()
        frames = forward.sharp_frames(image, warp, forward.instants(self._frames) * rig.gs.exposure)
        return frames.round().byte().permute(0, 2, 3, 1).contiguous().numpy()
