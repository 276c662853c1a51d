"""Live images from a V4L2 device or a GStreamer pipeline."""

import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from dualbr_ros.errors import InputError


class Device(Protocol):
    """A source of images that comes at its own pace."""

    def read(self) -> np.ndarray:
        """Wait for the next BGR image. Raise `InputError` if there will be none."""

    def close(self) -> None:
        """Let go of what would outlive this process."""


def open_device(device: str, width: int, height: int) -> Device:
    """Open a path, or the number N of /dev/videoN, with V4L2, and anything else with GStreamer."""
    if device.isdecimal():
        device = f"/dev/video{device}"
    kind = V4l2Device if device.startswith("/") else GStreamerDevice
    return kind(device, width, height)


class V4l2Device:
    """A camera that the kernel drives. It takes its nearest size to the one asked for."""

    def __init__(self, path: str, width: int, height: int) -> None:
        if not Path(path).exists():
            raise InputError(f"{path}: no such device")
        self._path = path
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._capture = cv2.VideoCapture(path, cv2.CAP_V4L2)
        if not self._capture.isOpened():
            raise InputError(f"{path}: not a V4L2 camera, or in use, or not yours to open")
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)

    def read(self) -> np.ndarray:
        delivered, image = self._capture.read()
        if not delivered:
            raise InputError(f"{self._path} gives no images: is it unplugged, or in use?")
        return image

    def close(self) -> None:
        """The kernel closes the device with the process."""


class GStreamerDevice:
    """A pipeline without its sink, run by `gst-launch-1.0`, as OpenCV's wheels lack GStreamer."""

    def __init__(self, pipeline: str, width: int, height: int) -> None:
        if not (launcher := shutil.which("gst-launch-1.0")):
            raise InputError(f"{pipeline!r} needs GStreamer: install gstreamer1.0-tools")
        try:
            source = shlex.split(pipeline)
        except ValueError as error:
            raise InputError(f"the pipeline {pipeline!r} cannot be read: {error}") from None
        caps = f"video/x-raw,format=BGR,width={width},height={height}"
        self._name = f"the pipeline {pipeline!r}, asked for {width}×{height},"
        self._shape = (height, width, 3)
        self._step = -(-width * 3 // 4) * 4  # GStreamer pads each row to four bytes
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [launcher, "--quiet", *source, "!", "videoconvert", "!", caps, "!", "fdsink"],
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )

    def read(self) -> np.ndarray:
        assert self._process.stdout
        size = self._shape[0] * self._step
        data = self._process.stdout.read(size)
        if len(data) < size:
            self._process.wait()
            self._errors.seek(0)
            cause = re.search(r"(?:ERROR|WARNING): (.*)", self._errors.read())
            raise InputError(f"{self._name} has ended" + (f": {cause[1]}" if cause else ""))
        return np.ndarray(self._shape, np.uint8, data, strides=(self._step, 3, 1))

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
