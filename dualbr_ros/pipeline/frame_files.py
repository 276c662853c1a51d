"""Writing reconstructed frames to a video, a folder of images or a bag."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from dualbr_ros.pipeline.reconstruction import Result
from dualbr_ros.recordings.bags.messages import Message, build, header
from dualbr_ros.recordings.bags.writer import GS_FRAME, NAMESPACE, BagWriter
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.recordings.timeline import COLUMNS, TIMES_FILE
from dualbr_ros.recordings.video_file import VideoWriter

# Each frame's stamp, its image and, in the even output, its origin.
Stamped = Iterable[tuple[int, np.ndarray, str]]
Made = Iterable[tuple[Pair, Result, Stamped]]


def write_video(path: Path, made: Made, fps: float) -> None:
    """Write an H.264 video that plays at `fps`."""
    with VideoWriter(path, fps) as video:
        for _, image, _ in _all_frames(made):
            video.write(image)


def write_folder(path: Path, made: Made) -> None:
    """Fill an empty folder with numbered PNG files, and `times.csv` with the stamp of each."""
    with (path / TIMES_FILE).open("w") as times:
        for number, (stamp_ns, image, origin) in enumerate(_all_frames(made)):
            if number == 0:
                print(*COLUMNS, *["origin"] * bool(origin), sep=",", file=times)
            name = f"{number:09d}.png"
            (path / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
            print(name, stamp_ns, *[origin] * bool(origin), sep=",", file=times)


def write_bag(
    path: Path, made: Made, camera: str, maps: Sequence[str], carried: Iterable[Message]
) -> None:
    """Write an MCAP bag with the live graph's topics, and other messages merged in by time."""
    ours = f"{camera}/image_raw", f"{camera}/camera_info", "reconstruct/status"
    taken = {f"{NAMESPACE}/{name}" for name in (*ours, "confidence", "velocity")}
    recorded_ns = 0
    with BagWriter(path, (each for each in carried if each.topic.name not in taken)) as bag:
        for pair, result, frames in made:
            # Keep to the recorder's clock, as the others do, but in order despite its jitter.
            lag_ns = 0 if pair.recorded_ns is None else pair.recorded_ns - pair.stamp_ns
            frame_id, info = pair.frame_id or GS_FRAME, pair.camera_info
            middle = result.mid_ns, None, ""  # stands for the status and the maps
            for stamp_ns, image, _ in heapq.merge([middle], frames, key=lambda each: each[0]):
                recorded_ns = max(recorded_ns, stamp_ns + lag_ns)
                if image is None:
                    _write_about(bag, result, maps, frame_id, recorded_ns)
                else:
                    bag.write_image(camera, image, stamp_ns, frame_id, info, recorded_ns)


def _all_frames(made: Made) -> Iterator[tuple[int, np.ndarray, str]]:
    return (frame for *_, frames in made for frame in frames)


def _write_about(
    bag: BagWriter, result: Result, maps: Sequence[str], frame_id: str, recorded_ns: int
) -> None:
    head, status = header(result.mid_ns, frame_id), result.status
    values = [build("diagnostic_msgs/msg/KeyValue", *each) for each in status.values.items()]
    fields = ord(status.level), "reconstruct", status.message, "", values
    statuses = [build("diagnostic_msgs/msg/DiagnosticStatus", *fields)]
    array = build("diagnostic_msgs/msg/DiagnosticArray", head, statuses)
    bag.write_message(f"{NAMESPACE}/reconstruct/status", array, recorded_ns)
    for name in maps:
        bag.write_array(f"{NAMESPACE}/{name}", result.map(name), head, recorded_ns)
