"""The options that commands share. Each `add_*` has a function here that acts on what it parsed."""

import argparse
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.recordings.bags import BagRecording, is_bag
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import ClipRecording
from dualbr_ros.recordings.dataset import DatasetScene, find_scenes
from dualbr_ros.recordings.recording import Recording

MAX_FPS = 100_000


def number_between(low: float, high: float) -> Callable[[str], float]:
    """An argument type."""

    def number(text: str) -> float:
        if not low <= float(text) <= high:
            raise argparse.ArgumentTypeError(f"should be from {low:g} to {high:g}, not {text}")
        return float(text)

    return number


def whole_number_between(low: int, high: int) -> Callable[[str], int]:
    """An argument type."""

    def whole_number(text: str) -> int:
        number_between(low, high)(text)
        return int(text)

    return whole_number


def size(text: str) -> tuple[int, int]:
    """An argument type: a width and a height."""
    if match := re.fullmatch(r"\s*([0-9]+)\s*[xX×]\s*([0-9]+)\s*", text):
        return int(match[1]), int(match[2])
    raise argparse.ArgumentTypeError(f"{text!r} should be a width and a height, such as 640x480")


def add_recordings(
    parser: argparse.ArgumentParser, *, truth: bool = False, camera_info: bool = False
) -> None:
    """RECORDING and how to read it."""
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="RECORDING",
        help="a bag, a data set folder, or a GS and an RS path (videos, image folders or images)",
    )
    group = parser.add_argument_group("reading")
    group.add_argument("--gs-topic", help="the bag's GS images, if its name does not say so")
    group.add_argument("--rs-topic", help="the bag's RS images")
    group.add_argument(
        "--bits",
        type=int,
        choices=range(8, 17),
        metavar="8..16",
        help="how many bits of a 16-bit image are in use (default: found from the values)",
    )
    if camera_info:
        group.add_argument(
            "--camera-info",
            type=Path,
            metavar="FILE",
            help="the GS camera's ROS calibration YAML, in place of the recording's",
        )
    parser.set_defaults(camera_info=None, with_truth=truth, truth_topic=None, truth=[])
    parser.set_defaults(truth_fps=None, truth_in_exposure=False)
    if not truth:
        return
    group.add_argument("--truth-topic", help="the bag's true frames")
    group.add_argument(
        "--truth",
        action="append",
        type=Path,
        metavar="PATH",
        help="a video or folder of true frames; give one for each GS and RS path, in their order",
    )
    timing = group.add_mutually_exclusive_group()
    timing.add_argument(
        "--truth-fps",
        type=number_between(0.1, MAX_FPS),
        metavar="FPS",
        help="the rate of that camera, which starts with the first exposure",
    )
    timing.add_argument(
        "--truth-in-exposure",
        action="store_true",
        help="that clip holds evenly spaced frames of each exposure, and none between",
    )


def open_recordings(args: argparse.Namespace, rig: Rig) -> list[Recording]:
    """Every recording on the command line."""
    for path in args.paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    paths, truths, recordings = deque(args.paths), deque(args.truth), list[Recording]()
    while paths:
        path = paths.popleft()
        if is_bag(path):
            topics = {name: getattr(args, name) for name in ("gs_topic", "rs_topic", "truth_topic")}
            recordings.append(
                BagRecording(path, rig, **topics, truth=args.with_truth, bits=args.bits)
            )
        elif scenes := find_scenes(path):
            recordings += [DatasetScene(scene, rig) for scene in scenes]
        elif not paths or is_bag(paths[0]):
            hint = "; give true frames with --truth" if args.with_truth and recordings else ""
            raise InputError(f"{path} is not a bag or a data set, and no RS path follows it{hint}")
        elif args.truth and not truths:
            raise InputError(f"{path} has no --truth: give one for each GS and RS path, or none")
        else:
            clips = ClipRecording(
                path,
                paths.popleft(),
                rig,
                truth=truths.popleft() if truths else None,
                truth_fps=args.truth_fps,
                truth_in_exposure=args.truth_in_exposure,
                bits=args.bits,
            )
            recordings.append(clips)
    if truths:
        raise InputError(f"--truth {truths[0]} has no GS and RS path to go with")
    for recording in recordings if args.camera_info else ():
        recording.camera_info = load_camera_info(args.camera_info)
    return recordings


def open_recording(args: argparse.Namespace, rig: Rig) -> Recording:
    """The recording of a command that takes only one."""
    recordings = open_recordings(args, rig)
    if len(recordings) > 1:
        names = ", ".join(recording.name for recording in recordings[:3])
        raise InputError(f"give one recording, not {len(recordings)} (starting with {names})")
    return recordings[0]


def add_rig(parser: argparse.ArgumentParser, meaning: str = "the rig file") -> None:
    """--rig."""
    parser.add_argument(
        "--rig", required=True, metavar="FILE", help=f"{meaning}, or a shipped one's name (realbr)"
    )


def load_rig(name: str) -> Rig:
    """A rig file, or a shipped rig."""
    shipped = {path.stem: path for path in config_path("rigs").glob("*.yaml")}
    return Rig.load(name if Path(name).is_file() else shipped.get(name, name))


def add_reconstructor(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """The arguments of `Reconstructor`. With `several`, --method gives a list, or None."""
    group = parser.add_argument_group("reconstruction")
    if several:
        group.add_argument(
            "--method",
            action="append",
            help="physics (default), network, physics:PRESET or network:WEIGHTS; repeat to compare",
        )
    else:
        group.add_argument("--method", default="physics", help="physics (default) or network")
    group.add_argument("--preset", default="quality", help="quality (default) or realtime")
    group.add_argument("--weights", metavar="FILE", help="the network's (default: shipped ones)")
    group.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    group.add_argument("--frames", type=int, default=9, metavar="N", help="a pair (default: 9)")
    group.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: all)")


def make_reconstructor(args: argparse.Namespace, rig: Rig, **changes: Any) -> Reconstructor:
    """The `Reconstructor` on the command line, but for `changes`."""
    names = "method", "preset", "weights", "device", "frames", "threads"
    return Reconstructor(rig, **{name: getattr(args, name) for name in names} | changes)


def add_output(parser: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    """--out and --overwrite, for `written_whole`."""
    parser.add_argument("--out", required=True, type=Path, metavar=metavar, help=meaning)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")
