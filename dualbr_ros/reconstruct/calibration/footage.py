"""Choosing the pairs that say most about a rig: those with texture and much blur."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.devices import as_tensor
from dualbr_ros.reconstruct.measurement import Measurement, follows
from dualbr_ros.reconstruct.physics.kernels.plain import brightness, detail
from dualbr_ros.reconstruct.physics.level import Views

MAX_READ, MAX_KEPT, CHOSEN, LEAST = 12_000, 200, 16, 4  # pairs
FLOW_SIZE = (128, 128)
LEAST_BLUR = 0.01  # image sizes; a shorter streak cannot be told from a soft lens
MOVING_SHARE = 0.1  # of the image has to be that blurred, so a passer-by will do
LEAST_DETAIL = 0.006  # root mean square, where 1 is white; noise alone leaves less at this size


@dataclass(frozen=True)
class Sample:
    """One pair at the solver's size, with the RS view as its camera gave it."""

    gs: Tensor
    rs: Tensor
    stamp_ns: int
    travel: Tensor  # 2×h×w image sizes an exposure, by optical flow from the GS image before

    @property
    def blur(self) -> float:
        return float(self.travel.norm(dim=0).quantile(1 - MOVING_SHARE))

    @property
    def textured(self) -> bool:
        views = (brightness(view.mean(dim=0)) for view in (self.gs, self.rs))
        return all(detail(view).square().mean().sqrt() > LEAST_DETAIL for view in views)

    def measurement(self, rig: Rig) -> Measurement:
        return Measurement(_levels(self.gs), _levels(self.rs), self.stamp_ns, rig)


def choose(
    pairs: Iterable[tuple[np.ndarray, np.ndarray, int]], rig: Rig, side: int
) -> list[Sample]:
    """Pairs from all through the faster half of the footage, given GS, RS and stamp for each."""
    kept: list[Sample] = []
    seen = textured = 0
    before, before_ns = None, None
    for gs, rs, stamp_ns in islice(pairs, MAX_READ):
        views = Views.of(as_tensor(gs), as_tensor(rs), Mounting.of(rig), side, highlights=True)
        views = views if len(views.gs) == len(views.rs) else views.grey()
        small_gs, small_rs = views.gs, views.rs
        now = cv2.resize(_levels(small_gs), FLOW_SIZE)
        if before is not None and follows(rig, before_ns, stamp_ns):
            sample = Sample(small_gs, small_rs, stamp_ns, _travel(before, now, rig))
            seen, textured = seen + 1, textured + sample.textured
            if sample.textured and sample.blur >= LEAST_BLUR:
                kept.append(sample)
        before, before_ns = now, stamp_ns
        if len(kept) == MAX_KEPT:
            break
    if len(kept) < LEAST:
        raise InputError(_why_too_few(seen, textured, len(kept)))
    least_blur = sorted(sample.blur for sample in kept)[
        -max(len(kept) // 2, min(CHOSEN, len(kept)))
    ]
    fast = [sample for sample in kept if sample.blur >= least_blur]
    return [fast[i] for i in np.unique(np.linspace(0, len(fast) - 1, CHOSEN).round().astype(int))]


def _levels(view: Tensor) -> np.ndarray:
    """C×h×w linear light as a grey uint8 image."""
    return (255 * brightness(view.mean(dim=0))).clamp(0, 255).byte().numpy()


def _travel(before: np.ndarray, now: np.ndarray, rig: Rig) -> Tensor:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    back_px = torch.from_numpy(flow.calc(now, before, None))  # type: ignore[call-overload]
    return back_px.permute(2, 0, 1) * (-rig.gs.exposure / rig.frame_period / FLOW_SIZE[0])


def _why_too_few(seen: int, textured: int, moving: int) -> str:
    if seen < LEAST:
        return f"the footage is too short: {seen} pairs follow on from another, and {LEAST} have to"
    if textured < LEAST:
        return (
            f"the footage is featureless: both views have texture in {textured} of {seen} pairs: "
            "uncover and focus the lenses, and aim at a lit scene with detail"
        )
    return (
        f"the footage is too still: {moving} of {seen} pairs have blur of {LEAST_BLUR:.0%} of the "
        "image or more: swing the rig to and fro, briskly"
    )
