"""Which of a bag's topics to read, going by their names, types, counts and first messages."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from dualbr_ros.errors import InputError, argument
from dualbr_ros.imaging.exposures import FLIR, REALSENSE, metadata_topics
from dualbr_ros.imaging.feed import Role
from dualbr_ros.imaging.imu import AccelSample, GyroSample, ImuSample, force_in, rate_in
from dualbr_ros.imaging.transports import TRANSPORTS, sibling, split_transport
from dualbr_ros.recordings.bags.messages import CAMERA_INFO, IMAGE_TYPES, IMU, Topic
from dualbr_ros.recordings.bags.reader import Bag
from dualbr_ros.recordings.source import NO_TOPIC

# A topic is taken for a role if one of these is a word of its name.
TOPIC_WORDS: dict[Role, set[str]] = {
    "gs": {"gs", "global", "blur", "blurred", "blurry"},
    "rs": {"rs", "rolling"},
    "truth": {"truth", "groundtruth", "gt", "hs"},
}
# How the drivers of a RealSense D400 and an OAK-D end the names of the GS and the RS camera.
MODULES = (("/infra1/image_rect_raw", "/color/image_raw"), ("/left/image_raw", "/rgb/image_raw"))
OUR_FRAMES = ("mid", "sharp", "uniform")  # what one camera means in a bag of our own, in order
NO_PICTURES = {"depth", "compresseddepth", "confidence", "velocity", "disparity", "labels"}
NEARLY_ALL = 0.95  # of a camera's images; a transport with fewer was throttled, or lost them
PEEKED_MESSAGES = 10  # of an IMU topic, to tell a gyro from an accelerometer


class Topics:
    """A bag's topics. A camera is one base name, in however many transports it was recorded."""

    def __init__(self, bag: str, counts: Mapping[Topic, int]) -> None:
        self._bag = bag
        self.types = {topic.name: topic.type for topic in counts}
        self.counts: Counter[str] = Counter()
        for topic, count in counts.items():
            self.counts[topic.name] += count
        self._images = sorted(name for name, kind in self.types.items() if kind in IMAGE_TYPES)
        if not self._images:
            listing = ", ".join(f"{name} ({kind})" for name, kind in sorted(self.types.items()))
            raise InputError(f"{bag} has no image topics, only {listing}")
        self._listing = f"the image topics are {', '.join(self._images)}"
        bases = dict.fromkeys(split_transport(name)[0] for name in self._images)
        self._cameras = {base: self._best_transport(base) for base in bases}

    def of_roles(self, given: dict[Role, str | None]) -> dict[Role, str]:
        """A topic for each role: the one given, or else the one that is named like it."""
        chosen = {role: self._named(name) for role, name in given.items() if name}
        taken = [split_transport(name)[0] for name in chosen.values()]
        if twice := [base for base in taken if taken.count(base) > 1]:
            raise InputError(f"{self._bag}: {twice[0]} is given for two streams: {self._listing}")
        free = [base for base in self._cameras if base not in taken and _is_picture(base)]
        for role in (role for role in given if role not in chosen):
            named = [base for base in free if _roles_named_in(base) == [role]]
            named = named or [base for base in free if base == self._of_module().get(role)]
            if len(named) == 1:
                chosen[role] = self._cameras[named[0]]
            elif named or role != "truth":
                raise InputError(
                    f"{self._bag}: cannot tell which topic is the {role} stream, so name it with "
                    f"{argument(role + '_topic')}: {self._listing}"
                )
        return chosen

    def of_one_camera(self, given: str | None) -> dict[Role, str]:
        """The topic given, or else the only camera's, or else that of our own frames."""
        if given:
            return {"gs": self._named(given)}
        bases = [base for base in self._cameras if _is_picture(base)]
        for found in (bases, *([b for b in bases if f"/{ours}/" in b] for ours in OUR_FRAMES)):
            if len(found) == 1:
                return {"gs": self._cameras[found[0]]}
        raise InputError(f"{self._bag}: name the camera with {argument('topic')}: {self._listing}")

    def named(self, kind: str, given: str | None) -> list[str]:
        """Return the topic of this type that is given, or else all of them."""
        topics, noun = self.of_type(kind), kind.rpartition("/")[2]
        found = [name for name in topics if not given or name.lstrip("/") == given.lstrip("/")]
        if given and given != NO_TOPIC and not found:
            listing = f"the {noun} topics are {', '.join(topics)}" if topics else "it has none"
            raise InputError(f"{self._bag} has no {noun} on {given}: {listing}")
        return [] if given == NO_TOPIC else found

    def of_type(self, kind: str) -> list[str]:
        return sorted(name for name in self.types if self.types[name] == kind)

    def of_info(self, image_topic: str) -> str | None:
        """The topic with this camera's `camera_info`."""
        return self._first_of(_info_topics(image_topic), (CAMERA_INFO,))

    def stray_infos(self) -> list[str]:
        """The `camera_info` topics that lie beside no camera's images."""
        claimed = {self.of_info(name) for name in self._images}
        return [name for name in self.of_type(CAMERA_INFO) if name not in claimed]

    def of_metadata(self, image_topic: str) -> str | None:
        """The topic that reports this camera's exposures."""
        return self._first_of(metadata_topics(image_topic), (REALSENSE, FLIR))

    def _first_of(self, names: list[str], kinds: tuple[str, ...]) -> str | None:
        known = {name.lstrip("/"): name for name in self.types if self.types[name] in kinds}
        return next((known[it.lstrip("/")] for it in names if it.lstrip("/") in known), None)

    def _of_module(self) -> dict[Role, str]:
        """The two cameras of the bag's only camera module, by its driver's names."""
        found = [
            (gs, rs)
            for gs_end, rs_end in MODULES
            for gs in self._cameras
            if gs.endswith(gs_end) and (rs := gs.removesuffix(gs_end) + rs_end) in self._cameras
        ]
        return {"gs": found[0][0], "rs": found[0][1]} if len(found) == 1 else {}

    def _named(self, given: str) -> str:
        for name, topic in (*zip(self._images, self._images, strict=True), *self._cameras.items()):
            if name.lstrip("/") == given.lstrip("/"):
                return topic
        raise InputError(f"{self._bag} has no images on {given}: {self._listing}")

    def _best_transport(self, base: str) -> str:
        names = [name for name in self._images if split_transport(name)[0] == base]
        enough = NEARLY_ALL * max(self.counts[name] for name in names)
        whole = (name for name in names if self.counts[name] >= enough)
        return min(whole, key=lambda name: TRANSPORTS.index(split_transport(name)[1]))


