"""The demo: what the live graph makes of a simulated drive, scored against the truth."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from tqdm import tqdm

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.scene import SceneEvaluation, SceneResult, lead_in
from dualbr_ros.evaluate.scoring import Outcome
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.harness.graph_harness import GraphHarness
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.nodes.messages import poses
from dualbr_ros.perception.depth import DepthMap
from dualbr_ros.simulate import Simulator

METHOD, PRESET, FRAMES = "physics", "quality", 9
SHARP, DEPTH, LABELS, POSE = (
    "sharp/image_raw",
    "depth/relative",
    "segmentation/labels",
    "slam/odometry",
)
TOPICS = {SHARP: Image, "confidence": Image, DEPTH: Image, LABELS: Image, POSE: Odometry}


def run_demo(size: tuple[int, int], pairs: int) -> SceneResult:
    """Play `pairs` pairs through all nodes in lockstep, and score what a subscriber gets."""
    rig = Rig.load(config_path("rigs/sim.yaml"))
    heard = _listen(rig, size, pairs)
    recording = SimulatedRecording("simulated warehouse", Simulator(rig, size=size), pairs, FRAMES)
    scene = SceneEvaluation(
        recording.name, rig, metrics=("ssim", "tracks"), clip_start=lead_in(pairs)
    )
    for number, pair in enumerate(recording.with_progress()):
        got = heard[number]
        if len(got[SHARP]) != FRAMES:
            raise InputError(
                f"{len(got[SHARP])} of the {FRAMES} frames of pair {number} arrived: "
                "see docs/troubleshooting.md on large images"
            )
        frames = np.stack([image_array(message) for message in got[SHARP]])
        confidence = image_array(got["confidence"][0]) / 255 if got["confidence"] else None
        times = rig.frame_times_ns(pair.stamp_ns, FRAMES)
        scene.add(pair, [Outcome(METHOD, frames, times, confidence)])
        scene.add_percepts({METHOD: _percept(got)}, recording.true_percept(number))
    result = scene.result()
    result.health = recording.health
    return result


def _listen(rig: Rig, size: tuple[int, int], pairs: int) -> dict[int, dict[str, list[Any]]]:
    """The messages, by the number of their pair and by topic."""
    messages: list[tuple[str, Any]] = []
    arguments = {"lockstep": "true", "loop": "false", "preset": PRESET, "frames": str(FRAMES)}
    progress = tqdm(
        desc="live graph", total=pairs * FRAMES, leave=False, unit="frame", disable=None
    )

    def keep(topic: str, message: Any) -> None:
        messages.append((topic, message))
        progress.update(topic == SHARP)

    with (
        progress,
        GraphHarness(arguments, {"width": size[0], "height": size[1], "pairs": pairs}) as harness,
    ):
        for topic, kind in TOPICS.items():
            harness.listen(kind, topic, partial(keep, topic))
        for _ in harness.run():
            pass
    first_ns = min((header_stamp_ns(message) for _, message in messages), default=0)
    heard: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for topic, message in messages:
        number = (header_stamp_ns(message) - first_ns) // rig.period_ns
        heard[number][topic].append(message)
    return heard


def _percept(got: Mapping[str, list[Any]]) -> Percept:
    return Percept(
        DepthMap(image_array(got[DEPTH][0]), metric=False).depth if got[DEPTH] else None,
        image_array(got[LABELS][0]) if got[LABELS] else None,
        poses.from_pose(got[POSE][0].pose.pose) if got[POSE] else None,
    )
