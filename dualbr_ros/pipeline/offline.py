"""A recording's pairs through the reconstruction, for the commands."""

from collections.abc import Iterator

from dualbr_ros.pipeline.reconstruction import Reconstruction, Result
from dualbr_ros.recordings.recording import Pair, Recording


def reconstructed(
    recording: Recording, reconstruction: Reconstruction
) -> Iterator[tuple[Pair, Result]]:
    """Each pair with its result. The recording warns of each cause of a finding once."""
    said = set()
    for pair in recording.with_progress():
        for sample in pair.gyro:
            reconstruction.reconstructor.add_gyro(*sample)
        result = reconstruction.step(pair.gs, pair.rs, pair.stamp_ns)
        for finding in result.solution.findings:
            if finding.cause not in said:  # its figures change from pair to pair
                said.add(finding.cause)
                recording.warn(finding.text)
        yield pair, result
