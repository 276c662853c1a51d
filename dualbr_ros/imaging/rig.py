"""The rig file: when each camera exposes, and how the RS view relates to the GS view."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator
from ruamel.yaml import YAML

from dualbr_ros.config import named_file
from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings, load_settings, validated
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.shutter import Shutter
from dualbr_ros.output import written_whole

MIN_SIDE = 32
MAX_SIDE = 8192
MAX_FRAMES = 64
MIN_EXPOSURE = 1e-6  # seconds; no camera's is shorter, and every other time is divided by it
MAX_CLOCK_OFFSET = 4e9  # seconds; a stamp plus this still fits 64 bits of nanoseconds
SAME_PLACE_M = 0.005  # cameras this close look through a beam splitter
MAX_OFF_AXIS = 0.1  # of the baseline; the solver looks for parallax along the rows only

Row = tuple[float, float, float]
Level = Annotated[float, Field(ge=0, le=255)]
Curve = Annotated[tuple[Level, ...], Field(min_length=2, max_length=256)]
Side = Annotated[int, Field(ge=MIN_SIDE, le=MAX_SIDE)]
ClockOffset = Annotated[float, Field(ge=-MAX_CLOCK_OFFSET, le=MAX_CLOCK_OFFSET)]
Gamma = Annotated[float, Field(ge=0.5, le=4)]
Metres = Annotated[float, Field(ge=-10, le=10)]
Stamp = Literal["start", "middle", "end"]

STAMP_SHARE: dict[str, float] = {"start": 0.0, "middle": 0.5, "end": 1.0}
"""For each `Stamp`, the share of the exposure that has passed at the stamped instant."""


class LensModel(Settings):
    """A pinhole camera with distortion, under the keys that Kalibr uses."""

    resolution: tuple[Side, Side] = Field(description="width and height in pixels")
    intrinsics: tuple[float, float, float, float] = Field(description="fx, fy, cx, cy in pixels")
    distortion_model: Literal["radtan", "equidistant"] = "radtan"
    distortion_coeffs: tuple[float, ...] = Field(
        default=(0.0, 0.0, 0.0, 0.0), description="k1, k2, p1, p2 and optionally k3; or k1 to k4"
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> LensModel:
        if min(self.intrinsics[:2]) < 1:
            raise InputError("lens.intrinsics should start with two focal lengths, in pixels")
        counts = (4, 5, 8) if self.distortion_model == "radtan" else (4,)
        if len(self.distortion_coeffs) not in counts:
            raise InputError(
                f"lens.distortion_coeffs should hold {' or '.join(map(str, counts))} numbers "
                f"for {self.distortion_model}, not {len(self.distortion_coeffs)}"
            )
        return self

    @classmethod
    def of(cls, lens: Lens) -> LensModel:
        """The same camera, in Kalibr's terms."""
        fx, _, cx, _, fy, cy, *_ = lens.k
        keys = {"resolution": lens.size, "intrinsics": (fx, fy, cx, cy)}
        model = "equidistant" if lens.model == "equidistant" else "radtan"
        distortion = {"distortion_model": model, "distortion_coeffs": lens.d or (0.0,) * 4}
        return validated(keys | distortion, cls)

    def as_lens(self) -> Lens:
        """The same camera, in ROS's terms."""
        fx, fy, cx, cy = self.intrinsics
        model, d = str(self.distortion_model), self.distortion_coeffs
        if model == "radtan":
            model = "rational_polynomial" if len(d) > 5 else "plumb_bob"
            d += (0.0,) * (5 - len(d))
        return Lens((fx, 0, cx, 0, fy, cy, 0, 0, 1), self.resolution, model, d)


class _RigCamera(Settings):
    exposure: float
    stamp_offset: ClockOffset = Field(0.0, description="seconds to add to the header stamps")
    stamp: Stamp = Field("start", description="the instant of the exposure that a stamp marks")
    gamma: Gamma = Field(2.0, description="levels are light to the power of 1/gamma")
    lens: LensModel | None = None


