"""The gyro and the velocity field tell apart corners that look the same."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dualbr_ros.imaging.inertial import ImuBuffer
from dualbr_ros.imaging.rig import Imu
from dualbr_ros.perception.slam import Slam
from dualbr_ros.perception.slam.geometry import angle_of
from dualbr_ros.perception.slam.tracking import turn_by_gyro

MOUNT = Imu(rotation=((0, -1, 0), (0, 0, -1), (1, 0, 0)), time_offset=0.02)
COUNT = 40


@pytest.fixture(scope="module")
def tiles(stage):
    """A swinging camera passes from shelves to a wall on which one tile repeats."""
    aisle = stage(0).shelves(3)
    aisle.add((1.5, -2, 2), (9, 0, 0), (0, 4, 0), np.tile(aisle.clutter(0.5, 0.5, 150), (8, 18)))

    def pose(time_s):
        return aisle.pose(2.6 * time_s, yaw=0.5 * np.sin(6 * max(time_s - 1, 0)) ** 2)

    return aisle, pose, [aisle.shoot(pose(index / 20)) for index in range(COUNT)]


def rate_at(pose, time_s):
    step = np.linalg.solve(pose(time_s), pose(time_s + 1e-5))
    return Rotation.from_matrix(step[:3, :3]).as_rotvec() / 1e-5


def velocity_at(aisle, pose, time_s):
    """As if all were as far off as the tiles."""
    pixels = np.dstack(np.indices((30, 40))[::-1]) * 10 + 4.5
    rays = np.dstack([aisle.lens.normalise(pixels), np.ones((30, 40))]) @ pose(time_s)[:3, :3].T
    later = pose(time_s + 1e-5)
    seen = (pose(time_s)[:3, 3] + 2 * rays / rays[..., 2:] - later[:3, 3]) @ later[:3, :3]
    return (aisle.lens.project(seen[..., :2] / seen[..., 2:]) - pixels) / 1e-5


@pytest.mark.parametrize("sensor", ["gyro", "velocity"])
def test_a_swing_over_repeated_tiles_is_followed(tiles, sensor):
    aisle, pose, images = tiles
    slam, given = Slam(aisle.lens, imu=MOUNT), {}
    for time_s in np.arange(0, COUNT / 20, 0.005) if sensor == "gyro" else ():
        rate = MOUNT.camera_from_imu.T @ rate_at(pose, time_s)
        slam.imu.add_gyro(round(time_s * 1e9) - MOUNT.time_offset_ns, rate)
    for index, image in enumerate(images):
        if sensor == "velocity":
            given = {"velocity": velocity_at(aisle, pose, index / 20)}
        slam.track(image, index * aisle.period_ns, **given)
    positions = slam.trajectory().positions
    assert len(positions) == COUNT
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    assert steps == pytest.approx(np.median(steps), rel=0.3)


def test_a_gyro_that_is_wrong_does_no_harm(stage):
    aisle = stage(1).shelves(3)
    slam = Slam(aisle.lens)
    for index in range(200):
        slam.imu.add_gyro(index * 5_000_000, (3, -2, 1))
    run = aisle.run([aisle.pose(0.15 * index) for index in range(15)], slam=slam)
    assert run.accuracy.tracked == 1
    assert run.accuracy.ate_share < 0.005


def test_the_gyro_answers_only_for_the_time_that_it_covers():
    imu, bias = ImuBuffer(), np.array([0, 0.5, 0])
    for stamp_ms in [*range(0, 100, 5), *range(200, 300, 5)]:
        imu.add_gyro(stamp_ms * 10**6, (0, 2.5, 0))
    assert angle_of(turn_by_gyro(imu, 10 * 10**6, 60 * 10**6, bias)) == pytest.approx(0.1)
    for start_ms, stop_ms in [(50, 250), (250, 400), (-100, 50), (60, 10), (120, 140)]:
        assert turn_by_gyro(imu, start_ms * 10**6, stop_ms * 10**6, bias) is None
