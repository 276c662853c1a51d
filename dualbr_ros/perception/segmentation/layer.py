"""One thing that moves as a whole: where it is believed to be, and how it last moved."""

import cv2
import numpy as np

from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation import masks

MARGIN_PX = 56  # it is remembered this far outside the image, for when the camera swings back
REMEMBERED_PX = 10  # around it, where it is not is remembered too
FIT_POINTS = 80
FIT_ERROR_PX = 0.7
RELIEF = 0.12  # of its speed, by which the parts of a solid thing may differ from a plane's motion
MIN_FIT_POINTS = 12
MAX_STRAIN = 0.3  # no solid thing grows, shears or turns more from one image to the next
PRIOR = -0.5  # the belief where nothing has been seen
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
        self.speed_px = 0.0  # in the last step, without the camera's turn
        self.sightings = 0  # steps in which nothing that stands still could have moved as it did
        self.quiet_steps = 0  # since the last of them
        self._own_motion = np.eye(3)  # affine, back to the earlier image, without the camera's turn
        self._canvas: np.ndarray = np.full(np.add(shape, 2 * MARGIN_PX), PRIOR, np.float32)

    @property
    def belief(self) -> np.ndarray:
        return self._canvas[_VIEW]

    @property
    def relief_px(self) -> float:
        """How far from `positions` its parts may have been."""
        return max(RELIEF * self.speed_px - FIT_ERROR_PX, 0)

    @property
    def area_px(self) -> int:
        """How large it is believed to be, in view or not."""
        return int(np.count_nonzero(self._canvas > 0))

    def fit(self, where: np.ndarray, unturned: np.ndarray) -> bool:
        """Take its motion from these pixels' earlier positions, or else keep the last."""
        some = np.flatnonzero(where)
        some = some[:: max(len(some) // FIT_POINTS, 1)]
        if len(some) < MIN_FIT_POINTS:
            return False
        here, there = (each.reshape(-1, 2)[some] for each in (flow.grid(where.shape), unturned))
        speed_px = float(np.median(flow.distance(here, there)))
        error_px = max(FIT_ERROR_PX, RELIEF * speed_px)
        affine, inliers = cv2.estimateAffine2D(here, there, None, cv2.RANSAC, error_px, 100)
        if affine is None or inliers.sum() < MIN_FIT_POINTS:
            return False
        if not abs(affine[:, :2] - np.eye(2)).max() <= MAX_STRAIN:
            return False
        self._own_motion, self.speed_px = np.vstack([affine, (0, 0, 1)]), speed_px
        return True

    def advance(self, turn: np.ndarray) -> None:
        """Move on to the next image, given the homography of the camera's turn back from it."""
        back = turn @ self._own_motion
        self.positions = flow.move(back, flow.grid(self.mask.shape))
        back = _CANVAS_FROM_IMAGE @ back @ np.linalg.inv(_CANVAS_FROM_IMAGE)
        before, self._canvas = self._canvas, np.full_like(self._canvas, PRIOR)
        rows, columns = masks.window(before > PRIOR / 2, REMEMBERED_PX)
        corners = [[(x, y) for x in (columns.start, columns.stop) for y in (rows.start, rows.stop)]]
        corners_now = flow.move(np.linalg.inv(back), np.array(corners, float))[0]
        (left, top), (right, bottom) = (
            bound(corners_now, axis=0).clip(0, before.shape[::-1]).astype(int)
            for bound in (np.min, np.max)
        )
        if left < right and top < bottom:
            moved = cv2.warpPerspective(
                before,
                back @ [[1, 0, left], [0, 1, top], [0, 0, 1]],
                (right - left, bottom - top),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderValue=PRIOR,
            )
            self._canvas[top:bottom, left:right] = MEMORY * moved + (1 - MEMORY) * PRIOR

    def add(self, window: tuple[slice, slice], evidence: np.ndarray) -> None:
        self.belief[window] = (self.belief[window] + evidence).clip(-MAX_BELIEF, MAX_BELIEF)
