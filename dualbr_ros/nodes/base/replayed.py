"""The bag of a replay, which the player and the reconstruction node have to read alike."""

from typing import Any

from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.bags import BagRecording


def open_bag(given: Any, rig: Rig | None, bits: int | None = None) -> BagRecording:
    """That of a node's parameters `bag`, `stamp` and `*_topic`."""
    topics = "gs_topic", "rs_topic", "imu_topic"
    names: dict[str, Any] = {name: getattr(given, name) or None for name in topics}
    return BagRecording(given.bag, rig, **names, bits=bits, stamp=given.stamp)
