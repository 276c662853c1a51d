"""The demo: what a subscriber gets when a simulated drive goes through the live graph."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from tqdm import tqdm

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.demo import OUTPUT_RATE, Delivered, filmed
from dualbr_ros.evaluate.tasks import Percept
from dualbr_ros.harness.graph_harness import GraphHarness
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.nodes.messages import poses
from dualbr_ros.perception.depth import DepthMap
from dualbr_ros.simulate import Simulator

PRESET, FRAMES = "quality", 9
SHARP, UNIFORM, STATUS = "sharp/image_raw", "uniform/image_raw", "reconstruct/status"
DEPTH, LABELS, POSE = "depth/relative", "segmentation/labels", "slam/odometry"
TOPICS = {
    **dict.fromkeys((SHARP, UNIFORM, "confidence", DEPTH, LABELS), Image),
    STATUS: DiagnosticArray,
    POSE: Odometry,
}


def run_demo(simulator: Simulator, pairs: int) -> list[Delivered]:
    """Play a simulator's first `pairs` pairs through all nodes in lockstep."""
    rig, messages = simulator.rig, _listen(simulator.size, pairs)
    first_ns = min(map(header_stamp_ns, messages[SHARP]), default=0)
    first_ns -= rig.frame_times_ns(0, FRAMES)[0]
    heard: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for topic, own in messages.items():
        for message in own:
            heard[(header_stamp_ns(message) - first_ns) // rig.period_ns][topic].append(message)
    for number in range(pairs):
        if (count := len(heard[number][SHARP])) != FRAMES:
            raise InputError(
                f"{count} of the {FRAMES} frames of pair {number} arrived: "
                "see docs/troubleshooting.md on large images"
            )
        if number not in filmed(pairs):
            heard[number][UNIFORM] = []
    return [_delivered(heard[number], first_ns) for number in range(pairs)]


def _listen(size: tuple[int, int], pairs: int) -> dict[str, list[Any]]:
    """The messages, by topic."""
    messages: dict[str, list[Any]] = {topic: [] for topic in TOPICS}
    arguments = {"lockstep": "true", "loop": "false", "preset": PRESET, "frames": str(FRAMES)}
    arguments["output_rate"] = str(OUTPUT_RATE)
    player = {"width": size[0], "height": size[1], "pairs": pairs}
    progress = tqdm(desc="live graph", total=pairs, leave=False, unit="pair", disable=None)

    def keep(topic: str, message: Any) -> None:
        messages[topic].append(message)
        if topic == STATUS:
            progress.update()
            if len(messages[STATUS]) == filmed(pairs).stop + 2:  # its frames are in by now
                leave[UNIFORM]()

    with progress, GraphHarness(arguments, player) as harness:
        leave = {name: harness.listen(it, name, partial(keep, name)) for name, it in TOPICS.items()}
        for _ in harness.run():
            pass
    return messages


def _delivered(got: Mapping[str, list[Any]], first_ns: int) -> Delivered:
    status = {each.key: each.value for it in got[STATUS] for each in it.status[0].values}
    percept = Percept(
        DepthMap(image_array(got[DEPTH][0]), metric=False).depth if got[DEPTH] else None,
        image_array(got[LABELS][0]) if got[LABELS] else None,
        poses.from_pose(got[POSE][0].pose.pose) if got[POSE] else None,
    )
    return Delivered(
        np.stack([image_array(message) for message in got[SHARP]]),
        image_array(got["confidence"][0]) / 255 if got["confidence"] else None,
        status.get("explained") == "true",
        percept,
        [(header_stamp_ns(message) - first_ns, image_array(message)) for message in got[UNIFORM]],
    )
