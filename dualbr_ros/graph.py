"""Which nodes run, with which parameters: one description for `ros2 launch` and `dualbr run`.

`ros2 launch` imports this under the system's Python, so it uses the standard library alone.
"""

import difflib
import math
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dualbr_ros.config import config_path
from dualbr_ros.errors import BAD_INPUT, InputError

PACKAGE = "dualbr_ros"
RESPAWN_DELAY_S = 2.0  # long enough that a node which cannot start does not flood the log
PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
FLIR_PACKAGE, FLIR_NODE = "spinnaker_synchronized_camera_driver", "cam_sync"
FLIR_MODELS = {"gs": "grasshopper", "rs": "blackfly_s"}  # as that driver names their definitions


@dataclass(frozen=True)
class Argument:
    """A launch argument. With no default, it leaves the choice to `params_file` or the node."""

    description: str
    parse: Callable[[str], Any] = str  # raises `ValueError` with what the text should have been
    default: str = ""


@dataclass(frozen=True)
class Process:
    """One node's process."""

    package: str
    executable: str
    name: str
    namespace: str
    params_files: list[str]  # a later one wins
    parameters: dict[str, Any]  # these win over the files
    remappings: list[tuple[str, str]]
    log_level: str
    environment: dict[str, str]
    respawn: bool
    essential: bool = True  # whether the graph ends with it
    arguments: tuple[str, ...] = ()

    def restarts_after(self, status: int) -> bool:
        """Whether to start again after this exit status. That cures a crash, but not bad input."""
        return self.respawn and status not in (0, BAD_INPUT)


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

# Each companion's back ends, the default first, and the arguments that it takes.
COMPANIONS = {
    "depth": (("geometric", "depth_anything"), ("rig", "device")),
    "segmentation": (("motion", "sam"), ("device",)),
    "slam": (("orb",), ("rig",)),
}

