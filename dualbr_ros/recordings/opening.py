"""From the paths that a user gives to the recording of the right kind."""

from pathlib import Path

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.bags import BagRecording, is_bag
from dualbr_ros.recordings.calibration_file import load_camera_info
from dualbr_ros.recordings.clips import ClipRecording
from dualbr_ros.recordings.dataset import DatasetScene, find_scenes
from dualbr_ros.recordings.recording import Recording


def open_recording(
    path: str | Path,
    rs_path: str | Path | None = None,
    *,
    rig: Rig,
    gs_topic: str | None = None,
    rs_topic: str | None = None,
    imu_topic: str | None = None,
    bits: int | None = None,
    camera_info: str | Path | None = None,
) -> Recording:
    """The pairs of a bag, of a data set's scene, or of a GS and an RS video, folder or image.

    `camera_info` is the GS camera's calibration file, in place of the recording's.
    """
    recording: Recording
    if rs_path:
        recording = ClipRecording(path, rs_path, rig, bits=bits)
    elif is_bag(path) or not Path(path).exists():
        recording = BagRecording(
            path, rig, gs_topic=gs_topic, rs_topic=rs_topic, imu_topic=imu_topic, bits=bits
        )
    elif len(scenes := find_scenes(path)) == 1:
        recording = DatasetScene(scenes[0], rig)
    elif scenes:
        raise InputError(f"{path} holds {len(scenes)} scenes: name one, such as {scenes[0]}")
    else:
        raise InputError(f"{path} is not a bag or a data set, and no RS path follows it")
    if camera_info:
        recording.camera_info = load_camera_info(camera_info)
    return recording
