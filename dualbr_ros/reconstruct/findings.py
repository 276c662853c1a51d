"""What reconstruction finds wrong with a rig or its images."""

from dataclasses import dataclass
from enum import Enum


class Cause(Enum):
    """For programs, which never read a finding's text."""

    FROZEN = "frozen"
    DEFOCUS = "defocus"
    SHADING = "shading"
    SCAN = "scan"
    LINE_DELAY = "line delay"
    START_DELAY = "start delay"
    LAYOUT = "layout"
    STAMP_OFFSET = "stamp offset"
    EXPOSURE = "exposure"
    IMU_MISSING = "IMU missing"
    IMU_LATE = "IMU late"
    IMU_CALIBRATION = "IMU calibration"
    GPU = "GPU"


@dataclass(frozen=True)
class Finding:
    cause: Cause
    text: str  # one line that names the cause and its remedy
