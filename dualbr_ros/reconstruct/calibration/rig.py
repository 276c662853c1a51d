"""One pass over the footage for both fits: the cameras', and then the IMU's."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import LensModel, Rig
from dualbr_ros.reconstruct.calibration.cameras import Calibration, fit_cameras
from dualbr_ros.reconstruct.calibration.footage import choose
from dualbr_ros.reconstruct.calibration.imu import ImuFootage
from dualbr_ros.reconstruct.measurement import Measurement, check_pair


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
    imu = ImuFootage(guess, lens)
    found = fit_cameras(choose(_measurements(chain([first], stream), seeing, imu)), guess)
    if imu.has_samples or guess.imu:
        try:
            imu.fit(found)
        except InputError as error:
            found.warnings.append(f"the IMU is not calibrated, as {error}")
    return found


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
