"""`dualbr calibrate`: moving footage in, a fitted rig out."""

import argparse
import math
from typing import Any

import numpy as np

from dualbr_ros.cli import options
from dualbr_ros.pipeline.offline import calibrated


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
    guess = "a bag needs none; a guess, with the true frame period and exposures"
    options.add_rig(parser, guess, required=False)
    options.add_output(parser, "FILE", "the fitted rig file")


def run(args: argparse.Namespace) -> None:
    guess = options.given_rig(args)
    if guess and args.stamp:
        guess = guess.changed(gs={"stamp": args.stamp}, rs={"stamp": args.stamp})
        args.stamp = None
    recording = options.open_recording(args, guess)
    with options.output_file(args, recording) as draft:
        fit = calibrated(recording)
        fit.rig.save(draft)
    timing = f"timing ±{fit.timing_error:.1%} of the exposure"
    print(f"{args.out}: from {len(fit.solved)} pairs, {timing}")
    before = _by_key(recording.rig.model_dump())
    errors = {
        key: f", ±{math.degrees(error):.1f}°" if key == "imu.rotation" else f", ±{error:.1g}"
        for key, error in fit.errors.items()
    }
    for key, value in _by_key(fit.rig.model_dump(exclude_unset=True, exclude_none=True)).items():
        origin = recording.origins.get(key, "the guess" if guess else "the default")
        if value != before.get(key):
            was = f"; it was {before[key]} ({origin})" if np.isscalar(before.get(key)) else ""
            origin = f"the footage{errors.get(key, '')}{was}"
        print(f"  {key}: {_short(key, value)} ({origin})")


def _by_key(content: dict[str, Any]) -> dict[str, Any]:
    """A rig's values under their dotted keys."""
    values: dict[str, Any] = {}
    for name, section in content.items():
        if isinstance(section, dict):
            values |= {f"{name}.{key}": value for key, value in section.items()}
        elif name != "version":
            values[name] = section
    return values


def _short(key: str, value: Any) -> Any:
    if key.endswith(".lens"):
        return "{}×{}, fx {:.1f}".format(*value["resolution"], value["intrinsics"][0])
    if key == "rs.tone":
        return "a curve" if len(value) == 1 else "three curves"
    return np.round(value, 4).tolist() if isinstance(value, tuple) else value
