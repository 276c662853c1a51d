"""Every option of reconstruction, declared once.

The node's parameters, the launch arguments and the commands' options are derived from this record.
`ros2 launch` imports it under the system's Python, so it uses the standard library alone.
"""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from dualbr_ros.errors import InputError

MAX_FRAMES = 64
MAX_OUTPUT_RATE = 1000.0


def _option(
    default: Any,
    description: str,
    *,
    choices: tuple[str, ...] = (),
    limits: tuple[float, float] | None = None,
    live: bool = False,
) -> Any:
    """A setting of its default's type. A `live` one can be changed in a running node."""
    metadata = {"description": description, "choices": choices, "range": limits, "live": live}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class ReconstructSettings:
    """A checked choice of options. An empty text or a 0 leaves the choice to the program."""

    method: str = _option("physics", "`physics` or `network`.", choices=("physics", "network"))
    preset: str = _option(
        "quality", "`realtime` or `quality`.", choices=("quality", "realtime"), live=True
    )
    frames: int = _option(9, "Sharp frames for each pair.", limits=(1, MAX_FRAMES), live=True)
    device: str = _option("auto", "`auto`, `cpu`, `cuda` or `cuda:N`.")
    weights: str = _option("", "A checkpoint for `network`. Empty for the shipped one.")
    threads: int = _option(0, "CPU threads. 0 for one on each core.", limits=(0, 1024))
    deconvolve: bool = _option(False, "Also remove the blur of an RS row's exposure.", live=True)
    colour_from_rs: bool = _option(
        False, "Give a mono GS camera's frames the RS view's colour.", live=True
    )
    gs_exposure: float = _option(0.0, "Seconds. 0 to follow the images.", limits=(0, 1), live=True)
    rs_exposure: float = _option(
        0.0, "Seconds for one row. 0 for the rig's.", limits=(0, 1), live=True
    )
    output_rate: float = _option(
        0.0, "Evenly spaced frames a second. 0 for none.", limits=(0, MAX_OUTPUT_RATE), live=True
    )
    fallback: bool = _option(
        True, "Give the GS image where the views disagree, and not the method's frames.", live=True
    )
    skip_unexplained: bool = _option(
        False, "Withhold frames that only repeat the GS image.", live=True
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if demand := _unmet(value, type(option.default), **option.metadata):
                raise InputError(f"{option.name} should be {demand}, not {value!r}")
        if self.weights and self.method != "network":
            raise InputError("weights are for the network method: choose it, or leave them out")
        if self.method == "network" and (self.deconvolve or self.colour_from_rs):
            raise InputError("deconvolve and colour_from_rs are for the physics method")


def _unmet(value: Any, kind: type, choices: tuple[str, ...], range: Any, **_: Any) -> str:
    """What a value should have been, or nothing if it is fine."""
    if choices:
        return "" if value in choices else " or ".join(choices)
    if kind is bool:
        return "" if value in (True, False) else "true or false"
    if range:
        wanted, noun = (Integral, "count") if kind is int else (Real, "number")
        fits = isinstance(value, wanted) and range[0] <= value <= range[1]
        return "" if fits else f"a {noun} from {range[0]:g} to {range[1]:g}"
    return ""
