"""When to look at the images, which costs some milliseconds."""

import cv2
import numpy as np

SAMPLES = 24  # along each side of an image, for the cues
SLOWER = 4  # each pause is this many times the last, while all is well
LIGHT_CHANGED = 0.08  # of the GS view's level over the RS view's, as when one exposure changes
MORE_MOTION = 1.5  # times the most that any look has had
NOISE = 2.0  # levels


class Schedule:
    """At every trigger while something is in doubt, and ever more seldom while all is well.

    Two cues that cost next to nothing cut a pause short: the light changing in one view alone, and
    more motion than before while a check is still waiting for some.
    """

    def __init__(self, longest_pause: int) -> None:
        self.longest_pause = longest_pause
        self._pause, self._waited = 1, 0
        self._samples: np.ndarray | None = None
        self._motion = self._most_motion = 0.0
        self._light = self._light_at_look = 1.0

    def is_due(self, gs: np.ndarray | None, rs: np.ndarray | None, needs_motion: bool) -> bool:
        """Take the next trigger's images."""
        self._waited += 1
        if gs is not None and rs is not None:
            before, self._samples = self._samples, _samples(gs)
            self._light = (cv2.mean(self._samples)[0] + NOISE) / (cv2.mean(_samples(rs))[0] + NOISE)
            if before is not None and before.shape == self._samples.shape:
                self._motion = cv2.norm(self._samples, before, cv2.NORM_L1) / before.size
        return bool(
            self._waited >= self._pause
            or abs(self._light / self._light_at_look - 1) > LIGHT_CHANGED
            or (needs_motion and self._motion > MORE_MOTION * self._most_motion + NOISE)
        )

    def looked(self, doubt: bool) -> None:
        self._pause = 1 if doubt else min(SLOWER * self._pause, self.longest_pause)
        self._waited, self._light_at_look = 0, self._light
        self._most_motion = max(self._most_motion, self._motion)

    def hurry(self) -> None:
        """Make the next trigger due."""
        self._waited = self._pause


def _samples(image: np.ndarray) -> np.ndarray:
    down, across = (side // SAMPLES for side in image.shape[:2])
    some = image[down // 2 :: down, across // 2 :: across]
    return np.ascontiguousarray(some if some.ndim == 2 else some[..., some.shape[2] // 2])
