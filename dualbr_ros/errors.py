"""The error that bad input raises, others that a user can cure, and warnings."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

BAD_INPUT = 2  # the exit status of a command or node that cannot work with what it was given


class InputError(ValueError):
    """Something the user gave us cannot be used. The message is one line that names the cause."""


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put the name of a file or a node before the message of an `InputError` in this block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


on_command_line = ContextVar("on_command_line", default=False)


def argument(keyword: str, value: object = None) -> str:
    """How the user gives an option: as a command's flag, or else as a function's keyword."""
    if not on_command_line.get():
        return f"{keyword}=" if value is None else f"{keyword}={value!r}"
    flag = "--" + keyword.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed, after which a process can go on.

    Torch on the CPU and OpenCV have no type for it. CUDA's "illegal memory access" is not one.
    """
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "OutOfMemoryError"
        or any(words in str(error) for words in ("DefaultCPUAllocator", "(-4:Insufficient memory)"))
    )


def is_middleware_error(error: BaseException) -> bool:
    """Whether a call into ROS failed, such as `publish` when DDS has no room.

    rclpy does not export that type.
    """
    return type(error).__name__ == "RCLError"


def missing_module(error: ImportError) -> str:
    """One line for a node that a Python without our packages has started."""
    remedy = "install it there, or build with the Python of dualbr_ros's environment"
    return f"{error} in {sys.executable}: {remedy}"


def warn(message: str) -> None:
    """Tell the user of something that does not stop the work."""
    logging.getLogger(__package__).warning("warning: %s", message)