class GlobalShutter(_RigCamera):
    """The camera that exposes all rows at once."""

    exposure: float = Field(ge=MIN_EXPOSURE, le=1, description="seconds")


class RollingShutter(_RigCamera):
    """The camera that exposes one row after another."""

    exposure: float = Field(ge=0, le=1, description="seconds for one row")
    line_delay: float = Field(gt=0, le=0.01, description="seconds from one row to the next")
    rows: int | None = Field(
        None, ge=MIN_SIDE, le=MAX_SIDE, description="the height that line_delay refers to"
    )
    start_delay: float = Field(
        0.0, ge=-1, le=1, description="seconds from the start of the GS exposure to the first row"
    )
    scan: Literal["top_down", "bottom_up"] = "top_down"
    mirrored: bool = Field(False, description="true if this view is flipped left to right")
    rotation: tuple[Row, Row, Row] | None = Field(
        None, description="three rows of three numbers that turn GS rays into RS rays"
    )
    alignment: tuple[Row, Row] | None = Field(
        None, description="two rows of three numbers that map GS positions to RS positions"
    )
    tone: tuple[Curve, ...] | None = Field(
        None, description="for each channel, the GS levels at evenly spaced RS levels"
    )


class Stereo(Settings):
    """Two cameras side by side, in place of a beam splitter."""

    baseline: float = Field(
        ge=-1, le=1, description="metres that the RS camera sits to the right of the GS camera"
    )

    @classmethod
    def of(cls, position_m: np.ndarray) -> Stereo | None:
        """Describe an RS camera at this place in the GS optical frame. None for a beam splitter."""
        x, y, z = position_m
        if np.linalg.norm(position_m) < SAME_PLACE_M:
            return None
        if np.hypot(y, z) > max(MAX_OFF_AXIS * abs(x), SAME_PLACE_M):
            raise InputError(
                f"the RS camera sits {x:.3f} m right of, {y:.3f} m below and {z:.3f} m ahead of "
                "the GS camera: mount the two side by side, or behind a beam splitter"
            )
        return validated({"baseline": round(float(x), 6)}, cls)


class Imu(Settings):
    """An IMU that is fixed to the cameras."""

    rotation: tuple[Row, Row, Row] | None = Field(
        default=None,
        description="three rows of three numbers, from the IMU's axes to the GS optical frame",
    )
    translation: tuple[Metres, Metres, Metres] = Field(
        default=(0.0, 0.0, 0.0), description="x, y and z of the IMU in the GS optical frame, metres"
    )
    time_offset: ClockOffset = Field(default=0.0, description="seconds to add to the IMU's stamps")

    @property
    def camera_from_imu(self) -> np.ndarray:
        """The 3×3 rotation. Without one, the IMU's axes are taken for the optical frame's."""
        return np.array(self.rotation or np.eye(3), float)

    @property
    def time_offset_ns(self) -> int:
        return round(self.time_offset * 1e9)


def mounted(imu: Imu | None, camera_from_imu: np.ndarray | None) -> Imu | None:
    """A rig file's IMU, with the keys that it leaves out taken from TF's 4×4 pose."""
    if camera_from_imu is None:
        return imu
    rows, shift = camera_from_imu[:3, :3].tolist(), camera_from_imu[:3, 3].tolist()
    told = imu.model_dump(exclude_unset=True, exclude_none=True) if imu else {}
    return Imu.model_construct(**{"rotation": rows, "translation": shift} | told)


