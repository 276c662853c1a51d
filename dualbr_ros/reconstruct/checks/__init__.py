"""Checking the rig file against the images, from pair to pair and against the gyro."""

from dualbr_ros.reconstruct.checks.monitor import Monitor

__all__ = ["Monitor"]
