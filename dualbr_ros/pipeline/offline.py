"""A recording's pairs through the reconstruction, for the commands."""

import math
from collections.abc import Iterator

from scipy.spatial.transform import Rotation

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline.reconstruction import Reconstruction, Result
from dualbr_ros.reconstruct.calibration import Calibration, calibrate
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.recordings.recording import Pair, Recording

MAX_TF_ERROR = math.radians(10)  # more than a mounting's tolerance: its axes are mixed up


def calibrated(recording: Recording) -> Calibration:
    """Fit the recording's rig to its footage. The recording warns of what is in doubt."""
    fit, stated = calibrate(recording.with_progress(), recording.rig), recording.camera_from_imu
    for warning in fit.warnings:
        recording.warn(warning)
    if stated is not None and "imu.rotation" in fit.errors and fit.rig.imu:
        turn = Rotation.from_matrix(fit.rig.imu.camera_from_imu @ stated[:3, :3].T).magnitude()
        if turn > MAX_TF_ERROR + 3 * fit.errors["imu.rotation"]:
            recording.warn(
                f"the IMU's axes are {math.degrees(turn):.0f}° from its frame in /tf_static, so "
                "the footage's are taken: correct that frame for other nodes"
            )
    return fit


def fit_rig(recording: Recording) -> Rig:
    """The recording's rig. A first one from a bag is fitted to the footage, where that moves."""
    if recording.origins:
        try:
            recording.rig = calibrated(recording).rig
        except InputError as error:
            recording.warn(f"the timing of the scan starts from a guess, as {error}")
            recording.scan_is_guessed = True
        recording.origins = {}
    return recording.rig


def reconstructed(
    recording: Recording, settings: ReconstructSettings
) -> Iterator[tuple[Pair, Result]]:
    """Each pair with its result. The recording warns of each cause of a finding once."""
    reconstruction, said = Reconstruction(fit_rig(recording), settings), set()
    if recording.scan_is_guessed:
        reconstruction.reconstructor.doubt_rig()
    for pair in recording.with_progress():
        for sample in pair.gyro:
            reconstruction.reconstructor.add_gyro(*sample)
        result = reconstruction.step(pair.gs, pair.rs, pair.stamp_ns, **pair.timing)
        for finding in result.solution.findings:
            if finding.cause not in said:  # its figures change from pair to pair
                said.add(finding.cause)
                recording.warn(finding.text)
        yield pair, result
    if restarts := reconstruction.restarts:
        recording.warn(
            f"the stamps step back or leave a long gap at {restarts} of the pairs, so the even "
            "clock starts again there"
        )
