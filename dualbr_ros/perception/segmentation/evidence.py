"""How well a motion explains each pixel, smoothed within the image's edges."""

import cv2
import numpy as np

from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation.steps import Step

SLACK_PX = 0.7  # how far a motion may give way to the optical flow, as no model is exact
FULL_MISMATCH_LEVELS = 20.0
UNSEEN_COST = 0.2
SMOOTHING = (9, 9)
EDGE_LEVELS = 8.0  # a weaker edge does not stop the smoothing


class Judge:
    """Compares motions on one step."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._guide = flow.grey(step.image).astype(np.float32)
        self._mean = cv2.blur(self._guide, SMOOTHING)
        self._spread = cv2.blur(self._guide**2, SMOOTHING) - self._mean**2 + EDGE_LEVELS**2

    def cost(self, positions: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """0 to 1 for each pixel, had it been at these positions. `hidden` is in the earlier image."""
        step = self._step
        near = flow.distance(step.positions, positions) < SLACK_PX
        positions = cv2.copyTo(step.positions, near.view(np.uint8), positions.copy())
        difference = cv2.absdiff(step.image, flow.sample(step.earlier, positions))
        levels = np.maximum.reduce(cv2.split(difference)).astype(np.float32)
        seen = flow.inside(positions) & ~flow.lands_in(hidden, positions)
        return np.where(seen, np.minimum(levels / FULL_MISMATCH_LEVELS, 1), np.float32(UNSEEN_COST))

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """The guided filter of He, Sun and Tang."""
        mean = cv2.blur(values, SMOOTHING)
        slope = (cv2.blur(values * self._guide, SMOOTHING) - mean * self._mean) / self._spread
        return cv2.blur(slope, SMOOTHING) * self._guide + cv2.blur(
            mean - slope * self._mean, SMOOTHING
        )
