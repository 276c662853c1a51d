"""How much work the solver does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    side: int
    samples: int
    cell: int
    steps: int
    shake_terms: int | None
    reaches: tuple[float, ...] = ()
    jumps: tuple[float, ...] = ()


@dataclass(frozen=True)
class Preset:
    name: str
    stages: tuple[Stage, ...]


PRESETS = {
    "quality": Preset("quality", (Stage(48,8,2,4,1,(.08,.25)),Stage(96,10,2,4,3,(.04,.12),(.03,)),Stage(192,14,3,4,3,(.02,.06)),Stage(384,18,4,2,None))),
    "realtime": Preset("realtime", (Stage(48,6,2,3,1,(.15,)),Stage(96,8,3,3,3,(.06,)),Stage(160,10,4,2,3))),
}
