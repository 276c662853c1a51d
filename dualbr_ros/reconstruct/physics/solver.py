"""Finding the motion that turns the RS view into the GS view. Everything here is small."""

from dataclasses import dataclass

from torch import Tensor

from dualbr_ros.reconstruct.physics.global_step import Anchor
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.refine import align, refine
from dualbr_ros.reconstruct.physics.search import search
from dualbr_ros.reconstruct.physics.tone import match_histograms, match_pixels, toned
from dualbr_ros.reconstruct.physics.trust import Verdict, judge
from dualbr_ros.reconstruct.stopwatch import timed

KNOWN = 10.0  # how much more firmly an alignment is held once a pair has shown it


@dataclass(frozen=True)
class Solution:
    motion: Motion
    tone: Tensor
    verdict: Verdict


def solve(
    gs: Tensor,
    rs: Tensor,
    rest: Motion,
    rough_tone: Tensor,
    preset: Preset,
    *,
    aligned: bool,
) -> Solution:
    """Explain two C×h×w views in linear light, starting from rest and from a rough tone.

    `aligned` says that the alignment in `rest` is close. Nothing here waits for a GPU.
    """
    anchor = Anchor(rest.alignment, KNOWN if aligned else 1.0)
    with timed("tone"):
        tone = match_histograms(rough_tone, gs, rs, rest)
        matched = toned(tone, rs)
    with timed("search"):
        level = Level.of(gs, matched, preset.search)
        motion = search(level, rest)
        if not aligned:
            motion = search(level, align(level, motion, anchor))
    for number, stage in enumerate(preset.stages):
        with timed("refine"):
            level = Level.of(gs, matched, stage)
            motion = refine(level, motion, anchor, stage)
        if number == len(preset.stages) - 2:  # good enough to compare pixels, with a stage to come
            with timed("tone"):
                tone = match_pixels(rough_tone, tone, gs, rs, motion, preset.tone)
                matched = toned(tone, rs)
    with timed("judge"):
        return Solution(
            motion, tone, judge(level, motion, gs, rs, rest.alignment if aligned else None)
        )
