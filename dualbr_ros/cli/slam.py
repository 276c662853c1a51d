"""`dualbr slam`: one camera's frames in, a TUM trajectory out."""

import argparse
import itertools
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.files import written_whole
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import Clip
from dualbr_ros.recordings.frame_times import read_times
from dualbr_ros.recordings.outputs import TIMES_FILE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("frames", type=Path, metavar="FRAMES", help="a video or an image folder")
    parser.add_argument(
        "--camera-info", required=True, metavar="FILE", help="a ROS camera calibration YAML"
    )
    parser.add_argument(
        "--fps",
        type=options.number_between(0.1, options.MAX_FPS),
        metavar="N",
        help=f"frame i is at i/N seconds, unless the folder has a {TIMES_FILE}",
    )
    options.add_output(parser, "FILE", "the trajectory, in TUM format")
    parser.add_argument("--map", type=Path, metavar="FILE", help="a saved map to start from")
    parser.add_argument("--save-map", type=Path, metavar="FILE", help="where to save the map")


def run(args: argparse.Namespace) -> None:
    from dualbr_ros.perception.slam import Slam  # --help works without pycolmap

    clip = Clip(args.frames)
    stamps_ns = _stamps_ns(clip, args.fps)
    slam = Slam(_lens(args.camera_info), args.map)
    _check_outputs(args, clip)
    frames = zip(clip.decoders(), stamps_ns, strict=False)
    with ExitStack() as outputs:
        draft = outputs.enter_context(written_whole(args.out, overwrite=args.overwrite))
        count = 0
        progress = tqdm(frames, total=clip.count or None, leave=False, unit="frame", disable=None)
        for count, (decode, stamp_ns) in enumerate(progress, 1):  # noqa: B007
            try:
                image = decode()
            except InputError as error:
                _warn(f"skipped {error}")
                continue
            slam.track(image, stamp_ns)
        trajectory = slam.trajectory()
        trajectory.write_tum(draft)
        if args.save_map and slam.map.keyframes:
            slam.save_map(outputs.enter_context(written_whole(args.save_map, overwrite=True)))
    if count < clip.count:
        _warn(f"{clip.path} is cut off: {count} of its {clip.count} frames can be read")
    if not slam.map.keyframes:
        _warn("no map: the camera has to move, not only turn, in a scene with texture")
    if slam.map.full:
        _warn("the map is full, so places beyond it were not tracked")
    print(
        f"{args.out}: {len(trajectory)} of {count} frames tracked; keyframes "
        f"{len(slam.map.keyframes)}, landmarks {len(slam.points())}, loops closed "
        f"{slam.loops_closed}; the scale is {'metric' if slam.metric else 'arbitrary'}"
    )


def _lens(path: str) -> Lens:
    info = load_camera_info(path)
    try:
        return Lens.from_info(info)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _stamps_ns(clip: Clip, fps: float | None) -> Iterable[int]:
    if (times := clip.path / TIMES_FILE).is_file():
        return read_times(times, [file.name for file in clip.files])
    if fps is None:
        raise InputError(f"{clip.path} has no {TIMES_FILE}: give its frame rate with --fps")
    return (round(index / fps * 1e9) for index in itertools.count())


def _check_outputs(args: argparse.Namespace, clip: Clip) -> None:
    """Refuse before the work what would fail after it, or would replace an input."""
    inputs = (clip.path, clip.path / TIMES_FILE, *clip.files, Path(args.camera_info))
    taken = {path.resolve() for path in inputs}
    for path, also in ((args.out, [args.map, args.save_map]), (args.save_map, [])):
        if path is None:
            continue
        if path.is_dir():
            raise InputError(f"{path} is a folder: name a file")
        if path.resolve() in taken | {other.resolve() for other in also if other}:
            raise InputError(f"{path} is named twice: choose another name for the output")
        if path.exists() and not args.overwrite:
            raise InputError(f"{path} exists: choose another name, or pass --overwrite")


def _warn(message: str) -> None:
    tqdm.write(f"warning: {message}", sys.stderr)
