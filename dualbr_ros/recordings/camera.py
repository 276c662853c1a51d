"""One camera's images, from a bag, a video or image files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.recordings.bags.images import BagImages
from dualbr_ros.recordings.bags.reader import Bag, is_bag
from dualbr_ros.recordings.bags.topics import Topics
from dualbr_ros.recordings.buffers import GyroBuffer
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.source import MAX_UNREADABLE_AT_START, Frame, Source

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


class CameraRecording(Source):
    """A stream of images that can be read any number of times, in constant memory."""

    def __init__(
        self,
        path: Path,
        topic: str | None,
        fps: float | None,
        bits: int | None,
        imu_topic: str | None,
    ) -> None:
        super().__init__(str(path))
        self.images = 0  # read in the latest pass
        self._frames: Callable[[], Iterator[Frame | GyroSample]]
        if is_bag(path):
            bag = Bag(path, self.warn)
            topics = Topics(self.name, bag.counts)
            topic, imu_topic = topics.of_one_camera(topic), topics.of_imu(imu_topic, self.warn)
            self._frames = partial(BagImages(bag, topics, {"gs": topic}, imu_topic).frames, bits)
            self.has_gyro, self.expected_images = bool(imu_topic), topics.counts[topic]
            self.inputs = bag.inputs
        elif topic:
            raise InputError(f"{path} is not a bag, so it has no topic {topic}")
        else:
            clip = Clip(path, bits=bits, warn=self.warn)
            times = clip.stamps_ns(fps)
            self._frames = lambda: (Frame("gs", times[i], read) for i, read in clip.numbered())
            self.expected_images = clip.count
            self.inputs = clip.inputs

    def __iter__(self) -> Iterator[CameraImage]:
        """The images. One that cannot be read is skipped; none at all is an error."""
        self.images, unreadable, first_error = 0, 0, None
        gyro = GyroBuffer(GYRO_REACH_NS)
        for frame in self._frames():
            if isinstance(frame, GyroSample):
                gyro.add(frame)
                continue
            try:
                info = self._calibration(frame, image := frame.decode())
            except InputError as error:
                unreadable, first_error = unreadable + 1, first_error or error
                if not self.images and unreadable > MAX_UNREADABLE_AT_START:
                    break
                continue
            self.images += 1
            about = frame.frame_id, info, frame.recorded_ns
            yield CameraImage(image, frame.stamp_ns, *about, gyro.take(frame.stamp_ns))
        if not self.images:
            raise InputError(f"{self.name}: {first_error or 'no image can be read'}")
        if first_error:
            self.warn(f"skipped {unreadable} of the images: {first_error}")

    def with_progress(self) -> Iterable[CameraImage]:
        """The images, with a progress bar if there is a terminal to show it."""
        return self._progress(iter(self), self.expected_images, "frame")


def open_camera(
    path: str | Path,
    *,
    topic: str | None = None,
    fps: float | None = None,
    camera_info: str | Path | None = None,
    bits: int | None = None,
    imu_topic: str | None = None,
) -> CameraRecording:
    """The images of one `topic` of a bag, or those of a video, a folder or a TIFF stack.

    `fps` gives files their times. `camera_info` is a calibration file, in place of the bag's.
    """
    camera = CameraRecording(Path(path), topic, fps, bits, imu_topic)
    if camera_info:
        camera.camera_info = load_camera_info(camera_info)
    return camera
