"""`dualbr calibrate`: moving footage and a rough rig in, a fitted rig out."""

import argparse
from itertools import chain

from dualbr_ros.cli import options
from dualbr_ros.files import written_whole
from dualbr_ros.reconstruct.calibration import calibrate

DOUBTFUL_TIMING = 0.025  # of the exposure; twice this starts to show in the frames


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
    options.add_rig(parser, "a guess, with the true frame period and exposures")
    options.add_output(parser, "FILE", "the fitted rig file")


def run(args: argparse.Namespace) -> None:
    guess = options.load_rig(args.rig)
    recording = options.open_recording(args, guess)
    with written_whole(args.out, overwrite=args.overwrite) as draft:
        first = next(pairs := iter(recording.with_progress()))
        views = ((pair.gs, pair.rs, pair.stamp_ns) for pair in chain([first], pairs))
        fit = calibrate(views, guess, rows=len(first.rs))
        fit.rig.save(draft)
    print(f"{args.out}: from {fit.pairs} pairs, timing ±{fit.timing_error:.1%} of the exposure")
    for key in ("line_delay", "start_delay", "scan", "mirrored"):
        print(f"  rs.{key}: {getattr(fit.rig.rs, key)} (guessed: {getattr(guess.rs, key)})")
    if fit.one_way:
        recording.warn("all motion goes one way, so a delay looks like a shift: swing back too")
    if fit.timing_error > DOUBTFUL_TIMING:
        recording.warn("the pairs disagree on the timing: record faster motion, or more of it")
