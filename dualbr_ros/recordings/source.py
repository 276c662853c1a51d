"""What a recording of two cameras and one of a single camera have in common."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from tqdm import tqdm

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.mosaic import MOSAIC, is_mosaic

if TYPE_CHECKING:
    from dualbr_ros.recordings.bags.odometry import BagOdometry

MAX_UNREADABLE_AT_START = 10  # more than this is a wrong format, not a damaged message
CHECKED_IMAGES = 5  # from the start, for what is wrong with all of them

log = logging.getLogger(__name__)

Role = Literal["gs", "rs", "truth"]
Decode = Callable[[], np.ndarray]  # gives uint8 BGR or grey, or raises `InputError`
T = TypeVar("T")


def warn(message: str) -> None:
    """Tell the user of something that does not stop the work."""
    log.warning("warning: %s", message)


@dataclass(frozen=True)
class Frame:
    """One image of one camera. Only those that find a use are decoded."""

    role: Role
    stamp_ns: int  # the header stamp, without the rig's offset; for truth, the instant shown
    decode: Decode
    frame_id: str = ""
    camera_info: CameraInfo | None = None
    recorded_ns: int | None = None  # when a bag's recorder received it
    exposure: float | None = None  # seconds, if the driver reported it


class Source:
    """Images in files. `warnings` lists what was wrong with them, but did not stop the reading."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: list[Path] = []  # the files and folders that an output must not replace
        self.image_topic = ""  # of a bag's only or GS camera
        self.has_gyro = False
        self.camera_from_imu: np.ndarray | None = None  # 4×4, by a bag's /tf_static
        self.odometry: BagOdometry | None = None  # of a bag
        self.camera_info: CameraInfo | None = None  # set it to replace the recording's own
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        """Tell the user, once."""
        if message not in self.warnings:
            self.warnings.append(message)
            warn(f"{self.name}: {message}")

    def _progress(self, items: Iterator[T], total: int | None, unit: str) -> Iterator[T]:
        name = Path(self.name).name
        return iter(tqdm(items, name, total, leave=False, unit=unit, disable=None, delay=1))

    def _check_mosaic(self, camera: str, image: np.ndarray) -> None:
        if is_mosaic(image):
            self.warn(f"the {camera} images {MOSAIC}")

    def _calibration(self, frame: Frame, image: np.ndarray) -> CameraInfo | None:
        """That of this image. One that the user gave has to fit; a recorded one is left out."""
        size = image.shape[1], image.shape[0]
        if not (info := self.camera_info or frame.camera_info):
            return None
        # A file whose P only repeats K may have been made from the rectified images themselves.
        if self.camera_info and info.p[:3] != info.k[:3]:
            info = info.for_topic(self.image_topic)
        try:
            fitted = info.fitted(size)
        except InputError as error:
            if self.camera_info:
                raise
            self.warn(f"its camera_info is left out: {error}")
            return None
        if info.width and not info.is_for(size):
            self.warn(
                "the calibration for {}×{} is scaled to {}×{}, which is right only if the images "
                "were resized or binned, not cropped".format(*info.image_size, *size)
            )
        return fitted
