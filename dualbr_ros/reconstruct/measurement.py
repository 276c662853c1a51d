"""What the sensors gave for one trigger."""

from dataclasses import dataclass

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE, Rig
from dualbr_ros.reconstruct.gyro.turn import Turn

MAX_GAP_PERIODS = 1.5  # beyond this, a pair is missing between two stamps
STEADY_S = 0.5  # for this long a rig keeps its alignment, so dropped pairs need not cost it


@dataclass(frozen=True)
class GyroPrior:
    """How the camera's turn moves the GS image. Lengths are in image sizes, x then y."""

    velocity: np.ndarray  # 2×h×w float32, per exposure
    shake: np.ndarray  # 2×S: the displacement besides, evenly from end to end of `Scan.span`


@dataclass(frozen=True)
class Measurement:
    """Images are uint8, H×W×3 BGR or H×W, and the RS one is not mirrored. Either may be None."""

    gs: np.ndarray | None
    rs: np.ndarray | None
    stamp_ns: int  # the start of the GS exposure
    rig: Rig  # with the exposures and the timing that hold for this trigger
    gyro: GyroPrior | None = None
    shape: tuple[int, ...] = ()  # of a frame, which matters most without a GS image
    turn: Turn | None = None  # what `gyro` was made from, back to the trigger before

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last instant that either image shows, in GS exposures."""
        return (0.0, 1.0) if self.rs is None else self.rig.scan(len(self.rs)).span

    @property
    def span_ns(self) -> tuple[int, int]:
        """The same instants as stamps."""
        first, last = (round(phase * self.rig.gs.exposure * 1e9) for phase in self.span)
        return self.stamp_ns + first, self.stamp_ns + last

    @property
    def readout(self) -> float:
        """Seconds from the RS image's first row to its last."""
        return self.rig.rs.line_delay * (self.rig.rs.rows or len(np.asarray(self.rs)))


def follows(rig: Rig, last_ns: int | None, stamp_ns: int, or_within_s: float = 0) -> bool:
    """Whether a pair is the very next after the last one, or else comes this soon after it."""
    limit_s = max(MAX_GAP_PERIODS * rig.frame_period, or_within_s)
    return last_ns is not None and 0 < stamp_ns - last_ns <= limit_s * 1e9


def check_pair(gs: np.ndarray, rs: np.ndarray, rig: Rig) -> None:
    """Refuse images that cannot be this rig's two views."""
    check_image("GS", gs)
    check_image("RS", rs)
    if gs.shape[:2] != rs.shape[:2] and not rig.rs.lens:
        raise InputError(
            f"the GS image is {describe(gs)} and the RS image {describe(rs)}: their sizes must "
            "match, unless the rig file gives gs.lens and rs.lens"
        )


def check_image(view: str, image: np.ndarray) -> None:
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        kind = getattr(image, "dtype", type(image).__name__)
        raise InputError(f"the {view} image should be a uint8 array, not {kind}")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"the {view} image should be H×W×3 or H×W, not {image.shape}")
    if not all(MIN_SIDE <= side <= MAX_SIDE for side in image.shape[:2]):
        raise InputError(
            f"the {view} image is {describe(image)}: each side should be "
            f"{MIN_SIDE} to {MAX_SIDE} pixels"
        )


def describe(image: np.ndarray) -> str:
    colour = "colour" if image.shape[2:] == (3,) else "mono"
    return f"{image.shape[1]}×{image.shape[0]} {colour}"
