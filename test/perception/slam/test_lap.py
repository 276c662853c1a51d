from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from evo.core import metrics, sync
from evo.tools.file_interface import read_tum_trajectory_file

from dualbr_ros.imaging.lens import BODY_FROM_OPTICAL, Lens
from dualbr_ros.perception.slam import Slam, State, Trajectory

LAP, COUNT = 150, 185  # frames


@pytest.fixture(scope="module")
def loop(drive):
    return drive(COUNT, size=(480, 360), lap_s=LAP / 20, yaw_rate=2.0, pitch_rate=1.0)


def truth_of(frames):
    poses = [instant.world_from_camera for _, instant in frames]
    return Trajectory(np.array([stamp_ns for stamp_ns, _ in frames]), np.array(poses))


@pytest.fixture(scope="module")
def mapped(loop, tmp_path_factory):
    slam, path = Slam(loop.lens), tmp_path_factory.mktemp("map") / "map.npz"
    estimates = [slam.track(it.image, ns, moving=it.labels) for ns, it in loop.frames]
    slam.save_map(path)
    return SimpleNamespace(slam=slam, estimates=estimates, path=path)


def test_a_lap_is_tracked_and_closed_and_evo_agrees(loop, mapped, tmp_path):
    ours, true = mapped.slam.trajectory(), truth_of(loop.frames)
    accuracy = ours.against(true)
    assert accuracy.tracked > 0.95
    assert accuracy.ate_share < 0.01
    assert mapped.slam.backend.loops_closed
    assert not ours.metric

    for name, trajectory in (("true", true), ("ours", ours)):
        trajectory.write_tum(tmp_path / name)
    both = [read_tum_trajectory_file(tmp_path / name) for name in ("true", "ours")]
    reference, estimate = sync.associate_trajectories(*both)
    estimate.align(reference, correct_scale=True)
    error = metrics.APE()
    error.process_data((reference, estimate))
    assert error.get_statistic(metrics.StatisticsType.rmse) == pytest.approx(accuracy.ate_m, 1e-3)


def test_a_map_begun_in_a_fast_swing_places_the_frames_that_came_before_it(drive):
    swing = drive(32)
    slam = Slam(swing.lens)
    states = [slam.track(it.image, ns, moving=it.labels).state for ns, it in swing.frames]
    ours = slam.trajectory()
    assert len(ours.stamps_ns) > states.count(State.TRACKING) + 2
    assert (np.diff(ours.stamps_ns) > 0).all()
    assert ours.map_from_camera[0] == pytest.approx(BODY_FROM_OPTICAL)
    accuracy = ours.against(truth_of(swing.frames))
    assert accuracy.tracked > 0.7
    assert accuracy.ate_share < 0.02


def test_a_pose_comes_with_a_covariance(mapped):
    assert np.linalg.eigvalsh(mapped.estimates[-1].covariance).min() > 0


def test_a_saved_map_finds_the_camera_and_gives_no_pose_while_lost(loop, mapped):
    slam, trajectory = Slam(loop.lens, mapped.path), mapped.slam.trajectory()
    lost = slam.track(np.zeros((360, 480, 3), np.uint8), 0)
    assert (lost.state, lost.map_from_camera, lost.odom_from_camera) == (State.LOST, None, None)
    for stamp_ns, instant in loop.frames[10:LAP:15]:
        found = Slam(loop.lens, mapped.path).track(instant.image, 1).map_from_camera[:3, 3]
        (wanted,) = trajectory.positions[trajectory.stamps_ns == stamp_ns]
        assert np.linalg.norm(found - wanted) < 0.02 * np.ptp(trajectory.positions, axis=0).max()


@pytest.mark.parametrize("source", ["depth_m", "position_m"])
def test_depth_or_odometry_gives_metres(loop, source):
    slam, frames = Slam(loop.lens), loop.frames[:35]
    for stamp_ns, it in frames:
        known = it.depth if source == "depth_m" else it.world_from_camera[:3, 3]
        slam.track(it.image, stamp_ns, moving=it.labels, **{source: known})
    ours = slam.trajectory()
    true = truth_of(frames).positions[ours.stamps_ns // frames[1][0]]
    assert ours.metric
    ours_m, true_m = (np.linalg.norm(each[-1] - each[0]) for each in (ours.positions, true))
    assert ours_m == pytest.approx(true_m, rel=0.1)


def test_distortion_is_respected(loop):
    bent = Lens(loop.lens.k, loop.lens.size, "plumb_bob", (0.3, 0, 0, 0, 0))
    pixels = np.dstack(np.indices((360, 480))[::-1])
    where = loop.lens.project(bent.normalise(pixels)).astype(np.float32)
    slam, frames = Slam(bent), loop.frames[:30]
    for stamp_ns, it in frames:
        moving = cv2.remap(it.labels, where, None, cv2.INTER_NEAREST)
        slam.track(cv2.remap(it.image, where, None, cv2.INTER_CUBIC), stamp_ns, moving=moving)
    assert slam.trajectory().against(truth_of(frames)).ate_share < 0.01


def test_a_camera_that_only_turns_gets_no_map(loop):
    slam, k, image = Slam(loop.lens), loop.lens.matrix, loop.frames[0][1].image
    for index in range(15):
        turn = k @ cv2.Rodrigues(np.array([0.003, 0.012, 0.002]) * index)[0] @ np.linalg.inv(k)
        estimate = slam.track(cv2.warpPerspective(image, turn, loop.lens.size), index * 10**8)
        assert estimate.state is State.INITIALISING


def test_traffic_that_fills_most_of_a_still_view_gives_no_map(loop):
    slam, ground = Slam(loop.lens), loop.frames[0][1].image[:110]
    for stamp_ns, it in loop.frames[:15]:
        image = np.vstack([ground, it.image[110:]])
        assert slam.track(image, stamp_ns).state is State.INITIALISING


def test_pixels_without_confidence_are_left_out(loop):
    slam, none = Slam(loop.lens), np.zeros((360, 480), np.float32)
    for stamp_ns, it in loop.frames[:15]:
        assert slam.track(it.image, stamp_ns, confidence=none).state is State.INITIALISING
