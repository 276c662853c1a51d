"""The one configuration behind every variant of the network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.imaging.rig import MAX_FRAMES, MAX_SIDE, MIN_SIDE

Width = Annotated[int, Field(ge=2, le=512)]
Scale = Literal[1, 2, 4, 8]

_CONFERENCE = {"teacher": False, "prompt": False}
_LITE = _CONFERENCE | {"refinement": False}

# How each named variant differs from the full model. v1 to v6 are the rows of the paper's Table X.
VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},
    "lite": _LITE | {"widths": (232, 148, 88)},
    "tiny": _LITE
    | {
        "widths": (96, 64, 32),
        "depth": 4,
        "dual_stream": False,
        "alignment": False,
        "guided": True,
        "motion_side": 160,
    },
    "v1": _CONFERENCE | {"encoding": False},
    "v2": _CONFERENCE | {"alignment": False},
    "v3": _CONFERENCE | {"dual_stream": False},
    "v4": _CONFERENCE,
    "v5": {"teacher": False},
    "v6": {"prompt": False},
}


class NetworkConfig(Settings):
    """Which parts the network has, and how large they are. The defaults are the paper's model.

    A `variant` key, or a variant's name alone, fills in the keys that are not given.
    """

    frames: int = Field(9, ge=2, le=MAX_FRAMES, description="frames for each pair")
    widths: tuple[Width, Width, Width] = Field(
        (240, 150, 90), description="the streams' channels in each of the three blocks"
    )
    scales: tuple[Scale, Scale, Scale] = Field(
        (4, 2, 1), description="how many times each of the three blocks shrinks its input"
    )
    depth: int = Field(8, ge=1, le=16, description="convolutions in the body of a stream")
    dual_stream: bool = Field(True, description="a stream for each view, or one for both")
    alignment: bool = Field(True, description="shutter alignment and aggregation")
    alignment_width: int = Field(64, ge=1, le=128, description="its first layer's channels")
    encoding: bool = Field(True, description="the temporal positional encoding")
    guided: bool = Field(False, description="blocks that use the rig's timing to find a velocity")
    motion_side: int | None = Field(
        None, ge=MIN_SIDE, le=MAX_SIDE, description="pixels on the long side where motion is found"
    )
    refinement: bool = Field(True, description="the U-Net that corrects the merged frames")
    context_width: int = Field(8, ge=1, le=16, description="its first context level's channels")
    prompt: bool = Field(True, description="the motion-residue prompt")
    teacher: bool = Field(True, description="the privileged teacher, which only training runs")

    def shrink(self, size: Sequence[int]) -> int:
        """How many times smaller than images of this size the motion is found."""
        if self.motion_side is None:
            return 1
        return max(1, min(round(max(size) / self.motion_side), min(size) // MIN_SIDE))

    @model_validator(mode="before")
    @classmethod
    def _expand_variant(cls, given: Any) -> Any:
        if not isinstance(given, str | dict):
            return given
        keys = {"variant": given} if isinstance(given, str) else dict(given)
        variant = str(keys.pop("variant", "full"))
        if variant not in VARIANTS:
            raise InputError(f"the variant should be one of {', '.join(VARIANTS)}, not {variant!r}")
        return VARIANTS[variant] | keys

    @model_validator(mode="after")
    def _check_parts(self) -> NetworkConfig:
        if self.prompt and not self.refinement:
            raise InputError("the prompt steers the refinement: set prompt to false as well")
        return self
