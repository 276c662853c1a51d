"""One pass over the footage for both fits: the cameras', and then the IMU's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import LensModel, Rig
from dualbr_ros.reconstruct.calibration.cameras import fit_cameras
from dualbr_ros.reconstruct.calibration.footage import choose
from dualbr_ros.reconstruct.calibration.imu import ImuFit, ImuFootage
from dualbr_ros.reconstruct.measurement import Measurement, check_pair

DOUBTFUL_TIMING = 0.04  # of the readout; twice this starts to show in the frames
DOUBTFUL_ROTATION, DOUBTFUL_TIME = np.radians(3), 1e-3  # the latter is 45° of a shake at 120 Hz


@dataclass(frozen=True)
class Calibration:
    rig: Rig
    pairs: int  # that it rests on
    timing_error: float  # in GS exposures: the standard error of a row's time, at the worse edge
    errors: dict[str, float]  # the standard error of some keys of the rig
    imu: ImuFit | None  # None if the rig's `imu` keys are still the guess's
    warnings: tuple[str, ...]  # one line each, with a remedy


def calibrate(pairs: Iterable[Any], guess: Rig) -> Calibration:
    """Fit a rig to moving footage, given a guess with the true frame period.

    `pairs` is what `open_recording` gives, or tuples of GS image, RS image, stamp in ns and
    optionally the gyro's (stamp, rate) samples since the pair before.
    """
    stream = iter(pairs)
    if (first := next(stream, None)) is None:
        raise InputError("the footage is too short: it has no pair")
    gs, rs, *_ = _parts(first)
    check_pair(gs, rs, guess)
    lens = guess.gs.lens or _recorded_lens(first)
    seeing = guess.changed(gs={"lens": lens.model_dump()}) if lens else guess
    imu = ImuFootage(guess, lens.as_lens() if lens else None)
    cameras = fit_cameras(choose(_measurements(chain([first], stream), seeing, imu)), guess)

    rig, imu_fit, warnings = cameras.rig, None, []
    if cameras.one_way:
        warnings.append("all motion goes one way, so a delay looks like a shift: swing back too")
    if cameras.timing_error * rig.gs.exposure > DOUBTFUL_TIMING * cameras.solved[0][0].readout:
        warnings.append(
            "the footage shows the timing only roughly: record faster motion, or more of it"
        )
    if imu.has_samples or guess.imu:
        try:
            imu_fit = imu.fit(cameras.solved)
        except InputError as error:
            warnings.append(f"the IMU is not calibrated, as {error}")
    if imu_fit and lens:
        rig = rig.changed(
            gs={"lens": lens.model_dump()}, imu=imu_fit.imu.model_dump(exclude_unset=True)
        )
        if imu_fit.rotation_error > DOUBTFUL_ROTATION or imu_fit.time_error > DOUBTFUL_TIME:
            warnings.append("the IMU's fit is rough: turn about each axis in turn, for longer")
    return Calibration(
        rig, len(cameras.solved), cameras.timing_error, cameras.errors, imu_fit, tuple(warnings)
    )


def _parts(pair: Any) -> tuple[Any, ...]:
    return pair if isinstance(pair, tuple) else (pair.gs, pair.rs, pair.stamp_ns, pair.gyro)


def _measurements(pairs: Iterable[Any], guess: Rig, imu: ImuFootage) -> Iterator[Measurement]:
    """The pairs, which the IMU's fit sees on their way."""
    for pair in pairs:
        gs, rs, stamp_ns, *gyro = _parts(pair)
        check_pair(gs, rs, guess)
        measurement = Measurement.of(guess, gs, rs, stamp_ns, **getattr(pair, "timing", {}))
        imu.add(measurement, chain(*gyro))
        yield measurement


def _recorded_lens(pair: Any) -> LensModel | None:
    info = getattr(pair, "camera_info", None)
    if not (info and info.calibrated):
        return None
    return LensModel.of(Lens.from_info(info.fitted(pair.gs.shape[1::-1])))
