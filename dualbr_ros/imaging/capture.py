"""Opening a video or a camera without OpenCV's own complaints, as ours name the cause in a line."""

from typing import Any

import cv2

SILENT = 0
_logging: Any = getattr(cv2.utils, "logging", cv2)  # where OpenCV 5 and OpenCV 4 keep the level


def open_capture(name: str, backend: int) -> cv2.VideoCapture:
    """The capture, which may have failed to open."""
    level = _logging.setLogLevel(SILENT)
    capture = cv2.VideoCapture(name, backend)
    _logging.setLogLevel(level)
    return capture
