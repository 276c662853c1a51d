"""A bag as the source of one camera's images, or of pairs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from dualbr_ros.errors import InputError, argument
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.feed import CameraFeed, RawImage, Role
from dualbr_ros.imaging.imu import GyroSample, ImuSample
from dualbr_ros.imaging.pairing import VIEWS
from dualbr_ros.imaging.pixels import header_stamp_ns
from dualbr_ros.imaging.rig import Rig, Stamp
from dualbr_ros.imaging.survey import MAX_IMAGES, RigSurvey
from dualbr_ros.imaging.transforms import StaticTransforms
from dualbr_ros.imaging.transports import SAME_STAMPS, are_unset
from dualbr_ros.recordings.bags.messages import TRANSFORMS, Message
from dualbr_ros.recordings.bags.reader import Bag
from dualbr_ros.recordings.bags.topics import ImuTopics, Topics
from dualbr_ros.recordings.recording import Pair, Recording
from dualbr_ros.recordings.source import Source, T

MAX_LATE_IMAGES = 32  # by which a recorder may have stored an image's metadata after it


class BagSource(Source[T]):
    """The cameras of these roles, on the topics that are `given` or else found."""

    def __init__(
        self, path: str | Path, given: dict[Role, str | None], imu: str | None, bits: int | None
    ) -> None:
        super().__init__(str(path))
        self.bag, self._bits, self._period_s = Bag(path, self.warn), bits, 0.0
        self.all_topics = found = Topics(self.name, self.bag.counts)
        self.topics = found.of_roles(given) if "rs" in given else found.of_one_camera(given["gs"])
        self.imu, gs_topic = ImuTopics(self.bag, found, imu), self.topics["gs"]
        self.inputs, self.has_gyro = self.bag.inputs, bool(self.imu.gyro)
        self.expected_count, self._info_topic = found.counts[gs_topic], found.of_info(gs_topic)
        if not self._info_topic and "rs" not in given and (strays := found.stray_infos()):
            self.warn(
                f"{' and '.join(strays)} is not used, as it does not lie beside {gs_topic}: "
                f"save it to a file, and give that with {argument('camera_info')}"
            )
        self._by_recorder = self._unstamped()
        self.metadata: dict[str, Role] = {  # the topics that report exposures
            name: role
            for role, topic in self.topics.items()
            if "rs" in given and role in VIEWS and topic not in self._by_recorder
            if (name := found.of_metadata(topic))
        }
        self.transforms = StaticTransforms()
        static = [name for name in found.of_type(TRANSFORMS) if name.endswith("tf_static")]
        for message in self.bag.first(static, MAX_IMAGES):
            self.transforms.add(message)
        if self.imu.frame_id:
            self.camera_from_imu = self._feed("gs").pose_of(self.imu.frame_id, self.transforms)

    def raw_images(self) -> Iterator[RawImage | ImuSample]:
        feeds = {role: self._feed(role) for role in self.topics}
        has_rates, exposures = False, Counter[Role]()
        for item in self._items(feeds, *self.imu.names, self._info_topic):
            if isinstance(item, RawImage):
                exposures[item.role] += bool(item.exposure)
            has_rates |= isinstance(item, GyroSample) and any(item.rate)
            yield item
        for feed in feeds.values():
            if lost := feed.lost_packets:
                self.warn(f"{lost} packets on {feed.topic} lack a key frame or follow a loss")
        for name, role in self.metadata.items():
            if not exposures[role]:
                self.warn(f"{name} gives no image's exposure in a unit that is certain")
        if self.imu.lacks_rates and not has_rates:
            self.warn(f"there is no gyro, as {self.imu.gyro} holds no rates")

    def _feed(self, role: Role) -> CameraFeed:
        """Make a camera's feed, and show it what a recorder may have stored after its images."""
        topic = self.topics[role]
        feed = CameraFeed(role, topic, self._bits, self._period_s, MAX_LATE_IMAGES)
        feed.exposures.timely = role in self.metadata.values()
        feed.decoder.depth.later = (partial(feed.decoder, it) for _, it in self.bag.read({topic}))
        for message in self.bag.first([topic], 1):
            feed.frame_id = getattr(message, "header", message).frame_id
        for message in self.bag.first([self.all_topics.of_info(topic)], MAX_IMAGES):
            feed.add_info(CameraInfo.from_message(message))
            if feed.calibrated:
                break
        return feed

    def _items(
        self, feeds: dict[Role, CameraFeed], *others: str | None
    ) -> Iterator[RawImage | ImuSample]:
        def timed(images: list[RawImage]) -> Iterator[RawImage]:
            for image in images:
                unstamped = self.topics[image.role] in self._by_recorder
                yield replace(image, stamp_ns=image.recorded_ns or 0) if unstamped else image

        cameras = {feed.topic: feed for feed in feeds.values()}
        for name, message in self.bag.read({*cameras, *self.metadata, *others}):
            if name in cameras:
                yield from timed(cameras[name].add_image(message))
            elif name in self.metadata:
                yield from feeds[self.metadata[name]].add_metadata(message)
            elif name in self.imu.names:
                unstamped = name in self._by_recorder
                stamp_ns = message.recorded_ns if unstamped else header_stamp_ns(message)
                yield from self.imu.samples(name, message, stamp_ns)
            else:
                feeds["gs"].add_info(CameraInfo.from_message(message))
        for feed in feeds.values():
            yield from timed(feed.finish())

    def _unstamped(self) -> set[str]:
        """Return the topics that go by the recorder's clock. A camera takes all others with it."""
        names = [*self.topics.values(), *sorted(self.imu.names)]
        stamps_ns = {
            it: list(map(header_stamp_ns, self.bag.first([it], SAME_STAMPS))) for it in names
        }
        if unstamped := [name for name in names if are_unset(stamps_ns[name])]:
            self.warn(
                f"the driver sets no stamps on {' and '.join(unstamped)}, or always the same, so "
                "the recorder's times stand in, which are late and uneven"
            )
        return set(names if set(self.topics.values()) & set(unstamped) else unstamped)


class BagRecording(BagSource[Pair], Recording):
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
        given: dict[Role, str | None] = {"gs": gs_topic, "rs": rs_topic}
        if truth or truth_topic:
            given["truth"] = truth_topic
        super().__init__(path, given, imu_topic, bits)
        self.camera_info, self.has_truth = camera_info, "truth" in self.topics
        self.rig = rig or self._first_rig(stamp)
        self._period_s = self.rig.frame_period

    def other_messages(self) -> Iterator[Message]:
        """Yield everything but the GS and RS images."""
        return self.bag.messages(self.all_topics.types.keys() - {self.topics[it] for it in VIEWS})

    def _first_rig(self, stamp: Stamp | None) -> Rig:
        feeds: dict[Role, CameraFeed] = {view: self._feed(view) for view in VIEWS}
        survey = RigSurvey(feeds, self.transforms)
        survey.imu_frame_id = self.imu.frame_id
        for image in self._items(feeds):
            assert isinstance(image, RawImage)
            if len(survey.stamps_ns[image.role]) < MAX_IMAGES:
                survey.add(image)
            elif all(len(each) == MAX_IMAGES for each in survey.stamps_ns.values()):
                break
        if self.camera_info:
            feeds["gs"].add_info(self.camera_info)
        try:
            rig, self.origins = survey.first_rig(stamp), survey.origins
        except InputError as error:
            raise InputError(f"{self.name}: {error}: give {argument('rig')}") from None
        for warning in survey.warnings:
            self.warn(warning)
        return rig
