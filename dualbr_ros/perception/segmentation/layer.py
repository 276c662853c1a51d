"""One thing that moves as a whole: where it is believed to be, and how it last moved."""

import cv2
import numpy as np

from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation import masks
from dualbr_ros.perception.segmentation.background import ResidualFlow

MARGIN_PX = 56  # it is remembered this far outside the image, for when the camera swings back
FIT_POINTS, MIN_FIT_POINTS = 80, 12
FIT_ERROR_PX = 0.7
RELIEF = 0.12  # of its speed, by which the parts of a solid thing may differ from a plane's motion
MAX_STRAIN = 0.3  # no solid thing grows, shears or turns more from one image to the next
SPREAD_PX = 18  # how far it may spread in a step
PRIOR, MAX_BELIEF = -0.5, 2.0  # log-odds where nothing has been seen, and at most
MEMORY = 0.85  # of the belief, from one step to the next
_CANVAS_FROM_IMAGE = np.array([[1, 0, MARGIN_PX], [0, 1, MARGIN_PX], [0, 0, 1.0]])


class Layer:
    """Evidence adds up in a map that moves with the thing, and is positive where the thing is."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.id = 0  # until it is confirmed
        self.mask = np.zeros(shape, bool)
        self.positions = flow.grid(shape)  # where each pixel was, if it is part of the thing
        self.followed = self.mask  # the pixels whose flow agrees with that
        self.speed_px = 0.0  # in the last step, without the camera's rotation
        self.sightings = 0  # steps in which nothing that stands still could have moved as it did
        self.quiet_steps = 0  # since the last of them
        self._own_motion = np.eye(3)  # affine, back to the earlier image, without that rotation
        self.canvas: np.ndarray = np.full(np.add(shape, 2 * MARGIN_PX), PRIOR, np.float32)

    @property
    def belief(self) -> np.ndarray:
        """The part of the canvas that is in view."""
        return self.canvas[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]

    @property
    def slack_px(self) -> float:
        """How far from `positions` its parts may have been."""
        return max(FIT_ERROR_PX, RELIEF * self.speed_px)

    def fit(self, where: np.ndarray, step: ResidualFlow) -> bool:
        """Take its motion from the flow of these pixels, or else keep the last."""
        some = np.flatnonzero(where)
        some = some[:: max(len(some) // FIT_POINTS, 1)]
        if len(some) < MIN_FIT_POINTS:
            return False
        here, there = (
            it.reshape(-1, 1, 2)[some] for it in (flow.grid(where.shape), step.positions)
        )
        there = cv2.perspectiveTransform(there, np.linalg.inv(step.camera.homography))
        speed_px = float(np.median(flow.distance(here, there)))
        error_px = max(FIT_ERROR_PX, RELIEF * speed_px)
        affine, inliers = cv2.estimateAffine2D(here, there, None, cv2.RANSAC, error_px, 100)
        if affine is None or inliers.sum() < MIN_FIT_POINTS:
            return False
        if not abs(affine[:, :2] - np.eye(2)).max() <= MAX_STRAIN:
            return False
        self._own_motion, self.speed_px = np.vstack([affine, (0, 0, 1)]), speed_px
        return True

    def advance(self, step: ResidualFlow) -> None:
        """Move on to the next image, and forget a little."""
        back = step.camera.homography @ self._own_motion
        self.positions = cv2.perspectiveTransform(flow.grid(self.mask.shape), back)
        self.followed = step.sound & (flow.distance(self.positions, step.positions) < self.slack_px)
        self.canvas = cv2.warpPerspective(
            MEMORY * self.canvas + (1 - MEMORY) * PRIOR,
            _CANVAS_FROM_IMAGE @ back @ np.linalg.inv(_CANVAS_FROM_IMAGE),
            self.canvas.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=PRIOR,
        )

    def region(self, core: np.ndarray, step: ResidualFlow) -> np.ndarray:
        """Where it may be: the core, and what has moved with it and is joined to it.

        Before a camera at rest, a vehicle's plain panels and the part that has just come into view
        join it too, though no match speaks for them.
        """
        if not step.at_rest:
            return masks.touching(self.followed & masks.grown(core, SPREAD_PX), core)
        near = masks.grown(core, SPREAD_PX + 2 * round(self.speed_px))
        joined = masks.touching((self.followed | ~step.sound) & near, core)
        entering = joined & ~flow.inside(self.positions)
        return core | masks.hull(joined & self.followed & step.odd) | entering

    def add(self, window: masks.Window, gain: np.ndarray) -> None:
        self.belief[window] = (self.belief[window] + gain).clip(-MAX_BELIEF, MAX_BELIEF)
