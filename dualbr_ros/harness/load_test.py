"""The live graph under load, as a subscriber sees it: rate, latency, memory, and the counts."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import psutil
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tqdm import tqdm

from dualbr_ros.evaluate.bench.methods import Setup
from dualbr_ros.graph.arguments import COMPANIONS
from dualbr_ros.harness.endurance import Log, PairCounts, Snapshot
from dualbr_ros.harness.graph_harness import GraphHarness
from dualbr_ros.nodes.topics import serialized_stamp_ns
from dualbr_ros.pipeline.counts import Outcome
from dualbr_ros.reconstruct.settings import ReconstructSettings

SNAPSHOT_PERIOD_S = 1.0
SETTLING = 1 / 3  # of each run of the benchmark, which is left out
LOOP_PAIRS = 80  # enough for SLAM, and for the player to keep them from one run to the next
MAX_WAITING = 1000  # inputs whose arrival is remembered
SHARP, MID = "sharp/image_raw", "mid/image_raw"
OTHER_OUTPUTS = {SHARP: Image, "uniform/image_raw": Image, "slam/points": PointCloud2}
ANSWERS = {  # what each companion sends for an image; it works only while someone listens
    "slam": (DiagnosticArray, "slam/state"),
    "depth": (Image, "depth/relative"),
    "segmentation": (Image, "segmentation/labels"),
}


def run_under_load(
    arguments: Mapping[str, str],
    player: Mapping[str, Any],
    seconds: float,
    *,
    timed: str = MID,
    all_outputs: bool = False,
) -> Log:
    """Loop the simulation for this long, and listen to `timed` and the companions, or to all.

    Latency runs from the arrival of a GS image's `camera_info` to that of the pair's last frame
    on `timed`.
    """
    log, start_s = Log(), 0.0
    arrivals_s, frames = dict[int, float](), Counter[int]()  # by the pair's stamp
    whole = ReconstructSettings.frames if timed == SHARP else 1

    def on_input(message: bytes) -> None:
        nonlocal start_s
        start_s = start_s or time.monotonic()
        arrivals_s[serialized_stamp_ns(message)] = at_s = time.monotonic() - start_s
        log.inputs.append(at_s)
        if len(arrivals_s) > MAX_WAITING:
            del arrivals_s[oldest := next(iter(arrivals_s))]
            frames.pop(oldest, None)

    def on_output(message: bytes) -> None:
        at_s, stamp_ns = time.monotonic() - start_s, serialized_stamp_ns(message)
        if source_ns := next((ns for ns in reversed(arrivals_s) if ns <= stamp_ns), None):
            frames[source_ns] += 1
            if frames[source_ns] == whole:
                log.outputs.append((arrivals_s[source_ns], at_s - arrivals_s[source_ns]))

    def on_answer(name: str, _: bytes) -> None:
        log.answers[name].append(time.monotonic() - start_s)

    progress = tqdm(desc="rendering", total=round(seconds), leave=False, unit="s", disable=None)
    with progress, GraphHarness(arguments, {**player, "duration": float(seconds)}) as harness:
        harness.listen(CameraInfo, "gs/camera_info", on_input, raw=True)
        harness.listen(Image, timed, on_output, raw=True)
        for name, (kind, topic) in ANSWERS.items():
            if arguments.get(name) != "off":
                log.answers[name] = []
                harness.listen(kind, topic, partial(on_answer, name), raw=True)
        for topic, kind in OTHER_OUTPUTS.items() if all_outputs else ():
            harness.listen(kind, topic, lambda _: None, raw=True)
        for pids in harness.run():
            at_s = time.monotonic() - start_s
            if start_s and len(log.snapshots) * SNAPSHOT_PERIOD_S <= at_s < seconds:
                work_ms = harness.figures["reconstruct"].get("time per pair (ms)", math.nan)
                log.snapshots.append(Snapshot(at_s, _memory(pids), work_ms / 1e3))
                log.processes |= pids.items()
                progress.set_description("live graph", refresh=False)
                progress.update(SNAPSHOT_PERIOD_S)
        log.account = _account(harness.figures["player"], harness.figures["reconstruct"])
    return log


def measure_live(setup: Setup, seconds: float) -> dict[str, dict[str, Any]]:
    """Return the figures of three runs: for `mid` alone, for `sharp` alone, and the whole graph."""
    everything = {"preset": "realtime", "device": setup.device, "threads": str(setup.threads)}
    alone, (width, height) = everything | dict.fromkeys(COMPANIONS, "off"), setup.size
    player = {"scenario": setup.scenario, "width": width, "height": height, "pairs": LOOP_PAIRS}
    runs = {"mid": (alone, MID), "sharp": (alone, SHARP), "graph": (everything, MID)}
    return {
        name: run_under_load(arguments, player, seconds, timed=topic).part(SETTLING, 1)
        for name, (arguments, topic) in runs.items()
    }


def _memory(pids: Mapping[str, int]) -> dict[str, int]:
    resident = {}
    for name, pid in pids.items():
        with suppress(psutil.NoSuchProcess):
            resident[name] = psutil.Process(pid).memory_info().rss
    return resident


def _account(player: Mapping[str, int], node: Mapping[str, int]) -> PairCounts:
    """Return each GS image's fate, from the last reports of the two nodes."""
    outcomes = {outcome.value: outcome for outcome in Outcome}
    fates = {
        what: count
        for what, count in node.items()
        if what in outcomes or what.startswith("gs unpaired")
    }
    published = sum(
        n for what, n in fates.items() if what in outcomes and outcomes[what].gave_output
    )
    # At a cut the player leaves out a stamp, which the node takes for a lost image.
    fates["lost on the way"] = node.get("gs missing", 0) - player.get("cuts", 0)
    return PairCounts(player.get("pairs", 0), published, {k: n for k, n in fates.items() if n})
