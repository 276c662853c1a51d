"""Fitting a rig to ordinary moving footage, with no target and no truth."""

from dualbr_ros.reconstruct.calibration.cameras import Calibration
from dualbr_ros.reconstruct.calibration.rig import calibrate
