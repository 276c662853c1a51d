"""The demo's page: what a subscriber got from the live graph, against the simulator's truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dualbr_ros.evaluate.film import FILM_PAIRS
from dualbr_ros.evaluate.floor_plan import floor_plan
from dualbr_ros.evaluate.perceive import Perception
from dualbr_ros.evaluate.report import as_text, write_report
from dualbr_ros.evaluate.scene import SceneEvaluation, lead_in
from dualbr_ros.evaluate.scoring import Outcome
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.evaluate.uniform import BETWEEN, EXPOSURE, UniformEvaluation
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.simulate import Simulator

PAGE = "index.html"
METHOD = "physics"
OUTPUT_RATE = 500
PICTURE_BYTES = 6.6e6  # with the film, the page stays under 8 MB


@dataclass(frozen=True)
class Delivered:
    """One pair, as a subscriber got it."""

    frames: np.ndarray
    confidence: np.ndarray | None  # H×W, 0 to 1
    explained: bool
    percept: Percept
    uniform: Sequence[tuple[int, np.ndarray]] = ()  # of its period, stamped since the first pair


def filmed(pairs: int) -> range:
    """Which of so many pairs need their `uniform` frames."""
    return range(lead_in(pairs), min(lead_in(pairs) + FILM_PAIRS, pairs))


def write_demo(
    folder: Path, simulator: Simulator, delivered: Sequence[Delivered], preset: str
) -> str:
    """Write the page and `metrics.json`, and return the summary for a terminal.

    The inputs and the truth go through the same companions offline, for the comparison.
    """
    rig, pairs, count = simulator.rig, len(delivered), len(delivered[0].frames)
    recording = SimulatedRecording("simulated warehouse", simulator, pairs, count)
    scene = SceneEvaluation(
        recording.name,
        rig,
        metrics=("ssim", "tracks"),
        picture_bytes=PICTURE_BYTES,
        clip_start=lead_in(pairs),
    )
    uniform = UniformEvaluation(
        OUTPUT_RATE, rig.frame_period, recording.truth_at, filmed=range(pairs)
    )
    perceive, waiting = Perception(recording), [each for got in delivered for each in got.uniform]
    for number, (pair, got) in enumerate(zip(recording.with_progress(), delivered, strict=False)):
        times = rig.frame_times_ns(pair.stamp_ns, count)
        scene.add(
            pair, [Outcome(METHOD, got.frames, times, got.confidence, explained=got.explained)]
        )
        others = {source: image for source, image in scene.middles.items() if source != METHOD}
        seen, true = perceive(number, pair, others, {})
        scene.add_percepts(seen | {METHOD: got.percept}, true)
        end_ns = pair.stamp_ns + round(rig.gs.exposure * 1e9)
        frames = [
            Frame(image, ns, EXPOSURE if ns >= pair.stamp_ns else BETWEEN)
            for ns, image in waiting
            if end_ns - rig.period_ns < ns <= end_ns
        ]
        uniform.add(number, pair, {METHOD: frames})
    result = scene.result(uniform.result())
    result.health, result.simulated = recording.health, True
    facts = {"Made by": "the ROS 2 nodes, one pair at a time"}
    about = {METHOD: f"{METHOD}, preset {preset}"}
    plan = floor_plan(simulator, [got.frames[count // 2] for got in delivered])
    title = "dualbr_ros demo"
    return as_text(
        write_report(
            folder,
            [result],
            page=PAGE,
            title=title,
            descriptions=about,
            facts=facts,
            floor_plan=plan,
        )
    )
