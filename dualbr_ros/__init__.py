"""Sharp, straight, high-rate frames from one global-shutter and one rolling-shutter image."""

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig

__all__ = ["InputError", "Rig"]
