"""`dualbr reconstruct`: a recording in, sharp frames out."""

import argparse
from collections.abc import Iterator

from dualbr_ros.cli import options
from dualbr_ros.errors import InputError
from dualbr_ros.files import written_whole
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.recordings import outputs
from dualbr_ros.recordings.bags import BagRecording
from dualbr_ros.recordings.image_files import IMAGE_SUFFIXES
from dualbr_ros.recordings.recording import Recording

# Someone who types one of these wants a file, and would be surprised by a folder of that name.
OTHER_FORMATS = {".avi", ".mkv", ".mov", ".webm", ".gif", ".bag", ".db3", *IMAGE_SUFFIXES}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser, camera_info=True)
    options.add_rig(parser)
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


def run(args: argparse.Namespace) -> None:
    rig = options.load_rig(args.rig)
    recording = options.open_recording(args, rig)
    kind = _kind_of_output(args, recording)
    frames = _sharp_frames(recording, options.make_reconstructor(args, rig))
    if kind == ".mp4":
        with written_whole(args.out, overwrite=args.overwrite) as draft:
            outputs.write_video(draft, frames, args.fps)
    elif kind == ".mcap":
        carried = recording.other_messages() if isinstance(recording, BagRecording) else ()
        with written_whole(args.out, overwrite=args.overwrite) as draft:
            outputs.write_bag(draft, frames, carried if args.carry else ())
    else:
        with outputs.written_folder(args.out, args.overwrite, outputs.is_frame_folder) as draft:
            outputs.write_folder(draft, frames)
    pairs = recording.health.pairs
    print(f"{args.out}: {pairs * args.frames} frames from {pairs} pair{'s' * (pairs != 1)}")


def _kind_of_output(args: argparse.Namespace, recording: Recording) -> str:
    """The suffix of --out, once it is clear that it can be written."""
    out, kind = args.out.resolve(), args.out.suffix.lower()
    if kind in OTHER_FORMATS:
        raise InputError(f"cannot write {kind}: --out should be an .mp4, an .mcap or a folder")
    if kind in (".mp4", ".mcap") and out.is_dir():
        raise InputError(f"{args.out} is a folder: choose another name")
    for path in (path.resolve() for path in args.paths):
        if path == out or (path == out.parent and kind == ".mcap"):
            raise InputError(f"{args.out} would be part of the recording: choose another name")
    if args.carry and not (kind == ".mcap" and isinstance(recording, BagRecording)):
        raise InputError("--carry copies topics from a bag to a bag: it needs one, and OUT.mcap")
    return str(kind)


def _sharp_frames(recording: Recording, reconstruct: Reconstructor) -> Iterator[outputs.SharpFrame]:
    unexplained = 0
    for pair in recording.with_progress():
        moment = reconstruct(pair.gs, pair.rs, pair.stamp_ns)
        unexplained += not moment.explained
        for image, stamp_ns in zip(moment.frames, moment.times, strict=True):
            yield outputs.SharpFrame(image, stamp_ns, pair)
    if unexplained:
        recording.warn(f"the views disagree in {unexplained} of the pairs, which stay blurred")
