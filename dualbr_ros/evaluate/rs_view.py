"""The RS image as a baseline, which has to lie in the GS camera's view to be scored."""

from functools import lru_cache

import cv2
import numpy as np

from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.perception.flow import colour
from dualbr_ros.recordings.recording import Pair


def rs_in_gs_view(pair: Pair, rig: Rig) -> np.ndarray:
    """With the GS image's size. Through two lenses, the GS image fills what it does not see."""
    rs = cv2.flip(pair.rs, 1) if rig.rs.mirrored else pair.rs
    size = pair.gs.shape[1::-1]
    if not rig.rs.lens:
        return cv2.resize(rs, size, interpolation=cv2.INTER_AREA)
    positions = _positions(Mounting.of(rig), size)
    pixels = (positions * rs.shape[1::-1] - 0.5).astype(np.float32)
    rs = grey(rs) if pair.gs.ndim == 2 else colour(rs)
    seen = cv2.remap(
        rs, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    outside = (np.abs(positions - 0.5) > 0.5).any(axis=2)
    seen[outside] = pair.gs[outside]
    return seen


@lru_cache(maxsize=1)
def _positions(mounting: Mounting, size: tuple[int, int]) -> np.ndarray:
    """Where each GS pixel lies in the RS view, in image sizes: H×W×2."""
    centres = np.stack(np.meshgrid(*((np.arange(side) + 0.5) / side for side in size)), axis=-1)
    return mounting.in_rs(centres.reshape(-1, 2)).reshape(centres.shape)
