"""Downhill from a rough motion, by Gauss-Newton steps on the re-blur residual."""

from torch import Tensor

from dualbr_ros.reconstruct.physics.global_step import Prior, global_step
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.local_step import local_step
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.presets import Stage
from dualbr_ros.reconstruct.physics.search import propagate
from dualbr_ros.reconstruct.resample import scaled

ALIGN_STEPS = 4


def align(level: Level, motion: Motion, prior: Prior) -> Motion:
    """Improve only what the whole image shares, so that the field cannot hide a misalignment."""
    for _ in range(ALIGN_STEPS):
        motion, _ = global_step(motion, level.linearise(motion, shake_terms=0), prior)
    return motion


def refine(
    level: Level,
    motion: Motion,
    prior: Prior,
    stage: Stage,
    clipped: Tensor | None = None,
    rival: Motion | None = None,
    guide: Tensor | None = None,
) -> Motion:
    """Improve everything. Motion propagates after the first step, which puts it in focus."""
    grid = scaled(level.size, 1 / stage.cell)
    motion, stiffness = motion.on_grid(grid), level.gs.new_full((2, *grid), stage.smoothness)
    weight = None if clipped is None else level.unclipped(motion, clipped)
    for number in range(stage.steps):
        if number == 1 and stage.reaches:
            motion = propagate(level, motion, stage.reaches, rival)
        slopes = level.linearise(motion, stage.shake_terms, weight)
        motion, step = global_step(motion, slopes, prior)
        motion = local_step(motion, slopes, step, stiffness, guide)
    return motion
