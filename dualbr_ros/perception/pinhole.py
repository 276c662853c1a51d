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

    def __init__(self, lens: Lens) -> None:
        self.lens = lens
        small = lens.resized(flow.work_size(lens.size))
        ideal = Lens.pinhole(small.matrix, small.size)
        pixels = flow.grid(small.size[::-1])
        self.intrinsics, self._size = ideal.matrix, small.size
        self._raw_from_ideal = small.project(ideal.normalise(pixels)).astype(np.float32)
        back = ideal.project(small.normalise(pixels))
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
        return self._resample(image, "image")

    def shrink_velocity(self, velocity: np.ndarray) -> np.ndarray:
        """About how fast the ideal camera's pixels move: distortion's stretch is left in."""
        if velocity.shape[2:] != (2,):
            raise InputError(f"a velocity field should be H×W×2, not {velocity.shape}")
        small = np.nan_to_num(self._resample(velocity.astype(np.float32), "velocity field"))
        return small * np.divide(self._size, self.lens.size, dtype=np.float32)

    def restore(self, values: np.ndarray, beyond: float) -> np.ndarray:
        """A value for each pixel of the lens's image: `beyond` where the ideal view has none."""
        raw = cv2.remap(  # type: ignore[call-overload]
            values, self._ideal_from_raw, None, cv2.INTER_NEAREST, borderValue=beyond
        )
        return cv2.resize(raw, self.lens.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _resample(self, values: np.ndarray, name: str) -> np.ndarray:
        check_size(values, self.lens, name)
        small = cv2.resize(values, self._size, interpolation=cv2.INTER_AREA)
        return flow.sample(small, self._raw_from_ideal, cv2.INTER_CUBIC)


def check_size(values: np.ndarray, lens: Lens, name: str = "image") -> None:
    """Refuse an image that the calibration is not for."""
    if values.shape[1::-1] != lens.size:
        raise InputError(
            f"the {name} is {values.shape[1]}×{values.shape[0]}, "
            f"but the calibration is for {lens.size[0]}×{lens.size[1]}"
        )
