"""The images and gyro samples in a bag, and a bag as a recording of pairs."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from dualbr_ros.imaging.bit_depth import looked_ahead
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns, in_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.transports import is_video
from dualbr_ros.imaging.video import PacketDecoder
from dualbr_ros.recordings.bags.messages import (
    CAMERA_INFO,
    NO_ESTIMATE,
    Message,
    sibling_info,
    standard_types,
)
from dualbr_ros.recordings.bags.reader import Bag
from dualbr_ros.recordings.bags.topics import Topics
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.recordings.source import Decode, Frame, Role

SAME_STAMPS = 4  # a driver that begins with this many equal stamps sets none


class BagImages:
    """The frames of some cameras, by their roles. The GS camera brings its `camera_info`."""

    def __init__(self, bag: Bag, topics: Topics, cameras: dict[Role, str], imu: str | None) -> None:
        self._bag, self._warn = bag, bag.warn
        self._roles = {name: role for role, name in cameras.items()}
        info = sibling_info(cameras["gs"])
        self._info_topics = {info} if topics.types.get(info) == CAMERA_INFO else set()
        self._names = {*self._roles, *self._info_topics, *filter(None, [imu])}
        unstamped = [name for name in [*self._roles, imu] if name and self._is_unstamped(name)]
        if unstamped:
            self._warn(
                f"the driver sets no stamps on {' and '.join(unstamped)}, so the recorder's times "
                "stand in, which are late and uneven"
            )
        # One camera on the recorder's clock takes all else with it, as they have to agree.
        self._by_recorder = self._names if self._roles.keys() & unstamped else set(unstamped)

    def frames(self, bits: int | None) -> Iterator[Frame | GyroSample]:
        """All of them, in the order of recording."""
        info = None
        decoders = {name: _TopicDecoder(bits, self._messages({name})) for name in self._roles}

        def framed(name: str, images: list[tuple[Any, Decode]]) -> Iterator[Frame]:
            role = self._roles[name]
            for message, decode in images:
                frame_id = getattr(message, "header", message).frame_id
                about = frame_id, info if role == "gs" else None, message.recorded_ns
                yield Frame(role, self._stamp_ns(name, message), decode, *about)

        # The first camera_info goes ahead, as a recorder may store it after its image.
        first_info = islice(self._messages(self._info_topics), len(self._info_topics))
        for name, message in chain(first_info, self._messages(self._names)):
            if name in self._info_topics:
                info = CameraInfo.from_message(message)
            elif name in decoders:
                yield from framed(name, decoders[name].push(message))
            elif rate := _rate(message):
                yield GyroSample(self._stamp_ns(name, message), rate)
        for name, decoder in decoders.items():
            yield from framed(name, decoder.finish())
            if lost := decoder.counts["messages"] - decoder.counts["images"]:
                self._warn(f"{lost} of the packets on {name} lack a key frame or follow a loss")

    def _messages(self, names: set[str]) -> Iterator[tuple[str, Any]]:
        for topic, recorded_ns, data in self._bag.messages(names):
            try:
                message: Any = standard_types().deserialize_cdr(memoryview(data), topic.type)
            except SerdeError:
                self._warn(f"skipped damaged messages on {topic.name}")
                continue
            message.recorded_ns = recorded_ns
            yield topic.name, message

    def _is_unstamped(self, name: str) -> bool:
        first = islice(self._messages({name}), SAME_STAMPS)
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


def _rate(imu: Any) -> tuple[float, float, float] | None:
    rate = imu.angular_velocity.x, imu.angular_velocity.y, imu.angular_velocity.z
    measured = imu.angular_velocity_covariance[0] != NO_ESTIMATE
    return rate if measured and all(map(math.isfinite, rate)) else None


class BagRecording(Recording):
    """Pairs from a bag, by header stamp. Truth is read if `truth` is set or its topic is given."""

    def __init__(
        self,
        path: str | Path,
        rig: Rig,
        *,
        gs_topic: str | None = None,
        rs_topic: str | None = None,
        imu_topic: str | None = None,
        truth_topic: str | None = None,
        truth: bool = False,
        bits: int | None = None,
    ) -> None:
        super().__init__(str(path), rig)
        self.bag, self._bits = Bag(path, self.warn), bits
        self.inputs = self.bag.inputs
        topics = Topics(self.name, self.bag.counts)
        given: dict[Role, str | None] = {"gs": gs_topic, "rs": rs_topic}
        if truth or truth_topic:
            given["truth"] = truth_topic
        self.topics, self.imu_topic = topics.of_roles(given), topics.of_imu(imu_topic, self.warn)
        self.has_truth, self.has_gyro = "truth" in self.topics, bool(self.imu_topic)
        self.expected_pairs = topics.counts[self.topics["gs"]]
        self._others = topics.types.keys() - {self.topics["gs"], self.topics["rs"]}
        self._images = BagImages(self.bag, topics, self.topics, self.imu_topic)

    def frames(self) -> Iterator[Frame | GyroSample]:
        """Every image and gyro sample, in the order of recording."""
        return self._images.frames(self._bits)

    def other_messages(self) -> Iterator[Message]:
        """Everything but the GS and RS images."""
        return self.bag.messages(self._others)
