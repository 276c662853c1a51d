"""A bag as a recording: which topics hold the views, and their images."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rosbags.serde import SerdeError

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.pixels import ImageDecoder, header_stamp_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.bags.messages import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    IMAGE,
    Message,
    sibling_info,
    standard_types,
)
from dualbr_ros.recordings.bags.reader import Bag
from dualbr_ros.recordings.camera_info import CameraInfo
from dualbr_ros.recordings.recording import Frame, Recording, Stream

# A topic is taken for a stream if one of these is a word of its name.
TOPIC_WORDS: dict[Stream, set[str]] = {
    "gs": {"gs", "global", "blur", "blurred", "blurry"},
    "rs": {"rs", "rolling"},
    "truth": {"truth", "groundtruth", "gt", "hs"},
}


class BagRecording(Recording):
    """Pairs from a bag, by header stamp. Truth is read if `truth` is set or its topic is given."""

    def __init__(
        self,
        path: str | Path,
        rig: Rig,
        *,
        gs_topic: str | None = None,
        rs_topic: str | None = None,
        truth_topic: str | None = None,
        truth: bool = False,
        bits: int | None = None,
    ) -> None:
        super().__init__(str(path), rig)
        self._bag, self._bits = Bag(path, self.warn), bits
        self._types = {topic.name: topic.type for topic in self._bag.counts}
        given: dict[Stream, str | None] = {"gs": gs_topic, "rs": rs_topic}
        if truth or truth_topic:
            given["truth"] = truth_topic
        self.topics = self._choose_topics(given)
        self.has_truth = "truth" in self.topics
        counts = self._bag.counts.items()
        self.expected_pairs = sum(n for topic, n in counts if topic.name == self.topics["gs"])

    def frames(self) -> Iterator[Frame]:
        """Every image, in the order of recording."""
        streams = {name: stream for stream, name in self.topics.items()}
        decoders = {stream: ImageDecoder(self._bits) for stream in self.topics}
        info_topics = {sibling_info(self.topics["gs"])}
        info_topics = {name for name in info_topics if self._types.get(name) == CAMERA_INFO}
        info = None
        # The first camera_info goes ahead, as a recorder may store it after its image.
        first_info = islice(self._bag.messages(info_topics), len(info_topics))
        for stored in chain(first_info, self._bag.messages({*streams, *info_topics})):
            if (message := self._deserialize(stored)) is None:
                continue
            if stored.topic.name in info_topics:
                info = CameraInfo.from_message(message)
                continue
            stream = streams[stored.topic.name]
            yield Frame(
                stream,
                header_stamp_ns(message),
                partial(decoders[stream], message),
                message.header.frame_id,
                info if stream == "gs" else None,
                stored.recorded_ns,
            )

    def other_messages(self) -> Iterator[Message]:
        """Everything but the GS and RS images."""
        return self._bag.messages(self._types.keys() - {self.topics["gs"], self.topics["rs"]})

    def _deserialize(self, stored: Message) -> Any:
        try:
            return standard_types().deserialize_cdr(memoryview(stored.data), stored.topic.type)
        except SerdeError:
            self.warn(f"skipped damaged messages on {stored.topic.name}")
            return None

    def _choose_topics(self, given: dict[Stream, str | None]) -> dict[Stream, str]:
        images = sorted(n for n, kind in self._types.items() if kind in (IMAGE, COMPRESSED_IMAGE))
        if not images:
            listing = ", ".join(f"{name} ({kind})" for name, kind in sorted(self._types.items()))
            raise InputError(f"{self.name} has no image topics, only {listing}")
        listing = f"the image topics are {', '.join(images)}"
        chosen: dict[Stream, str] = {}
        for stream, name in given.items():
            if name:
                found = [image for image in images if image.lstrip("/") == name.lstrip("/")]
                if not found:
                    raise InputError(f"{self.name} has no images on {name}: {listing}")
                chosen[stream] = found[0]

        # A compressed copy of a raw topic is not another camera.
        copies = {f"{name}/compressed" for name in images}
        free = [name for name in images if name not in copies and name not in chosen.values()]
        for stream in (stream for stream in given if stream not in chosen):
            named = [name for name in free if _streams_named_in(name) == [stream]]
            if len(named) == 1:
                chosen[stream] = named[0]
            elif named or stream != "truth":
                raise InputError(
                    f"{self.name}: cannot tell which topic is the {stream} stream, so name it with "
                    f"--{stream}-topic: {listing}"
                )
        name, uses = Counter(chosen.values()).most_common(1)[0]
        if uses > 1:
            raise InputError(f"{self.name}: {name} is given for two streams: {listing}")
        return chosen


def _streams_named_in(topic: str) -> list[Stream]:
    """What the last part of the name that says anything says, as a namespace may say more."""
    for part in reversed(topic.lower().split("/")):
        words = set(re.findall("[a-z]+", part))
        if streams := [stream for stream, known in TOPIC_WORDS.items() if words & known]:
            return streams
    return []
