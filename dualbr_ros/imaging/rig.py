"""The rig file: when each camera exposes, and how the RS view relates to the GS view."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator
from ruamel.yaml import YAML

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings, load_settings, written_whole

MIN_SIDE = 32
MAX_SIDE = 8192
MAX_FRAMES = 64

Affine = tuple[tuple[float, float, float], tuple[float, float, float]]


class GlobalShutter(Settings):
    """The camera that exposes all rows at once."""

    exposure: float = Field(gt=0, le=1, description="seconds")
    stamp_offset: float = Field(
        0.0, description="seconds from the header stamp to the start of the GS exposure"
    )


class RollingShutter(Settings):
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
    stamp_offset: float = Field(
        0.0, description="seconds from the header stamp to the start of the GS exposure"
    )
    alignment: Affine | None = Field(
        None, description="two rows of three numbers that map GS positions to RS positions"
    )
    tone: tuple[tuple[float, ...], ...] | None = Field(
        None, description="for each channel, the GS levels at evenly spaced RS levels"
    )


class Stereo(Settings):
    """Two cameras side by side, with rectified images, in place of a beam splitter."""

    baseline: float = Field(
        ge=-1, le=1, description="metres that the RS camera sits to the right of the GS camera"
    )


@dataclass(frozen=True)
class Scan:
    """When each RS row is exposed: τ(y) = top + sweep·y.

    τ is the middle of the row's exposure, in GS exposures since the GS shutter opened.
    y runs from 0 at the image's top edge to 1 at its bottom edge.
    """

    top: float
    sweep: float  # negative for a bottom-up scan
    row_exposure: float

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last instant that either view shows."""
        bottom = self.top + self.sweep
        return min(0.0, self.top, bottom), max(1.0, self.top, bottom)


class Rig(Settings):
    """A GS camera and an RS camera that watch the same moment. All times are in seconds."""

    version: Literal[1] = Field(description="the version of the rig format")
    frame_period: float = Field(gt=0, le=10, description="seconds from one pair to the next")
    gs: GlobalShutter
    rs: RollingShutter
    stereo: Stereo | None = None

    @classmethod
    def load(cls, path: str | Path) -> Rig:
        """Read a rig file."""
        return load_settings(path, cls)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a rig file."""
        yaml = YAML(typ="safe", pure=True)
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.default_flow_style = False
        with written_whole(path, overwrite=overwrite) as draft:
            yaml.dump(self.model_dump(mode="json", exclude_none=True), draft)

    def scan(self, height: int) -> Scan:
        """The timing of the rows in an RS image of this height."""
        readout = self.rs.line_delay * (self.rs.rows or height)
        if readout > self.frame_period * 1.05:
            raise InputError(
                f"rs.line_delay of {self.rs.line_delay:g} s makes {self.rs.rows or height} rows "
                f"take {readout:g} s, longer than frame_period ({self.frame_period:g} s)"
            )
        first = (self.rs.start_delay + self.rs.exposure / 2) / self.gs.exposure
        sweep = readout / self.gs.exposure
        row_exposure = self.rs.exposure / self.gs.exposure
        if self.rs.scan == "bottom_up":
            return Scan(first + sweep, -sweep, row_exposure)
        return Scan(first, sweep, row_exposure)

    def frame_times_ns(self, stamp_ns: int, frames: int) -> list[int]:
        """The stamps of `frames` instants, at (k + ½)/N of the exposure that starts at `stamp_ns`."""
        exposure_ns = self.gs.exposure * 1e9
        return [stamp_ns + round((k + 0.5) / frames * exposure_ns) for k in range(frames)]

    @model_validator(mode="after")
    def _check_consistency(self) -> Rig:
        for name, exposure in (("gs", self.gs.exposure), ("rs", self.rs.exposure)):
            if exposure > self.frame_period:
                raise InputError(
                    f"{name}.exposure ({exposure:g} s) should be no longer than "
                    f"frame_period ({self.frame_period:g} s)"
                )
        if self.rs.rows:
            self.scan(self.rs.rows)
        if self.stereo and self.stereo.baseline == 0:
            raise InputError("stereo.baseline should not be 0: leave stereo out for a beam splitter")
        return self
