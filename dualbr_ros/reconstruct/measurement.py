"""What the sensors gave for one pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.inertial import Signal
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_EXPOSURE, MIN_SIDE, STAMP_SHARE, Rig
from dualbr_ros.imaging.shutter import Shutter, span_of

MAX_GAP_PERIODS = 1.5  # beyond this, a pair is missing between two stamps
MAX_LAG_S = 10.0  # between a pair's two stamps, which is the longest period of a rig
STEADY_S = 0.5  # for this long a rig keeps its alignment, so dropped pairs need not cost it


@dataclass(frozen=True, eq=False)
class Measurement:
    """Images are uint8, H×W×3 BGR or H×W, and the RS one is not mirrored. Either may be None."""

    gs: np.ndarray | None
    rs: np.ndarray | None
    stamp_ns: int  # the start of the GS exposure
    rig: Rig  # with the exposures and the start delay that hold for this pair
    exposure_given: bool = False  # whether the GS exposure is this pair's own, or only the usual
    rs_stamped: bool = False  # whether the RS image has a stamp of its own
    rates: Signal | None = None  # the gyro's, if it covers the pair; back to the pair before

    @classmethod
    def of(
        cls,
        rig: Rig,
        gs: np.ndarray | None,
        rs: np.ndarray | None,
        stamp_ns: int,
        gs_exposure: float | None = None,
        rs_exposure: float | None = None,
        rs_stamp_ns: int | None = None,
    ) -> Measurement:
        """A pair with its own timing, which is checked, and the rig's where it has none."""
        stamp_ns = _stamp("stamp_ns", stamp_ns)
        if gs_exposure is not None:
            own = {"exposure": _exposure("gs_exposure", gs_exposure, MIN_EXPOSURE)}
            rig = rig.model_copy(update={"gs": rig.gs.model_copy(update=own)})
        pair = cls(gs, rs, stamp_ns, rig, gs_exposure is not None, rs_stamp_ns is not None)
        if rs_exposure is not None:
            pair = pair.with_rs(exposure=_exposure("rs_exposure", rs_exposure, 0))
        if rs_stamp_ns is None:
            return pair
        if abs(lag := (_stamp("rs_stamp_ns", rs_stamp_ns) - stamp_ns) / 1e9) > MAX_LAG_S:
            raise InputError(
                f"rs_stamp_ns should be within {MAX_LAG_S:g} s of stamp_ns, not {lag:g} s from it"
            )
        return pair.with_rs(start_delay=rig.rs.start_delay + lag)

    @property
    def middle_ns(self) -> int:
        """The middle of the GS exposure, from which the estimator counts its seconds."""
        return self.stamp_ns + round(self.rig.gs.exposure * 5e8)

    @property
    def shutters(self) -> tuple[Shutter, Shutter]:
        """The GS and the RS image's, since `middle_ns`. Without the latter, the former's twice."""
        gs, rs = self.rig.shutters(MIN_SIDE if self.rs is None else len(self.rs))
        return gs.since(gs.middle), (gs if self.rs is None else rs).since(gs.middle)

    @property
    def shapes(self) -> tuple[tuple[int, ...] | None, ...]:
        return tuple(None if image is None else image.shape for image in (self.gs, self.rs))

    @property
    def readout(self) -> float:
        """Seconds from the RS image's first row to its last."""
        rows = self.rig.rs.rows or len(np.asarray(self.gs if self.rs is None else self.rs))
        return self.rig.rs.line_delay * rows

    @property
    def rs_middle_ns(self) -> int:
        """The middle of the RS image's middle row."""
        return self.middle_ns + round(self.shutters[1].middle * 1e9)

    @property
    def span_ns(self) -> tuple[int, int]:
        """The first and the last instant that either image shows."""
        first, last = span_of(*self.shutters)
        return self.middle_ns + round(first * 1e9), self.middle_ns + round(last * 1e9)

    def with_rs(self, **keys: object) -> Measurement:
        """With other values for some keys of the rig's `rs`."""
        rs = self.rig.rs.model_copy(update=keys)
        return replace(self, rig=self.rig.model_copy(update={"rs": rs}))

    def with_exposure(self, seconds: float) -> Measurement:
        """With another GS exposure. The instants that the cameras stamped stay where they are."""
        gs = self.rig.gs
        earlier = STAMP_SHARE[gs.stamp] * (seconds - gs.exposure)
        rig = self.rig.model_copy(update={"gs": gs.model_copy(update={"exposure": seconds})})
        moved = replace(self, rig=rig, stamp_ns=self.stamp_ns - round(earlier * 1e9))
        return moved.with_rs(start_delay=rig.rs.start_delay + earlier * self.rs_stamped)


def follows(rig: Rig, last_ns: int | None, stamp_ns: int, or_within_s: float = 0) -> bool:
    """Whether a pair is the very next after the last one, or else comes this soon after it."""
    limit_s = max(MAX_GAP_PERIODS * rig.frame_period, or_within_s)
    return last_ns is not None and 0 < stamp_ns - last_ns <= limit_s * 1e9


def _stamp(name: str, stamp_ns: object) -> int:
    """A stamp as an int. A float will do if it is whole, since others are most likely seconds."""
    whole = isinstance(stamp_ns, Real) and not isinstance(stamp_ns, bool) and stamp_ns % 1 == 0
    if not (whole and abs(stamp_ns) < 2**63):  # type: ignore[arg-type]
        raise InputError(f"{name} should be a whole number of nanoseconds, not {stamp_ns!r}")
    return int(stamp_ns)  # type: ignore[call-overload]


def _exposure(name: str, seconds: object, least: float) -> float:
    if not (isinstance(seconds, Real) and least <= float(seconds) <= 1):
        raise InputError(f"{name} should be from {least:g} to 1 seconds, not {seconds!r}")
    return float(seconds)


def check_pair(gs: np.ndarray, rs: np.ndarray, rig: Rig) -> None:
    """Refuse images that cannot be this rig's two views."""
    check_image("gs", gs)
    check_image("rs", rs)
    if gs.shape[:2] != rs.shape[:2] and not rig.rs.lens:
        raise InputError(
            f"the GS image is {describe(gs)} and the RS image {describe(rs)}: their sizes must "
            "match, unless the rig file gives gs.lens and rs.lens"
        )


def check_image(name: str, image: np.ndarray) -> None:
    view = name.upper()
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        kind = getattr(image, "dtype", type(image).__name__)
        raise InputError(f"{name}, the {view} image, should be a uint8 array, not {kind}")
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