_DEVICE = "a V4L2 device, a GStreamer pipeline or flir:SERIAL"
ARGUMENTS = {
    "source": Argument(f"Where images come from: {', '.join(SOURCES)}.", _one_of(*SOURCES), "sim"),
    "rig": Argument("The rig file. Only sim has a default.", _path),
    "gs_path": Argument("For files: the GS video, image folder or image.", _path),
    "rs_path": Argument("For files: the RS video, image folder or image.", _path),
    "bag": Argument("For replay: the bag.", _path),
    "gs_device": Argument(f"For cameras: the GS camera, as {_DEVICE}."),
    "rs_device": Argument(f"For cameras: the RS camera, as {_DEVICE}."),
    "gs_calibration": Argument("For cameras: the GS camera's calibration YAML.", _path),
    "rs_calibration": Argument("For cameras: the RS camera's calibration YAML.", _path),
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
    **{
        name: Argument(f"{', '.join(backends)} or off.", _one_of(*backends, "off"), backends[0])
        for name, (backends, _) in COMPANIONS.items()
    },
    "odom_topic": Argument("The robot's odometry, which gives SLAM its scale.", _ros_name),
    "rviz": Argument("Open RViz with the shipped layout.", _flag, "false"),
    "namespace": Argument("The namespace of all nodes and topics.", _ros_name, "dualbr"),
    "params_file": Argument("Node parameters, in place of config/pipeline.yaml.", _path),
    "use_sim_time": Argument("Use /clock. The default is true for replay.", _flag),
    "log_level": Argument(
        "debug, info, warn, error or fatal.",
        _one_of("debug", "info", "warn", "error", "fatal"),
        "info",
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


def describe(given: Mapping[str, str]) -> list[Process]:
    """The processes that these launch arguments ask for. The first one reconstructs."""
    values = _parse(given)
    source = values["source"]
    values.setdefault("use_sim_time", source == "replay")
    values.setdefault("params_file", str(config_path("pipeline.yaml")))
    if source == "sim":
        values.setdefault("rig", str(config_path("rigs/sim.yaml")))
        values.setdefault("loop", True)
    if flir := _flir_serials(values):
        for view in flir:
            values.setdefault(f"{view}_topic", f"{FLIR_NODE}/{view}/image_raw")

    solver = ("method", "preset", "weights", "device", "frames", "threads")
    processes = [_node(values, "reconstruct", "rig", "lockstep", *solver)]
    companions = [name for name in COMPANIONS if values[name] != "off"]
    if source in PLAYED:
        inputs = ("bag", "gs_topic", "rs_topic") if source == "replay" else ("gs_path", "rs_path")
        passed_on = ("source", "rig", *inputs, "rate", "loop", "lockstep")
        player = _node(values, "player", *passed_on, companions=" ".join(companions))
        processes.append(replace(player, respawn=False))
    elif flir:
        processes.append(_flir_driver(values, flir))
    elif source == "cameras":
        processes += [_camera(values, view) for view in ("gs", "rs")]
    for name in companions:
        backends, passed_on = COMPANIONS[name]
        choice = {"backend": values[name]} if backends[1:] else {}
        companion = _node(values, name, "lockstep", *passed_on, **choice)
        if name == "slam" and values["segmentation"] == "motion":
            companion.remappings.append(("moving", "segmentation/labels"))
        processes.append(replace(companion, essential=False))
    if values["rviz"]:
        processes.append(_rviz(values))
    return processes


def package_prefix(package: str) -> Path:
    """Where another ROS package is installed, by the ament index."""
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if Path(prefix, "share/ament_index/resource_index/packages", package).exists():
            return Path(prefix)
    name = f"ros-{os.environ.get('ROS_DISTRO', 'DISTRO')}-{package.replace('_', '-')}"
    raise InputError(f"no sourced ROS has the package {package}: install {name}")


def dds_environment() -> dict[str, str]:
    """The variables that name our settings for large images, unless the user has named theirs."""
    if any(os.environ.get(name) for name in PROFILE_VARIABLES):
        return {}
    return dict.fromkeys(PROFILE_VARIABLES, str(config_path("fastdds.xml")))


def loopback_environment() -> dict[str, str]:
    """The variables that keep a ROS process's traffic on this machine."""
    if os.environ.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}


def _node(values: Mapping[str, Any], kind: str, *passed_on: str, **parameters: Any) -> Process:
    """One of our nodes. The launch arguments in `passed_on` become its parameters."""
    given = {name: values[name] for name in (*passed_on, "use_sim_time") if name in values}
    return Process(
        PACKAGE,
        f"{kind}_node",
        kind,
        namespace=posixpath.join("/", values["namespace"]),
        params_files=[values["params_file"]],
        parameters=given | parameters,
        remappings=_remappings(values),
        log_level=values["log_level"],
        environment=dds_environment()
        | (loopback_environment() if values["source"] == "sim" else {}),
        respawn=values["use_respawn"],
    )


def _camera(values: Mapping[str, Any], view: str) -> Process:
    own = {
        key: values[name]
        for key in ("device", "calibration")
        if (name := f"{view}_{key}") in values
    }
    return replace(_node(values, "camera", "rig", view=view, **own), name=f"{view}_camera")


def _flir_serials(values: Mapping[str, Any]) -> dict[str, str]:
    """By view, the serial numbers of FLIR cameras. Their driver takes both views or neither."""
    devices = {view: values.get(f"{view}_device", "") for view in FLIR_MODELS}
    if not any(device.lower().startswith("flir") for device in devices.values()):
        return {}
    for view, device in devices.items():
        if not re.fullmatch(r"flir:[0-9]+", device.lower()):
            raise InputError(f"{view}_device should be flir:SERIAL: that driver takes both cameras")
    return {view: device.partition(":")[2] for view, device in devices.items()}


def _flir_driver(values: Mapping[str, Any], serials: Mapping[str, str]) -> Process:
    package_prefix(FLIR_PACKAGE)
    definitions = package_prefix("spinnaker_camera_driver") / "share/spinnaker_camera_driver/config"
    parameters = {}
    for view, serial in serials.items():
        parameters[f"{view}.serial_number"] = serial
        parameters[f"{view}.parameter_file"] = str(definitions / f"{FLIR_MODELS[view]}.yaml")
        if calibration := values.get(f"{view}_calibration"):
            parameters[f"{view}.camerainfo_url"] = f"file://{calibration}"
    return replace(
        _node(values, FLIR_NODE, **parameters),
        package=FLIR_PACKAGE,
        executable="synchronized_camera_driver_node",
        params_files=[str(config_path("flir.yaml")), values["params_file"]],
        remappings=[
            (f"~/{old}", new) for old, new in _remappings(values) if old.split("/")[0] in serials
        ],
    )


def _rviz(values: Mapping[str, Any]) -> Process:
    package_prefix("rviz2")
    return replace(
        _node(values, "rviz"),
        package="rviz2",
        executable="rviz2",
        arguments=("-d", str(config_path("pipeline.rviz"))),
        respawn=False,
        essential=False,
    )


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
    """Move each input to where the user has it. An image's sibling `camera_info` goes along."""
    remappings = [("odom", values["odom_topic"])] if "odom_topic" in values else []
    for view in ("gs", "rs"):
        if (topic := values.get(f"{view}_topic")) and values["source"] != "replay":
            sibling = posixpath.join(posixpath.dirname(topic), "camera_info")
            remappings += [(f"{view}/image_raw", topic), (f"{view}/camera_info", sibling)]
    return remappings
