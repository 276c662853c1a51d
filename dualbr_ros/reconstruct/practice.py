"""Made-up pairs to warm up on. They move, since a still or unexplained pair skips most kernels."""

from collections.abc import Iterator

import cv2
import numpy as np

from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.shutter import span_of

PAIRS = 2  # a first pair and one that follows it take different paths
SPEED = 0.04  # image widths in a pair's span
GRAIN = 32, 24  # random values across and down the scene


def practice_pairs(
    rig: Rig, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """The GS and RS images of a steady pan, as this rig's cameras send them, and their stamps."""
    grain = np.random.default_rng(0).integers(40, 216, (*GRAIN[::-1], *shape[2:]), np.uint8)
    gs_size = shape[1], shape[0]
    rs_size = rig.rs.lens.resolution if rig.rs.lens else gs_size
    shutters = rig.shutters(rs_size[1])
    first, last = span_of(*shutters)
    streak, top, sweep = (
        seconds / (last - first)
        for seconds in (rig.gs.exposure, shutters[1].top - shutters[0].top, shutters[1].sweep)
    )
    for number in range(PAIRS):
        start = number * rig.frame_period / (last - first)
        gs = cv2.resize(grain, gs_size, interpolation=cv2.INTER_CUBIC)
        gs = _moved(cv2.blur(gs, (round(SPEED * streak * shape[1]) | 1, 1)), start, 0)
        rs = cv2.resize(grain, rs_size, interpolation=cv2.INTER_CUBIC)
        rs = _moved(rs, start + top, sweep)
        yield gs.reshape(shape), cv2.flip(rs, 1) if rig.rs.mirrored else rs, number * rig.period_ns


def _moved(image: np.ndarray, top: float, sweep: float) -> np.ndarray:
    """With its first row `top` spans later, and its last one `sweep` more."""
    height, width = image.shape[:2]
    shear = np.array([[1, SPEED * width * sweep / height, SPEED * width * top], [0, 1, 0]])
    return cv2.warpAffine(image, shear, (width, height), borderMode=cv2.BORDER_REFLECT)
