"""One camera's images, from a bag, a video or image files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.feed import RawImage
from dualbr_ros.imaging.imu import AccelSample, GyroSample, ImuSample
from dualbr_ros.recordings.bags.reader import is_bag
from dualbr_ros.recordings.bags.source import BagSource
from dualbr_ros.recordings.buffers import ImuBuffers
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.imu_file import attach_imu, with_imu
from dualbr_ros.recordings.source import Source

GYRO_REACH_NS = 50_000_000


@dataclass(frozen=True)
class CameraImage:
    """One image, uint8 BGR or grey, with what is known about it."""

    image: np.ndarray
    stamp_ns: int
    frame_id: str = ""
    camera_info: CameraInfo | None = None  # for an image of this size
    recorded_ns: int | None = None  # when a bag's recorder received it
    gyro: tuple[GyroSample, ...] = ()  # the samples that were recorded since the last image
    accel: tuple[AccelSample, ...] = ()  # likewise


class CameraRecording(Source[CameraImage]):
    """One camera's images. `images` counts those of the latest pass."""

    images = 0

    def __iter__(self) -> Iterator[CameraImage]:
        self.images, imu = 0, ImuBuffers()

        def is_complete(raw: RawImage) -> bool:
            return not self.has_gyro or imu.gyro.passed(raw.stamp_ns + GYRO_REACH_NS)

        def read(raw: RawImage) -> CameraImage:
            about = raw.frame_id, self._calibration(raw, image := raw.decode()), raw.recorded_ns
            self._check_mosaic("camera's", image, self.images)
            self.images += 1
            return CameraImage(image, raw.stamp_ns, *about, *imu.take(raw.stamp_ns + GYRO_REACH_NS))

        return self._readable(self._held_back(imu, lambda raw: [raw], is_complete), read, "images")


class _BagCamera(BagSource[CameraImage], CameraRecording):
    """One camera of a bag."""


class _ClipCamera(CameraRecording):
    def __init__(self, path: Path, fps: float | None, bits: int | None, imu: str | None) -> None:
        super().__init__(str(path))
        self._clip = clip = Clip(path, bits=bits, warn=self.warn)
        self._stamps_ns = clip.stamps_ns(fps)
        self.expected_count, self.inputs = clip.count, clip.inputs
        self._imu = attach_imu(self, imu)

    def raw_images(self) -> Iterator[RawImage | ImuSample]:
        images = (RawImage("gs", self._stamps_ns[i], read) for i, read in self._clip.numbered())
        return with_imu(images, self._imu, self.warn)


def open_camera(
    path: str | Path,
    *,
    topic: str | None = None,
    fps: float | None = None,
    camera_info: str | Path | None = None,
    bits: int | None = None,
    imu_topic: str | None = None,
) -> CameraRecording:
    """Open one `topic` of a bag, or a video, a folder or a TIFF stack.

    `fps` gives files their times. `camera_info` is a calibration file, in place of the bag's.
    """
    camera: CameraRecording
    if is_bag(path):
        camera = _BagCamera(path, {"gs": topic}, imu_topic, bits)
    elif topic:
        raise InputError(f"{path} is not a bag, so it has no topic {topic}")
    else:
        camera = _ClipCamera(Path(path), fps, bits, imu_topic)
    camera.camera_info = load_camera_info(camera_info) if camera_info else None
    return camera
