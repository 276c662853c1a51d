"""Ripples spread from a strong edge into plain surfaces, which were sharp enough as they were."""

import cv2
import numpy as np

SHRINK = 2
REACH = 11  # streaks across, of the window in which an edge can cause ripples
RIPPLE = 0.15  # of that edge's contrast; a place with as little of its own is sharpened by half


def without_ripples(sharp: np.ndarray, blurred: np.ndarray, streak: np.ndarray) -> np.ndarray:
    """Fade a deconvolved uint8 image back to its input where only a nearby edge has contrast.

    `streak` is the usual extent of the blur, in pixels along x and y.
    """
    small = cv2.resize(blurred, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA)
    own, nearby = (_contrast(small, reach * streak / SHRINK) for reach in (1, REACH))
    share = cv2.blur((own**2 + 1) / (own**2 + 1 + (RIPPLE * nearby) ** 2), (3, 3))
    share = cv2.resize(share, blurred.shape[1::-1])
    return cv2.blendLinear(sharp, blurred, share, 1 - share)


def _contrast(image: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The range of the levels round each pixel, in the channel where it is widest."""
    width, height = np.maximum(window // 2 * 2 + 1, 3).astype(int)
    ranges = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((height, width), np.uint8))
    return np.maximum.reduce(cv2.split(ranges)).astype(np.float32)
