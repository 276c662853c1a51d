"""One Gauss-Newton step on every cell of the motion field, with total variation between cells."""

from dataclasses import replace

from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Linearisation
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit
from dualbr_ros.reconstruct.resample import size_of

DAMPING = 1e-4  # holds a cell that has no texture and no neighbours
SWEEPS = 20


def local_step(
    motion: Motion,
    slopes: Linearisation,
    step: Tensor,
    stiffness: Tensor,
    guide: Tensor | None = None,
) -> Motion:
    """The motion with an improved field, after a global `step` from the same linearisation.

    The field may vary as a `guide` does at no cost.
    """
    kernel, size, grid = kernels(motion.field), size_of(slopes.planes), size_of(motion.field)
    unit = pixels_per_unit(size, motion.field.device)[: len(motion.field)]
    pooled = kernel.pool(slopes.planes, step, unit[:, 0, 0], grid)
    # A turning or advancing camera tilts the whole field, which should cost nothing.
    field = (motion.field if guide is None else motion.field - guide) * unit
    field = field - kernel.tilt(field)
    relaxed = kernel.relax(field, pooled, stiffness, size[0] / grid[0], DAMPING, SWEEPS)
    return replace(motion, field=motion.field + (relaxed - field) / unit)
