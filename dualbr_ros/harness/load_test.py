"""The live graph under load, as a subscriber sees it: rate, latency, memory, and the counts."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psutil
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tqdm import tqdm

from dualbr_ros.harness.endurance import Account, Log, Reading
from dualbr_ros.harness.graph_harness import GraphHarness
from dualbr_ros.imaging.pixels import header_stamp_ns
from dualbr_ros.nodes.base.diagnostics import REPORT_PERIOD_S
from dualbr_ros.pipeline.counts import Outcome

READING_PERIOD_S = 1.0
MAX_WAITING = 1000  # inputs whose arrival is remembered
# A node works only while someone listens.
OUTPUTS = {
    "sharp/image_raw": Image,
    "depth/relative": Image,
    "segmentation/labels": Image,
    "slam/points": PointCloud2,
}


def run_under_load(arguments: Mapping[str, str], player: Mapping[str, Any], seconds: float) -> Log:
    """Loop the simulation for this long.

    Latency runs from the arrival of a GS image's `camera_info` to that of the pair's `mid`.
    """
    log, arrivals_s, start_s = Log(), dict[int, float](), 0.0

    def on_input(message: CameraInfo) -> None:
        nonlocal start_s
        start_s = start_s or time.monotonic()
        arrivals_s[header_stamp_ns(message)] = time.monotonic()
        if len(arrivals_s) > MAX_WAITING:
            del arrivals_s[next(iter(arrivals_s))]

    def on_output(message: Image) -> None:
        now_s, stamp_ns = time.monotonic(), header_stamp_ns(message)
        if source_ns := max((ns for ns in arrivals_s if ns <= stamp_ns), default=None):
            log.outputs.append((now_s - start_s, now_s - arrivals_s[source_ns]))

    progress = tqdm(desc="rendering", total=round(seconds), leave=False, unit="s", disable=None)
    # The cameras are silent while the player renders, so errors are told here, once it plays.
    arguments, told = {"log_level": "fatal", **arguments}, set[str]()
    with progress, GraphHarness(arguments, {**player, "duration": float(seconds)}) as harness:
        harness.listen(CameraInfo, "gs/camera_info", on_input)
        harness.listen(Image, "mid/image_raw", on_output)
        for topic, kind in OUTPUTS.items():
            harness.listen(kind, topic, lambda _: None, raw=True)
        for pids in harness.run():
            at_s = time.monotonic() - start_s
            if start_s and len(log.readings) * READING_PERIOD_S <= at_s < seconds:
                work_ms = harness.values.get("reconstruct", {}).get("time per pair (ms)")
                log.readings.append(Reading(at_s, _memory(pids), float(work_ms or "nan") / 1e3))
                log.processes |= pids.items()
                for name, error in harness.errors.items():
                    if error and name not in told and at_s > 2 * REPORT_PERIOD_S:
                        told.add(name)
                        progress.write(f"{name}: {error}", sys.stderr)
                progress.set_description("live graph", refresh=False)
                progress.update(READING_PERIOD_S)
        log.account = _account(
            harness.values.get("player", {}), harness.values.get("reconstruct", {})
        )
    return log


def _memory(pids: Mapping[str, int]) -> dict[str, int]:
    resident = {}
    for name, pid in pids.items():
        with suppress(psutil.NoSuchProcess):
            resident[name] = psutil.Process(pid).memory_info().rss
    return resident


def _account(player: Mapping[str, str], node: Mapping[str, str]) -> Account:
    """Each GS image's fate, from the last reports of the two nodes."""
    outcomes = {outcome.value: outcome for outcome in Outcome}
    fates = {
        what: int(count)
        for what, count in node.items()
        if what in outcomes or what.startswith("gs unpaired")
    }
    published = sum(
        n for what, n in fates.items() if what in outcomes and outcomes[what].gave_output
    )
    # At a cut the player leaves out a stamp, which the node takes for a lost image.
    fates["lost on the way"] = int(node.get("gs missing", 0)) - int(player.get("cuts", 0))
    return Account(int(player.get("pairs", 0)), published, {k: n for k, n in fates.items() if n})
