"""`dualbr reconstruct`: a recording in, sharp frames out."""

import argparse
from collections import Counter
from collections.abc import Iterator

import cv2
import numpy as np

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.pipeline.offline import reconstructed
from dualbr_ros.pipeline.reconstruction import Result
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.recordings import outputs
from dualbr_ros.recordings.bags import BagRecording
from dualbr_ros.recordings.image_files import IMAGE_SUFFIXES
from dualbr_ros.recordings.outputs import OutputFrame, PairOutput
from dualbr_ros.recordings.recording import Recording

# Someone who types one of these wants a file, and would be surprised by a folder of that name.
OTHER_FORMATS = {".avi", ".mkv", ".mov", ".webm", ".gif", ".bag", ".db3", *IMAGE_SUFFIXES}
ORIGINS = {"exposure": "measured", "between": "interpolated", "fallback": "fallback"}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser, camera_info=True)
    options.add_rig(parser, options.OPTIONAL_RIG, required=False)
    options.add_output(parser, "OUT", "OUT.mp4, OUT.mcap, or a folder for PNG files and times.csv")
    options.add_reconstructor(parser)
    parser.add_argument(
        "--fps",
        type=options.number_between(1, 1000),
        default=30,
        help="the rate at which a video plays (default: 30)",
    )
    parser.add_argument(
        "--carry", action="store_true", help="copy the bag's other topics into OUT.mcap"
    )
    parser.add_argument(
        "--velocity", action="store_true", help="also write each pair's velocity into OUT.mcap"
    )


def run(args: argparse.Namespace) -> None:
    rig, settings = options.given_rig(args), options.reconstruct_settings(args)
    recording = options.open_recording(args, rig)
    kind = _kind_of_output(args, recording)
    maps = ["confidence"] * (kind == ".mcap") + ["velocity"] * args.velocity
    origins: Counter[str] = Counter()
    made = _outputs(recording, settings, maps, origins)
    output = options.output_file if kind in (".mp4", ".mcap") else options.output_folder
    with output(args, recording) as draft:
        if kind == ".mp4":
            outputs.write_video(draft, made, args.fps)
        elif kind == ".mcap":
            carried = recording.other_messages() if isinstance(recording, BagRecording) else ()
            camera = "uniform" if settings.output_rate else "sharp"
            outputs.write_bag(draft, made, camera, carried if args.carry else ())
        else:
            outputs.write_folder(draft, made)
    pairs = recording.health.pairs
    summary = f"{args.out}: {origins.total()} frames from {pairs} pair{'s' * (pairs != 1)}"
    kinds = [f"{origins[origin]} {word}" for origin, word in ORIGINS.items() if origins[origin]]
    print(f"{summary}: {', '.join(kinds)}" if kinds else summary)


def _kind_of_output(args: argparse.Namespace, recording: Recording) -> str:
    """The suffix of --out, once it is clear that it can be written."""
    kind = args.out.suffix.lower()
    if kind in OTHER_FORMATS:
        raise InputError(f"cannot write {kind}: --out should be an .mp4, an .mcap or a folder")
    if args.carry and not (kind == ".mcap" and isinstance(recording, BagRecording)):
        raise InputError("--carry copies topics from a bag to a bag: it needs one, and OUT.mcap")
    if args.velocity and kind != ".mcap":
        raise InputError("--velocity is a topic of a bag: it needs OUT.mcap")
    return str(kind)


def _outputs(
    recording: Recording, settings: ReconstructSettings, maps: list[str], origins: Counter[str]
) -> Iterator[PairOutput]:
    """Each pair's output. Counts the frames by origin."""
    unexplained = 0
    for pair, result in reconstructed(recording, settings):
        unexplained += not result.solution.explained
        frames = _frames(result, bool(settings.output_rate), origins)
        images = {name: _map(result, name) for name in maps}
        status = result.status
        about = ord(status.level), status.message, status.values
        yield PairOutput(pair, frames, result.mid_ns, about, images)
    if unexplained:
        fate = "are left out" if settings.skip_unexplained else "stay blurred"
        recording.warn(f"the views disagree in {unexplained} of the pairs, which {fate}")
    if not origins:
        raise InputError("there is no frame to write: --skip-unexplained has left none")


def _frames(result: Result, uniform: bool, origins: Counter[str]) -> Iterator[OutputFrame]:
    sharp = (OutputFrame(image, stamp_ns) for stamp_ns, image in result.sharp())
    even = (OutputFrame(each.image, each.stamp_ns, each.origin) for each in result.uniform)
    for frame in even if uniform else sharp:
        origins[frame.origin] += 1
        yield frame


def _map(result: Result, name: str) -> np.ndarray:
    values = getattr(result.solution, name)
    return cv2.convertScaleAbs(values, alpha=255) if name == "confidence" else values
