"""Optical flow between uint8 grey images, where things move too far to be found without a guess."""

import cv2
import numpy as np

from dualbr_ros.reconstruct.optical_flow.fields import dominant, length, margin, warped

PATCH, STRIDE = 8, 3  # cells, for dense inverse search
EDGE = 3.0  # cells; a match this near the border is not believed
COST_WINDOW = 2.0  # σ, in cells
COST_CAP = 30  # levels, so that one glint does not decide a window
DOMINANT_FAVOUR = 0.9  # a local flow has to beat the smooth one by this factor
LEAST_OVERLAP = 0.2  # of an image, for a guess to be judged at all


def refined(source: np.ndarray, target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The flow near a guess, by dense inverse search."""
    search = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST)
    search.setFinestScale(0)
    search.setPatchSize(PATCH)
    search.setPatchStride(STRIDE)
    # What has left the view is given a perfect match, so that it keeps its guess.
    moved_back = np.where(margin(guess) > 0, warped(target, guess), source)
    rest = search.calc(source, moved_back, None)  # type: ignore[call-overload]
    return rest + warped(guess, rest)


def match(source: np.ndarray, target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """`refined`, but smooth wherever that fits as well, so that noise does not roughen it."""
    flow = refined(source, target, guess)
    smooth = camera_flow(flow)
    better = mismatch(source, target, flow) < mismatch(source, target, smooth) * DOMINANT_FAVOUR
    return cv2.medianBlur(cv2.copyTo(flow, better.view(np.uint8), smooth), 3)


def camera_flow(flow: np.ndarray) -> np.ndarray:
    """The quadratic that most cells follow, which is how a turn or a plane moves."""
    return dominant(flow, margin(flow) > EDGE, 2)[0]


def recentred(source: np.ndarray, target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The best of a doubtful guess, and of the shifts from it and from rest that correlate best."""
    window = cv2.createHanningWindow(source.shape[::-1], cv2.CV_32F)
    guesses = [guess]
    for start in (guess, np.zeros_like(guess)):
        images = (image.astype(np.float32) for image in (source, warped(target, start)))
        shift, _ = cv2.phaseCorrelate(*images, window)  # type: ignore[call-overload]
        guesses.append(start + np.nan_to_num(shift).astype(np.float32))

    def cost(flow: np.ndarray) -> float:
        shared = margin(flow) > 0
        enough = shared.mean() > LEAST_OVERLAP
        return float(mismatch(source, target, flow)[shared].mean()) if enough else COST_CAP / 2

    return min(guesses, key=cost)


def mismatch(source: np.ndarray, target: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The mean difference, in levels, around each cell and its match."""
    difference = np.minimum(cv2.absdiff(source, warped(target, flow)), COST_CAP)
    return cv2.GaussianBlur(difference.astype(np.float32), (0, 0), COST_WINDOW)


def round_trip(flow: np.ndarray, back: np.ndarray) -> np.ndarray:
    """By how many cells the way there and back misses its start."""
    return length(flow + warped(back, flow))
