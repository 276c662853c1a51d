"""Kalibr's camchain files, as a source of a rig's lenses, mounting, line delay and IMU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from dualbr_ros.errors import InputError, blaming
from dualbr_ros.files import Settings, known_keys, load_yaml, validated
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.rig import Rig, Stereo
from dualbr_ros.imaging.timing import start_offset_ns
from dualbr_ros.recordings.calibration_file import Matrix

CAMERAS = tuple(f"cam{number}" for number in range(8))
ALIASES = {"distortion_coeffs": ["distortion_coefficients"]}
MIN_READOUT_S = 0.002  # the fastest stacked sensors take about twice this


class _Entry(Settings):
    camera_model: Literal["pinhole"]
    intrinsics: Matrix = Field(description="fu, fv, pu, pv in pixels")
    distortion_model: str
    distortion_coeffs: Matrix = ()
    resolution: tuple[int, int] = Field(description="width and height in pixels")
    line_delay: float = Field(0.0, description="seconds from one row to the next")
    T_cn_cnm1: Matrix = Field((), description="4×4, from the camera before to this one")
    T_cam_imu: Matrix = Field((), description="4×4, from the IMU to this camera")
    T_imu_cam: Matrix = Field((), description="its inverse, which OpenVINS keeps instead")
    timeshift_cam_imu: float = Field(0.0, description="the IMU's stamp minus the camera's")
    rostopic: str = ""


def with_camchain(
    rig: Rig, path: str | Path, gs: str | None, rs: str | None, warn: Callable[[str], None]
) -> Rig:
    """Return the rig with a camchain's lenses, mounting, line delay and IMU.

    A single RS camera gives only its line delay, and a single GS camera its lens and its IMU.
    """
    content, cameras = load_yaml(path), dict[str, _Entry]()
    with blaming(path):
        for name, keys in content.items() if isinstance(content, dict) else ():
            if (name := str(name).lower()) in CAMERAS and keys:
                with blaming(name):  # VIO packages add keys to their copies
                    cameras[name] = validated(known_keys(keys, _Entry, ALIASES), _Entry)
        if not cameras:
            raise InputError("it should hold cam0, cam1 and so on, as Kalibr's camchain does")
        timed = [name for name, camera in cameras.items() if camera.line_delay]
        alone = len(cameras) == 1
        if alone and not rs and (gs or (not timed and _from_imu(cameras, *cameras) is not None)):
            gs = _choose(cameras, gs, list(cameras), "GS")
            return _with_imu(rig.changed(gs={"lens": _lens(cameras, gs)}), cameras, gs)
        rs = _choose(cameras, rs, timed, "RS")
        if cameras[rs].line_delay:
            rig = _with_line_delay(rig, cameras[rs], lambda text: warn(f"{path}: {rs}.{text}"))
            if alone and not gs:
                return rig
        gs = _choose(cameras, gs, [name for name in cameras if name != rs], "GS")
        if gs == rs:
            raise InputError(f"{gs} cannot be both cameras")
        rs_from_gs = _from_first(cameras, rs) @ np.linalg.inv(_from_first(cameras, gs))
        mounting = {"rotation": _rotation(rs_from_gs), "alignment": None}
        stereo = Stereo.of(np.linalg.inv(rs_from_gs)[:3, 3])
        rig = rig.changed(
            gs={"lens": _lens(cameras, gs)},
            rs={"lens": _lens(cameras, rs), **mounting},
            stereo=stereo.model_dump() if stereo else None,
        )
        return _with_imu(rig, cameras, gs)


def _with_line_delay(rig: Rig, camera: _Entry, warn: Callable[[str], None]) -> Rig:
    """Take the line delay, if it is plausible. Kalibr often diverges, and does not say so."""
    delay_s, rows = camera.line_delay, camera.resolution[1]
    readout_s = abs(delay_s) * rows
    found = f"line_delay of {delay_s:g} s gives a readout of {readout_s * 1e3:.3g} ms"
    if readout_s > rig.frame_period * 1.05:
        raise InputError(
            f"{found}, longer than the rig's frame_period: Kalibr has diverged, or the unit is "
            "wrong, as all times are in seconds"
        )
    if readout_s < MIN_READOUT_S:
        warn(
            f"{found}, too short for a rolling shutter{', and is negative' * (delay_s < 0)}: "
            "Kalibr has diverged, so the rig keeps its own; `dualbr calibrate` measures it"
        )
        return rig
    if delay_s < 0:
        warn(
            f"{found}, but is negative: either Kalibr has diverged, or rs.scan is bottom_up; its "
            "size is taken, so check both with `dualbr calibrate`"
        )
    return rig.changed(rs={"line_delay": abs(delay_s), "rows": rows})


def _with_imu(rig: Rig, cameras: dict[str, _Entry], gs: str) -> Rig:
    """Take the IMU's mounting, and its time offset, which Kalibr has against mid-exposure."""
    if (camera_from_imu := _from_imu(cameras, gs)) is None:
        return rig
    # By default a stamp is the start, which is near the middle for a sharp target.
    placed = rig.gs.stamp_offset or rig.gs.stamp != "start"
    middle_s = start_offset_ns(rig, "gs") / 1e9 + rig.gs.exposure / 2 if placed else 0
    time_offset = round(middle_s - cameras[gs].timeshift_cam_imu, 9)
    place = {
        "rotation": _rotation(camera_from_imu),
        "translation": camera_from_imu[:3, 3].round(6).tolist(),
    }
    return rig.changed(imu=place | {"time_offset": time_offset})


