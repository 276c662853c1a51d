"""Whether the RS view explains the GS view, as a whole and patch by patch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import to_display
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.plain import counted
from dualbr_ros.reconstruct.physics.level import Level, Views
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.stillness import Stillness
from dualbr_ros.reconstruct.resample import size_of

NOISE = 0.004  # detail below one level is noise
FAINT = 0.01  # a patch with this little detail has half a say, where 1 is white
MAX_UNEXPLAINED = 0.25  # of a patch's detail, on average; true pairs leave up to 0.15
MAX_UNEXPLAINED_AT_REST = 0.1  # of all detail
PATCH_FLOOR = 0.02  # a patch that leaves this much more than its own detail is trusted by half
RISK = 0.6  # a patch whose residual is 1/RISK of the smear that it loses is trusted by half
MAX_CONTRAST_RATIO = 12  # beyond this, one lens is covered
CONTRAST_STRIDE = 6  # pixels; so coarse a test needs few
STRIPED = 0.03  # of the weaker direction's detail to the stronger's; real scenes have over 0.1
MAX_JUMP = 0.012  # image sizes; an alignment that changes more from pair to pair is a wrong pair


@dataclass(frozen=True)
class Verdict:
    explained: Tensor  # one bool
    trust: Tensor  # h×w like the motion's field, 0 to 1
    misfit: Tensor  # the share of a patch's detail that the motion leaves, on average
    striped: Tensor  # one bool: whether it moves, and has too little detail along one direction


def judge(
    level: Level,
    coarse: Level,
    motion: Motion,
    stillness: Stillness | None,
    views: Views,
    expected: Tensor | None,
) -> Verdict:
    """Judge a motion on a level, and its alignment against the `expected` one.

    The `coarse` level serves where less detail will do. `views` are not yet matched in tone.
    """
    residual, seen = level.mismatch(motion, motion.field[None])
    energies = torch.stack([residual[0].square(), level.energy])
    patches = level.patches(energies * counted(seen[0]))
    left, there = patches
    say = there / (there + FAINT**2)
    misfit = (say * (left / (there + NOISE**2)).clamp(max=1)).sum() / (say.sum() + 1)
    explained = misfit < MAX_UNEXPLAINED
    if expected is not None:
        explained &= (motion.alignment - expected).abs().max() < MAX_JUMP
    striped = torch.zeros_like(explained)
    if stillness:
        explained |= stillness.still & (stillness.misfit < MAX_UNEXPLAINED_AT_REST)
        striped = ~stillness.still & _is_striped(level.rs)

    resize, grid = kernels(patches).resize, size_of(motion.field)
    (left, there), smear = (
        resize(patches, grid),
        resize(coarse.patches(coarse.smear(motion)), grid)[0],
    )
    trust = 1 / (1 + (left / (there + PATCH_FLOOR**2)) ** 4)
    trust = trust / (1 + (RISK * left / (smear + NOISE**2)) ** 2)
    return Verdict(explained & ~striped & _both_see(views), trust, misfit, striped)


def _is_striped(light: Tensor) -> Tensor:
    """The aperture problem, by the eigenvalues of the structure tensors of 4×4 regions."""
    image = to_display(light)
    rising, falling = image[1:, 1:] - image[:-1, :-1], image[1:, :-1] - image[:-1, 1:]
    products = torch.stack([rising * rising, falling * falling, 2 * rising * falling])
    a, b, c = kernels(products).resize(products, (4, 4))
    spread = (a - b).hypot(c)
    return (a + b - spread).sum() < STRIPED * (a + b + spread).sum()


def _both_see(views: Views) -> Tensor:
    """A tone curve can flatten any RS view to fit a covered GS lens, so compare them without it."""
    gs, rs = (
        to_display(view[len(view) // 2, ::CONTRAST_STRIDE, ::CONTRAST_STRIDE]).std()
        for view in (views.gs, views.rs)
    )
    return gs.maximum(rs) < MAX_CONTRAST_RATIO * gs.minimum(rs) + 4 * NOISE
