"""Kalibr's camchain files, as a source of a rig's lenses, mounting and line delay."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, create_model

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings, load_settings
from dualbr_ros.imaging.rig import Rig

CAMERAS = tuple(f"cam{number}" for number in range(8))
SAME_PLACE_M = 0.005  # cameras this close look through a beam splitter
MAX_OFF_AXIS = 0.1  # of the baseline; the solver looks for parallax along the rows only

_Row = tuple[float, float, float, float]
_Pose = tuple[_Row, _Row, _Row, _Row]


class _Camera(Settings):
    camera_model: Literal["pinhole"]
    intrinsics: tuple[float, ...] = Field(description="fu, fv, pu, pv in pixels")
    distortion_model: Literal["radtan", "equidistant", "none"]
    distortion_coeffs: tuple[float, ...] = ()
    resolution: tuple[int, int] = Field(description="width and height in pixels")
    line_delay: float = Field(0.0, description="seconds from one row to the next")
    T_cn_cnm1: _Pose | None = Field(None, description="4×4, from the camera before to this one")
    T_cam_imu: _Pose | None = None
    timeshift_cam_imu: float = 0.0
    cam_overlaps: tuple[int, ...] = ()
    rostopic: str = ""


_FIELDS: dict[str, Any] = dict.fromkeys(CAMERAS, (_Camera | None, None))
_Chain = create_model("_Chain", __base__=Settings, **_FIELDS)


def with_camchain(rig: Rig, path: str | Path, gs: str | None = None, rs: str | None = None) -> Rig:
    """The rig with what a camchain knows. One of a single camera gives only its line delay."""
    cameras: dict[str, _Camera] = {name: it for name, it in load_settings(path, _Chain) if it}
    try:
        timed = [name for name, camera in cameras.items() if camera.line_delay]
        rs = _choose(cameras, rs, timed, "RS")
        rolling = cameras[rs]
        if rolling.line_delay:  # Kalibr's sign is that of its own row numbers, not of our scan
            timing = {"line_delay": abs(rolling.line_delay), "rows": rolling.resolution[1]}
            rig = rig.changed(rs=timing)
        if len(cameras) == 1 and rolling.line_delay and not gs:
            return rig
        gs = _choose(cameras, gs, [name for name in cameras if name != rs], "GS")
        if gs == rs:
            raise InputError(f"{gs} cannot be both cameras")
        rs_from_gs = _from_first(cameras, rs) @ np.linalg.inv(_from_first(cameras, gs))
        mounting = {"rotation": rs_from_gs[:3, :3].round(8).tolist(), "alignment": None}
        return rig.changed(
            gs={"lens": _lens(cameras[gs])},
            rs={"lens": _lens(rolling), **mounting},
            stereo=_stereo(np.linalg.inv(rs_from_gs)[:3, 3]),
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _choose(cameras: dict[str, _Camera], named: str | None, likely: list[str], view: str) -> str:
    if named in cameras or (not named and len(likely) == 1):
        return named or likely[0]
    known = ", ".join(f"{name} {camera.rostopic}".strip() for name, camera in cameras.items())
    raise InputError(f"name the {view} camera with --{view.lower()}-camera, from: {known}")


def _from_first(cameras: dict[str, _Camera], name: str) -> np.ndarray:
    camera_from_first = np.eye(4)
    for link in CAMERAS[1 : CAMERAS.index(name) + 1]:
        step = cameras[link].T_cn_cnm1 if link in cameras else None
        if step is None or not np.isclose(np.linalg.det(np.clip(step, -1e3, 1e3)), 1, atol=0.01):
            raise InputError(f"{link}.T_cn_cnm1 should be a 4×4 pose")
        camera_from_first = step @ camera_from_first
    return camera_from_first


def _lens(camera: _Camera) -> dict[str, Any]:
    distorted = camera.distortion_model != "none"
    keys = {"resolution", "intrinsics", *["distortion_model", "distortion_coeffs"] * distorted}
    return camera.model_dump(include=keys)


def _stereo(position_m: np.ndarray) -> dict[str, float] | None:
    if np.linalg.norm(position_m) < SAME_PLACE_M:
        return None
    if np.linalg.norm(position_m[1:]) > max(MAX_OFF_AXIS * abs(position_m[0]), SAME_PLACE_M):
        x, y, z = position_m
        raise InputError(
            f"the RS camera sits {x:.3f} m right of, {y:.3f} m below and {z:.3f} m ahead of the "
            "GS camera: mount the two side by side, or behind a beam splitter"
        )
    return {"baseline": round(float(position_m[0]), 6)}
