"""One exposure's frames and maps, as `Reconstructor` returns them."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, Generic, TypeVar

import numpy as np

Value = TypeVar("Value")


class _OnDemand(Generic[Value]):
    """A dataclass field that may be given as a function, which is called when it is first read."""

    def __init__(self, default: Any = MISSING) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: Value | Callable[[], Value]) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type) -> Value:
        if instance is None:
            return self._default
        if callable(value := vars(instance)[self._name]):
            vars(instance)[self._name] = value = value()
        return value


@dataclass(frozen=True)
class Moment:
    """What the scene looked like during one exposure. A map is made when it is first read."""

    frames: np.ndarray  # N images shaped like the GS image, in its geometry and tone
    times: list[int]  # N stamps, in ns
    velocity: _OnDemand[np.ndarray] = _OnDemand()  # H×W×2 float32 pixels a second, x then y
    confidence: _OnDemand[np.ndarray] = _OnDemand()  # H×W float32, 0 to 1
    disparity: _OnDemand[np.ndarray | None] = _OnDemand(None)  # H×W float32 pixels, if stereo
    explained: bool = True  # false if the views disagree, so that the frames are the GS image

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
