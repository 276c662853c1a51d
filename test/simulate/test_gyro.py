import cv2
import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.simulate import Scenario, Simulator

MOUNTED = {"rotation": ((0, -1, 0), (0, 0, -1), (1, 0, 0)), "time_offset": 0.004}


def samples(sim, pairs):
    stamps, rates = zip(*(each for index in range(pairs) for each in sim.gyro(index)), strict=True)
    return np.array(stamps), np.array(rates)


def test_the_rates_integrate_to_the_true_turn():
    rig = Rig.load("sim").changed(imu=MOUNTED)
    sim = Simulator(rig, Scenario(vibration_rad=0.005, gyro_noise=0, gyro_bias=0), size=(64, 48))
    stamps, rates = samples(sim, 3)
    assert set(np.diff(stamps)) == {1_000_000}
    stamps, rates = stamps + 4_000_000, rates @ np.transpose(MOUNTED["rotation"])
    assert stamps[0] < 0 < 118_000_000 < stamps[-1]
    rates = rates[(stamps >= 0) & (stamps <= 100_000_000)]
    pose = sim.instant(0, 0).world_from_camera[:3, :3]
    for rate in (rates[1:] + rates[:-1]) / 2:
        pose = pose @ cv2.Rodrigues(rate / 1000)[0]
    assert pose == pytest.approx(sim.instant(2, 0).world_from_camera[:3, :3], abs=3e-4)


def test_a_still_gyro_shows_its_bias_and_noise():
    sim = Simulator(Rig.load("sim"), Scenario(speed=0, gyro_noise=0.01), size=(64, 48), seed=1)
    rates = samples(sim, 20)[1]
    assert rates.std(axis=0) == pytest.approx(0.01, rel=0.1)
    assert np.linalg.norm(rates.mean(axis=0)) > 0.01
    assert sim.gyro(3) == sim.gyro(3)


def test_the_accelerometer_adds_up_to_the_true_path():
    sim = Simulator(Rig.load("sim").changed(imu=MOUNTED), size=(64, 48))
    stamps, forces = zip(*(each for index in range(3) for each in sim.accel(index)), strict=True)
    times = (np.array(stamps) + sim.rig.imu.time_offset_ns) / 1e9
    poses = np.array(
        [sim.instant(0, time / sim.rig.gs.exposure).world_from_camera for time in times]
    )
    in_world = np.einsum("nij,nj->ni", poses[:, :3, :3] @ sim.rig.imu.camera_from_imu, forces)
    speeds = np.diff(poses[:, :3, 3], axis=0) / 1e-3
    assert (in_world[1:-1] - (0, 0, 9.81)).sum(axis=0) * 1e-3 == pytest.approx(
        speeds[-1] - speeds[0], abs=0.03
    )
    assert np.linalg.norm(speeds[-1] - speeds[0]) > 0.2
