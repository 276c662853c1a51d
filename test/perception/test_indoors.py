"""Poses, depth and masks on real indoor footage. `pytest -s` prints the figures."""

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from dualbr_ros import Perceiver
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.rig import mounted
from dualbr_ros.perception.depth import score_depth
from dualbr_ros.perception.slam import Trajectory, geometry
from dualbr_ros.recordings.clips import Clip

IMU_LEAD_S = 0.05  # by which its samples are ahead of the image that is perceived
MIN_KNOWN = 0.01  # of an image; a few pixels fix no scale


def true_path(folder):
    rows = np.loadtxt(folder / "poses.txt")
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(rows[:, 4:]).as_matrix(), rows[:, 1:4]
    return Trajectory(np.rint(rows[:, 0] * 1e9).astype(np.int64), poses)


def percepts(folder, perceive, stamps_ns):
    sensors, samples = yaml.safe_load((folder / "sensors.yaml").read_text()), []
    fx, fy, cx, cy = sensors["intrinsics"]
    lens = {"k": (fx, 0, cx, 0, fy, cy, 0, 0, 1), "d": (*sensors["distortion"], 0)[:5]}
    if "imu_from_camera" in sensors:
        perceive.slam.mounting = mounted(None, np.linalg.inv(sensors["imu_from_camera"]))
        samples = np.loadtxt(folder / "imu.txt")[::-1].tolist()
    for image, stamp_ns in zip(Clip(folder / "frames.mp4"), stamps_ns, strict=True):
        while samples and samples[-1][0] < stamp_ns / 1e9 + IMU_LEAD_S:
            time_s, *values = samples.pop()
            perceive.add_gyro(round(time_s * 1e9), values[:3])
            perceive.add_accel(round(time_s * 1e9), values[3:])
        yield perceive(image, stamp_ns, CameraInfo(*image.shape[1::-1], **lens))


def path_errors(ours, truth):
    """The rotation is what the mean one leaves. Tilt and scale mean something only with an IMU."""
    accuracy, true = ours.against(truth), truth[np.isin(truth.stamps_ns, ours.stamps_ns)]
    mine, theirs = (Rotation.from_matrix(it.map_from_camera[:, :3, :3]) for it in (ours, true))
    mean = (offsets := theirs * mine.inv()).mean()
    errors = {
        "untracked %": 100 * (1 - accuracy.tracked),
        "ATE cm": 100 * accuracy.ate_m,
        "rotation °": np.degrees(np.mean((mean.inv() * offsets).magnitude() ** 2) ** 0.5),
    }
    if ours.metric:
        scale = geometry.scale_of(geometry.similarity_between(true.positions, ours.positions))
        errors["scale %"] = 100 * abs(scale - 1)
        errors["tilt °"] = np.degrees(np.arccos(mean.apply([0, 0, 1])[2]))
    return errors


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("hall", {"ATE cm": 1, "rotation °": 0.5, "scale %": 3, "tilt °": 1}),
        ("kitchen", {"ATE cm": 5, "rotation °": 3, "depth %": 10, "unknown %": 30}),
        ("office", {"ATE cm": 5, "rotation °": 3, "depth %": 28, "unknown %": 67}),
    ],
)
def test_a_real_room_is_mapped_and_nothing_in_it_moves(data, name, most):
    folder, perceive = data / "indoor" / name, Perceiver(fuse=False)
    truth, masked, scores = true_path(folder), [], []
    measured = {int(file.stem): file for file in folder.glob("depth/*.png")}
    for number, percept in enumerate(percepts(folder, perceive, truth.stamps_ns)):
        masked.append((percept.labels > 0).mean())
        if number in measured:
            true_m = cv2.imread(str(measured[number]), cv2.IMREAD_UNCHANGED) / 1000
            depth = np.full(true_m.shape, np.nan) if percept.depth is None else percept.depth
            depth = cv2.resize(depth, true_m.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            scores.append(score_depth(depth, np.where(true_m > 0, true_m, 1), true_m > 0))
    errors = path_errors(perceive.trajectory(), truth) | {"masked %": 100 * np.mean(masked)}
    if scores:
        abs_rel, coverage = np.transpose(scores)
        errors["depth %"] = 100 * abs_rel[coverage > MIN_KNOWN].mean()
        errors["unknown %"] = 100 * (1 - coverage.mean())
    print(f"{name}:", ", ".join(f"{key} {value:.2f}" for key, value in errors.items()))
    for key, bound in (most | {"untracked %": 5, "masked %": 1}).items():
        assert errors[key] <= bound, key
