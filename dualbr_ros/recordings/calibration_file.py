"""The calibration YAML that ROS's `camera_calibration` writes and camera drivers read."""

from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings, load_settings
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.rig import MAX_SIDE

MIN_FOCAL_LENGTH = 0.05  # in image widths; even a fisheye has 0.15, and millimetres give less


class _Matrix(Settings):
    rows: int | None = None
    cols: int | None = None
    data: tuple[float, ...] = Field(description="the numbers, row by row, in [ ]")


class _Calibration(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # a camera is often named by its serial

    image_width: int = Field(ge=1, le=MAX_SIDE, description="pixels")
    image_height: int = Field(ge=1, le=MAX_SIDE, description="pixels")
    camera_name: str | None = None
    camera_matrix: _Matrix
    distortion_model: str | None = None
    camera_model: str | None = None  # what some releases of the calibrator call it
    distortion_coefficients: _Matrix = _Matrix(data=(0.0,) * 5)
    rectification_matrix: _Matrix | None = None
    projection_matrix: _Matrix | None = None
    binning_x: int = Field(0, ge=0, le=MAX_SIDE)
    binning_y: int = Field(0, ge=0, le=MAX_SIDE)

    @model_validator(mode="after")
    def _check_matrices(self) -> "_Calibration":
        counts = {"camera_matrix": 9, "rectification_matrix": 9, "projection_matrix": 12}
        for name, count in counts.items():
            if (matrix := getattr(self, name)) and len(matrix.data) != count:
                raise InputError(f"{name}.data should have {count} numbers, not {len(matrix.data)}")
        k = self.camera_matrix.data
        if min(k[0], k[4]) < MIN_FOCAL_LENGTH * self.image_width or k[6:] != (0, 0, 1):
            raise InputError("camera_matrix.data should be [fx, 0, cx, 0, fy, cy, 0, 0, 1], in px")
        return self


def load_camera_info(path: str | Path) -> CameraInfo:
    """Read a calibration file. Only the size and `camera_matrix` are needed."""
    file = load_settings(path, _Calibration)
    size = file.image_width, file.image_height
    plain = CameraInfo.pinhole(*size, np.reshape(file.camera_matrix.data, (3, 3)))
    return CameraInfo(
        *size,
        k=plain.k,
        r=file.rectification_matrix.data if file.rectification_matrix else plain.r,
        p=file.projection_matrix.data if file.projection_matrix else plain.p,
        distortion_model=file.distortion_model or file.camera_model or plain.distortion_model,
        d=file.distortion_coefficients.data,
        binning=(file.binning_x, file.binning_y),
    )
