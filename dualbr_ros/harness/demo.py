"""The demo: what a subscriber gets of a simulated drive from the live graph, against the truth."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from tqdm import tqdm

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.evaluation import Evaluation, Options
from dualbr_ros.evaluate.means import Figures
from dualbr_ros.evaluate.metrics.reference import Metrics
from dualbr_ros.evaluate.report.page import write_report
from dualbr_ros.evaluate.saved_frames import data_uri
from dualbr_ros.evaluate.scoring import Output
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.harness.graph_harness import GraphHarness
from dualbr_ros.imaging.pixels import header_stamp_ns, image_array
from dualbr_ros.imaging.transforms import pose_of
from dualbr_ros.perception.depth import DepthMap
from dualbr_ros.pipeline.perceiver import Perceiver, Percept
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.simulate import Simulator

PAGE, TITLE = "index.html", "dualbr_ros demo"
SCENARIO, METHOD, PRESET, FRAMES = "dusk", "physics", "quality", 9
FACTS = ("Method", f"{METHOD}, preset {PRESET}"), ("Made by", "the ROS 2 nodes, one pair at a time")
# With the film, the page stays under 8 MB.
OPTIONS = Options(Metrics(("ssim", "tracks")), output_rate=500, tasks=True, picture_bytes=6.6e6)
CELL_PX, MARGIN_PX, BLUE = 3, 10, (220, 110, 30)  # of the floor plan
SHARP, UNIFORM, STATUS = "sharp/image_raw", "uniform/image_raw", "reconstruct/status"
DEPTH, LABELS, POSE = "depth/relative", "segmentation/labels", "slam/odometry"
TOPICS = dict.fromkeys((SHARP, UNIFORM, "confidence", DEPTH, LABELS), Image)
TOPICS |= {STATUS: DiagnosticArray, POSE: Odometry}


def run_demo(simulator: Simulator, pairs: int) -> list[Output]:
    """Play a simulator's first `pairs` pairs through all nodes in lockstep."""
    messages, outputs = _listen(simulator.size, pairs), []
    first_ns = min(map(header_stamp_ns, messages[SHARP]), default=0)
    first_ns -= simulator.frame_times_ns(0, FRAMES)[0]
    ends_ns = [round(simulator.instant(number, 1).time_s * 1e9) for number in range(pairs)]
    heard: dict[tuple[str, int], list[Any]] = defaultdict(list)
    for topic, own in messages.items():
        for message in own:  # each belongs to the first exposure that ends after it
            number = int(np.searchsorted(ends_ns, header_stamp_ns(message) - first_ns))
            heard[topic, number].append(message)
    for number in range(pairs):
        got = {topic: heard[topic, number] for topic in TOPICS}
        if len(got[SHARP]) != FRAMES:
            raise InputError(
                f"{len(got[SHARP])} of the {FRAMES} frames of pair {number} arrived: "
                "see docs/troubleshooting.md on large images"
            )
        got[UNIFORM] *= number in OPTIONS.filmed(pairs)
        outputs.append(_output(got, first_ns))
    return outputs


def write_demo(folder: Path, simulator: Simulator, outputs: Sequence[Output]) -> Figures:
    """Write the page and `metrics.json`, and return the latter's content.

    The inputs and the truth go through the same companions offline, for the comparison.
    """
    recording = SimulatedRecording("simulated warehouse", simulator, len(outputs), FRAMES)
    evaluation = Evaluation(recording, OPTIONS)
    for pair, output in zip(recording.with_progress(), outputs, strict=True):
        evaluation.add(pair, [output])
    plan = floor_plan(simulator, [each.frames[FRAMES // 2] for each in outputs])
    return write_report(folder / PAGE, [evaluation.result()], OPTIONS, FACTS, TITLE, plan)


def floor_plan(simulator: Simulator, middles: Sequence[np.ndarray]) -> str:
    """Return the URI of the occupancy grid that the middle frames and the IMU give, if any."""
    perceive = Perceiver(simulator.calibrated_rig)
    for index, image in enumerate(middles):
        for rate, force in zip(simulator.gyro(index), simulator.accel(index), strict=True):
            perceive.add_gyro(*rate)
            perceive.add_accel(*force)
        perceive(image, simulator.frame_times_ns(index, 1)[0], simulator.camera_info)
    if not (grid := perceive.grid()):
        return ""
    picture = cv2.cvtColor(grid.picture().repeat(CELL_PX, 0).repeat(CELL_PX, 1), cv2.COLOR_GRAY2BGR)
    per_m, bottom = CELL_PX / grid.cell_m, len(picture)
    path = (perceive.trajectory().positions - grid.origin_m)[:, :2] * (per_m, -per_m) + (0, bottom)
    cv2.polylines(picture, [path.astype(np.int32)], False, BLUE, 2, cv2.LINE_AA)
    row = bottom - MARGIN_PX
    cv2.line(picture, (MARGIN_PX, row), (MARGIN_PX + round(per_m), row), BLUE, 4)
    return data_uri(picture)


def _listen(size: tuple[int, int], pairs: int) -> dict[str, list[Any]]:
    """Return the messages, by topic."""
    messages: dict[str, list[Any]] = {topic: [] for topic in TOPICS}
    arguments = {"lockstep": "true", "loop": "false", "preset": PRESET, "frames": str(FRAMES)}
    arguments["output_rate"] = str(OPTIONS.output_rate)
    player = {"scenario": SCENARIO, "width": size[0], "height": size[1], "pairs": pairs}
    progress = tqdm(desc="live graph", total=pairs, leave=False, unit="pair", disable=None)

    def keep(topic: str, message: Any) -> None:
        messages[topic].append(message)
        if topic == STATUS:
            progress.update()
            if len(messages[STATUS]) == OPTIONS.filmed(pairs).stop + 2:  # the film is in by now
                leave[UNIFORM]()

    with progress, GraphHarness(arguments, player) as harness:
        leave = {name: harness.listen(it, name, partial(keep, name)) for name, it in TOPICS.items()}
        for _ in harness.run():
            pass
    return messages


def _output(got: dict[str, list[Any]], first_ns: int) -> Output:
    status = {each.key: each.value for it in got[STATUS] for each in it.status[0].values}
    uniform = [(image_array(each), header_stamp_ns(each) - first_ns) for each in got[UNIFORM]]
    return Output(
        METHOD,
        np.stack([image_array(message) for message in got[SHARP]]),
        [header_stamp_ns(message) - first_ns for message in got[SHARP]],
        image_array(got["confidence"][0]) / 255 if got["confidence"] else None,
        explained=status.get("explained") == "true",
        uniform=[Frame(*each, "between") for each in uniform],  # the stamp decides how it is scored
        percept=Percept(
            DepthMap(image_array(got[DEPTH][0]), metric=False).depth if got[DEPTH] else None,
            image_array(got[LABELS][0]) if got[LABELS] else None,
            pose_of(got[POSE][0].pose.pose) if got[POSE] else None,
        ),
    )
