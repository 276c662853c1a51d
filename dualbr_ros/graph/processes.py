"""The processes that the launch arguments ask for, and when one that has ended starts again."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dualbr_ros.config import config_path
from dualbr_ros.errors import BAD_INPUT, InputError
from dualbr_ros.graph.arguments import COMPANIONS, PLAYED, SETTINGS, parse_arguments
from dualbr_ros.graph.dds import dds_environment, loopback_environment

PACKAGE = "dualbr_ros"
FLIR_PACKAGE, FLIR_NODE = "spinnaker_synchronized_camera_driver", "cam_sync"
RESPAWN_DELAY_S = 2.0  # long enough that a node which cannot start does not flood the log
STARTING_S = 60.0  # a node that ends sooner than this has failed at its start
MAX_FAILED_STARTS = 4  # in a row


@dataclass(frozen=True)
class Process:
    """One node's process."""

    package: str
    executable: str
    name: str
    namespace: str  # if it is relative, then to a parent launch file's
    default_files: list[str]  # shipped parameters; a later file wins
    params_files: list[str]  # the user's, which win over those and over a parent launch file's
    parameters: dict[str, Any]  # these win over the files
    remappings: list[tuple[str, str]]
    log_level: str
    environment: dict[str, str]
    respawn: bool
    essential: bool = True  # whether the graph ends with it
    arguments: tuple[str, ...] = ()


def describe(given: Mapping[str, str]) -> list[Process]:
    """The processes that these launch arguments ask for. The first one reconstructs."""
    values = parse_arguments(given)
    source = values["source"]
    if source == "replay":
        values.setdefault("use_sim_time", True)
    if source == "sim":
        values.setdefault("rig", str(config_path("rigs/sim.yaml")))
        values.setdefault("loop", True)
    if flir := _flir_serials(values):
        for view in flir:
            values.setdefault(f"{view}_topic", f"{FLIR_NODE}/{view}/image_raw")

    companions = [name for name in COMPANIONS if values[name] != "off"]
    values["companions"] = " ".join(companions)
    managed = "autostart", "lockstep"
    in_bag = "bag", "gs_topic", "rs_topic", "imu_topic"
    for_rig = ("rig", "stamp", *(in_bag if source == "replay" and "rig" not in values else ()))
    own = *for_rig, "bits", "companions", *managed, *SETTINGS
    processes = [_node(values, "reconstruct", *own, played=source in PLAYED)]
    if source in PLAYED:
        inputs = in_bag if source == "replay" else ("gs_path", "rs_path")
        passed_on = ("source", "rig", "stamp", *inputs, "rate", "loop", "lockstep", "companions")
        player = _node(values, "player", *passed_on)
        processes.append(replace(player, respawn=False))
    elif flir:
        processes.append(_flir_driver(values, flir))
    elif source == "cameras":
        processes += [_camera(values, view) for view in ("gs", "rs")]
    for name in companions:
        backends, passed_on = COMPANIONS[name]
        choice = {"backend": values[name]} if backends[1:] else {}
        companion = _node(values, name, *managed, *passed_on, **choice)
        companion.remappings.append(("velocity", "velocity/coarse"))  # a sixteenth of the bytes
        if name in ("depth", "slam") and values["segmentation"] == "motion":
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


def _node(values: Mapping[str, Any], kind: str, *passed_on: str, **parameters: Any) -> Process:
    """One of our nodes. The launch arguments in `passed_on` become its parameters."""
    given = {name: values[name] for name in (*passed_on, "use_sim_time") if name in values}
    loopback = loopback_environment() if values["source"] == "sim" else {}
    own_files = [values["params_file"]] if "params_file" in values else []
    return Process(
        PACKAGE,
        f"{kind}_node",
        kind,
        namespace=values["namespace"],
        default_files=[] if own_files else [str(config_path("pipeline.yaml"))],
        params_files=own_files,
        parameters=given | parameters,
        remappings=_remappings(values),
        log_level=values["log_level"],
        environment=dds_environment(loopback) | loopback,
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
    devices = {view: values.get(f"{view}_device", "") for view in ("gs", "rs")}
    if not any(device.lower().startswith("flir") for device in devices.values()):
        return {}
    for view, device in devices.items():
        if not re.fullmatch(r"flir:[0-9]+", device.lower()):
            raise InputError(f"{view}_device should be flir:SERIAL: that driver takes both cameras")
    return {view: device.partition(":")[2] for view, device in devices.items()}


def _flir_driver(values: Mapping[str, Any], serials: Mapping[str, str]) -> Process:
    package_prefix(FLIR_PACKAGE)
    definitions = package_prefix("spinnaker_camera_driver") / "share/spinnaker_camera_driver/config"
    # The driver's own definition of the GS camera cannot crop.
    files = {"gs": config_path("flir_grasshopper.yaml"), "rs": definitions / "blackfly_s.yaml"}
    parameters = {}
    for view, serial in serials.items():
        parameters[f"{view}.serial_number"] = serial
        parameters[f"{view}.parameter_file"] = str(files[view])
        if calibration := values.get(f"{view}_calibration"):
            parameters[f"{view}.camerainfo_url"] = f"file://{calibration}"
    return replace(
        _node(values, FLIR_NODE, **parameters),
        package=FLIR_PACKAGE,
        executable="synchronized_camera_driver_node",
        default_files=[str(config_path("flir.yaml"))],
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


def _remappings(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Move each input to where the user has it. An image's sibling `camera_info` goes along."""
    remappings = [("odom", values["odom_topic"])] if "odom_topic" in values else []
    if values["source"] == "replay":  # there they name topics in the bag
        return remappings
    remappings += [
        (it, values[f"{it}_topic"]) for it in ("imu", "accel") if f"{it}_topic" in values
    ]
    for view in ("gs", "rs"):
        if topic := values.get(f"{view}_topic"):
            raw = re.sub("(?<=.)/(compressed|zstd|ffmpeg)$", "", topic)
            sibling = posixpath.join(posixpath.dirname(raw), "camera_info")
            remappings += [(f"{view}/image_raw", topic), (f"{view}/camera_info", sibling)]
    return remappings


class Restarts:
    """The policy for one process: restart it, but not after bad input or crashes at every start."""

    def __init__(self, process: Process) -> None:
        self.process, self._failed_starts = process, 0
        self.failed = False  # whether its end is the graph's end, and not as it should be

    def after(self, status: int, lived_s: float) -> tuple[bool, str]:
        """Whether to start again after an exit that was not asked for, and a line that says so."""
        process = self.process
        self._failed_starts = self._failed_starts + 1 if lived_s < STARTING_S else 0
        how = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
        # A node ends with status 0 on SIGTERM, and none that respawns ever finishes by itself.
        if process.respawn and status != BAD_INPUT:
            if self._failed_starts < MAX_FAILED_STARTS:
                return True, f"{process.name} {how}, and starts again"
            how = (
                f"{how} at {MAX_FAILED_STARTS} starts in a row, and is given up: "
                "its last words above say why"
            )
        self.failed = process.essential and (status != 0 or process.respawn)
        return False, f"{process.name} {how}" + "; the other nodes go on" * (not process.essential)
