"""Reading AprilTags, as a robot would, and comparing them with those of the true frame."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.simulate.warehouse import TAG_FAMILY

Tags = dict[int, np.ndarray]  # 4×2 corners, by id


class TagScore(NamedTuple):
    found: float | None  # the share of the true frames' tags; None if they have none
    corner_error_px: float | None  # the median over the found ones


def detect_tags(image: np.ndarray) -> Tags:
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    family = cv2.aruco.getPredefinedDictionary(TAG_FAMILY)
    corners, ids, _ = cv2.aruco.ArucoDetector(family, settings).detectMarkers(image)
    numbers = [] if ids is None else ids.ravel().tolist()
    return {int(number): own.reshape(4, 2) for number, own in zip(numbers, corners, strict=True)}


def score_tags(frames: Iterable[tuple[Tags, Tags]]) -> TagScore:
    """From the tags of each frame and of its truth."""
    errors, wanted = [], 0
    for ours, true in frames:
        wanted += len(true)
        errors += [np.linalg.norm(ours[i] - true[i], axis=1).mean() for i in true.keys() & ours]
    return TagScore(
        len(errors) / wanted if wanted else None, float(np.median(errors)) if errors else None
    )
