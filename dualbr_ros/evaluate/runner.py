"""Running methods over a recording, and handing what they make to the evaluation."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TextIO

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.metrics.perceptual import Distance
from dualbr_ros.evaluate.report import pair_table
from dualbr_ros.evaluate.scene import SceneEvaluation, SceneResult, lead_in
from dualbr_ros.evaluate.scoring import METRICS, Outcome
from dualbr_ros.evaluate.sweeps import faults
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.reconstructor import Moment, Reconstructor
from dualbr_ros.recordings.recording import Pair, Recording

if TYPE_CHECKING:  # SLAM's optimiser is not on every platform
    from dualbr_ros.evaluate.perceive import Perception


@dataclass(frozen=True)
class Plan:
    """What to run and measure on each of the recordings."""

    recordings: list[Recording]
    methods: Mapping[str, Callable[[Rig], Reconstructor]]  # by name; the first leads the report
    metrics: Collection[str] = METRICS
    lpips: Distance | None = None
    match_tone: bool = False
    every: int = 1
    sweeps: Collection[str] = ()
    perception: type[Perception] | None = None


def evaluate_recording(plan: Plan, position: int, rows: TextIO) -> SceneResult:
    """Evaluate the plan's recording at `position`, and write its rows of `pairs.csv`.

    One that fails says so in its result, so that the work on the others is not lost.
    """
    recording = plan.recordings[position]
    scene = SceneEvaluation(
        recording.name,
        recording.rig,
        metrics=plan.metrics,
        lpips=plan.lpips,
        match_tone=plan.match_tone,
        every=plan.every,
        recordings=len(plan.recordings),
        clip_start=lead_in(recording.expected_pairs or 0) if plan.perception else 0,
    )
    failure = None
    try:
        _run(plan, position, scene, rows)
    except InputError as error:
        failure = str(error).removeprefix(f"{recording.name}: ")
    result = scene.result()
    result.health, result.failure = recording.health, failure
    result.topics = {str(stream): name for stream, name in recording.topics.items()}
    result.warnings[:0] = recording.warnings
    return result


def _run(plan: Plan, position: int, scene: SceneEvaluation, rows: TextIO) -> None:
    recording = plan.recordings[position]
    methods = {name: make(recording.rig) for name, make in plan.methods.items()}
    misled = [
        (fault, name, make(fault.degradation.delayed(recording.rig)))
        for fault in faults(plan.sweeps, recording.rig, seed=position)
        for name, make in plan.methods.items()
    ]
    perception = plan.perception(recording) if plan.perception else None
    for number, pair in enumerate(recording.with_progress()):
        made = {name: _timed(method, pair, pair.rs) for name, method in methods.items()}
        warm = number > 0 or recording.expected_pairs == 1  # the first pair includes compiling
        outcomes = [
            _outcome(name, moment, seconds if warm else None)
            for name, (moment, seconds) in made.items()
        ]
        swept = (
            (fault, _outcome(name, _timed(method, pair, fault.degradation(pair.rs, number))[0]))
            for fault, name, method in misled
        )
        figures = scene.add(pair, outcomes, swept)
        pair_table.write_pair(rows, recording.name, number, pair.stamp_ns, figures)
        if perception:
            moments = {name: moment for name, (moment, _) in made.items()}
            scene.add_percepts(*perception(number, pair, scene.middles, moments))
    if perception:
        scene.correct_poses(perception.poses())


def _timed(reconstruct: Reconstructor, pair: Pair, rs: np.ndarray) -> tuple[Moment, float]:
    start_s = time.perf_counter()
    return reconstruct(pair.gs, rs, pair.stamp_ns), time.perf_counter() - start_s


def _outcome(name: str, moment: Moment, seconds: float | None = None) -> Outcome:
    return Outcome(name, moment.frames, moment.times, moment.confidence, seconds, moment.explained)
