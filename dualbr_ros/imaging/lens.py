"""A calibrated camera: from pixels to rays and back, with ROS's distortion models."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo, resizing

# Each model's numbers of coefficients. Drivers leave the name empty where there is no distortion.
MODELS = {
    "": (0, 4, 5),
    "plumb_bob": (0, 4, 5),
    "rational_polynomial": (14, 12, 8),
    "equidistant": (4,),
}
MAX_ROUND_TRIP_PX = 0.1
# A body has x forward, y left and z up. A camera has x right, y down and z forward (REP 103).
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-4)
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # one function since OpenCV 5


@dataclass(frozen=True)
class Lens:
    """Intrinsics for images of one size. A ray is (x/z, y/z) in the optical frame."""

    k: tuple[float, ...]  # 3×3, row by row
    size: tuple[int, int]  # width and height
    model: str = "plumb_bob"
    d: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.k) != 9 or not np.isfinite([*self.k, *self.d]).all():
            raise InputError("a calibration needs a 3×3 camera matrix, and finite numbers")
        if min(self.k[0], self.k[4], *self.size) <= 0:
            raise InputError("the camera is not calibrated: its focal length or its size is 0")
        if self.model not in MODELS:
            known = ", ".join(filter(None, MODELS))
            raise InputError(f"the distortion model should be one of {known}, not {self.model!r}")
        if len(self.d) not in MODELS[self.model]:
            raise InputError(
                f"{self.model or 'plumb_bob'} takes {MODELS[self.model][-1]} distortion "
                f"coefficients, not {len(self.d)}"
            )

    @classmethod
    def pinhole(cls, intrinsics: np.ndarray, size: tuple[int, int]) -> Lens:
        """A lens with this 3×3 matrix and no distortion."""
        return cls(tuple(np.ravel(intrinsics).tolist()), size)

    @classmethod
    def from_info(cls, info: CameraInfo) -> Lens:
        """The lens behind the raw images of a `CameraInfo` record, binned and cropped."""
        info = info.fitted(info.image_size) if min(info.image_size) > 0 else info
        return cls(info.k, (info.width, info.height), info.distortion_model, info.d)

    @property
    def matrix(self) -> np.ndarray:
        return np.reshape(self.k, (3, 3)).astype(float)

    @property
    def focal_px(self) -> float:
        return (self.k[0] + self.k[4]) / 2

    def resized(self, size: tuple[int, int]) -> Lens:
        """The same lens, for its images resized to `size`."""
        k = resizing(self.size, size) @ self.matrix
        return Lens(tuple(k.ravel().tolist()), size, self.model, self.d)

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """The …×2 rays of …×2 pixels. NaN where the model has no inverse, as in far corners."""
        flat = np.asarray(pixels, float).reshape(-1, 1, 2)
        if self._is_ideal or not flat.size:
            return (np.asarray(pixels, float) - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        d = np.array(self.d, float)
        if self.model == "equidistant":
            rays = cv2.fisheye.undistortPoints(flat, self.matrix, d)
        else:
            rays = _undistort(flat, self.matrix, d, R=None, P=None, criteria=_UNTIL_EXACT)
        rays[~(np.linalg.norm(self.project(rays) - flat, axis=-1) < MAX_ROUND_TRIP_PX)] = np.nan
        return rays.reshape(np.shape(pixels))

    def project(self, rays: np.ndarray) -> np.ndarray:
        """The …×2 pixels of …×2 rays."""
        flat = np.asarray(rays, float).reshape(-1, 1, 2)
        if self._is_ideal or not flat.size:
            return np.asarray(rays, float) * self.matrix.diagonal()[:2] + self.matrix[:2, 2]
        d, still = np.array(self.d, float), np.zeros(3)
        if self.model == "equidistant":
            pixels = cv2.fisheye.distortPoints(flat, self.matrix, d)
        else:
            points = np.dstack([flat, np.ones(flat.shape[:2])])
            pixels = cv2.projectPoints(points, still, still, self.matrix, d)[0]
        return pixels.reshape(np.shape(rays))

    @property
    def _is_ideal(self) -> bool:
        return self.model != "equidistant" and not any(self.d)
