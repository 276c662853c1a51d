"""A map starts when the camera moves, and only then."""

import cv2
import numpy as np
import pytest

from dualbr_ros import open_camera
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception.slam import Slam, State, Trajectory


def open_road(stage, seed):
    """Flat ground, a few hedges, and hills so far off that they show no parallax."""
    road = stage(seed)
    road.add((-30, 1.6, 70), (60, 0, 0), (0, 0, -75), texels_per_m=14)
    road.add((-2500, -600, 2000), (5000, 0, 0), (0, 660, 0), texels_per_m=0.2)
    for z in range(14, 70, 7):
        x = road.random.choice([-1, 1]) * road.random.uniform(6, 14)
        road.add((x - 2, -0.4, z), (4, 0, 0), (0, 2, 0), texels_per_m=25)
    return road


@pytest.mark.parametrize(("seed", "step"), [(0, (0, 0.7)), (1, (0, -0.7)), (2, (0.3, 0))])
def test_a_straight_drive_before_distant_scenery_is_tracked(stage, seed, step):
    start = np.array([0, 14 * (step[1] < 0)])
    run = open_road(stage, seed).run([stage.pose(*start + np.multiply(step, i)) for i in range(20)])
    assert [each.state for each in run.estimates[6:]] == [State.TRACKING] * 14
    assert run.accuracy.tracked == 1
    assert run.accuracy.ate_share < 0.005


def test_a_bonnet_in_view_does_not_keep_a_drive_from_starting(stage):
    road = open_road(stage, 3)
    slam, bonnet = Slam(road.lens), road.clutter(4, 0.3)
    for index in range(8):
        image = np.vstack([road.shoot(road.pose(z=0.7 * index))[:270], bonnet])
        estimate = slam.track(image, index * road.period_ns)
    assert estimate.state is State.TRACKING


def test_a_flat_wall_is_enough(stage):
    wall = stage(4)
    wall.add((-3, -2, 3), (9, 0, 0), (0, 4, 0))
    run = wall.run([wall.pose(0.1 * index, 0.02 * index) for index in range(20)])
    assert run.accuracy.tracked == 1
    assert run.accuracy.ate_share < 0.005


@pytest.mark.parametrize(
    ("seed", "height", "pan"), [(0, 1.2, 0), (1, 2.0, 0), (2, 4.0, 0), (3, 1.2, 0.01)]
)
def test_a_lorry_that_passes_gives_no_map(stage, seed, height, pan):
    """The tallest leaves only a strip of the road in view."""
    street = stage(seed)
    street.add((-14, -9, 15), (28, 0, 0), (0, 10.6, 0), texels_per_m=25)
    street.add((-14, 1.6, 15), (28, 0, 0), (0, 0, -14), texels_per_m=40)
    for x in np.arange(-8, 4, 1.0):
        corner = (x, 1.15 - height, street.random.uniform(3.4, 4.2))
        street.add(corner, (1.2, 0, 0), (0, height, 0), body=1)
    slam = Slam(street.lens)
    for index in range(14):
        image = street.shoot(street.pose(yaw=pan * index), street.pose(0.2 * index))
        assert slam.track(image, index * street.period_ns).state is State.INITIALISING
    assert not slam.trajectory()


def test_distortion_that_the_calibration_missed_does_not_bend_the_map(stage):
    road = open_road(stage, 5)
    angles = np.arange(30) * 0.025
    poses = [road.pose(20 * (1 - np.cos(it)), 20 * np.sin(it), it) for it in angles]
    wrong = Lens(road.lens.k, road.lens.size, "plumb_bob", (0.03, 0, 0, 0, 0))
    assert road.run(poses, slam=Slam(wrong)).accuracy.ate_share < 0.004


@pytest.mark.parametrize("drive", ["turn", "street"])
def test_a_real_drive_is_tracked(data, drive):
    folder, slam = data / "kitti" / drive, Slam()
    camera = open_camera(folder / "frames", fps=10, camera_info=folder / "camera.yaml")
    for frame in camera:
        slam.lens = Lens.from_info(frame.camera_info)
        slam.track(frame.image, frame.stamp_ns)
    poses = np.loadtxt(folder / "poses.txt").reshape(-1, 3, 4)
    accuracy = slam.trajectory().against(Trajectory(np.arange(len(poses)) * 10**8, poses))
    print(f"{drive}: {accuracy.path_m:.0f} m, {accuracy.tracked:.0%}, ATE {accuracy.ate_share:.2%}")
    assert accuracy.tracked > 0.95
    assert accuracy.ate_share < 0.004


@pytest.mark.parametrize("clip", ["3Scene9", "Scene12_1", "Scene15_1"])
def test_real_traffic_before_a_still_camera_gives_no_map(data, clip):
    video, slam = cv2.VideoCapture(str(data / "realbr" / f"{clip}_rs.mp4")), Slam()
    for index in range(24):
        image = video.read()[1]
        side = len(image)
        slam.lens = Lens((side, 0, side / 2, 0, side, side / 2, 0, 0, 1), (side, side))
        assert slam.track(image, index * 50_000_000).state is State.INITIALISING
