"""A trigger's images at about 128×96, which is all that the checks look at."""

from __future__ import annotations

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.reconstruct.checks import kernels
from dualbr_ros.reconstruct.measurement import Measurement

SIDE = 110  # pixels, of a square with a glimpse's area
SOFTEN_PX = 0.6  # against the aliasing that shrinking leaves
BLACK = 1e-3  # light added to every pixel, since the response is infinitely steep at zero
SHADING_PX = 9  # at half size; smoother differences between two images are put down to lighting
LEAST_CONTRAST = 0.004  # detail below one level is noise
CONTRAST = 20  # levels, the mean size of `View.detail`
MAX_DIFFERENCE = 0.75 * CONTRAST  # of a tracked window; unrelated ones differ by twice this
LEAST_CORNERNESS = 3e-3  # OpenCV's; below it, a window could slide along its stripes
REACH = 0.4  # image sizes, of the search for a whole image's shift
RIVAL = 0.7  # of the best shift's correlation
MOST_PEAKS = 2  # above that; one may be the scenery's, and one a vehicle's
GRID = 6  # patches along each side
TRACKING_WINDOW = (9, 9)
_UNTIL_SETTLED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)


class Shift(NamedTuple):
    pixels: np.ndarray  # x and y, in steps of four
    unique: bool  # false on a pattern that repeats, where other shifts fit about as well


class View:
    """One small image. Each form of it is made when first read."""

    def __init__(self, light: np.ndarray) -> None:
        self.light = cv2.GaussianBlur(light + np.float32(BLACK), (3, 3), SOFTEN_PX)

    @cached_property
    def brightness(self) -> np.ndarray:
        return cv2.sqrt(self.light)

    @cached_property
    def detail(self) -> np.ndarray:
        """Half the size, as uint8 of a fixed contrast, so that cameras and exposures look alike."""
        half = cv2.pyrDown(self.brightness)
        detail = half - cv2.blur(half, (SHADING_PX, SHADING_PX))
        contrast = cv2.norm(detail, cv2.NORM_L1) / detail.size + LEAST_CONTRAST
        return cv2.addWeighted(detail, CONTRAST / contrast, detail, 0, 128, dtype=cv2.CV_8U)

    @cached_property
    def coarse(self) -> np.ndarray:
        """A quarter of the size."""
        return _unit(cv2.pyrDown(self.detail))

    @cached_property
    def _unit_detail(self) -> np.ndarray:
        return _unit(cv2.blur(self.detail, (3, 3)))

    def shift_to(self, other: View) -> Shift:
        """Where the other view is most like this one, as a whole."""
        down, across = (round(REACH * side) for side in self.coarse.shape)
        padded = cv2.copyMakeBorder(other.coarse, down, down, across, across, cv2.BORDER_CONSTANT)
        correlation = cv2.matchTemplate(padded, self.coarse, cv2.TM_CCORR)
        _, peak, _, (x, y) = cv2.minMaxLoc(correlation)
        peaks = cv2.connectedComponents((correlation > RIVAL * peak).view(np.uint8))[0] - 1
        return Shift(4.0 * np.array([x - across, y - down]), peaks <= MOST_PEAKS)

    def likeness(self, other: View, reach: float = 0) -> float:
        """The correlation, at its best with the other view up to `reach` widths to the left."""
        steps = round(reach * self._unit_detail.shape[1])
        padded = cv2.copyMakeBorder(
            other._unit_detail, 0, 0, max(steps, 0), max(-steps, 0), cv2.BORDER_CONSTANT
        )
        return float(cv2.matchTemplate(padded, self._unit_detail, cv2.TM_CCORR).max())

    def track(self, other: View, points: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, ...]:
        """How far N×2 points move into the other view, and which of them were found there."""
        start = (points / 2).astype(np.float32)
        end, tracked, difference = cv2.calcOpticalFlowPyrLK(
            self.detail,
            other.detail,
            start,
            (start + guess / 2).astype(np.float32),
            winSize=TRACKING_WINDOW,
            maxLevel=1,
            criteria=_UNTIL_SETTLED,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            minEigThreshold=LEAST_CORNERNESS,
        )
        inside = ((end > 2) & (end < np.subtract(self.detail.shape[::-1], 3))).all(axis=1)
        found = inside & (tracked[:, 0] > 0) & (difference[:, 0] < MAX_DIFFERENCE)
        return np.where(found[:, None], 2 * (end - start), guess), found


