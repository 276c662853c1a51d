"""Live images from a V4L2 device or a GStreamer pipeline."""

from dualbr_ros.drivers.device import Device, Mode, exposure_start_ns
from dualbr_ros.drivers.gstreamer import GStreamerDevice
from dualbr_ros.drivers.v4l2 import V4l2Device

__all__ = ["Device", "Mode", "exposure_start_ns", "open_device"]


def open_device(device: str, mode: Mode) -> Device:
    """Open a path, or the number N of /dev/videoN, with V4L2, and anything else with GStreamer."""
    if device.isdecimal():
        device = f"/dev/video{device}"
    kind = V4l2Device if device.startswith("/") else GStreamerDevice
    return kind(device, mode)
