"""How well a motion suits each pixel of a window, by its flow and by its looks."""

import cv2
import numpy as np

from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation.background import ResidualFlow
from dualbr_ros.perception.segmentation.masks import Window

SLACK_PX = 0.6  # how far a motion may give way to the optical flow, as no model is exact
FULL_MISS_SLACKS = 3.0
FULL_MISMATCH_LEVELS = 25.0
UNSEEN_COST = 0.2  # about what a true match costs, so that what was hidden counts for neither side
FLOW_WEIGHT, LOOK_WEIGHT, COLOUR_WEIGHT = 1.8, 2.0, 0.45
COLOUR_BINS = 10  # on each channel
SMOOTHING = (9, 9)
EDGE_LEVELS = 7.0  # a weaker edge does not stop the smoothing


def cost(
    step: ResidualFlow,
    window: Window,
    positions: np.ndarray,
    slack_px: float = SLACK_PX,
    hidden: np.ndarray | None = None,
) -> np.ndarray:
    """How badly these earlier positions fit. `hidden` is a mask on the earlier image."""
    positions, found = positions[window], step.positions[window]
    miss_px = flow.distance(found, positions)
    positions = cv2.copyTo(found, (miss_px < slack_px).view(np.uint8), positions.copy())
    difference = cv2.absdiff(step.image[window], flow.sample(step.earlier, positions))
    worst = np.maximum.reduce(cv2.split(difference))
    look = np.minimum(worst / np.float32(FULL_MISMATCH_LEVELS), 1)
    seen = flow.lands_in(np.ones_like(step.sound) if hidden is None else ~hidden, positions)
    look = np.where(seen, look, np.float32(UNSEEN_COST))
    miss = np.minimum(miss_px / (FULL_MISS_SLACKS * slack_px), 1)
    return LOOK_WEIGHT * look + FLOW_WEIGHT * miss * step.sound[window]


def colour_odds(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Positive where a pixel's colour is more usual inside the mask than outside it."""
    blue, green, red = cv2.split(image.astype(np.uint16) * COLOUR_BINS >> 8)
    bins = ((blue * COLOUR_BINS + green) * COLOUR_BINS + red).astype(np.intp)
    own, other = (
        np.bincount(bins[part], minlength=COLOUR_BINS**3) / max(part.sum(), 1)
        for part in (inside, ~inside)
    )
    return (COLOUR_WEIGHT * (own - other) / (own + other + 1e-3)).astype(np.float32)[bins]


def smooth(values: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Spread values up to the image's edges, by the guided filter of He, Sun and Tang."""
    guide = grey(image).astype(np.float32)
    level, mean = cv2.blur(guide, SMOOTHING), cv2.blur(values, SMOOTHING)
    spread = cv2.blur(guide**2, SMOOTHING) - level**2 + EDGE_LEVELS**2
    slope = (cv2.blur(values * guide, SMOOTHING) - mean * level) / spread
    return cv2.blur(slope, SMOOTHING) * guide + cv2.blur(mean - slope * level, SMOOTHING)