class Glimpse:
    """Costs nothing until it is looked at. Positions are in its pixels, x then y."""

    def __init__(self, measurement: Measurement, side: int = SIDE) -> None:
        self.measurement = measurement
        self.has_gs, self.has_rs = measurement.gs is not None, measurement.rs is not None
        image = np.asarray(measurement.rs if measurement.gs is None else measurement.gs)
        self._factor = max(round(math.sqrt(image.shape[0] * image.shape[1]) / side), 1)
        self.shape = image.shape[0] // self._factor, image.shape[1] // self._factor
        self.size = np.array(image.shape[1::-1]) / self._factor  # the image's width and height

    @property
    def stamp_ns(self) -> int:
        return self.measurement.stamp_ns

    @property
    def whole(self) -> bool:
        return self.has_gs and self.has_rs

    @property
    def rs_height(self) -> int:
        return len(np.asarray(self.measurement.rs))

    @property
    def centres(self) -> np.ndarray:
        """N×2 whole pixels, each the middle of a patch."""
        return _grid(self.shape)

    @cached_property
    def gs(self) -> View:
        return View(_shrink(np.asarray(self.measurement.gs), self._factor))

    @cached_property
    def rs(self) -> View:
        """In the GS view's geometry, as far as the rig file knows it."""
        image, mounting = np.asarray(self.measurement.rs), Mounting.of(self.measurement.rig)
        if not (mounting.alignment or mounting.rs_lens):
            return View(_shrink(image, self._factor))
        factor = max(round(len(image) / (self.size[1] * mounting.rs_span()[0])), 1)
        where = _positions(mounting, self.shape, tuple(self.size)) * image.shape[1::-1] / factor
        where = (where - 0.5).astype(np.float32)
        small = _shrink(image, factor)
        return View(
            cv2.remap(small, where, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE).clip(0)
        )

    @cached_property
    def rs_shift(self) -> Shift:
        """From the GS view to the RS view."""
        return self.gs.shift_to(self.rs)

    @cached_property
    def rs_offsets(self) -> tuple[np.ndarray, ...]:
        """The same for each patch, roughly, and which patches were found."""
        return self.gs.track(self.rs, self.centres, self.rs_shift.pixels)

    def rs_rows(self, points: np.ndarray) -> np.ndarray:
        """Which rows of the RS sensor show N×2 points of `rs`, from 0 at its top to 1."""
        return Mounting.of(self.measurement.rig).in_rs(points / self.size)[:, 1]


def _unit(detail: np.ndarray) -> np.ndarray:
    """With a mean of about 0, and a norm of 1 unless it is blank."""
    centred = detail - np.float32(128)
    return centred / np.float32(cv2.norm(centred) + CONTRAST)


def _shrink(image: np.ndarray, factor: int) -> np.ndarray:
    return kernels.shrink(np.ascontiguousarray(image.reshape(*image.shape[:2], -1)), factor)


@lru_cache(4)
def _grid(shape: tuple[int, int]) -> np.ndarray:
    margins = (min(kernels.RADIUS + 6, side // 2) for side in shape)
    down, across = (
        np.linspace(margin, side - margin, GRID)
        for margin, side in zip(margins, shape, strict=True)
    )
    return np.unique(np.dstack(np.meshgrid(across, down)).reshape(-1, 2).astype(np.int64), axis=0)


@lru_cache(4)
def _positions(mounting: Mounting, shape: tuple[int, int], size: tuple[float, float]) -> np.ndarray:
    """Where each pixel lies in the RS image, in image sizes: h×w×2."""
    pixels = np.indices(shape)[::-1].reshape(2, -1).T + 0.5
    return mounting.in_rs(pixels / size).reshape(*shape, 2)
