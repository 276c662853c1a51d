"""Pictures of depth, whose colours keep their meaning from one image to the next."""

import math

import cv2
import numpy as np

SPAN = 4.0  # red is this many times nearer than the middle colour, and blue as much farther
HOLD = 2.0  # the colours stay put while the scene's median is within this factor of the middle
GLIDE = 1.03  # beyond it they follow, by this factor an image
MIN_KNOWN = 0.2  # of an image, before its median sets the colours


class DepthPainter:
    """Takes one camera's depth in turn. Red is near, blue is far and black is unknown."""

    def __init__(self) -> None:
        self._middle: float | None = None  # the log of the depth that is green

    def __call__(self, depth: np.ndarray) -> np.ndarray:
        """A BGR picture of H×W depth in any unit, which is NaN where it is unknown."""
        known = np.isfinite(depth) & (depth > 0)
        logs = np.log(np.where(known, depth, 1), dtype=np.float32)
        some = logs[::4, ::4][known[::4, ::4]]
        middle = float(np.median(some)) if some.size else 0.0
        if known.mean() >= MIN_KNOWN:
            self._follow(middle)
        middle = middle if self._middle is None else self._middle
        nearness = ((middle - logs) / math.log(SPAN)).clip(-1, 1)
        levels = (130 + 110 * nearness).astype(np.uint8)  # the map's ends are nearly black
        return cv2.copyTo(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), known.view(np.uint8))

    def _follow(self, median: float) -> None:
        if self._middle is None or abs(median - self._middle) > math.log(SPAN * HOLD):
            self._middle = median  # the unit has changed
        elif abs(median - self._middle) > math.log(HOLD):
            self._middle += math.copysign(math.log(GLIDE), median - self._middle)