class ImuTopics:
    """The gyro's and the accelerometer's topic. With one each, the other's fields are zeros."""

    def __init__(self, bag: Bag, topics: Topics, given: str | None) -> None:
        self.gyro = self.accel = self.frame_id = ""
        self.lacks_rates = False  # whether the gyro's topic begins like an accelerometer's
        if not (candidates := topics.named(IMU, given)):
            return
        first = {name: list(bag.first([name], PEEKED_MESSAGES)) for name in topics.of_type(IMU)}
        with_force = [name for name in first if any(map(force_in, first[name]))]
        only_force = [
            name for name in with_force if not any(any(rate_in(it) or ()) for it in first[name])
        ]
        gyros = [name for name in candidates if name not in only_force] or candidates
        if gyros[1:]:
            listing = f"the IMU topics are {', '.join(candidates)}"
            bag.warn(f"no gyro is used until {argument('imu_topic')} names one: {listing}")
            return
        self.gyro = self.accel = gyros[0]
        self.lacks_rates = self.gyro in only_force
        if self.gyro not in with_force and len(only_force) == 1:
            self.accel = only_force[0]
        self.frame_id = next((it.header.frame_id for it in first[self.gyro]), "")

    @property
    def names(self) -> set[str]:
        return {self.gyro, self.accel} - {""}

    def samples(self, name: str, message: Any, stamp_ns: int) -> Iterator[ImuSample]:
        """Yield the samples in a message of one of the topics."""
        if name == self.gyro and (rate := rate_in(message)):
            yield GyroSample(stamp_ns, rate)
        if name == self.accel and (force := force_in(message)):
            yield AccelSample(stamp_ns, force)


def _info_topics(image_topic: str) -> list[str]:
    """Where image_transport has it, where ZED's driver does, and where RealSense Viewer does."""
    beside = sibling(image_topic, "camera_info")
    below = f"{split_transport(image_topic)[0]}/camera_info"
    return [beside, below, sibling(beside.rpartition("/")[0], "info/camera_info")]


def _is_picture(topic: str) -> bool:
    return not NO_PICTURES & set(topic.lower().split("/"))


def _roles_named_in(topic: str) -> list[Role]:
    """What the last part of the name that says anything says, as a namespace may say more."""
    for part in reversed(topic.lower().split("/")):
        words = set(re.findall("[a-z]+", part))
        if roles := [role for role, known in TOPIC_WORDS.items() if words & known]:
            return roles
    return []
