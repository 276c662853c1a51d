"""The launch arguments, and what a user may type for each."""

import difflib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from dualbr_ros.config import named_file
from dualbr_ros.errors import InputError
from dualbr_ros.reconstruct.settings import ReconstructSettings

NEAR_MISS = 0.85  # in likeness; a robot's `robot_namespace` or `use_rviz` stays below it


@dataclass(frozen=True)
class Argument:
    """A launch argument. With no default, it leaves the choice to `params_file` or the node."""

    description: str
    parse: Callable[[str], Any] = str  # raises `ValueError` with what the text should have been
    default: str = ""


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"should be one of {', '.join(choices)}")
        return text.lower()

    return parse


def _flag(text: str) -> bool:
    return _one_of("true", "false")(text) == "true"


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError("should be a whole number")
    return int(text)


def _number(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,20}(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,2})?", text):
        raise ValueError("should be a positive number, such as 0.5")
    return float(text)


def _path(text: str) -> str:
    path = Path(os.path.expanduser(text))  # a shell leaves the ~ in name:=~/file alone
    if not path.exists():
        raise ValueError("is not a file or folder that exists")
    return str(path.absolute())


def _rig(text: str) -> str:
    return _path(str(named_file("rig", text)))


def _ros_name(text: str) -> str:
    if not re.fullmatch(r"/|/?([A-Za-z_]\w*/)*[A-Za-z_]\w*/?", text, re.ASCII):
        raise ValueError("should be a ROS name: letters, digits and _, with / between the parts")
    return text.rstrip("/") or "/"


_PARSERS: dict[type, Callable[[str], Any]] = {str: str, bool: _flag, int: _count, float: _number}

# Each source, and the arguments that it cannot do without.
SOURCES = {
    "sim": (),
    "files": ("rig", "gs_path", "rs_path"),
    "replay": ("bag",),
    "cameras": ("rig", "gs_device", "rs_device"),
    "topics": (),
}
PLAYED = ("sim", "files", "replay")

# Each companion's back ends, the default first, and the arguments that it takes.
COMPANIONS = {
    "depth": (("geometric", "depth_anything"), ("rig", "device", "fuse")),
    "segmentation": (("motion", "sam"), ("device",)),
    "slam": (("orb",), ("rig", "base_frame")),
}

SETTINGS = {
    option.name: Argument(
        option.metadata["description"].replace("`", ""),
        _path if option.name == "weights" else _PARSERS[type(option.default)],
    )
    for option in fields(ReconstructSettings)
}

