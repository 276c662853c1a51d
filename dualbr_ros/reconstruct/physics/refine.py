"""Downhill from a rough motion, by Gauss-Newton steps on the re-blur residual."""

from dualbr_ros.reconstruct.physics.global_step import Anchor, global_step
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.local_step import local_step
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.presets import Stage
from dualbr_ros.reconstruct.physics.search import borrow
from dualbr_ros.reconstruct.resample import scaled

ALIGN_STEPS = 4


def align(level: Level, motion: Motion, anchor: Anchor) -> Motion:
    """Improve only what the whole image shares, so that the field cannot hide a misalignment."""
    for _ in range(ALIGN_STEPS):
        motion, _ = global_step(motion, level.slopes(motion, shake_terms=0), anchor)
    return motion


def refine(level: Level, motion: Motion, anchor: Anchor, stage: Stage) -> Motion:
    """Improve everything. Cells borrow after the first step, which puts their motion in focus."""
    motion = motion.on_grid(scaled(level.size, 1 / stage.cell))
    for step in range(stage.steps):
        if step == 1 and stage.reaches:
            motion = borrow(level, motion, stage.reaches)
        motion = local_step(*global_step(motion, level.slopes(motion, stage.shake_terms), anchor))
    return motion
