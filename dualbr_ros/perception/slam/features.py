"""ORB features, spread over the image and freed of lens distortion."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception.pinhole import check_image, shrunk

MAX_PIXELS = 640 * 480  # larger images are shrunk, so that time and thresholds stay what they are
FEATURES = 1000
LEVELS, LEVEL_STEP = 4, 1.25  # a landmark is described anew at each keyframe, so few will do
MIN_CONTRAST = 10  # levels; five times the noise of a usual camera
PATCH_PX = 31  # the side of ORB's patch
BORDER_PX = PATCH_PX // 2 + 1
GRID = (12, 9)
MIN_CONFIDENCE = 0.25  # below this, a reconstructed corner is as likely an artefact
MAX_RAY = 3.0  # 72° off the axis, where a fisheye's view no longer fits a pinhole's
INSTANT_S = 1e-4  # over which a velocity is taken through the lens
_RING = np.array([0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1])  # FAST's, as a sine
_PATCH = np.indices((PATCH_PX, PATCH_PX))[::-1] - PATCH_PX // 2
_MOMENTS = (_PATCH * (np.hypot(*_PATCH) < PATCH_PX / 2)).reshape(2, -1).astype(np.float32)


@dataclass(frozen=True)
class Features:
    """N corners of one image."""

    rays: np.ndarray  # N×2
    descriptors: np.ndarray  # N×32 uint8
    cells: np.ndarray  # N indices into the grid, which tell how much of the view agrees
    velocities: np.ndarray | None = None  # N×2, of the rays, a second
    radial: float = 0.0  # the k₁ that has been taken out of the rays, beyond the calibration's

    def __len__(self) -> int:
        return len(self.rays)

    def corrected(self, radial: float) -> "Features":
        """The same corners, for another k₁. With 0, they have the calibration's own rays."""
        if radial == self.radial:
            return self
        rays = self.rays - (radial - self.radial) * radial_shift(self.rays)
        return replace(self, rays=rays, radial=radial)


def radial_shift(rays: np.ndarray) -> np.ndarray:
    """How far a k₁ of 1 moves each ray. Beyond 45°, a fisheye's edge would outweigh the rest."""
    return rays * np.minimum(rays[:, :1] ** 2 + rays[:, 1:] ** 2, 1)


