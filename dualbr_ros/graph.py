"""Which nodes run, with which parameters: one description for `ros2 launch` and `dualbr run`.

`ros2 launch` imports this under the system's Python, so it uses the standard library alone.
"""

import difflib
import math
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError

RESPAWN_DELAY_S = 2.0  # long enough that a node which cannot start does not flood the log


@dataclass(frozen=True)
class Argument:
    """A launch argument. With no default, it leaves the choice to `params_file` or the node."""

    description: str
    parse: Callable[[str], Any] = str  # raises `ValueError` with what the text should have been
    default: str = ""


@dataclass(frozen=True)
class Process:
    """One node's process. When one that does not respawn ends, the whole graph ends."""

    kind: str  # the module in `nodes/`; its executable is `<kind>_node`
    name: str
    namespace: str
    params_file: str
    parameters: dict[str, Any]  # these win over `params_file`
    remappings: list[tuple[str, str]]
    log_level: str
    environment: dict[str, str]
    respawn: bool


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
    if not re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", text) or math.isinf(
        float(text)
    ):
        raise ValueError("should be a positive number, such as 0.5")
    return float(text)


def _path(text: str) -> str:
    path = Path(os.path.expanduser(text))  # a shell leaves the ~ in name:=~/file alone
    if not path.exists():
        raise ValueError("is not a file or folder that exists")
    return str(path.absolute())


def _ros_name(text: str) -> str:
    if not re.fullmatch(r"/|/?([A-Za-z_]\w*/)*[A-Za-z_]\w*/?", text, re.ASCII):
        raise ValueError("should be a ROS name: letters, digits and _, with / between the parts")
    return text.rstrip("/") or "/"


# Each source, and the arguments that it cannot do without.
SOURCES = {
    "sim": (),
    "files": ("rig", "gs_path", "rs_path"),
    "replay": ("rig", "bag"),
    "cameras": ("rig", "gs_device", "rs_device"),
    "topics": ("rig",),
}
PLAYED = ("sim", "files", "replay")

ARGUMENTS = {
    "source": Argument(f"Where images come from: {', '.join(SOURCES)}.", _one_of(*SOURCES), "sim"),
    "rig": Argument("The rig file. Only sim has a default.", _path),
    "gs_path": Argument("For files: the GS video, image folder or image.", _path),
    "rs_path": Argument("For files: the RS video, image folder or image.", _path),
    "bag": Argument("For replay: the bag.", _path),
    "gs_device": Argument("For cameras: the GS camera's V4L2 device or GStreamer pipeline."),
    "rs_device": Argument("For cameras: the RS camera's V4L2 device or GStreamer pipeline."),
    "gs_topic": Argument("The GS image topic. For replay, its name in the bag.", _ros_name),
    "rs_topic": Argument("The RS image topic. For replay, its name in the bag.", _ros_name),
    "rate": Argument("The speed of playback, where 1 is as recorded.", _number),
    "loop": Argument("Play again at the end. The default is true for sim.", _flag),
    "lockstep": Argument("Play each pair only once the one before it is done.", _flag, "false"),
    "method": Argument("physics or network."),
    "preset": Argument("realtime or quality."),
    "weights": Argument("The network's checkpoint.", _path),
    "device": Argument("auto, cpu, cuda or cuda:N."),
    "frames": Argument("Sharp frames for each pair.", _count),
    "threads": Argument("CPU threads for reconstruction.", _count),
    "namespace": Argument("The namespace of all nodes and topics.", _ros_name, "dualbr"),
    "params_file": Argument("Node parameters, in place of config/pipeline.yaml.", _path),
    "use_sim_time": Argument("Use /clock. The default is true for replay.", _flag),
    "log_level": Argument(
        "debug, info, warn, error or fatal.",
        _one_of("debug", "info", "warn", "error", "fatal"),
        "info",
    ),
    "use_respawn": Argument("Restart a camera or reconstruction node that ends.", _flag, "false"),
}
# Arguments that mean something for some sources only.
ONLY_FOR = {
    **dict.fromkeys(("gs_path", "rs_path"), ("files",)),
    **dict.fromkeys(("gs_device", "rs_device"), ("cameras",)),
    **dict.fromkeys(("rate", "loop", "lockstep"), PLAYED),
    "bag": ("replay",),
}


def describe(given: Mapping[str, str]) -> list[Process]:
    """The processes that these launch arguments ask for."""
    values = _parse(given)
    source = values["source"]
    values.setdefault("use_sim_time", source == "replay")
    values.setdefault("params_file", str(config_path("pipeline.yaml")))
    if source == "sim":
        values.setdefault("rig", str(config_path("rigs/sim.yaml")))
        values.setdefault("loop", True)

    def process(kind: str, name: str, *arguments: str, **parameters: Any) -> Process:
        passed_on = {key: values[key] for key in (*arguments, "use_sim_time") if key in values}
        return Process(
            kind,
            name,
            namespace=posixpath.join("/", values["namespace"]),
            params_file=values["params_file"],
            parameters=passed_on | parameters,
            remappings=[] if source == "replay" else _remappings(values),
            log_level=values["log_level"],
            environment=loopback_environment() if source == "sim" else {},
            respawn=values["use_respawn"] and kind != "player",
        )

    solver = ("method", "preset", "weights", "device", "frames", "threads")
    processes = [process("reconstruct", "reconstruct", "rig", "lockstep", *solver)]
    if source in PLAYED:
        inputs = ("bag", "gs_topic", "rs_topic") if source == "replay" else ("gs_path", "rs_path")
        pace = ("rate", "loop", "lockstep")
        processes.append(process("player", "player", "source", "rig", *inputs, *pace))
    elif source == "cameras":
        for view in ("gs", "rs"):
            device = values[f"{view}_device"]
            processes.append(process("camera", f"{view}_camera", view=view, device=device))
    return processes


def loopback_environment() -> dict[str, str]:
    """The variables that keep a ROS process's traffic on this machine."""
    if os.environ.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}


def _parse(given: Mapping[str, str]) -> dict[str, Any]:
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
            except ValueError as error:
                raise InputError(f"{name}:={text} {error}") from None
    source = values["source"]
    for name, sources in ONLY_FOR.items():
        if values.get(name) and source not in sources:
            raise InputError(f"{name} is for source:={' or '.join(sources)}, not {source}")
    if missing := [f"{name}:=…" for name in SOURCES[source] if name not in values]:
        raise InputError(f"source:={source} needs {' and '.join(missing)}")
    return values


def _remappings(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Move each view's image topic to where the user wants it, with its sibling `camera_info`."""
    remappings = []
    for view in ("gs", "rs"):
        if topic := values.get(f"{view}_topic"):
            sibling = posixpath.join(posixpath.dirname(topic), "camera_info")
            remappings += [(f"{view}/image_raw", topic), (f"{view}/camera_info", sibling)]
    return remappings
