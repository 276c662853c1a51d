"""Shaping boolean masks."""

import cv2
import numpy as np

WHISKER_PX = 5  # anything thinner is the rim of a match gone wrong


def grown(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def blobs(mask: np.ndarray, least_px: float) -> list[np.ndarray]:
    """The mask's connected parts of at least this area, without whiskers, largest first."""
    square = np.ones((WHISKER_PX, WHISKER_PX), np.uint8)
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, square)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(opened)
    areas = stats[1:, cv2.CC_STAT_AREA]
    return [parts == 1 + index for index in np.argsort(-areas) if areas[index] >= least_px]


def touching(mask: np.ndarray, core: np.ndarray) -> np.ndarray:
    """The core, and the mask's connected parts that overlap it."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8))
    touched = np.bincount(parts[core], minlength=count) > 0
    touched[0] = False
    return core | touched.take(parts.astype(int))


def solid(mask: np.ndarray) -> np.ndarray:
    """The mask without holes."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, 1, cv2.FILLED) > 0


def window(mask: np.ndarray, margin: int) -> tuple[slice, slice]:
    """The box around a mask."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
