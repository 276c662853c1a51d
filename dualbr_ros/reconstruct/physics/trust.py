"""Whether the RS view explains the GS view, as a whole and patch by patch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import to_display
from dualbr_ros.reconstruct.physics.level import Level, brightness, counted, detail
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import resize, scaled, size_of

MAX_UNEXPLAINED = 0.3  # the share of the GS view's detail, by energy, that a true pair leaves
FAINT = 0.004  # detail below one level is noise
MAX_CONTRAST_RATIO = 12  # beyond this, one lens is covered
PATCH = 0.06  # image sizes
PATCH_FAINT = 0.02
PATCH_UNEXPLAINED = 1.0  # a patch that leaves this share is trusted by half


@dataclass(frozen=True)
class Verdict:
    explained: Tensor  # one bool
    trust: Tensor  # h×w like the motion's field, 0 to 1; all 0 unless explained
    unexplained: Tensor


def judge(level: Level, motion: Motion, gs: Tensor, rs: Tensor) -> Verdict:
    """Judge a motion on a level. `gs` and `rs` are the views before any tone was matched."""
    residual, seen = level.mismatch(motion, motion.field[None])
    weight = counted(seen[0])
    energies = torch.stack([residual[0], detail(brightness(level.gs))]).square() * weight
    left, there = energies.mean(dim=(1, 2))
    unexplained = left / (there + FAINT**2)
    # A tone curve can flatten any RS view to fit a covered GS lens, so compare them without it.
    contrasts = torch.stack([to_display(view).std(dim=(1, 2)).mean() for view in (gs, rs)])
    both_see = contrasts.max() < MAX_CONTRAST_RATIO * contrasts.min() + 4 * FAINT
    explained = (unexplained < MAX_UNEXPLAINED) & both_see

    patches = resize(energies, scaled(level.size, 1 / (PATCH * max(level.size))))
    left, there = resize(patches, size_of(motion.field))
    share = left / (there + PATCH_FAINT**2)
    return Verdict(explained, explained / (1 + (share / PATCH_UNEXPLAINED) ** 4), unexplained)
