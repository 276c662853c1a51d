"""A camera as the dense methods work with it: small, and free of distortion."""

from __future__ import annotations

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow

GUESSED_FOCAL_LENGTH = 1.0  # in units of the longer side: 53° across


class Pinhole:
    """Takes a lens's images to a small ideal camera of the same focal length, and results back."""

    def __init__(self, lens: Lens, pixels: int = flow.WORK_PIXELS) -> None:
        self.lens = lens
        small = lens.resized(flow.work_size(lens.size, pixels))
        ideal = Lens.pinhole(small.matrix, small.size)
        grid = flow.grid(small.size[::-1])
        self.intrinsics, self._size = ideal.matrix, small.size
        self._raw_from_ideal = small.project(ideal.normalise(grid)).astype(np.float32)
        self._distorted = not np.allclose(self._raw_from_ideal, grid, atol=0.01)
        back = ideal.project(small.normalise(grid))
        self._ideal_from_raw = np.nan_to_num(back, nan=flow.OUTSIDE).astype(np.float32)

    @classmethod
    def guessed(cls, image: np.ndarray) -> Pinhole:
        """An ordinary camera that could have taken this image."""
        flow.check_image(image)
        height, width = image.shape[:2]
        focal = GUESSED_FOCAL_LENGTH * max(width, height)
        matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        return cls(Lens.pinhole(matrix, (width, height)))

    def shrink(self, image: np.ndarray) -> np.ndarray:
        """What the ideal camera would have seen."""
        flow.check_image(image)
        check_size(image, self.lens)
        while image.shape[1] >= 2 * self._size[0] and image.shape[0] >= 2 * self._size[1]:
            image = _halved(image)
        return self._undistort(cv2.resize(image, self._size, interpolation=cv2.INTER_AREA))

    def pick(self, values: np.ndarray) -> np.ndarray:
        """The ideal camera's samples of a map of the view, which may be of any size."""
        small = cv2.resize(values, self._size, interpolation=cv2.INTER_NEAREST_EXACT)
        return self._undistort(small, cv2.INTER_NEAREST)

    def shrink_velocity(self, velocity: np.ndarray) -> np.ndarray:
        """About how fast the ideal camera's pixels move: distortion's stretch is left in."""
        if velocity.shape[2:] != (2,):
            raise InputError(f"a velocity field should be H×W×2, not {velocity.shape}")
        check_size(velocity, self.lens, "velocity field")
        small = np.nan_to_num(
            self.pick(velocity.astype(np.float32, copy=False)), posinf=0, neginf=0
        )
        return small * np.divide(self._size, self.lens.size, dtype=np.float32)

    def restore(self, values: np.ndarray, beyond: float) -> np.ndarray:
        """A value for each pixel of the lens's image: `beyond` where the ideal view has none."""
        small = self._distort(values, beyond)
        return cv2.resize(small, self.lens.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def restore_smooth(self, values: np.ndarray, beyond: float) -> np.ndarray:
        """The same, for values that can be interpolated."""
        return cv2.resize(self._distort(values, beyond), self.lens.size)

    def _distort(self, values: np.ndarray, beyond: float) -> np.ndarray:
        if not self._distorted:
            return values
        return cv2.remap(  # type: ignore[call-overload]
            values, self._ideal_from_raw, None, cv2.INTER_NEAREST, borderValue=beyond
        )

    def _undistort(self, small: np.ndarray, how: int = cv2.INTER_CUBIC) -> np.ndarray:
        return flow.sample(small, self._raw_from_ideal, how) if self._distorted else small


def _halved(image: np.ndarray) -> np.ndarray:
    """Several times faster than shrinking by any other factor."""
    size = image.shape[1] // 2, image.shape[0] // 2
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def check_size(values: np.ndarray, lens: Lens, name: str = "image") -> None:
    """Refuse an image that the calibration is not for."""
    if values.shape[1::-1] != lens.size:
        raise InputError(
            f"the {name} is {values.shape[1]}×{values.shape[0]}, "
            f"but the calibration is for {lens.size[0]}×{lens.size[1]}"
        )
