"""Label images: new ids, matching two of them, scoring them and drawing them."""

from collections.abc import Iterator
from itertools import cycle

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from dualbr_ros.perception.pinhole import colour
from dualbr_ros.perception.segmentation import masks

MIN_SCORED_SHARE = 0.01  # of the image; a true object that shows less is a sliver at its edge
TINT = 0.45
HUES, HUE_STEP = 180, 111  # the golden ratio, so that close ids differ most
_PALETTE = cv2.cvtColor(
    np.array([[(id_ * HUE_STEP % HUES, 255, 255)] for id_ in range(256)], np.uint8),
    cv2.COLOR_HSV2BGR,
)


def new_ids() -> Iterator[int]:
    """1, 2, 3 and so on, starting again when mono16 is full."""
    return cycle(range(1, 2**16))


def match_ids(labels: np.ndarray, others: np.ndarray) -> dict[int, tuple[int, float]]:
    """For each id that has one, its partner among the others and their IoU. None is used twice."""
    ids, rows = np.unique(labels.ravel(), return_inverse=True)
    other_ids, columns = np.unique(others.ravel(), return_inverse=True)
    shape = len(ids), len(other_ids)
    shared = np.bincount(rows * shape[1] + columns, minlength=np.prod(shape)).reshape(shape)
    iou = shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared)
    iou *= np.outer(ids > 0, other_ids > 0)
    return {
        int(ids[row]): (int(other_ids[column]), float(iou[row, column]))
        for row, column in zip(*linear_sum_assignment(iou, maximize=True), strict=True)
        if iou[row, column]
    }


def score_masks(labels: np.ndarray, true_labels: np.ndarray) -> list[float]:
    """The IoU of each true object that covers 1% of the image with an instance of its own."""
    areas = np.bincount(true_labels.ravel())
    scored = 1 + np.flatnonzero(areas[1:] >= MIN_SCORED_SHARE * true_labels.size)
    matches = match_ids(true_labels, labels)
    return [matches[each][1] if each in matches else 0.0 for each in scored.tolist()]


def overlay(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A BGR picture of the image, with each instance tinted and outlined in its id's colour."""
    picture, box = colour(image).copy(), masks.window(labels > 0, 1)
    shown, labels = picture[box], labels[box]
    paint = cv2.applyColorMap((labels % HUES).astype(np.uint8), _PALETTE)
    tinted = cv2.addWeighted(shown, 1 - TINT, paint, TINT, 0)
    edge = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    cv2.copyTo(paint, edge.view(np.uint8), tinted)
    picture[box] = cv2.copyTo(tinted, (labels > 0).view(np.uint8), shown.copy())
    return picture