class Detector:
    """Finds features in the images of one lens.

    OpenCV's own detector scores and orients thousands of corners before it lets a caller choose.
    This one chooses first.
    """

    def __init__(self, lens: Lens) -> None:
        self.raw_lens, shrink = lens, min(1, np.sqrt(MAX_PIXELS / np.prod(lens.size)))
        width, height = (max(round(side * shrink), 1) for side in lens.size)
        self.lens = lens.resized((width, height))
        self._fast = cv2.FastFeatureDetector.create(MIN_CONTRAST)
        self._orb = cv2.ORB.create(nlevels=1, edgeThreshold=BORDER_PX, patchSize=PATCH_PX)

    def __call__(
        self,
        image: np.ndarray,
        confidence: np.ndarray | None = None,
        moving: np.ndarray | None = None,
        velocity: np.ndarray | None = None,
    ) -> Features:
        check_image(image, self.raw_lens, velocity)
        pyramid = self._pyramid(image)
        corners = np.concatenate([self._corners(*each) for each in enumerate(pyramid)])
        sizes = np.array([each.shape[::-1] for each in pyramid])
        steps = (self.lens.size / sizes)[corners[:, 2]]
        pixels = (corners[:, :2] + 0.5) * steps - 0.5
        usable = np.ones(len(corners), bool)
        if confidence is not None:
            full = 255 if confidence.dtype == np.uint8 else 1
            usable &= self._sample(confidence, pixels) >= MIN_CONFIDENCE * full
        if moving is not None:
            usable &= self._sample(moving, pixels) == 0
        kept, cells = np.flatnonzero(usable), self._cells(pixels)
        kept = np.sort(kept[_in_turn(cells[kept], corners[kept, 3])[:FEATURES]])

        parts = [
            self._describe(each, corners[kept[corners[kept, 2] == level]])
            for level, each in enumerate(pyramid)
        ]
        descriptors, offsets = map(np.concatenate, zip(*parts, strict=True))
        pixels = pixels[kept] + offsets * steps[kept]
        rays = self.lens.normalise(pixels)
        inside = np.linalg.norm(rays, axis=1) < MAX_RAY
        velocities = None if velocity is None else self._velocities(velocity, pixels[inside])
        return Features(rays[inside], descriptors[inside], cells[kept[inside]], velocities)

    def sample(self, image: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The values along these rays in an image of any size that covers the same view."""
        return self._sample(image, self.lens.project(rays))

    def _pyramid(self, image: np.ndarray) -> list[np.ndarray]:
        pyramid = [shrunk(grey(image), self.lens.size)]
        for level in range(1, LEVELS):
            size = [max(round(side / LEVEL_STEP**level), 1) for side in self.lens.size]
            pyramid.append(cv2.resize(pyramid[-1], size))
        return pyramid

    def _corners(self, level: int, image: np.ndarray) -> np.ndarray:
        """N×4 integers: x, y, the level and FAST's score."""
        found = self._fast.detect(image)
        corners = np.full((len(found), 4), level)
        corners[:, :2] = np.reshape(cv2.KeyPoint.convert(found), (-1, 2))
        corners[:, 3] = np.fromiter([corner.response for corner in found], float)
        inner = np.subtract(image.shape[::-1], BORDER_PX + 1).tolist()
        x, y = corners[:, 0], corners[:, 1]
        return corners[(np.minimum(x, y) >= BORDER_PX) & (x <= inner[0]) & (y <= inner[1])]

    def _describe(self, image: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors of one level's corners, and where within its pixel each one lies."""
        if not len(corners):
            return np.empty((0, 32), np.uint8), np.empty((0, 2))
        places = np.column_stack([corners[:, :2], _orientations(image, corners)]).tolist()
        keypoints = [cv2.KeyPoint(x, y, PATCH_PX, angle) for x, y, angle in places]
        return self._orb.compute(image, keypoints)[1], _offsets(image, corners)

    def _velocities(self, velocity: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """From pixels of the raw image a second, to rays."""
        speeds = self._sample(velocity, pixels) * np.divide(self.lens.size, self.raw_lens.size)
        speeds = np.nan_to_num(speeds, posinf=0, neginf=0)
        before, after = (self.lens.normalise(pixels + speeds * it) for it in (0, INSTANT_S))
        return np.nan_to_num(after - before) / INSTANT_S

    def _sample(self, image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        x, y = ((pixels + 0.5) / self.lens.size * image.shape[1::-1]).astype(int).T
        return image[y, x]

    def _cells(self, pixels: np.ndarray) -> np.ndarray:
        column, row = (pixels * np.divide(GRID, self.lens.size)).astype(int).T
        return (row * GRID[0] + column).astype(np.uint8)


def _in_turn(cells: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Indices: the strongest corner of each cell, then the second strongest of each, and so on."""
    weakness = (255 - scores).astype(np.uint16)  # 16-bit keys get a radix sort
    order = np.argsort(cells.astype("u2") << 8 | weakness, kind="stable")
    counts = np.bincount(cells)
    ranks = (np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)).clip(max=255)
    return order[np.argsort(ranks.astype("u2") << 8 | weakness[order], kind="stable")]


def _orientations(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The direction from each corner to its patch's centroid, in degrees."""
    left, top = corners[:, :2].T - PATCH_PX // 2
    patches = sliding_window_view(image, _PATCH.shape[1:])[top, left].reshape(len(corners), -1)
    across, down = _MOMENTS @ patches.astype(np.float32).T
    return np.asarray(np.degrees(np.arctan2(down, across)) % 360)


def _offsets(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Where within its pixel each corner lies: the peak of a parabola through FAST's scores.

    A score is by how much nine neighbours in a row, of 16, are all brighter or all darker.
    """
    width, around = image.shape[1], np.arange(16 + 8) % 16
    at = corners[:, 1] * width + corners[:, 0] + np.array([0, -1, -width, 1, width])[:, None]
    low = high = image.take(at + (_RING * width + np.roll(_RING, 4))[:, None, None])[around]
    for step in (1, 2, 4, 1):
        low, high = np.minimum(low[:-step], low[step:]), np.maximum(high[:-step], high[step:])
    centres = image.take(at).astype(int)
    scores = np.maximum(np.maximum(low.max(axis=0) - centres, centres - high.min(axis=0)), 0)
    middle, before, after = scores[0], scores[1:3], scores[3:]
    return ((after - before) / (2 * np.maximum(2 * middle - before - after, 1))).T
