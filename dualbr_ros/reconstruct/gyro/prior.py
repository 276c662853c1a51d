"""The camera's turn as the solver takes it: a steady flow, and a shake of the whole image."""

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.reconstruct.gyro.optics import flow_per_radian
from dualbr_ros.reconstruct.gyro.turn import INSTANTS, Turn
from dualbr_ros.reconstruct.measurement import GyroPrior, Measurement

SHAKE_SAMPLES = 65  # eight for each cycle of 400 Hz in 20 ms
EXPOSURE_PHASES = INSTANTS - 0.5  # from the middle of the GS exposure


def prior_of(turn: Turn, lens: Lens, measurement: Measurement) -> GyroPrior:
    """Splits the turn into the straight line that fits the GS exposure best, and the rest."""
    exposure = measurement.rig.gs.exposure
    phases = np.linspace(*measurement.span, SHAKE_SAMPLES) - 0.5
    middle_ns = measurement.stamp_ns + round(exposure * 5e8)
    angles = turn.since(middle_ns, np.r_[phases, EXPOSURE_PHASES] * exposure)
    angles, exposed = angles[:SHAKE_SAMPLES], angles[SHAKE_SAMPLES:]
    steady = EXPOSURE_PHASES @ exposed / (EXPOSURE_PHASES @ EXPOSURE_PHASES)
    rest = angles - exposed.mean(axis=0) - phases[:, None] * steady
    flow = flow_per_radian(lens)
    shake = flow.mean(axis=(1, 2)) @ rest.T
    return GyroPrior((flow @ steady).astype(np.float32), shake.astype(np.float32))
