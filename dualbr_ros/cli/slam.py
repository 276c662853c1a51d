"""`dualbr slam`: one camera's frames in, a TUM trajectory out."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.files import written_whole
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.perception.slam import Slam
from dualbr_ros.recordings.camera import CameraImage, CameraRecording


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "frames", type=Path, metavar="FRAMES", help="a bag, a video or an image folder"
    )
    options.add_camera_options(parser)
    options.add_reading(parser.add_argument_group("reading"))
    options.add_rig(parser, "for the IMU's mounting: the rig file", required=False)
    options.add_output(parser, "FILE", "the trajectory, in TUM format")
    parser.add_argument("--map", type=Path, metavar="FILE", help="a saved map to start from")
    parser.add_argument("--save-map", type=Path, metavar="FILE", help="where to save the map")


def run(args: argparse.Namespace) -> None:
    camera = options.open_camera(args, args.frames)
    slam = Slam(map_path=args.map, imu=Rig.load(args.rig).imu if args.rig else None)
    _check_outputs(args, camera)
    with ExitStack() as outputs:
        draft = outputs.enter_context(written_whole(args.out, overwrite=args.overwrite))
        for frame in camera.with_progress():
            for sample in frame.gyro:
                slam.add_gyro(*sample)
            slam.lens = _lens(frame, args.camera_info or camera.name)
            slam.track(frame.image, frame.stamp_ns)
        trajectory = slam.trajectory()
        trajectory.write_tum(draft)
        if args.save_map and slam.map.keyframes:
            slam.save_map(outputs.enter_context(written_whole(args.save_map, overwrite=True)))
    if not slam.map.keyframes:
        camera.warn("no map: the camera has to move, not only turn, in a scene with texture")
    if trajectory.submaps is not None and (parts := len(np.unique(trajectory.submaps))) > 1:
        camera.warn(f"the poses are in {parts} submaps that never met, and are joined by a guess")
    if slam.map.full:
        camera.warn("the map is full, so places beyond it were not tracked")
    print(
        f"{args.out}: {len(trajectory)} of {camera.images} frames tracked; keyframes "
        f"{len(slam.map.keyframes)}, landmarks {len(slam.points())}, loops closed "
        f"{slam.loops_closed}; the scale is {'metric' if slam.metric else 'arbitrary'}"
    )


def _lens(frame: CameraImage, source: object) -> Lens:
    if frame.camera_info is None:
        raise InputError(f"{source} has no calibration: give one with --camera-info")
    try:
        return Lens.from_info(frame.camera_info)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _check_outputs(args: argparse.Namespace, camera: CameraRecording) -> None:
    """Refuse before the work what would fail after it, or would replace an input."""
    taken = {Path(path).resolve() for path in (*camera.inputs, args.rig) if path}
    for path, also in ((args.out, [args.map, args.save_map]), (args.save_map, [])):
        if path is None:
            continue
        if path.is_dir():
            raise InputError(f"{path} is a folder: name a file")
        if path.resolve() in taken | {other.resolve() for other in also if other}:
            raise InputError(f"{path} is named twice: choose another name for the output")
        if path.exists() and not args.overwrite:
            raise InputError(f"{path} exists: choose another name, or pass --overwrite")
