"""The options that commands share. Each `add_*` has a function here that acts on what it parsed."""

import argparse
import re
from collections import deque
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from dualbr_ros.config import named_file
from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import STAMP_SHARE, Rig
from dualbr_ros.output import written_folder, written_whole
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.recordings import camera, opening
from dualbr_ros.recordings.bags.reader import is_bag
from dualbr_ros.recordings.dataset import find_scenes
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.recordings.source import Source

MAX_FPS = 100_000
MAX_COUNT = 1_000_000  # of pairs or scenes
OPTIONAL_RIG = "a bag needs none; the rig file"


def number_between(low: float, high: float, kind: type = float) -> Callable[[str], Any]:
    """Return an argument type that takes numbers in this range."""

    def number(text: str) -> Any:
        if not low <= float(text) <= high:
            raise argparse.ArgumentTypeError(f"should be {low:.10g} to {high:.10g}, not {text}")
        return kind(text)

    return number


whole_number_between = partial(number_between, kind=int)


def size(text: str) -> tuple[int, int]:
    """Parse a width and a height, such as 640x480."""
    if match := re.fullmatch(r"\s*([0-9]+)\s*[xX×]\s*([0-9]+)\s*", text):
        return int(match[1]), int(match[2])
    raise argparse.ArgumentTypeError(f"{text!r} should be a width and a height, such as 640x480")


def add_reading(parser: argparse._ActionsContainer) -> None:
    """Add the options for reading one camera or two. `add_recordings` includes them."""
    parser.add_argument(
        "--imu-topic",
        metavar="TOPIC",
        help="the bag's sensor_msgs/Imu, or none (default: its only one); for files, a CSV file",
    )
    parser.add_argument(
        "--bits",
        type=int,
        choices=range(8, 17),
        metavar="8..16",
        help="how many bits of a 16-bit image are in use (default: found from the values)",
    )
    parser.add_argument(
        "--camera-info",
        type=Path,
        metavar="FILE",
        help="the (GS) camera's calibration, in place of the recording's",
    )


def add_camera_options(parser: argparse.ArgumentParser) -> None:
    """Add the further options for reading one camera."""
    group = parser.add_argument_group("one camera")
    group.add_argument("--topic", help="the bag's images (default: its only camera's, or ours)")
    group.add_argument(
        "--fps",
        type=number_between(0.1, MAX_FPS),
        metavar="N",
        help="frame i is at i/N seconds, unless a folder has a times.csv (default: by a video's "
        "timestamps, or by names that are stamps)",
    )


def add_odometry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--odom-topic",
        metavar="TOPIC",
        help="the bag's nav_msgs/Odometry, for the scale, or none (default: the one called odom)",
    )


def open_camera(args: argparse.Namespace, path: Path) -> camera.CameraRecording:
    """Open one camera's images as the command line says."""
    names = "topic", "fps", "camera_info", "bits", "imu_topic"
    return camera.open_camera(path, **{name: getattr(args, name) for name in names})


def add_recordings(parser: argparse.ArgumentParser, *, truth: bool = False) -> None:
    """Add RECORDING, and the options for reading it."""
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
        "--stamp",
        choices=STAMP_SHARE,
        help="without --rig: the instant of an exposure that a stamp marks (default: start)",
    )
    add_reading(group)
    parser.set_defaults(with_truth=truth, truth_topic=None, truth=[])
    parser.set_defaults(gs_exposure=0.0, rs_exposure=0.0, truth_fps=None, truth_in_exposure=False)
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


def open_recordings(args: argparse.Namespace, rig: Rig | None) -> list[Recording]:
    """Open every recording on the command line. Without a rig, each bag gives a first one."""
    names = "gs_topic", "rs_topic", "imu_topic", "bits", "camera_info", "stamp"
    given = {name: getattr(args, name) for name in names}
    read: Callable[..., Recording] = partial(opening.open_recording, rig=rig, **given)
    for path in args.paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    paths, truths, recordings = deque(args.paths), deque(args.truth), list[Recording]()
    while paths:
        path = paths.popleft()
        if is_bag(path):
            recordings.append(read(path, truth=args.with_truth, truth_topic=args.truth_topic))
        elif scenes := find_scenes(path):
            recordings += map(read, scenes)
        elif not paths or is_bag(paths[0]):
            hint = "; give true frames with --truth" if args.with_truth and recordings else ""
            raise InputError(f"{path} is not a bag or a data set, and no RS path follows it{hint}")
        elif args.truth and not truths:
            raise InputError(f"{path} has no --truth: give one for each GS and RS path, or none")
        else:
            truth = truths.popleft() if truths else None
            timing = {"truth_fps": args.truth_fps, "truth_in_exposure": args.truth_in_exposure}
            recordings.append(read(path, paths.popleft(), truth=truth, **timing))
    if truths:
        raise InputError(f"--truth {truths[0]} has no GS and RS path to go with")
    for recording in recordings:
        recording.assumed_exposures = args.gs_exposure, args.rs_exposure
    return recordings


