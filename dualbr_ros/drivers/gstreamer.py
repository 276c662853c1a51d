"""A camera behind a GStreamer pipeline."""

import io
import re
import select
import shlex
import shutil
import subprocess
import tempfile

import numpy as np

from dualbr_ros.drivers.device import Capture, Mode
from dualbr_ros.errors import InputError

EXPOSURE_UNITS_S = {"{exposure_ns}": 1e-9, "{exposure_us}": 1e-6, "{exposure_100us}": 1e-4}
STALL_S = 10.0  # as long as OpenCV waits for a V4L2 device
# What an `aravissrc` line has to hold, and what happens without it.
ARAVIS_NEEDS = {
    r"camera-name\s*=": "both views open the first camera: give camera-name",
    r"TriggerMode='?On|trigger\s*=": "it switches the trigger off: put TriggerMode=On in features",
    r"!.*\bheight\s*=": "it crops the sensor to our size: follow it with caps of the full size",
}


class GStreamerDevice:
    """A pipeline without its sink, run by `gst-launch-1.0`, as OpenCV's wheels lack GStreamer.

    Each source has its own exposure property, so the pipeline says where the value goes.
    """

    def __init__(self, pipeline: str, mode: Mode) -> None:
        self._pipeline, self.caveat = pipeline, _caveat(pipeline)
        self._start(mode)

    def change(self, mode: Mode) -> None:
        self.close()
        self._start(mode)

    def read(self) -> Capture:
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
        return Capture(np.ndarray((height, width, 3), np.uint8, data, strides=(step, 3, 1)))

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
        # The whole image is resized, so that the rig's rows and lenses still hold.
        convert = shlex.split("! videoconvert ! videoscale method=bilinear2 add-borders=false !")
        caps = f"video/x-raw,format=BGR,width={mode.width},height={mode.height}"
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [launcher, "--quiet", *source, *convert, caps, "!", "fdsink"],
            bufsize=0,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )


def _caveat(pipeline: str) -> str:
    if not any(placeholder in pipeline for placeholder in EXPOSURE_UNITS_S):
        return (
            f"the pipeline leaves the exposure as it is: put one of "
            f"{', '.join(EXPOSURE_UNITS_S)} in its source's exposure property"
        )
    faults = [fault for need, fault in ARAVIS_NEEDS.items() if not re.search(need, pipeline)]
    return f"with this aravissrc, {'; '.join(faults)}" if faults and "aravissrc" in pipeline else ""
