"""A bag as a recording of pairs."""

from collections.abc import Iterator
from pathlib import Path

from dualbr_ros.errors import InputError, argument
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import ImuSample
from dualbr_ros.imaging.rig import Rig, Stamp
from dualbr_ros.recordings.bags.images import BagImages
from dualbr_ros.recordings.bags.messages import Message
from dualbr_ros.recordings.bags.reader import Bag
from dualbr_ros.recordings.bags.topics import Topics
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.recordings.source import Frame, Role


class BagRecording(Recording):
    """Pairs from a bag, by header stamp. Truth is read if `truth` is set or its topic is given.

    Without a rig it makes a first one from the bag, for cameras whose stamps mark `stamp`.
    """

    def __init__(
        self,
        path: str | Path,
        rig: Rig | None,
        *,
        gs_topic: str | None = None,
        rs_topic: str | None = None,
        imu_topic: str | None = None,
        truth_topic: str | None = None,
        truth: bool = False,
        bits: int | None = None,
        stamp: Stamp | None = None,
        camera_info: CameraInfo | None = None,
    ) -> None:
        super().__init__(str(path))
        self.bag, self._bits = Bag(path, self.warn), bits
        topics = Topics(self.name, self.bag.counts)
        given: dict[Role, str | None] = {"gs": gs_topic, "rs": rs_topic}
        if truth or truth_topic:
            given["truth"] = truth_topic
        cameras = topics.of_roles(given)
        self._images = images = BagImages(self.bag, topics, cameras, imu_topic)
        self.rig = rig or self._first_rig(stamp, camera_info)
        self.expected_pairs = topics.counts[cameras["gs"]]
        self.inputs, self.camera_info = self.bag.inputs, camera_info
        self.topics, self.image_topic, self.imu_topic = cameras, cameras["gs"], images.imu.gyro
        self.has_truth, self.has_gyro = "truth" in cameras, bool(self.imu_topic)
        self.has_metadata, self.camera_from_imu = images.has_metadata, images.camera_from_imu()
        self.accel_topic, self.odometry = images.imu.accel, images.odometry()
        self._others = topics.types.keys() - {cameras["gs"], cameras["rs"]}

    def frames(self) -> Iterator[Frame | ImuSample]:
        """Every image and IMU sample, in the order of recording."""
        return self._images.frames(self._bits, self.rig.frame_period)

    def other_messages(self) -> Iterator[Message]:
        """Everything but the GS and RS images."""
        return self.bag.messages(self._others)

    def _first_rig(self, stamp: Stamp | None, camera_info: CameraInfo | None) -> Rig:
        try:
            first = self._images.survey(self._bits, camera_info).first_rig(stamp)
        except InputError as error:
            raise InputError(f"{self.name}: {error}: give {argument('rig')}") from None
        self.origins = first.origins
        for warning in first.warnings:
            self.warn(warning)
        return first.rig
