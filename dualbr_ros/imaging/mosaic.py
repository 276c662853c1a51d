"""Telling a colour sensor's raw image, which a driver or a file has labelled as grey."""

import cv2
import numpy as np

MOSAIC = (
    "look like a raw Bayer mosaic that is labelled as grey: give them their bayer_* encoding, or "
    "demosaic them first"
)
MIN_RATIO = 1.15  # noise alone gives 1, and any scene less
MIN_LEVELS = 1.0


def is_mosaic(image: np.ndarray) -> bool:
    """Whether pixels differ more from their neighbours than from the next but one, on both axes."""
    if image.ndim == 3 and not np.array_equal(image[::8, ::8, 0], image[::8, ::8, 2]):
        return False
    grey = np.ascontiguousarray(image if image.ndim == 2 else image[..., 1])

    def step(rows: np.ndarray, apart: int) -> float:
        return cv2.norm(rows[apart:], rows[:-apart], cv2.NORM_L1) / rows[apart:].size

    return min(grey.shape) > 2 and all(
        step(rows, 1) > MIN_RATIO * step(rows, 2) + MIN_LEVELS for rows in (grey, grey.T.copy())
    )
