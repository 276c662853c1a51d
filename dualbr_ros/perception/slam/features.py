"""ORB features, spread over the image and freed of lens distortion."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey

MAX_SIDE = 800  # larger images are shrunk, so that time and pixel thresholds stay what they are
FEATURES = 1000
CANDIDATES = 3000  # from which the grid chooses
LEVELS, LEVEL_STEP = 4, 1.25  # a landmark is described anew at each keyframe, so few will do
MIN_CONTRAST = 10  # levels; five times the noise of a usual camera
BORDER_PX = 16
GRID = (12, 9)
MIN_CONFIDENCE = 0.25  # below this, a reconstructed corner is as likely an artefact
MAX_RAY = 3.0  # 72° off the axis, where a fisheye's view no longer fits a pinhole's


@dataclass(frozen=True)
class Features:
    """N corners of one image."""

    rays: np.ndarray  # N×2
    descriptors: np.ndarray  # N×32 uint8
    cells: np.ndarray  # N indices into the grid, which tell how much of the view agrees

    def __len__(self) -> int:
        return len(self.rays)


class Detector:
    """Finds features in the images of one lens."""

    def __init__(self, lens: Lens) -> None:
        self._size, shrink = lens.size, min(1, MAX_SIDE / max(lens.size))
        width, height = (max(round(side * shrink), 1) for side in lens.size)
        self.lens = lens.resized((width, height))
        self._orb = cv2.ORB.create(
            CANDIDATES, LEVEL_STEP, LEVELS, BORDER_PX, fastThreshold=MIN_CONTRAST
        )

    def __call__(
        self,
        image: np.ndarray,
        confidence: np.ndarray | None = None,
        moving: np.ndarray | None = None,
    ) -> Features:
        self._check(image)
        small = cv2.resize(grey(image), self.lens.size, interpolation=cv2.INTER_AREA)
        corners = self._orb.detect(small)
        pixels = self._pixels(corners)
        usable = np.linalg.norm(self.lens.normalise(pixels), axis=1) < MAX_RAY
        if confidence is not None:
            usable &= self._sample(confidence, pixels) >= MIN_CONFIDENCE
        if moving is not None:
            usable &= self._sample(moving, pixels) == 0
        strengths = np.array([corner.response for corner in corners])
        kept = np.flatnonzero(usable)
        kept = kept[_in_turn(self._cells(pixels[kept]), strengths[kept])[:FEATURES]]
        corners, descriptors = self._orb.compute(small, [corners[index] for index in kept])
        pixels = self._pixels(corners)
        descriptors = np.empty((0, 32), np.uint8) if descriptors is None else descriptors
        return Features(self.lens.normalise(pixels), descriptors, self._cells(pixels))

    def sample(self, image: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The values along these rays in an image of any size that covers the same view."""
        return self._sample(image, self.lens.project(rays))

    def _check(self, image: np.ndarray) -> None:
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
            raise InputError(
                f"an image should be uint8, H×W×3 or H×W, not {image.dtype} {image.shape}"
            )
        if image.shape[1::-1] != tuple(self._size):
            raise InputError(
                "the image is {}×{}, but the calibration is for {}×{}".format(
                    *image.shape[1::-1], *self._size
                )
            )

    def _sample(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        x, y = ((pixels + 0.5) / self.lens.size * image.shape[1::-1]).astype(int).T
        return image[y, x]

    def _pixels(self, corners: Sequence[cv2.KeyPoint]) -> np.ndarray:
        """ORB scales a level's coordinates as if the first pixel's centre stayed in place."""
        found = np.reshape(cv2.KeyPoint.convert(corners), (-1, 2))
        steps = LEVEL_STEP ** np.array([corner.octave for corner in corners])[:, None]
        return (found / steps + 0.5) * self.lens.size / np.rint(self.lens.size / steps) - 0.5

    def _cells(self, pixels: np.ndarray) -> np.ndarray:
        column, row = (pixels / self.lens.size * GRID).astype(int).T
        return (row * GRID[0] + column).astype(np.uint8)


def _in_turn(cells: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Indices: the strongest corner of each cell, then the second strongest of each, and so on."""
    order = np.lexsort((-strengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[np.lexsort((-strengths[order], ranks))]
