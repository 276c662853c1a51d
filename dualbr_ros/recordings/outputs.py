"""Where reconstructed frames go: a video, a bag or a folder of images."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.recordings.bags import BagWriter
from dualbr_ros.recordings.bags.messages import Message, build, header, sibling_info
from dualbr_ros.recordings.bags.writer import GS_FRAME, NAMESPACE, image_topic
from dualbr_ros.recordings.frame_times import COLUMNS, TIMES_FILE
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.recordings.video_file import VideoWriter

MAPS = ("confidence", "velocity")
STATUS_TOPIC = f"{NAMESPACE}/reconstruct/status"


class OutputFrame(NamedTuple):
    image: np.ndarray
    stamp_ns: int
    origin: str = ""  # how a frame of the even output was made


@dataclass(frozen=True)
class PairOutput:
    """What has been made of one pair. Only a bag takes more than its frames."""

    pair: Pair
    frames: Iterable[OutputFrame]  # in the order of time
    mid_ns: int  # the stamp of the rest
    status: tuple[int, str, Mapping[str, object]]  # a diagnostic's level, message and values
    maps: Mapping[str, np.ndarray]  # some of `MAPS`


def write_video(path: Path, outputs: Iterable[PairOutput], fps: float) -> None:
    """An H.264 video, played at `fps`."""
    with VideoWriter(path, fps) as video:
        for frame in _frames(outputs):
            video.write(frame.image)


def write_folder(path: Path, outputs: Iterable[PairOutput]) -> None:
    """Fill an empty folder with numbered PNG files, and `times.csv` with the stamp of each."""
    with (path / TIMES_FILE).open("w") as times:
        for number, (image, stamp_ns, origin) in enumerate(_frames(outputs)):
            if number == 0:
                print(*COLUMNS, *["origin"] * bool(origin), sep=",", file=times)
            name = f"{number:09d}.png"
            (path / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
            print(name, stamp_ns, *[origin] * bool(origin), sep=",", file=times)


def write_bag(
    path: Path, outputs: Iterable[PairOutput], camera: str, carried: Iterable[Message] = ()
) -> None:
    """An MCAP bag with the live graph's topics, and other messages merged in by time."""
    ours = {image_topic(camera), sibling_info(image_topic(camera)), STATUS_TOPIC}
    ours |= {f"{NAMESPACE}/{name}" for name in MAPS}
    others = (message for message in carried if message.topic.name not in ours)
    other, recorded_ns = next(others, None), 0
    with BagWriter(path) as bag:
        for output in outputs:
            pair = output.pair  # keep to the recorder's clock, as the others do
            lag_ns = 0 if pair.recorded_ns is None else pair.recorded_ns - pair.stamp_ns
            for stamp_ns, write in _writes(bag, output, camera):
                recorded_ns = max(recorded_ns, stamp_ns + lag_ns)  # in order, despite its jitter
                while other and other.recorded_ns <= recorded_ns:
                    bag.write(other)
                    other = next(others, None)
                write(recorded_ns)
        while other:
            bag.write(other)
            other = next(others, None)


def _frames(outputs: Iterable[PairOutput]) -> Iterator[OutputFrame]:
    return (frame for output in outputs for frame in output.frames)


def _writes(
    bag: BagWriter, output: PairOutput, camera: str
) -> Iterator[tuple[int, Callable[[int], None]]]:
    """In the order of their stamps, the calls that write each message at a recorder's time."""
    frame_id, info = output.pair.frame_id or GS_FRAME, output.pair.camera_info
    head = header(output.mid_ns, frame_id)
    level, text, values = output.status
    pairs = [build("diagnostic_msgs/msg/KeyValue", key, str(each)) for key, each in values.items()]
    status = build("diagnostic_msgs/msg/DiagnosticStatus", level, "reconstruct", text, "", pairs)
    array = build("diagnostic_msgs/msg/DiagnosticArray", head, [status])
    at_mid = [partial(bag.write_message, STATUS_TOPIC, array)] + [
        partial(bag.write_array, f"{NAMESPACE}/{name}", image, head)
        for name, image in output.maps.items()
    ]
    frames = (
        (stamp_ns, partial(bag.write_image, camera, image, stamp_ns, frame_id, info))
        for image, stamp_ns, _ in output.frames
    )
    return heapq.merge(((output.mid_ns, each) for each in at_mid), frames, key=lambda it: it[0])
