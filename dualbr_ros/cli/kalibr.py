"""`dualbr kalibr`: a camchain and a rig in, the rig with Kalibr's geometry, timing and IMU out."""

import argparse
from pathlib import Path

from dualbr_ros.cli import options
from dualbr_ros.errors import warn
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.kalibr import with_camchain


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("camchain", type=Path, metavar="CAMCHAIN", help="Kalibr's result")
    options.add_rig(parser, "the rig, for all that Kalibr does not know")
    options.add_output(parser, "FILE", "the new rig file")
    parser.add_argument("--gs-camera", metavar="camN", help="default: the other one of two")
    parser.add_argument("--rs-camera", metavar="camN", help="default: the one with a line_delay")


def run(args: argparse.Namespace) -> None:
    rig = with_camchain(Rig.load(args.rig), args.camchain, args.gs_camera, args.rs_camera, warn)
    with options.output_file(args) as draft:
        rig.save(draft)
    baseline = f"a baseline of {rig.stereo.baseline:g} m" if rig.stereo else "no baseline"
    lenses = "both lenses" if rig.rs.lens else "the GS lens" if rig.gs.lens else "no lenses"
    imu = f"an IMU with a time offset of {rig.imu.time_offset:g} s" if rig.imu else "no IMU"
    print(f"{args.out}: a line delay of {rig.rs.line_delay:g} s, {lenses}, {baseline}, {imu}")
