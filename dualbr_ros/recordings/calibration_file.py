"""One camera's calibration file, as ROS, OpenCV, EuRoC or Kalibr lay it out."""

import re
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from dualbr_ros.errors import InputError, blaming
from dualbr_ros.files import Settings, known_keys, load_yaml, read_limited, validated
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.rig import MAX_SIDE

MAX_BYTES = 1 << 19  # OpenCV's sample programs also write every corner that they saw
MIN_FOCAL_LENGTH = 0.05  # in image widths; even a fisheye has 0.15, and millimetres give less
CHAIN_CAMERA = "cam[0-9]+"
# The other names of each key, from OpenCV's tutorials, Kalibr, and a `CameraInfo` message.
ALIASES = {
    "image_width": ("width",),
    "image_height": ("height",),
    "resolution": ("image_size",),
    "camera_matrix": ("k", "mtx", "intrinsic_matrix"),
    "distortion_coefficients": ("d", "dist", "distortion", "dist_coeffs", "distortion_coeffs"),
    "rectification_matrix": ("r",),
    "projection_matrix": ("p",),
}


def flattened(matrix: Any) -> Any:
    """The numbers of a matrix that is flat, a list of rows, or `rows`, `cols` and `data`."""
    numbers = matrix.get("data", matrix) if isinstance(matrix, dict) else matrix
    if isinstance(numbers, list) and all(isinstance(row, list) for row in numbers):
        return [number for row in numbers for number in row]
    return numbers


Matrix = Annotated[tuple[float, ...], BeforeValidator(flattened)]
Side = Annotated[int, Field(ge=0, le=MAX_SIDE)]


class _Region(Settings):
    x_offset: Side = 0
    y_offset: Side = 0
    height: Side = 0
    width: Side = 0
    do_rectify: bool = False


class _CalibrationFile(Settings):
    image_width: Side = Field(0, description="pixels")
    image_height: Side = Field(0, description="pixels")
    resolution: Annotated[tuple[Side, Side], BeforeValidator(flattened)] = (0, 0)
    camera_matrix: Matrix = Field((), description="nine numbers, row by row, in [ ]")
    intrinsics: Matrix = Field((), description="fx, fy, cx, cy in pixels")
    camera_model: str = ""  # some releases of ROS's calibrator put the distortion model here
    distortion_model: str = ""
    fisheye_model: bool = False
    distortion_coefficients: Matrix = ()
    rectification_matrix: Matrix = ()
    projection_matrix: Matrix = ()
    binning_x: Side = 0
    binning_y: Side = 0
    roi: _Region = _Region()

    @property
    def size(self) -> tuple[int, int]:
        return (self.image_width, self.image_height) if self.image_width else self.resolution

    @property
    def k(self) -> tuple[float, ...]:
        if self.camera_matrix or len(self.intrinsics) == 9:
            return self.camera_matrix or self.intrinsics
        fx, fy, cx, cy = self.intrinsics
        return fx, 0, cx, 0, fy, cy, 0, 0, 1

    @model_validator(mode="after")
    def _check(self) -> "_CalibrationFile":
        if bool(self.image_width) != bool(self.image_height):
            raise InputError(f"image_{'height' if self.image_width else 'width'} is missing")
        if not (self.camera_matrix or self.intrinsics):
            raise InputError("camera_matrix is missing, and so is intrinsics: fx, fy, cx, cy")
        if self.distortion_model and self.camera_model.lower() not in ("", "pinhole"):
            raise InputError(f"camera_model should be pinhole, not {self.camera_model!r:.40}")
        counts = {"camera_matrix": 9, "rectification_matrix": 9, "projection_matrix": 12}
        for name, count in (counts | {"intrinsics": 9 if self.intrinsics[8:] else 4}).items():
            if (found := len(getattr(self, name))) not in (0, count):
                raise InputError(f"{name} should have {count} numbers, not {found}")
        k = self.k
        if min(k[0], k[4]) < MIN_FOCAL_LENGTH * (self.size[0] or 2 * k[2]) or k[6:] != (0, 0, 1):
            raise InputError("camera_matrix should be [fx, 0, cx, 0, fy, cy, 0, 0, 1], in px")
        return self


def load_camera_info(path: str | Path) -> CameraInfo:
    """Read a calibration. `FILE:cam1` names one camera of a Kalibr camchain.

    Only the camera matrix is needed. A file without a size gives one of 0×0, until it is `fitted`.
    """
    named = not Path(path).exists() and re.fullmatch(f"(.+):({CHAIN_CAMERA})", str(path))
    file, camera = named.groups() if named else (path, None)
    content = _load_xml(file) if Path(file).suffix.lower() == ".xml" else load_yaml(file, MAX_BYTES)
    with blaming(path):
        return _camera_info(_one_camera(content, camera))


def _load_xml(path: str | Path) -> Any:
    """OpenCV's XML, as the same plain data as its YAML."""

    def plain(element: ElementTree.Element) -> Any:
        words = (element.text or "").split()
        return {child.tag: plain(child) for child in element} or (
            words if words[1:] else "".join(words)
        )

    try:
        return plain(ElementTree.fromstring(read_limited(path, MAX_BYTES)))
    except (ElementTree.ParseError, RecursionError) as error:
        raise InputError(f"{path}: not valid XML: {error}") from None


def _one_camera(content: Any, camera: str | None) -> Any:
    keys = content if isinstance(content, dict) else ()
    cameras = [key for key in keys if re.fullmatch(CHAIN_CAMERA, str(key))]
    if camera in cameras or (len(cameras) == 1 and not camera):
        return content[camera or cameras[0]]
    if cameras:
        raise InputError(f"it holds {' and '.join(cameras)}: name one, as in FILE:{cameras[0]}")
    return content


def _camera_info(content: Any) -> CameraInfo:
    file = validated(known_keys(content, _CalibrationFile, ALIASES), _CalibrationFile)
    stray = [key for key in content if re.search("dist(?!.*model)|coef|^k1$", str(key).lower())]
    if stray and not file.distortion_coefficients and content[stray[0]]:
        raise InputError(f"{stray[0]} is not a known key: use distortion_coefficients")
    plain = CameraInfo.pinhole(*file.size, np.reshape(file.k, (3, 3)).astype(float))
    model = "equidistant" if file.fisheye_model else file.distortion_model or file.camera_model
    info = CameraInfo(
        *file.size,
        k=plain.k,
        r=file.rectification_matrix or plain.r,
        p=file.projection_matrix or plain.p,
        distortion_model=model,
        d=file.distortion_coefficients,
        binning=(file.binning_x, file.binning_y),
        roi=tuple(file.roi.model_dump().values()),
    )
    return info.normalised()
