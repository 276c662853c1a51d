"""One thing that moves as a whole: where it is believed to be, and how it last moved."""

import cv2
import numpy as np

from dualbr_ros.perception import flow

MARGIN_PX = 96  # it is remembered this far outside the image, for when the camera swings back
FIT_STRIDE_PX = 3
FIT_ERROR_PX = 1.2
MIN_FIT_POINTS = 12
MAX_STRAIN = 0.2  # no solid thing grows, shears or turns more from one image to the next
DOUBT = -0.5  # the belief where nothing has been seen
MAX_BELIEF = 2.0
MEMORY = 0.85  # of the belief, from one step to the next
_CANVAS_FROM_IMAGE = np.array([[1, 0, MARGIN_PX], [0, 1, MARGIN_PX], [0, 0, 1.0]])
_VIEW = np.s_[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]


class Layer:
    """Evidence adds up in a map that moves with the thing, and is positive where the thing is."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.id = 0  # until it is confirmed
        self.mask = np.zeros(shape, bool)
        self.positions = flow.grid(shape)  # where each pixel was, if it is part of the thing
        self.sightings = 0  # steps in which nothing that stands still could have moved as it did
        self.quiet_steps = 0  # since the last of them
        self._own_motion = np.eye(3)  # affine, back to the earlier image, without the camera's turn
        self._canvas: np.ndarray = np.full(np.add(shape, 2 * MARGIN_PX), DOUBT, np.float32)

    @property
    def belief(self) -> np.ndarray:
        return self._canvas[_VIEW]

    @property
    def area_px(self) -> int:
        """How large it is believed to be, in view or not."""
        return int(np.count_nonzero(self._canvas > 0))

    def fit(self, where: np.ndarray, unturned: np.ndarray) -> bool:
        """Take its motion from these pixels' earlier positions, or else keep the last."""
        some = np.s_[::FIT_STRIDE_PX, ::FIT_STRIDE_PX]
        here, there = flow.grid(where.shape)[some][where[some]], unturned[some][where[some]]
        if len(here) < MIN_FIT_POINTS:
            return False
        affine, inliers = cv2.estimateAffine2D(here, there, None, cv2.RANSAC, FIT_ERROR_PX, 200)
        if affine is None or inliers.sum() < MIN_FIT_POINTS:
            return False
        if not abs(affine[:, :2] - np.eye(2)).max() <= MAX_STRAIN:
            return False
        self._own_motion = np.vstack([affine, (0, 0, 1)])
        return True

    def advance(self, turn: np.ndarray) -> None:
        """Move on to the next image, given the homography of the camera's turn back from it."""
        back = turn @ self._own_motion
        self.positions = flow.move(back, flow.grid(self.mask.shape))
        moved = cv2.warpPerspective(
            self._canvas,
            _CANVAS_FROM_IMAGE @ back @ np.linalg.inv(_CANVAS_FROM_IMAGE),
            self._canvas.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=DOUBT,
        )
        self._canvas = DOUBT + MEMORY * (moved - DOUBT)

    def add(self, window: tuple[slice, slice], evidence: np.ndarray) -> None:
        self.belief[window] = (self.belief[window] + evidence).clip(-MAX_BELIEF, MAX_BELIEF)