class Rig(Settings):
    """A GS camera and an RS camera that watch the same moment. All times are in seconds."""

    version: Literal[1] = Field(description="the version of the rig format")
    frame_period: float = Field(gt=0, le=10, description="seconds from one pair to the next")
    triggered: bool = Field(
        True, description="true if the scan starts a fixed time after the GS exposure does"
    )
    gs: GlobalShutter
    rs: RollingShutter
    stereo: Stereo | None = None
    imu: Imu | None = None

    @classmethod
    def load(cls, path: str | Path) -> Rig:
        """Read a rig file, or the shipped rig of this name, such as "realbr"."""
        rig = load_settings(named_file("rig", path), cls)
        if "stereo" in rig.model_fields_set and not rig.stereo:
            raise InputError(f"{path}: stereo.baseline is missing: give it, or remove stereo")
        return rig

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a rig file, with the keys that were given."""
        yaml = YAML(typ="safe", pure=True)
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.default_flow_style = None  # a row of numbers on one line
        with written_whole(path, overwrite=overwrite) as draft:
            yaml.dump(self.model_dump(mode="json", exclude_none=True, exclude_unset=True), draft)

    def changed(self, **sections: dict[str, Any] | None) -> Rig:
        """A checked copy with other values for some keys of these sections. None removes one."""
        content = self.model_dump(exclude_unset=True)
        for name, keys in sections.items():
            content[name] = None if keys is None else (content.get(name) or {}) | keys
        return validated(content, Rig)

    @property
    def period_ns(self) -> int:
        """The time from one pair to the next."""
        return round(self.frame_period * 1e9)

    def shutters(self, height: int) -> tuple[Shutter, Shutter]:
        """The GS shutter, and that of an RS image of this height, since the former opened."""
        readout = self.rs.line_delay * (self.rs.rows or height)
        if readout > self.frame_period * 1.05:
            raise InputError(
                f"rs.line_delay of {self.rs.line_delay:g} s makes {self.rs.rows or height} rows "
                f"take {readout:g} s, longer than frame_period ({self.frame_period:g} s): "
                "all times are in seconds"
            )
        gs = Shutter(self.gs.exposure / 2, 0.0, self.gs.exposure)
        first = self.rs.start_delay + self.rs.exposure / 2
        if self.rs.scan == "bottom_up":
            return gs, Shutter(first + readout, -readout, self.rs.exposure)
        return gs, Shutter(first, readout, self.rs.exposure)

    def frame_times_ns(self, stamp_ns: int, frames: int) -> list[int]:
        """The stamps at (k + ½)/N of the exposure that starts at `stamp_ns`."""
        exposure_ns = self.gs.exposure * 1e9
        return [stamp_ns + round((k + 0.5) / frames * exposure_ns) for k in range(frames)]

    @model_validator(mode="after")
    def _check_timing(self) -> Rig:
        for name, seconds in (
            ("gs.exposure", self.gs.exposure),
            ("rs.exposure", self.rs.exposure),
            ("rs.start_delay", self.rs.start_delay),
        ):
            if abs(seconds) > self.frame_period:
                raise InputError(
                    f"{name} ({seconds:g} s) should be no longer than frame_period "
                    f"({self.frame_period:g} s): all times are in seconds"
                )
        if self.rs.rows:
            self.shutters(self.rs.rows)
        return self

    @model_validator(mode="after")
    def _check_views(self) -> Rig:
        rs = self.rs
        if self.stereo and self.stereo.baseline == 0:
            raise InputError("stereo.baseline should not be 0: a beam splitter needs no stereo key")
        if (rs.lens and not self.gs.lens) or (rs.rotation and not rs.lens):
            raise InputError("rs.lens needs gs.lens, and rs.rotation needs both")
        for name, rows in (("rs", rs.rotation), ("imu", self.imu and self.imu.rotation)):
            turn = np.array(rows or np.eye(3)).clip(-2, 2)
            if not np.allclose(turn @ turn.T, np.eye(3), atol=0.01) or np.linalg.det(turn) < 0:
                raise InputError(f"{name}.rotation should be a rotation matrix")
        if rs.alignment and np.abs(np.array(rs.alignment) - np.eye(2, 3)).max() > 0.5:
            raise InputError(
                "rs.alignment should be close to [[1, 0, 0], [0, 1, 0]]: it is in image sizes, "
                "not pixels"
            )
        if rs.tone is not None and len(rs.tone) not in (1, 3):
            raise InputError("rs.tone should hold one curve, or one each for blue, green and red")
        return self
