"""`dualbr calibrate`: moving footage and a rough rig in, a fitted rig out."""

import argparse
import math

from dualbr_ros.cli import options
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.calibration import calibrate


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser, camera_info=True)
    options.add_rig(parser, "a guess, with the true frame period and exposures")
    options.add_output(parser, "FILE", "the fitted rig file")


def run(args: argparse.Namespace) -> None:
    guess = Rig.load(args.rig)
    recording = options.open_recording(args, guess)
    with options.output_file(args, recording) as draft:
        fit = calibrate(recording.with_progress(), guess)
        fit.rig.save(draft)
    print(f"{args.out}: from {fit.pairs} pairs, timing ±{fit.timing_error:.1%} of the exposure")
    for key in ("line_delay", "start_delay", "scan", "mirrored"):
        print(f"  rs.{key}: {getattr(fit.rig.rs, key)} (guessed: {getattr(guess.rs, key)})")
    if gyro := fit.imu:
        rows = gyro.imu.camera_from_imu.round(3).tolist()
        print(f"  imu.rotation: {rows} ±{math.degrees(gyro.rotation_error):.1f}°")
        print(f"  imu.time_offset: {gyro.imu.time_offset:g} ±{gyro.time_error:.1g}")
    for warning in fit.warnings:
        recording.warn(warning)
