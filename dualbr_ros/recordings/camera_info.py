"""The former home of `imaging.camera_info`."""

from dualbr_ros.imaging.camera_info import CameraInfo

__all__ = ["CameraInfo"]
