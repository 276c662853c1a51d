"""`dualbr reconstruct`: a recording in, sharp frames out."""

import argparse
from collections import Counter

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.pipeline import frame_files
from dualbr_ros.pipeline.frame_files import Made, Stamped
from dualbr_ros.pipeline.offline import reconstructed
from dualbr_ros.pipeline.reconstruction import Result
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.recordings.bags.source import BagRecording
from dualbr_ros.recordings.image_files import IMAGE_SUFFIXES
from dualbr_ros.recordings.recording import Recording

# Someone who types one of these wants a file, and would be surprised by a folder of that name.
OTHER_FORMATS = {".avi", ".mkv", ".mov", ".webm", ".gif", ".bag", ".db3", *IMAGE_SUFFIXES}
ORIGINS = {"exposure": "measured", "between": "interpolated", "fallback": "fallback"}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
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
    origins: Counter[str] = Counter()
    made = _made(recording, settings, origins)
    output = options.output_file if kind in (".mp4", ".mcap") else options.output_folder
    with output(args, recording) as draft:
        if kind == ".mp4":
            frame_files.write_video(draft, made, args.fps)
        elif kind == ".mcap":
            carried = recording.other_messages() if isinstance(recording, BagRecording) else ()
            camera = "uniform" if settings.output_rate else "sharp"
            maps = ["confidence"] + ["velocity"] * args.velocity
            frame_files.write_bag(draft, made, camera, maps, carried if args.carry else ())
        else:
            frame_files.write_folder(draft, made)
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


def _made(recording: Recording, settings: ReconstructSettings, origins: Counter[str]) -> Made:
    """Yield each pair with its frames, and count those by origin as they are written."""

    def frames(result: Result) -> Stamped:
        sharp = ((stamp_ns, image, "") for stamp_ns, image in result.sharp())
        even = ((each.stamp_ns, each.image, each.origin) for each in result.uniform)
        for frame in even if settings.output_rate else sharp:
            origins[frame[2]] += 1
            yield frame

    unexplained = 0
    for pair, result in reconstructed(recording, settings):
        unexplained += not result.solution.explained
        yield pair, result, frames(result)
    if unexplained:
        fate = "are left out" if settings.skip_unexplained else "stay blurred"
        recording.warn(f"the views disagree in {unexplained} of the pairs, which {fate}")
    if not origins:
        raise InputError("there is no frame to write: --skip-unexplained has left none")