_DEVICE = "a V4L2 device, a GStreamer pipeline or flir:SERIAL"
ARGUMENTS = {
    "source": Argument(f"Where images come from: {', '.join(SOURCES)}.", _one_of(*SOURCES), "sim"),
    "rig": Argument("The rig file, or a shipped rig's name. Replay and topics need none.", _rig),
    "stamp": Argument(
        "Without a rig: the instant of an exposure that a stamp marks: start, middle or end.",
        _one_of("start", "middle", "end"),
    ),
    "gs_path": Argument("For files: the GS video, image folder or image.", _path),
    "rs_path": Argument("For files: the RS video, image folder or image.", _path),
    "bag": Argument("For replay: the bag.", _path),
    "gs_device": Argument(f"For cameras: the GS camera, as {_DEVICE}."),
    "rs_device": Argument(f"For cameras: the RS camera, as {_DEVICE}."),
    "gs_calibration": Argument("For cameras: the GS camera's calibration YAML.", _path),
    "rs_calibration": Argument("For cameras: the RS camera's calibration YAML.", _path),
    "gs_topic": Argument("The GS image topic. For replay, its name in the bag.", _ros_name),
    "rs_topic": Argument("The RS image topic. For replay, its name in the bag.", _ros_name),
    "imu_topic": Argument("The IMU's topic. For replay, its name in the bag.", _ros_name),
    "rate": Argument("The speed of playback, where 1 is as recorded.", _number),
    "loop": Argument("Play again at the end. The default is true for sim.", _flag),
    "lockstep": Argument("Play each pair only once the one before it is done.", _flag, "false"),
    **SETTINGS,
    "bits": Argument("Bits in use in a 16-bit image.", _count),
    **{
        name: Argument(f"{', '.join(backends)} or off.", _one_of(*backends, "off"), backends[0])
        for name, (backends, _) in COMPANIONS.items()
    },
    "fuse": Argument("Keep depth maps, for a dense cloud and an occupancy grid.", _flag),
    "accel_topic": Argument("The accelerometer's topic, if it is not the IMU's.", _ros_name),
    "odom_topic": Argument("The robot's odometry, which gives SLAM its scale.", _ros_name),
    "base_frame": Argument("The robot's body on TF, which SLAM then places in the map."),
    "rviz": Argument("Open RViz with the shipped layout.", _flag, "false"),
    "namespace": Argument(
        "The namespace of all nodes and topics, below a parent's.", _ros_name, "dualbr"
    ),
    "params_file": Argument("Node parameters, in place of config/pipeline.yaml.", _path),
    "use_sim_time": Argument("Use /clock. The default is true for replay.", _flag),
    "log_level": Argument(
        "debug, info, warn, error or fatal.",
        _one_of("debug", "info", "warn", "error", "fatal"),
        "info",
    ),
    "autostart": Argument(
        "Configure and activate the lifecycle nodes. The default is true.", _flag
    ),
    "use_respawn": Argument("Restart a node that crashes or is killed.", _flag, "true"),
}
# Arguments that mean something for some sources only.
ONLY_FOR = {
    **dict.fromkeys(("gs_path", "rs_path"), ("files",)),
    **dict.fromkeys(("gs_device", "rs_device", "gs_calibration", "rs_calibration"), ("cameras",)),
    **dict.fromkeys(("rate", "loop", "lockstep"), PLAYED),
    "bag": ("replay",),
}


def near_misses(given: Mapping[str, str]) -> dict[str, str]:
    """The unknown names that look like an argument that was left out, each with that argument.

    Other unknown names are no mistake, as a parent launch file's own arguments are visible too.
    """
    left_out = [name for name, it in ARGUMENTS.items() if given.get(name, "") in ("", it.default)]
    found = {}
    for name in sorted(given.keys() - ARGUMENTS.keys()):
        typed = name.lower().replace("-", "_")
        transposed = [each for each in left_out if sorted(each) == sorted(typed)]
        if meant := difflib.get_close_matches(typed, left_out, 1, NEAR_MISS) or transposed:
            found[name] = meant[0]
    return found


def parse_arguments(given: Mapping[str, str]) -> dict[str, Any]:
    """The value of each argument that has one."""
    for name in given:
        if name not in ARGUMENTS:
            similar = difflib.get_close_matches(name, ARGUMENTS, n=1) or ARGUMENTS
            raise InputError(f"{name} is not a launch argument: use {', '.join(similar)}")
    values = {}
    for name, argument in ARGUMENTS.items():
        if text := given.get(name) or argument.default:
            try:
                values[name] = argument.parse(text)
            except InputError:
                raise
            except ValueError as error:
                raise InputError(f"{name}:={text} {error}") from None
    source = values["source"]
    for name, sources in ONLY_FOR.items():
        if values.get(name) and source not in sources:
            raise InputError(f"{name} is for source:={' or '.join(sources)}, not {source}")
    if "stamp" in values and ("rig" in values or "rig" in SOURCES[source] or source == "sim"):
        raise InputError("stamp is for cameras without a rig file, which has gs.stamp and rs.stamp")
    if missing := [f"{name}:=…" for name in SOURCES[source] if name not in values]:
        raise InputError(f"source:={source} needs {' and '.join(missing)}")
    return values