def open_recording(args: argparse.Namespace, rig: Rig | None) -> Recording:
    """Open the recording of a command that takes only one."""
    recordings = open_recordings(args, rig)
    if len(recordings) > 1:
        names = ", ".join(recording.name for recording in recordings[:3])
        raise InputError(f"give one recording, not {len(recordings)} (starting with {names})")
    return recordings[0]


def add_rig(
    parser: argparse.ArgumentParser, meaning: str = "the rig file", *, required: bool = True
) -> None:
    meaning += ", or a shipped one's name (realbr)"
    parser.add_argument("--rig", required=required, metavar="FILE", help=meaning)


def given_rig(args: argparse.Namespace) -> Rig | None:
    """Load the rig of an optional --rig."""
    return Rig.load(args.rig) if args.rig else None


def add_reconstructor(
    parser: argparse.ArgumentParser, *, several: bool = False, without: Collection[str] = ()
) -> None:
    """Add an option for each of `ReconstructSettings`. With `several`, --method repeats."""
    group = parser.add_argument_group("reconstruction")
    for setting in fields(ReconstructSettings):
        flag, kind = "--" + setting.name.replace("_", "-"), type(setting.default)
        meaning = setting.metadata["description"].replace("`", "").replace("%", "%%")
        if setting.name in without:
            parser.set_defaults(**{setting.name: setting.default})
        elif several and setting.name == "method":
            meaning = "physics, network, physics:PRESET or network:WEIGHTS. Repeat it to compare."
            group.add_argument(flag, action="append", help=f"{meaning} Default: physics.")
        elif kind is bool:
            action: Any = argparse.BooleanOptionalAction if setting.default else "store_true"
            group.add_argument(flag, action=action, default=setting.default, help=meaning)
        else:
            meaning += f" Default: {setting.default}." if setting.default else ""
            metavar = "N" if kind in (int, float) else None
            group.add_argument(
                flag, type=kind, default=setting.default, metavar=metavar, help=meaning
            )


def reconstruct_settings(args: argparse.Namespace, **changes: Any) -> ReconstructSettings:
    """Return the settings on the command line, but for `changes`."""
    given = {setting.name: getattr(args, setting.name) for setting in fields(ReconstructSettings)}
    return ReconstructSettings(**given | changes)


def add_output(parser: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    """Add --out and --overwrite, for `output_file` or `output_folder`."""
    parser.add_argument("--out", required=True, type=Path, metavar=metavar, help=meaning)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def inputs(args: argparse.Namespace, *sources: Source) -> list[Path]:
    """Every file and folder that a command reads."""
    given = vars(args)
    named = [given.get(name) for name in ("camera_info", "camchain", "map", "weights")]
    named += [re.sub(":cam[0-9]+$", "", str(given.get("camera_info") or ""))]  # one of a chain
    named += [named_file("rig", args.rig)] if given.get("rig") else []
    return [*map(Path, filter(None, named)), *(path for each in sources for path in each.inputs)]


def output_file(args: argparse.Namespace, *sources: Source) -> AbstractContextManager[Path]:
    """The draft of the file that --out names."""
    folders = (path.resolve() for each in sources for path in each.inputs if path.is_dir())
    if args.out.suffix.lower() == ".mcap" and args.out.resolve().parent in folders:
        raise InputError(f"{args.out} would be part of the recording: choose another name")
    return written_whole(args.out, overwrite=args.overwrite, inputs=inputs(args, *sources))


def output_folder(args: argparse.Namespace, *sources: Source) -> AbstractContextManager[Path]:
    """The draft of the folder that --out names."""
    read = inputs(args, *sources)
    return written_folder(args.out, args.command, overwrite=args.overwrite, inputs=read)