def _choose(cameras: dict[str, _Entry], named: str | None, likely: list[str], view: str) -> str:
    if named in cameras or (not named and len(likely) == 1):
        return named or likely[0]
    known = ", ".join(f"{name} {camera.rostopic}".strip() for name, camera in cameras.items())
    raise InputError(f"name the {view} camera with --{view.lower()}-camera, from: {known}")


def _from_first(cameras: dict[str, _Entry], name: str) -> np.ndarray:
    """The pose that takes points from cam0 to this camera, along the chain or through the IMU."""
    links = CAMERAS[1 : CAMERAS.index(name) + 1]
    if not all(link in cameras and cameras[link].T_cn_cnm1 for link in links):
        first, this = (_from_imu(cameras, each) for each in (CAMERAS[0], name))
        if first is not None and this is not None:
            return this @ np.linalg.inv(first)
    camera_from_first = np.eye(4)
    for link in links:
        camera_from_first = _pose(cameras, link, "T_cn_cnm1") @ camera_from_first
    return camera_from_first


def _from_imu(cameras: dict[str, _Entry], name: str) -> np.ndarray | None:
    if name in cameras and cameras[name].T_cam_imu:
        return _pose(cameras, name, "T_cam_imu")
    if name in cameras and cameras[name].T_imu_cam:
        return np.linalg.inv(_pose(cameras, name, "T_imu_cam"))
    return None


def _pose(cameras: dict[str, _Entry], name: str, key: str) -> np.ndarray:
    numbers = getattr(cameras.get(name), key, ())
    pose = np.reshape(numbers, (4, 4)) if len(numbers) == 16 else np.zeros((4, 4))
    if not np.isclose(np.linalg.det(pose.clip(-1e3, 1e3)), 1, atol=0.01) or pose[3, :3].any():
        raise InputError(f"{name}.{key} should be a 4×4 pose")
    return pose


def _rotation(pose: np.ndarray) -> list[list[float]]:
    return pose[:3, :3].round(8).tolist()


def _lens(cameras: dict[str, _Entry], name: str) -> dict[str, Any]:
    camera = cameras[name]
    lens = camera.model_dump(include={"resolution", "intrinsics"})
    if camera.distortion_model == "none":
        return lens
    given = CameraInfo(0, 0, distortion_model=camera.distortion_model, d=camera.distortion_coeffs)
    model, d = (usual := given.normalised()).distortion_model, usual.d
    if model not in ("plumb_bob", "rational_polynomial", "equidistant") or len(given.d) < 4:
        raise InputError(
            f"{name}.distortion_model should be radtan or equidistant, with four "
            f"distortion_coeffs, or none; not {model!r:.40} with {len(given.d)}"
        )
    model = "equidistant" if model == "equidistant" else "radtan"
    return lens | {"distortion_model": model, "distortion_coeffs": d if any(d[4:]) else d[:4]}
