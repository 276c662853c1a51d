"""From the paths that a user gives to the recording of the right kind."""

from pathlib import Path
from typing import Any

from dualbr_ros.errors import InputError, argument
from dualbr_ros.imaging.rig import Rig, Stamp
from dualbr_ros.recordings.bags.reader import is_bag
from dualbr_ros.recordings.bags.source import BagRecording
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import ClipRecording
from dualbr_ros.recordings.dataset import DatasetScene, find_scenes
from dualbr_ros.recordings.recording import Recording


def open_recording(
    path: str | Path,
    rs_path: str | Path | None = None,
    *,
    rig: Rig | None = None,
    stamp: Stamp | None = None,
    gs_topic: str | None = None,
    rs_topic: str | None = None,
    imu_topic: str | None = None,
    bits: int | None = None,
    camera_info: str | Path | None = None,
    **truth: Any,
) -> Recording:
    """Open a bag, a data set's scene, or a GS and an RS video, folder or image.

    `camera_info` is the GS camera's calibration file, in place of the recording's.
    Without `rig`, a bag gives a first one, for cameras whose stamps mark `stamp`.
    `truth` holds the further keywords of `BagRecording` or `ClipRecording`.
    """
    info = load_camera_info(camera_info) if camera_info else None
    if rig and stamp:
        raise InputError(f"leave {argument('stamp')} out: a rig file has gs.stamp and rs.stamp")
    if not rs_path and (is_bag(path) or not Path(path).exists()):
        topics = dict[str, Any](truth, gs_topic=gs_topic, rs_topic=rs_topic, imu_topic=imu_topic)
        return BagRecording(path, rig, **topics, bits=bits, stamp=stamp, camera_info=info)
    recording: Recording
    if rs_path:
        recording = ClipRecording(
            path, rs_path, needed(rig, path), bits=bits, imu=imu_topic, **truth
        )
    elif len(scenes := find_scenes(path)) == 1:
        recording = DatasetScene(scenes[0], needed(rig, path))
    elif scenes:
        raise InputError(f"{path} holds {len(scenes)} scenes: name one, such as {scenes[0]}")
    else:
        raise InputError(f"{path} is not a bag or a data set, and no RS path follows it")
    recording.camera_info = info
    return recording


def needed(rig: Rig | None, path: str | Path) -> Rig:
    """The rig of a recording that cannot give its own."""
    if rig is None:
        raise InputError(f"{path} is no bag, so it does not tell its rig: give {argument('rig')}")
    return rig
