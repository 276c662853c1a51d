"""One camera's images, from a bag, a video or image files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import AccelSample, GyroSample, ImuSample
from dualbr_ros.recordings.bags.images import BagImages
from dualbr_ros.recordings.bags.reader import Bag, is_bag
from dualbr_ros.recordings.bags.topics import NO_TOPIC, Topics
from dualbr_ros.recordings.buffers import ImuBuffers
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.imu_file import ImuFile, with_imu
from dualbr_ros.recordings.source import CHECKED_IMAGES, MAX_UNREADABLE_AT_START, Frame, Source

GYRO_REACH_NS = 50_000_000
MAX_GYRO_LAG_IMAGES = 16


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
        self._frames: Callable[[], Iterator[Frame | ImuSample]]
        if is_bag(path):
            bag = Bag(path, self.warn)
            topics = Topics(self.name, bag.counts)
            self.image_topic = topic = topics.of_one_camera(topic)
            images = BagImages(bag, topics, {"gs": topic}, imu_topic)
            self._frames, self.camera_from_imu = (
                partial(images.frames, bits),
                images.camera_from_imu(),
            )
            self.has_gyro, self.expected_images = bool(images.imu.gyro), topics.counts[topic]
            self.inputs, self.odometry = bag.inputs, images.odometry()
        elif topic:
            raise InputError(f"{path} is not a bag, so it has no topic {topic}")
        else:
            clip = Clip(path, bits=bits, warn=self.warn)
            times = clip.stamps_ns(fps)
            imu = ImuFile(imu_topic, self.warn) if imu_topic and imu_topic != NO_TOPIC else None
            self._frames = lambda: with_imu(
                (Frame("gs", times[i], read) for i, read in clip.numbered()), imu
            )
            self.has_gyro, self.expected_images = bool(imu), clip.count
            self.inputs = clip.inputs + ([imu.path] if imu else [])

    def __iter__(self) -> Iterator[CameraImage]:
        """The images. One that cannot be read is skipped; none at all is an error."""
        self.images, unreadable, first_error = 0, 0, None
        imu = ImuBuffers()
        for frame in self._after_their_gyro(imu):
            try:
                info = self._calibration(frame, image := frame.decode())
            except InputError as error:
                unreadable, first_error = unreadable + 1, first_error or error
                if not self.images and unreadable > MAX_UNREADABLE_AT_START:
                    break
                continue
            self.images += 1
            about = frame.frame_id, info, frame.recorded_ns
            if self.images <= CHECKED_IMAGES:
                self._check_mosaic("camera's", image)
            until_ns = frame.stamp_ns + GYRO_REACH_NS
            samples = imu.gyro.take(until_ns), imu.accel.take(until_ns)
            yield CameraImage(image, frame.stamp_ns, *about, *samples)
        if not self.images:
            raise InputError(f"{self.name}: {first_error or 'no image can be read'}")
        if first_error:
            self.warn(f"skipped {unreadable} of the images: {first_error}")

    def _after_their_gyro(self, imu: ImuBuffers) -> Iterator[Frame]:
        """Hold each frame back until its samples have come, as a recorder may store them late."""
        waiting: deque[Frame] = deque()
        for item in self._frames():
            if isinstance(item, Frame):
                waiting.append(item)
            else:
                imu.add(item)
            while waiting and (
                len(waiting) > MAX_GYRO_LAG_IMAGES * self.has_gyro
                or imu.gyro.passed(waiting[0].stamp_ns + GYRO_REACH_NS)
            ):
                yield waiting.popleft()
        yield from waiting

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
