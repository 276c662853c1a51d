"""Made-up pairs to warm up on. They move, since a still or unexplained pair skips most kernels."""

from collections.abc import Iterator

import cv2
import numpy as np

from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.shutter import span_of

# Image widths in a pair's span. The first pair, the next few, a steady one, a change and a reversal
# each take their own path.
SPEEDS = 0.04, 0.04, 0.04, 0.04, 0.06, -0.1, -0.1
NOISE = 20  # levels at most, in the last pair, which takes the path for low light
GRAIN = 32, 24  # random values across and down the scene


def practice_pairs(
    rig: Rig, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """The GS and RS images of a pan, as this rig's cameras send them, and their stamps."""
    random = np.random.default_rng(0)
    grain = random.integers(40, 190, (*GRAIN[::-1], *shape[2:]), np.uint8)
    gs_size = shape[1], shape[0]
    rs_size = rig.rs.lens.resolution if rig.rs.lens else gs_size
    shutters = rig.shutters(rs_size[1])
    first, last = span_of(*shutters)
    streak, top, sweep = (
        seconds / (last - first)
        for seconds in (rig.gs.exposure, shutters[1].top - shutters[0].top, shutters[1].sweep)
    )
    for number, speed in enumerate(SPEEDS):
        start = sum(SPEEDS[:number]) * rig.frame_period / (last - first)
        gs = cv2.resize(grain, gs_size, interpolation=cv2.INTER_CUBIC)
        gs = _moved(cv2.blur(gs, (round(abs(speed) * streak * shape[1]) | 1, 1)), start, 0)
        rs = cv2.resize(grain, rs_size, interpolation=cv2.INTER_CUBIC)
        rs = _moved(rs, start + speed * top, speed * sweep)
        if number == len(SPEEDS) - 1:
            rs += random.integers(NOISE, size=rs.shape, dtype=np.uint8)
        yield gs.reshape(shape), cv2.flip(rs, 1) if rig.rs.mirrored else rs, number * rig.period_ns


def _moved(image: np.ndarray, top: float, sweep: float) -> np.ndarray:
    """With its first row `top` image widths further, and its last one `sweep` more."""
    height, width = image.shape[:2]
    shear = np.array([[1, width * sweep / height, width * top], [0, 1, 0]])
    return cv2.warpAffine(image, shear, (width, height), borderMode=cv2.BORDER_REFLECT)
