"""`dualbr slam`: one camera's frames in, a TUM trajectory out."""

import argparse
from pathlib import Path
from typing import Any

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError, blaming
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.output import check_writable, written_whole
from dualbr_ros.perception.slam import Slam
from dualbr_ros.pipeline.other_sensors import OtherSensors
from dualbr_ros.pipeline.perceiver import map_warnings
from dualbr_ros.recordings.camera import CameraImage


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "frames", type=Path, metavar="FRAMES", help="a bag, a video or an image folder"
    )
    options.add_camera_options(parser)
    options.add_reading(parser.add_argument_group("reading"))
    options.add_odometry(parser)
    options.add_rig(
        parser, "for the IMU's mounting, in place of /tf_static's: the rig file", required=False
    )
    options.add_output(parser, "FILE", "the trajectory, in TUM format")
    parser.add_argument("--map", type=Path, metavar="FILE", help="a saved map to start from")
    parser.add_argument("--save-map", type=Path, metavar="FILE", help="where to save the map")


def run(args: argparse.Namespace) -> None:
    camera = options.open_camera(args, args.frames)
    slam = Slam(map_path=args.map)
    sensors = OtherSensors(camera, Rig.load(args.rig).imu if args.rig else None, args.odom_topic)
    if args.save_map:
        if args.save_map.resolve() == args.out.resolve():
            raise InputError(f"{args.out} is named twice: choose another name for the map")
        check_writable(args.save_map, overwrite=args.overwrite, inputs=options.inputs(args, camera))
    with options.output_file(args, camera) as draft:
        for frame in camera.with_progress():
            slam.lens = _lens(frame, args.camera_info or camera.name)
            odometry: dict[str, Any] = sensors.feed(slam, frame)
            slam.track(frame.image, frame.stamp_ns, **odometry)
        trajectory = slam.trajectory()
        trajectory.write_tum(draft)
    for warning in map_warnings(slam):
        camera.warn(warning)
    print(
        f"{args.out}: {len(trajectory)} of {camera.images} frames tracked; keyframes "
        f"{len(slam.map.keyframes)}, landmarks {len(slam.points())}, loops closed "
        f"{slam.backend.loops_closed}; the scale is {'metric' if slam.metric else 'arbitrary'}"
    )
    if args.save_map and slam.map.keyframes:  # last, so that a failure leaves the trajectory
        with written_whole(args.save_map, overwrite=args.overwrite) as draft:
            slam.save_map(draft)


def _lens(frame: CameraImage, source: object) -> Lens:
    if frame.camera_info is None:
        raise InputError(f"{source} has no calibration: give one with --camera-info")
    with blaming(source):
        return Lens.from_info(frame.camera_info)
