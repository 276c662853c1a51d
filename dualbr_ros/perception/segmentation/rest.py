"""Whether the camera stands still, even while a vehicle fills most of its view.

The motion of most of the image is then not the camera's. What gives it away is scenery that has
not moved at all. The image is judged in tiles, each by one step of Lucas and Kanade.
"""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.perception.segmentation import masks

TILE_PX = 6
MAX_ERROR_PX = 0.6  # of a tile's shift. A stripe's is large, as it looks still when it slides along
ROUNDING_LEVELS = 0.1  # the least noise that is left after smoothing
CHANGE_LEVELS = 2.0  # a tile has changed if it differs by this much more than a shake explains
MAX_SHAKE_PX = 0.7  # of a camera at rest, from one image to the next
STILL_PX = 0.1  # from the common shake, beside a tile's own error. Parallax spreads them wider
MAX_CREEPING = 0.35  # tiles that move a little, for each that is still
MIN_STILL = 0.008  # of the tiles
GROUND = 0.08  # of the height, at the bottom, where the nearest scenery is
MAX_GROUND_CHANGED = 0.5
MIN_BACKDROP = 0.08  # of the tiles, that have to be still where the ground does not show
MAX_SUDDEN = 0.5  # of the view, that a vehicle can cover in one step
FIRST_STEPS = 3  # after which a camera that has moved is at rest only if most of its view is
MAX_COVERED_S = 3.0  # that the camera is taken to stay at rest with no scenery in view


class Rest(NamedTuple):
    shake: complex  # x + iy px, back to the earlier image
    scenery: np.ndarray  # the pixels that have detail, and have not moved
    known: np.ndarray  # those that were scenery in the earlier image


class _Tiles(NamedTuple):
    shift: np.ndarray  # x + iy, back to the earlier image
    error_px: np.ndarray  # a shift of this much, any way, would fit worse
    changed: np.ndarray


class RestDetector:
    """Takes each step of one camera in turn."""

    def __init__(self) -> None:
        self._still = np.zeros((1, 1), bool)
        self._attached = np.zeros((1, 1), bool)  # still though the camera moved, as a bonnet is
        self._clear: float | None = None  # the share of the view with scenery, while at rest
        self._covered_s = 0.0
        self._known = self._still  # seen as scenery, and unchanged since
        self._steps = 0

    def __call__(self, image: np.ndarray, earlier: np.ndarray, gap_s: float) -> Rest | None:
        """None if the camera has moved since the earlier of two grey images."""
        tiles = _compare(image, earlier)
        self._attached = self._attached & ~tiles.changed
        slow = (tiles.error_px < MAX_ERROR_PX) & (abs(tiles.shift) < MAX_SHAKE_PX) & ~self._attached
        shake = 0j
        if slow.mean() >= MIN_STILL:
            shake = complex(np.median(tiles.shift[slow].real), np.median(tiles.shift[slow].imag))
        self._still = slow & (abs(tiles.shift - shake) < STILL_PX + tiles.error_px / 2)
        clear = self._still.sum() / max((self._still | tiles.changed).sum(), 1)
        seen = self._still.mean() >= MIN_STILL
        creeping = (slow & ~self._still).mean() > MAX_CREEPING * self._still.mean() + MIN_STILL
        self._covered_s = 0.0 if seen else self._covered_s + gap_s
        self._steps += 1
        if self._clear is None:
            detailed = tiles.changed | (tiles.error_px < MAX_ERROR_PX)
            if self._steps > FIRST_STEPS and 2 * self._still.sum() < detailed.sum():
                return None
            self._known = np.zeros_like(self._still)
            if creeping or not seen or not _is_scenery(self._still, tiles.changed):
                return None
        elif creeping or clear < self._clear - MAX_SUDDEN or self._covered_s > MAX_COVERED_S:
            self.overrule()
            return None
        self._clear = clear
        known, self._known = self._known, self._still | (self._known & ~tiles.changed)
        size, how = image.shape[::-1], cv2.INTER_NEAREST
        pixels = (
            cv2.resize(it.view(np.uint8), size, interpolation=how) for it in (self._still, known)
        )
        return Rest(shake, *(it > 0 for it in pixels))

    def overrule(self) -> None:
        """The camera did move in the last step, so what looked still moves with it."""
        self._attached, self._clear = self._attached | masks.grown(self._still, 1), None


def _is_scenery(still: np.ndarray, changed: np.ndarray) -> bool:
    """Rather than a caption, or a car that the camera follows: as the ground is, or a backdrop."""
    if changed[-max(round(GROUND * len(changed)), 1) :].mean() <= MAX_GROUND_CHANGED:
        return True
    border = np.concatenate([still[0], still[:, 0], still[:, -1]])
    return bool(still.mean() >= MIN_BACKDROP and border.mean() >= 2 * MIN_BACKDROP)


def _compare(image: np.ndarray, earlier: np.ndarray) -> _Tiles:
    rows, columns = (side // TILE_PX for side in image.shape)
    now, then = (
        cv2.GaussianBlur(each.astype(np.float32), (3, 3), 0)[-rows * TILE_PX :, : columns * TILE_PX]
        for each in (image, earlier)
    )

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, (columns, rows), interpolation=cv2.INTER_AREA)

    both, change = (now + then) / 2, now - then
    x, y = (cv2.Sobel(both, cv2.CV_32F, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1)))
    xx, xy, yy, xt, yt, tt = (  # covariances, which a change of exposure leaves alone
        mean(a * b) - mean(a) * mean(b)
        for a, b in ((x, x), (x, y), (y, y), (x, change), (y, change), (change, change))
    )
    corner = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)  # in the weaker direction
    determinant = xx * yy - xy**2 + 1e-6
    across, down = (yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant
    residual = (tt - across * xt - down * yt).clip(ROUNDING_LEVELS**2)
    changed = tt > CHANGE_LEVELS**2 + MAX_SHAKE_PX**2 * (xx + yy) / 2
    return _Tiles(across + 1j * down, np.sqrt(residual / corner.clip(1e-6)), changed)
