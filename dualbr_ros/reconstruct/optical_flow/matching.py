"""Optical flow across a gap, where things move too far for it to be found without a guess."""

import cv2
import numpy as np

from dualbr_ros.reconstruct.optical_flow.fields import dominant, margin, warped

PATCH, STRIDE = 8, 3  # cells, for dense inverse search
EDGE = 3.0  # cells; a match this near the border is not believed
COST_WINDOW = 2.0  # σ, in cells
COST_CAP = 30  # levels, so that one glint does not decide a window
DOMINANT_FAVOUR = 0.9
OWN_MOTION = 0.1
VI = 5


def match(source: np.ndarray, target: np.ndarray, guess: np.ndarray, rounds: int) -> np.ndarray:
    """The flow from one grey image to another, on their grid."""
    flow = _refined(source, target, guess)
    camera, _ = dominant(flow, margin(flow) > EDGE, 2)
    candidates = [flow]
    if rounds > 1:
        candidates.append(_refined(source, target, camera))
        camera, _ = dominant(candidates[-1], margin(candidates[-1]) > EDGE, 2)
    best, least = camera.copy(), mismatch(source, target, camera) * DOMINANT_FAVOUR
    for candidate in candidates:
        cost = mismatch(source, target, candidate)
        cv2.copyTo(candidate, (cost < least).view(np.uint8), best)
        least = np.minimum(cost, least)
    return cv2.medianBlur(best, 3)


def mismatch(source: np.ndarray, target: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The mean difference, in levels, around each cell and its match."""
    difference = np.minimum(cv2.absdiff(source, warped(target, flow)), COST_CAP)
    return cv2.GaussianBlur(difference.astype(np.float32), (0, 0), COST_WINDOW)


def _refined(source: np.ndarray, target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST)
    search.setFinestScale(0)
    search.setPatchSize(PATCH)
    search.setPatchStride(STRIDE)
    search.setVariationalRefinementIterations(VI)
    # What has left the view is given a perfect match, so that it keeps its guess.
    moved_back = np.where(margin(guess) > 0, warped(target, guess), source)
    rest = search.calc(source, moved_back, None)  # type: ignore[call-overload]
    return rest + warped(guess, rest)
