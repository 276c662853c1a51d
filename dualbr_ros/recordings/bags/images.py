"""The images of a bag's cameras, with all that the bag says of them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from dualbr_ros.errors import InputError, argument
from dualbr_ros.imaging.bit_depth import looked_ahead
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.exposures import Exposed, ExposureJoin, read_report
from dualbr_ros.imaging.imu import GyroSample, ImuSample
from dualbr_ros.imaging.pairing import VIEWS
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns, in_ns
from dualbr_ros.imaging.survey import CameraSurvey, Survey
from dualbr_ros.imaging.timing import View
from dualbr_ros.imaging.transforms import StaticTransforms
from dualbr_ros.imaging.transports import SAME_STAMPS, is_video
from dualbr_ros.imaging.video import PacketDecoder
from dualbr_ros.recordings.bags.imu import ImuTopics
from dualbr_ros.recordings.bags.messages import TRANSFORMS
from dualbr_ros.recordings.bags.odometry import BagOdometry
from dualbr_ros.recordings.bags.reader import Bag
from dualbr_ros.recordings.bags.topics import Topics
from dualbr_ros.recordings.source import Decode, Frame, Role

MAX_LATE_IMAGES = 32  # by which a recorder may have stored an image's metadata after it
SURVEYED_MESSAGES = 300  # of a topic


class BagImages:
    """The frames of some cameras, by their roles. The GS camera brings its `camera_info`."""

    def __init__(self, bag: Bag, topics: Topics, cameras: dict[Role, str], imu: str | None) -> None:
        self._bag, self._warn, self._topics, self._cameras = bag, bag.warn, topics, cameras
        self._roles = {name: role for role, name in cameras.items()}
        self.imu = ImuTopics(bag, topics, imu)
        self._info_topic = topics.of_info(cameras["gs"])
        if not self._info_topic and len(cameras) == 1 and (strays := topics.stray_infos()):
            self._warn(
                f"{' and '.join(strays)} is not used, as it does not lie beside {cameras['gs']}: "
                f"save it to a file, and give that with {argument('camera_info')}"
            )
        stamped = [*self._roles, *sorted(self.imu.names)]
        if unstamped := list(filter(self._is_unstamped, stamped)):
            self._warn(
                f"the driver sets no stamps on {' and '.join(unstamped)}, or always the same, so "
                "the recorder's times stand in, which are late and uneven"
            )
        # One camera on the recorder's clock takes all else with it, as they have to agree.
        self._by_recorder = set(stamped if self._roles.keys() & unstamped else unstamped)
        self._metadata: dict[str, View] = {
            name: view
            for view in VIEWS
            if view in cameras and cameras[view] not in self._by_recorder
            if (name := topics.of_metadata(cameras[view]))
        }

    @property
    def has_metadata(self) -> bool:
        return bool(self._metadata)

    def frames(self, bits: int | None, period_s: float = 0) -> Iterator[Frame | ImuSample]:
        """All of them, in the order of recording. Exposures need the frame period."""
        metadata = self._metadata if period_s else {}
        joins = {view: ExposureJoin[Frame](period_s, MAX_LATE_IMAGES) for view in metadata.values()}
        for join in joins.values():
            join.timely = True
        rates, exposures = Counter[bool](), Counter[View]()

        def exposed(view: View, images: list[Exposed[Frame]]) -> Iterator[Frame]:
            exposures[view] += sum(bool(image.exposure) for image in images)
            return (replace(image.item, exposure=image.exposure) for image in images)

        for name, item in self._items(bits, {*metadata, *self.imu.names}):
            if name in metadata:
                view = metadata[name]
                yield from exposed(view, joins[view].report(read_report(item, view)))
            elif name in self.imu.names:
                for sample in self.imu.samples(name, item, self._stamp_ns(name, item)):
                    rates.update([any(sample.rate)] if isinstance(sample, GyroSample) else ())
                    yield sample
            elif item.role in joins:
                yield from exposed(item.role, joins[item.role].add(item.stamp_ns, item))
            else:
                yield item
        for name, view in metadata.items():
            yield from exposed(view, joins[view].finish())
            if not exposures[view]:
                self._warn(f"{name} gives no image's exposure in a unit that is certain")
        if self.imu.gyro and not rates[True] and self.imu.lacks_rates:
            self._warn(f"there is no gyro, as {self.imu.gyro} holds no rates")

    def survey(self, bits: int | None, info: CameraInfo | None) -> Survey:
        """What the start of the bag says of its GS and RS cameras. `info` replaces the GS one's."""
        cameras = {view: CameraSurvey(self._cameras[view]) for view in VIEWS}
        for name, item in self._items(bits, set(self._metadata)):
            if name in self._metadata:
                cameras[self._metadata[name]].reports.append(
                    read_report(item, self._metadata[name])
                )
            elif (camera := cameras.get(item.role)) and len(camera.stamps_ns) < SURVEYED_MESSAGES:
                camera.stamps_ns.append(item.stamp_ns)
                camera.frame_id = item.frame_id
                with suppress(InputError):
                    camera.size = camera.size or item.decode().shape[1::-1]
            elif all(len(each.stamps_ns) == SURVEYED_MESSAGES for each in cameras.values()):
                break
        for camera in cameras.values():
            camera.info = self._first_info(camera.topic)
        cameras["gs"].info = info or cameras["gs"].info
        return Survey(cameras["gs"], cameras["rs"], self.transforms, self.imu.frame_id)

    @cached_property
    def transforms(self) -> StaticTransforms:
        transforms = StaticTransforms()
        names = [name for name in self._topics.of_type(TRANSFORMS) if name.endswith("tf_static")]
        for _, message in islice(self._bag.read(names), SURVEYED_MESSAGES):
            transforms.add(message)
        return transforms

    def odometry(self) -> BagOdometry:
        return BagOdometry(self._bag, self._topics, self.transforms)

    def camera_from_imu(self) -> np.ndarray | None:
        """The IMU's 4×4 pose in the frame of the GS camera's images, if /tf_static has it."""
        if not self.imu.frame_id:
            return None
        topic = self._cameras["gs"]
        frame_id = next((_frame_id(message) for _, message in self._bag.read({topic})), "")
        camera = CameraSurvey(topic, frame_id=frame_id, info=self._first_info(topic))
        return camera.pose_of(self.imu.frame_id, self.transforms)

    def _items(self, bits: int | None, others: set[str]) -> Iterator[tuple[str, Any]]:
        """Each `Frame`, and each message of the other topics, after its topic's name."""
        gs_topic = self._cameras["gs"]
        # The first calibration goes ahead, as a recorder may store it after its image.
        info = (first := self._first_info(gs_topic)) and first.for_topic(gs_topic)
        decoders = {name: _TopicDecoder(bits, self._bag.read({name})) for name in self._roles}

        def framed(name: str, images: list[tuple[Any, Decode]]) -> Iterator[tuple[str, Frame]]:
            role = self._roles[name]
            for message, decode in images:
                about = _frame_id(message), info if role == "gs" else None, message.recorded_ns
                yield name, Frame(role, self._stamp_ns(name, message), decode, *about)

        for name, message in self._bag.read({*decoders, *others, self._info_topic or gs_topic}):
            if name in decoders:
                yield from framed(name, decoders[name].push(message))
            elif name != self._info_topic:
                yield name, message
            elif (latest := CameraInfo.from_message(message).for_topic(gs_topic)).calibrated:
                info = latest
        for name, decoder in decoders.items():
            yield from framed(name, decoder.finish())
            if lost := decoder.counts["messages"] - decoder.counts["images"]:
                self._warn(f"{lost} of the packets on {name} lack a key frame or follow a loss")

    def _first_info(self, image_topic: str) -> CameraInfo | None:
        """The first that is calibrated, as a driver may begin with zeros, or else the last."""
        info, name = None, self._topics.of_info(image_topic)
        for _, message in islice(self._bag.read([name] if name else []), SURVEYED_MESSAGES):
            if (info := CameraInfo.from_message(message)).for_topic(image_topic).calibrated:
                break
        return info

    def _is_unstamped(self, name: str) -> bool:
        first = islice(self._bag.read({name}), SAME_STAMPS)
        stamps_ns = [_own_stamp_ns(message) for _, message in first]
        enough = len(stamps_ns) >= (SAME_STAMPS if any(stamps_ns) else 2)
        return enough and len(set(stamps_ns)) == 1

    def _stamp_ns(self, name: str, message: Any) -> int:
        return message.recorded_ns if name in self._by_recorder else _own_stamp_ns(message)


class _TopicDecoder:
    """An image waits until it is needed, but each packet of a video has to be decoded at once."""

    def __init__(self, bits: int | None, again: Iterator[tuple[str, Any]]) -> None:
        self._images, self._video = ImageDecoder(bits), PacketDecoder(bits)
        self._images.depth.later = looked_ahead(partial(self._images, each) for _, each in again)
        self.counts: Counter[str] = Counter()

    def push(self, message: Any) -> list[tuple[Any, Decode]]:
        if not is_video(message):
            return [(message, partial(self._images, message))]
        self.counts["messages"] += 1
        return self._decoded(self._video.push(message))

    def finish(self) -> list[tuple[Any, Decode]]:
        return self._decoded(self._video.finish())

    def _decoded(self, images: list[tuple[Any, np.ndarray]]) -> list[tuple[Any, Decode]]:
        self.counts["images"] += len(images)
        return [(message, partial(np.asarray, image)) for message, image in images]


def _own_stamp_ns(message: Any) -> int:
    """Foxglove's messages have no header."""
    return header_stamp_ns(message) if hasattr(message, "header") else in_ns(message.timestamp)


def _frame_id(message: Any) -> str:
    return getattr(message, "header", message).frame_id
