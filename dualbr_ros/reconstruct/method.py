"""What `Reconstructor` asks of a method."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Estimate:
    """A method's answer for one pair, on the method's device."""

    frames: Tensor  # N×H×W×C uint8
    velocity: Tensor  # H×W×2 float32, in pixels per second
    confidence: Tensor  # H×W float32, 0 to 1
    disparity: Tensor | None = None  # H×W float32, in pixels
    explained: Tensor | None = None  # one bool, from a method that can fall back to the GS image


class Method(Protocol):
    """Turns pairs into frames, in the order in which they were taken."""

    description: str  # what it is, for a log

    def __call__(self, gs: Tensor, rs: Tensor, *, follows: bool) -> Estimate:
        """Reconstruct one pair of H×W×C uint8 images, with C of 1 or 3 and the RS view unmirrored.

        `follows` is true if the previous call was for a pair shortly before this one.
        """
