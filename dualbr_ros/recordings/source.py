"""What a recording of two cameras and one of a single camera have in common."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from tqdm import tqdm

from dualbr_ros.errors import InputError, warn
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.feed import RawImage, Role
from dualbr_ros.imaging.imu import ImuSample
from dualbr_ros.imaging.pixels import MOSAIC, is_mosaic
from dualbr_ros.recordings.buffers import ImuBuffers

NO_TOPIC = "none"  # what a user gives to have a sensor left out
MAX_UNREADABLE_AT_START = 10  # more than this is a wrong format, not a damaged message
MAX_LAG_IMAGES = 16  # by which a recorder may have stored the gyro or the truth after them
CHECKED_IMAGES = 5  # from the start, for what is wrong with all of them


R = TypeVar("R")
T = TypeVar("T")


class Source(ABC, Generic[T]):
    """Images in files, which can be read any number of times, in constant memory.

    `warnings` lists what was wrong with them, but did not stop the reading.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: list[Path] = []  # the files and folders that an output must not replace
        self.expected_count: int | None = None  # about how many pairs or images, for progress bars
        self.topics: dict[Role, str] = {}  # of a bag, whose only camera counts as the GS one
        self.has_gyro = False
        self.camera_from_imu: np.ndarray | None = None  # 4×4, by a bag's /tf_static
        self.camera_info: CameraInfo | None = None  # set it to replace the recording's own
        self.warnings: list[str] = []

    @abstractmethod
    def raw_images(self) -> Iterator[RawImage | ImuSample]:
        """Yield every image, and every IMU sample if it `has_gyro`, in the order of recording."""

    def warn(self, message: str) -> None:
        """Tell the user, once."""
        if message not in self.warnings:
            self.warnings.append(message)
            warn(f"{self.name}: {message}")

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """Yield the pairs or images. One that cannot be read is skipped."""

    def with_progress(self) -> Iterable[T]:
        """Yield the same, with a progress bar if there is a terminal to show it."""
        name = Path(self.name).name
        return tqdm(iter(self), name, self.expected_count, leave=False, disable=None, delay=1)

    def _held_back(
        self,
        imu: ImuBuffers,
        group: Callable[[RawImage], Iterable[R]],
        is_complete: Callable[[R], bool],
    ) -> Iterator[R]:
        """Yield what `group` makes of the images, each once all that belongs to it has come."""
        waiting = deque[R]()
        for item in self.raw_images():
            if isinstance(item, RawImage):
                waiting += group(item)
            else:
                imu.add(item)
            while waiting and (len(waiting) > MAX_LAG_IMAGES or is_complete(waiting[0])):
                yield waiting.popleft()
        yield from waiting

    def _readable(self, items: Iterable[R], read: Callable[[R], T], noun: str) -> Iterator[T]:
        """Yield what can be read, and warn of the rest. If nothing can, that is an error."""
        count, errors, first_error = 0, 0, None
        for item in items:
            try:
                result = read(item)
            except InputError as error:
                errors, first_error = errors + 1, first_error or error
                if not count and errors > MAX_UNREADABLE_AT_START:
                    break
            else:
                count += 1
                yield result
        if not count:
            raise InputError(f"{self.name}: {first_error or self._why_empty()}")
        if first_error:
            self.warn(f"{errors} of the {noun} could not be read: {first_error}")

    def _why_empty(self) -> str:
        return "no image can be read"

    def _check_mosaic(self, camera: str, image: np.ndarray, number: int) -> None:
        if number < CHECKED_IMAGES and is_mosaic(image):
            self.warn(f"the {camera} images {MOSAIC}")

    def _calibration(self, raw: RawImage, image: np.ndarray) -> CameraInfo | None:
        """Fit a calibration to an image. The user's has to fit; a recorded one is left out."""
        size = image.shape[1], image.shape[0]
        if not (info := self.camera_info or raw.camera_info):
            return None
        # A file whose P only repeats K may have been made from the rectified images themselves.
        if self.camera_info and info.p[:3] != info.k[:3]:
            info = info.for_topic(self.topics.get("gs", ""))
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
