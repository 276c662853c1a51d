"""Metres and gravity from an IMU, on a stage whose y axis points down."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dualbr_ros.cli.main import main
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.inertial import ImuBuffer
from dualbr_ros.imaging.rig import Imu, mounted
from dualbr_ros.perception.slam import Slam, State, geometry, inertial
from dualbr_ros.recordings.bags import geometry as messages_of
from dualbr_ros.recordings.bags.messages import build, header
from dualbr_ros.recordings.bags.writer import BagWriter

AXES = Rotation.from_euler("xz", (80, 100), degrees=True).as_matrix()
MOUNT = Imu(rotation=AXES.tolist(), translation=(0.1, -0.05, -0.08))
IMU_POSE = geometry.rigid(Rotation.from_matrix(AXES).as_rotvec(), MOUNT.translation)
START_NS = 100 * 10**9
DOWN = np.array([0, 9.81, 0])
BIASES = np.array([[0.02, -0.01, 0.015], [0.1, -0.05, 0.08]])
STEP_S = 1e-3
PERIOD_S = 0.1


def pose_at(time_s, sway=1.0):
    """A tilted camera that goes along the shelves, and sways."""
    waves = sway * np.sin(time_s * np.array([3.1, 4.3, 2.3, 2.7, 1.9, 3.7]))
    shift = np.array([0.6 * time_s, 0, 0]) + (0.12, 0.06, 0.15) * waves[:3]
    return geometry.rigid((0.15, 0, 0.2) + 0.15 * waves[3:], shift)


def samples(path, seconds, noise=1.0):
    """Stamps, rad/s and m/s² at 200 Hz."""
    random = np.random.default_rng(0)
    for time_s in np.arange(-0.1, seconds + 0.1, 0.005):
        before, now, after = (path(time_s + step) @ IMU_POSE for step in (-STEP_S, 0, STEP_S))
        rate = geometry.rotation_vector(np.linalg.solve(before, after)) / (2 * STEP_S)
        force = now[:3, :3].T @ ((before - 2 * now + after)[:3, 3] / STEP_S**2 - DOWN)
        errors = noise * random.normal(BIASES, [[0.003], [0.03]])
        yield round(time_s * 1e9), rate + errors[0], force + errors[1]


def fly(aisle, path, seconds, slam=None, covered=(), late_ns=0, gains=(1, 1)):
    slam, times_s = slam or Slam(aisle.lens, imu=MOUNT), np.arange(0, seconds, PERIOD_S)
    for stamp_ns, rate, force in samples(path, seconds):
        slam.imu.add_gyro(stamp_ns + late_ns, rate * gains[0])
        slam.imu.add_accel(stamp_ns + late_ns, force * gains[1])
    estimates = [
        slam.track(aisle.shoot(path(time_s)) * (index not in covered), round(time_s * 1e9))
        for index, time_s in enumerate(times_s)
    ]
    return SimpleNamespace(slam=slam, estimates=estimates, path=path)


def errors(run):
    """Of the trajectory: its scale as a share, and its tilt in degrees."""
    ours = run.slam.trajectory()
    true = np.array([run.path(stamp_ns / 1e9) for stamp_ns in ours.stamps_ns])
    scale = geometry.scale_of(geometry.similarity_between(true[:, :3, 3], ours.positions))
    return abs(scale - 1), tilt(ours.map_from_camera[-1], true[-1])


def tilt(pose, true):
    return np.degrees(np.arccos(min(-pose[2, :3] @ true[1, :3], 1)))


@pytest.fixture(scope="module")
def aisle(stage):
    return stage(5).shelves(4)


@pytest.fixture(scope="module")
def flown(aisle):
    """Its accelerometer reads 1.04 g at rest, its gyro 2% too much, and its stamps are late."""
    return fly(aisle, pose_at, 5, late_ns=4_000_000, gains=(1.02, 1.04 / 9.81))


def test_a_start_in_motion_gives_metres_and_z_up(flown):
    scale, degrees = errors(flown)
    assert flown.slam.trajectory().metric
    assert scale < 0.03
    assert degrees < 1
    assert tilt(flown.estimates[-1].odom_from_camera, pose_at(4.9)) < 1.5


def test_the_covariance_covers_the_error_of_odometry(flown):
    metric = [(k, it) for k, it in enumerate(flown.estimates) if it.metric]
    (start, first), (end, last) = metric[0], metric[-1]
    assert first.scale_sigma <= 0.05
    true = np.linalg.solve(pose_at(start * PERIOD_S), pose_at(end * PERIOD_S))
    error = (last.odom_from_camera - first.odom_from_camera @ true)[:3, 3]
    covariance = last.covariance[:3, :3]
    assert error @ np.linalg.solve(covariance, error) < 11.3  # χ² at 99%
    assert np.trace(covariance) ** 0.5 < 0.25


def test_a_saved_map_is_metric_and_level_without_the_imu(aisle, flown, tmp_path):
    flown.slam.save_map(tmp_path / "map.npz")
    found = Slam(aisle.lens, tmp_path / "map.npz").track(aisle.shoot(pose_at(3)), 0)
    assert (found.metric, found.level) == (True, True)
    assert tilt(found.map_from_camera, pose_at(3)) < 1


def test_it_starts_from_rest_and_stays_put_at_the_next(aisle):
    def path(time_s):
        share = np.clip((time_s - 7) / 4, 0, 1)
        return pose_at(3 * share**2 * (3 - 2 * share))

    run = fly(aisle, path, 17)
    scale, degrees = errors(run)
    assert len(run.slam.trajectory()) == len(run.estimates)
    assert scale < 0.03
    assert degrees < 1
    resting = run.estimates[112:]
    assert all(it.metric for it in resting)
    assert np.ptp([it.odom_from_camera[:3, 3] for it in resting], axis=0).max() < 0.015


def test_a_steady_drive_is_level_and_not_called_metric(aisle):
    run = fly(aisle, lambda time_s: pose_at(time_s, sway=0), 6)
    assert not any(it.metric for it in run.estimates)
    assert run.estimates[-1].level
    assert errors(run)[1] < 1.5


def test_it_goes_on_after_the_lens_was_covered(aisle):
    run = fly(aisle, pose_at, 5, covered=range(30, 38))
    assert run.estimates[35].state is State.LOST
    assert all(it.metric and it.state is State.TRACKING for it in run.estimates[38:])
    assert errors(run)[0] < 0.02


@pytest.mark.parametrize(("degrees", "sign"), [(90, 1), (0, -1)], ids=["turned", "inverted"])
def test_an_imu_that_is_wrong_is_found_out_and_does_no_harm(aisle, degrees, sign):
    axes = Rotation.from_euler("x", degrees, degrees=True).as_matrix() @ AXES
    run = fly(
        aisle, pose_at, 4.5, Slam(aisle.lens, imu=Imu(rotation=axes.tolist())), gains=(1, sign)
    )
    assert run.slam.backend.smoother.disagrees
    assert not any(it.metric or it.level for it in run.estimates)
    ours = run.slam.trajectory()
    true = np.array([pose_at(stamp_ns / 1e9)[:3, 3] for stamp_ns in ours.stamps_ns])
    aligned = geometry.transform(geometry.similarity_between(ours.positions, true), ours.positions)
    assert abs(aligned - true).max() < 0.015


def test_the_factor_vanishes_at_the_truth_and_has_the_right_jacobian():
    imu, shared = ImuBuffer(MOUNT), np.zeros(inertial.SHARED)
    for stamp_ns, rate, force in samples(pose_at, 1, noise=0):
        imu.add_gyro(stamp_ns, rate)
        imu.add_accel(stamp_ns, force)
    shared[inertial.SCALE], shared[inertial.DOWN] = 2.5, DOWN
    link = inertial.Preintegration.of(imu, 300_000_000, 550_000_000, shared)

    def motion(time_s, change):
        moved = (pose_at(time_s + STEP_S) - pose_at(time_s - STEP_S)) @ [*MOUNT.translation, 1]
        pose = geometry.stretched(pose_at(time_s), 1 / 2.5) @ geometry.rigid(
            change[3:6], change[:3]
        )
        return inertial.NavState(pose, moved[:3] / (2 * STEP_S) + change[6:9])

    def at(change):
        return link.linearise(motion(0.3, change), motion(0.55, change[9:]), shared + change[18:])

    none = np.zeros(35)
    found, jacobian = at(none)
    assert abs(found).max() < 0.1
    numeric = np.transpose([(at(step)[0] - at(-step)[0]) / 2e-6 for step in 1e-6 * np.eye(35)])
    assert jacobian == pytest.approx(numeric, rel=0.01, abs=0.5)
    predicted = link.predict(motion(0.3, none), shared).world_from_camera
    assert predicted == pytest.approx(motion(0.55, none).world_from_camera, abs=1e-4)


def write_bag(file, aisle, sensor):
    """One camera, with its mounting on /tf_static, and an IMU or the odometry of a base."""
    info, zeros = CameraInfo(width=400, height=300, k=aisle.lens.k), np.zeros(9)
    other_from_camera = np.linalg.inv(IMU_POSE)
    upright = geometry.rigid(np.array([-np.pi / 2, 0, 0]), np.zeros(3))
    with BagWriter(file) as bag:
        link = messages_of.transforms(0, [("other", "camera", other_from_camera)])
        bag.write_message("/tf_static", link, START_NS - 10**9)
        for index, (time_ns, *vectors) in enumerate(samples(pose_at, 3)):
            pose, stamp_ns = pose_at(time_ns / 1e9), START_NS + time_ns
            if sensor == "imu":
                turn = build("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
                rate, force = (build("geometry_msgs/msg/Vector3", *it) for it in vectors)
                fields = turn, zeros, rate, zeros, force, zeros
                message = build("sensor_msgs/msg/Imu", header(stamp_ns, "other"), *fields)
            else:
                fields = upright @ pose @ IMU_POSE, np.eye(6), np.zeros(6), np.eye(6)
                message = messages_of.odometry(header(stamp_ns, "odom"), "other", *fields)
            bag.write_message(f"/robot/{sensor}", message, stamp_ns)
            if index % 20 == 10:
                bag.write_image("camera", aisle.shoot(pose), stamp_ns, "camera", info)


@pytest.mark.parametrize("sensor", ["imu", "odom"])
def test_a_bag_gives_metres_and_z_up_with_no_option(aisle, tmp_path, sensor, capsys):
    write_bag(tmp_path / "run.mcap", aisle, sensor)
    command = ["slam", str(tmp_path / "run.mcap"), "--out", str(tmp_path / "path.txt")]
    assert main([*command, "--odom-topic", "/wheels"]) == 2
    assert "no Odometry on /wheels" in capsys.readouterr().err
    assert main(command) == 0
    assert "the scale is metric" in capsys.readouterr().out
    first, *_, last = np.loadtxt(tmp_path / "path.txt")
    start, end = (pose_at(row[0] - START_NS / 1e9) for row in (first, last))
    travel_m = np.linalg.norm((end - start)[:3, 3])
    assert np.linalg.norm(last[1:4] - first[1:4]) == pytest.approx(travel_m, rel=0.03)
    assert tilt(Rotation.from_quat(last[4:]).as_matrix(), end) < 1.5


def test_each_key_of_the_mounting_comes_from_the_rig_file_or_else_from_tf():
    both = mounted(Imu(rotation=np.eye(3).tolist(), time_offset=0.1), IMU_POSE)
    assert (both.camera_from_imu == np.eye(3)).all()
    assert (tuple(both.translation), both.time_offset) == (MOUNT.translation, 0.1)
    assert mounted(Imu(), IMU_POSE).camera_from_imu == pytest.approx(AXES)
    assert mounted(None, None) is None
