"""A recording's pairs through the reconstruction, for the commands."""

from collections.abc import Iterator

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline.reconstruction import Reconstruction, Result
from dualbr_ros.reconstruct.calibration import calibrate
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.recordings.recording import Pair, Recording


def fit_rig(recording: Recording) -> Rig:
    """The recording's rig. A first one from a bag is fitted to the footage, where that moves."""
    if recording.origins:
        try:
            recording.rig = calibrate(recording.with_progress(), recording.rig).rig
        except InputError as error:
            recording.warn(f"the timing of the scan starts from a guess, as {error}")
        recording.origins = {}
    return recording.rig


def reconstructed(
    recording: Recording, settings: ReconstructSettings
) -> Iterator[tuple[Pair, Result]]:
    """Each pair with its result. The recording warns of each cause of a finding once."""
    reconstruction, said = Reconstruction(fit_rig(recording), settings), set()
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
