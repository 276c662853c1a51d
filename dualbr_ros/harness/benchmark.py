"""The live figures of `dualbr bench`: the simulated rig at its own rate, at a subscriber."""

from typing import Any

from dualbr_ros.graph import COMPANIONS
from dualbr_ros.harness.load_test import MID, SHARP, run_under_load

SETTLING = 1 / 3  # of each run, which is left out


def measure_live(
    *, scenario: str, size: tuple[int, int], pairs: int, device: str, threads: int, seconds: float
) -> dict[str, dict[str, Any]]:
    """Three runs of `seconds`: for `mid` alone, for `sharp` alone, and for the whole graph."""
    everything = {"preset": "realtime", "device": device, "threads": str(threads)}
    alone = everything | dict.fromkeys(COMPANIONS, "off")
    player = {"scenario": scenario, "width": size[0], "height": size[1], "pairs": pairs}
    runs = {"mid": (alone, MID), "sharp": (alone, SHARP), "graph": (everything, MID)}
    return {
        name: run_under_load(arguments, player, seconds, timed=topic).part(SETTLING, 1)
        for name, (arguments, topic) in runs.items()
    }
