"""Where sharp frames go: a video, a bag or a folder of images."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.files import written_whole
from dualbr_ros.recordings.bags import BagWriter
from dualbr_ros.recordings.bags.messages import Message, sibling_info
from dualbr_ros.recordings.bags.writer import GS_FRAME, image_topic
from dualbr_ros.recordings.frame_times import TIMES_FILE
from dualbr_ros.recordings.recording import Pair
from dualbr_ros.recordings.video_file import VideoWriter


@dataclass(frozen=True)
class SharpFrame:
    """One reconstructed image, with the pair that it came from."""

    image: np.ndarray
    stamp_ns: int
    pair: Pair


def write_video(path: Path, frames: Iterable[SharpFrame], fps: float) -> None:
    """An H.264 video, played at `fps`."""
    with VideoWriter(path, fps) as video:
        for frame in frames:
            video.write(frame.image)


def write_bag(path: Path, frames: Iterable[SharpFrame], carried: Iterable[Message] = ()) -> None:
    """An MCAP bag with the live graph's `sharp` topics, and other messages merged in by time."""
    ours = {image_topic("sharp"), sibling_info(image_topic("sharp"))}
    others: Iterator[Message] = (each for each in carried if each.topic.name not in ours)
    other = next(others, None)
    with BagWriter(path) as bag:
        for frame in frames:
            pair, recorded_ns = frame.pair, frame.stamp_ns
            if pair.recorded_ns is not None:  # keep to the recorder's clock, as the others do
                recorded_ns += pair.recorded_ns - pair.stamp_ns
            while other and other.recorded_ns <= recorded_ns:
                bag.write(other)
                other = next(others, None)
            frame_id, info = pair.frame_id or GS_FRAME, pair.camera_info
            bag.write_image("sharp", frame.image, frame.stamp_ns, frame_id, info, recorded_ns)
        while other:
            bag.write(other)
            other = next(others, None)


def write_folder(path: Path, frames: Iterable[SharpFrame]) -> None:
    """Fill an empty folder with numbered PNG files, and `times.csv` with the stamp of each."""
    with (path / TIMES_FILE).open("w") as times:
        print("file,stamp_ns", file=times)
        for number, frame in enumerate(frames):
            name = f"{number:09d}.png"
            (path / name).write_bytes(cv2.imencode(".png", frame.image)[1].tobytes())
            print(name, frame.stamp_ns, sep=",", file=times)


def is_frame_folder(names: set[str]) -> bool:
    """Whether these are the files that `write_folder` leaves, and no others."""
    return names == {TIMES_FILE, *(f"{number:09d}.png" for number in range(len(names) - 1))}


@contextmanager
def written_folder(
    path: Path, overwrite: bool, is_ours: Callable[[set[str]], bool]
) -> Iterator[Path]:
    """An empty folder, written whole, which replaces only an empty one or our earlier output."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, but the output is a folder: choose another name")
    names = {entry.name for entry in path.iterdir()} if path.exists() else set()
    if names and not is_ours(names):
        raise InputError(f"{path} holds files that this command did not write: choose another name")
    with written_whole(path.resolve(), overwrite=overwrite or not names) as draft:
        draft.mkdir()
        yield draft
