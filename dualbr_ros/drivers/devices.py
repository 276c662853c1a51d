"""Live images from a V4L2 device or a GStreamer pipeline."""

import io
import re
import select
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.capture import open_capture

V4L2_MANUAL_EXPOSURE = 1  # V4L2_EXPOSURE_MANUAL
V4L2_EXPOSURE_UNIT_S = 1e-4
EXPOSURE_TOLERANCE = 0.05  # sensors round to whole rows
EXPOSURE_UNITS_S = {"{exposure_ns}": 1e-9, "{exposure_us}": 1e-6, "{exposure_100us}": 1e-4}
STALL_S = 10.0  # as long as OpenCV waits for a V4L2 device


@dataclass(frozen=True)
class Mode:
    """What to ask of a camera."""

    width: int
    height: int
    period_s: float
    exposure_s: float


class Device(Protocol):
    """A source of images that comes at its own pace."""

    mode: Mode
    caveat: str  # why the exposure may not be the one asked for, with the remedy

    def change(self, mode: Mode) -> None:
        """Take another exposure."""

    def read(self) -> np.ndarray:
        """Wait for the next BGR image. Raise `InputError` if there will be none."""

    def interrupt(self) -> None:
        """From another thread, end what would outlive this process."""

    def close(self) -> None:
        """Let go of the camera."""


def open_device(device: str, mode: Mode) -> Device:
    """Open a path, or the number N of /dev/videoN, with V4L2, and anything else with GStreamer."""
    if device.isdecimal():
        device = f"/dev/video{device}"
    kind = V4l2Device if device.startswith("/") else GStreamerDevice
    return kind(device, mode)


class V4l2Device:
    """A camera that the kernel drives. It takes its nearest size and rate to those asked for."""

    def __init__(self, path: str, mode: Mode) -> None:
        if not Path(path).exists():
            raise InputError(f"{path}: no such device")
        self._path = path
        self._capture = open_capture(path, cv2.CAP_V4L2)
        if not self._capture.isOpened():
            raise InputError(f"{path}: not a V4L2 camera, or in use, or not yours to open")
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, mode.width)
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, mode.height)
        self._capture.set(cv2.CAP_PROP_FPS, round(1 / mode.period_s))
        self.change(mode)

    def change(self, mode: Mode) -> None:
        self.mode, self.caveat, capture = mode, "", self._capture
        units = max(round(mode.exposure_s / V4L2_EXPOSURE_UNIT_S), 1)
        manual = capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE)
        if not (manual and capture.set(cv2.CAP_PROP_EXPOSURE, units)):
            self.caveat = f"{self._path} has no standard exposure control: set it with v4l2-ctl"
        elif abs((taken := capture.get(cv2.CAP_PROP_EXPOSURE)) / units - 1) > EXPOSURE_TOLERANCE:
            self.caveat = (
                f"{self._path} exposes for {taken * V4L2_EXPOSURE_UNIT_S:g} s, not "
                f"{mode.exposure_s:g} s: put that in the rig file"
            )

    def read(self) -> np.ndarray:
        delivered, image = self._capture.read()
        if not delivered:
            raise InputError(f"{self._path} gives no images: is it unplugged, or in use?")
        return image

    def interrupt(self) -> None:
        """The kernel closes the device with the process."""

    def close(self) -> None:
        self._capture.release()


class GStreamerDevice:
    """A pipeline without its sink, run by `gst-launch-1.0`, as OpenCV's wheels lack GStreamer.

    Each source has its own exposure property, so the pipeline says where the value goes.
    """

    def __init__(self, pipeline: str, mode: Mode) -> None:
        self._pipeline, self.caveat = pipeline, ""
        if not any(placeholder in pipeline for placeholder in EXPOSURE_UNITS_S):
            self.caveat = (
                f"the pipeline leaves the exposure as it is: put one of "
                f"{', '.join(EXPOSURE_UNITS_S)} in its source's exposure property"
            )
        self._start(mode)

    def change(self, mode: Mode) -> None:
        self.close()
        self._start(mode)

    def read(self) -> np.ndarray:
        height, width, output = self.mode.height, self.mode.width, self._process.stdout
        assert isinstance(output, io.FileIO)
        step = -(-width * 3 // 4) * 4  # GStreamer pads each row to four bytes
        data = bytearray(height * step)
        rest = memoryview(data)
        while rest:
            if not select.select([output], [], [], STALL_S + self.mode.period_s)[0]:
                raise InputError(f"{self._name} gives no images: check the cable and the trigger")
            if not (count := output.readinto(rest)):
                self._errors.seek(0)
                cause = re.search(r"(?:ERROR|WARNING): (.*)", self._errors.read())
                raise InputError(f"{self._name} has ended" + (f": {cause[1]}" if cause else ""))
            rest = rest[count:]
        return np.ndarray((height, width, 3), np.uint8, data, strides=(step, 3, 1))

    def interrupt(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.interrupt()
        assert self._process.stdout
        self._process.stdout.close()
        self._errors.close()

    def _start(self, mode: Mode) -> None:
        self.mode, text = mode, self._pipeline
        self._name = f"the pipeline {text!r}, asked for {mode.width}×{mode.height},"
        if not (launcher := shutil.which("gst-launch-1.0")):
            raise InputError(f"{text!r} needs GStreamer: install gstreamer1.0-tools")
        for placeholder, unit_s in EXPOSURE_UNITS_S.items():
            text = text.replace(placeholder, str(round(mode.exposure_s / unit_s)))
        try:
            source = shlex.split(text)
        except ValueError as error:
            raise InputError(f"the pipeline {text!r} cannot be read: {error}") from None
        caps = f"video/x-raw,format=BGR,width={mode.width},height={mode.height}"
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [launcher, "--quiet", *source, "!", "videoconvert", "!", caps, "!", "fdsink"],
            bufsize=0,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
