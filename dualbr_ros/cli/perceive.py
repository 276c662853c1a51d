"""`dualbr perceive`: a recording in; its trajectory, depth, masks and dense cloud out."""

import argparse
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from dualbr_ros.cli import options
from dualbr_ros.cli.reconstruct import OTHER_FORMATS
from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline import percept_files
from dualbr_ros.pipeline.offline import fit_rig, reconstructed
from dualbr_ros.pipeline.other_sensors import OtherSensors
from dualbr_ros.pipeline.perceiver import Perceiver, map_warnings
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.recordings.camera import CameraImage
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.recordings.source import Source

ImagesWithMaps = Iterable[tuple[CameraImage, Solution | None]]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
    options.add_rig(
        parser, "for two cameras, unless both topics are named: the rig file", required=False
    )
    options.add_camera_options(parser)
    options.add_odometry(parser)
    options.add_output(parser, "OUT", "a folder, or OUT.mcap for the live graph's topics")
    parser.add_argument("--map", type=Path, metavar="FILE", help="a saved SLAM map to start from")
    options.add_reconstructor(parser, without=("frames", "output_rate", "skip_unexplained"))


def run(args: argparse.Namespace) -> None:
    source, frames = _open(args, options.given_rig(args))
    if (kind := args.out.suffix.lower()) in {*OTHER_FORMATS, ".mp4", ".ply"}:
        raise InputError(f"cannot write {kind}: --out should be a folder or an .mcap")
    counts, is_bag = Counter[str](), kind == ".mcap"
    with (options.output_file if is_bag else options.output_folder)(args, source) as draft:
        rig = fit_rig(source) if isinstance(source, Recording) else None
        perceiver = Perceiver(rig, map_path=args.map)
        sensors = OtherSensors(source, rig.imu if rig else None, args.odom_topic)
        write = percept_files.write_bag if is_bag else percept_files.write_folder
        cloud = write(draft, _perceived(frames, sensors, perceiver, counts), perceiver)
    path = perceiver.trajectory()
    if not counts["calibrated"]:
        source.warn(
            "there are only masks, as poses and depth need a calibration: give --camera-info"
        )
    else:
        for warning in map_warnings(perceiver.slam):
            source.warn(warning)
    scale = f"; the scale is {'metric' if path.metric else 'arbitrary'}" * bool(len(path))
    print(
        f"{args.out}: of {counts['frames']} frames, {len(path)} have a pose, {counts['depth']} "
        f"depth and {counts['moving']} moving things; the cloud has {len(cloud)} points{scale}"
    )


def _open(args: argparse.Namespace, rig: Rig | None) -> tuple[Source, ImagesWithMaps]:
    if rig or (args.gs_topic and args.rs_topic):
        if args.topic or args.fps:
            raise InputError("--topic and --fps are for one camera: leave them out")
        recording = options.open_recording(args, rig)
        settings = options.reconstruct_settings(args, frames=1)
        return recording, _middle_frames(recording, settings)
    if len(args.paths) > 1 or args.gs_topic or args.rs_topic or args.stamp:
        raise InputError("two cameras need --rig, or a bag with both --gs-topic and --rs-topic")
    if options.reconstruct_settings(args) != ReconstructSettings():
        raise InputError("the options of reconstruction are for two cameras: leave them out")
    camera = options.open_camera(args, args.paths[0])
    return camera, ((frame, None) for frame in camera.with_progress())


def _middle_frames(recording: Recording, settings: ReconstructSettings) -> ImagesWithMaps:
    """What the live graph publishes as `mid`."""
    for pair, result in reconstructed(recording, settings):
        recorded_ns = pair.recorded_ns and pair.recorded_ns + result.mid_ns - pair.stamp_ns
        about = pair.frame_id, pair.camera_info, recorded_ns, pair.gyro, pair.accel
        yield CameraImage(result.mid, result.mid_ns, *about), result.solution


def _perceived(
    frames: ImagesWithMaps, sensors: OtherSensors, perceiver: Perceiver, counts: Counter[str]
) -> percept_files.Seen:
    for frame, maps in frames:
        odometry = sensors.feed(perceiver.slam, frame)
        percept = perceiver(frame.image, frame.stamp_ns, frame.camera_info, maps, **odometry)
        counts.update(
            frames=1,
            calibrated=percept.estimate is not None,
            depth=percept.depth is not None and bool((percept.depth > 0).any()),
            moving=percept.labels is not None and bool(percept.labels.any()),
        )
        yield frame, percept
