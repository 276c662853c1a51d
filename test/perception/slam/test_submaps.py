"""Getting lost, finding a place again, and places that only look the same."""

from itertools import pairwise

import numpy as np
import pytest

from dualbr_ros.perception.slam import Slam, State

STEP_M = 0.2


def along(stage, *stops):
    """Poses that face the shelves, from one x to the next."""
    legs = [np.arange(a, b, np.copysign(STEP_M, b - a)) for a, b in pairwise(stops)]
    return [stage.pose(x) for x in np.concatenate(legs)]


def odometry_steps(estimates):
    positions = [it.odom_from_camera[:3, 3] for it in estimates if it.state is State.TRACKING]
    return np.linalg.norm(np.diff(positions, axis=0), axis=1)


@pytest.fixture(scope="module")
def apart(stage, tmp_path_factory):
    """The lens is covered from x = 3 to x = 9."""
    aisle, path = stage(0).shelves(13), tmp_path_factory.mktemp("map") / "map.npz"
    run = aisle.run(along(stage, 0, 13), covered=range(15, 45))
    run.slam.save_map(path)
    return aisle, run, path


def test_a_camera_that_is_lost_in_a_new_place_begins_a_submap(apart, tmp_path):
    _, run, _ = apart
    states, trajectory = [each.state for each in run.estimates], run.slam.trajectory()
    assert set(states[15:45]) == {State.LOST}
    assert set(states[49:]) == {State.TRACKING}
    assert np.unique(trajectory.submaps, return_counts=True)[1].tolist() == [15, 20]
    assert run.estimates[14].epoch != run.estimates[49].epoch
    steps = odometry_steps(run.estimates)
    assert steps.max() < 1.5 * np.median(steps)
    trajectory.write_tum(tmp_path / "poses.txt")
    assert (tmp_path / "poses.txt").read_text().splitlines()[16].startswith("# another submap")


@pytest.mark.parametrize("stops", [(12, 0), (0, 12)])
def test_saved_submaps_merge_where_they_meet(apart, stage, stops):
    aisle, _, path = apart
    slam = Slam(aisle.lens, path)
    assert len(slam.map.submaps) == 2
    run = aisle.run(along(stage, *stops), slam=slam)
    assert slam.map.submaps == [0]
    assert run.accuracy.tracked == 1
    assert run.accuracy.ate_share < 0.005
    steps = odometry_steps(run.estimates)
    assert steps.max() < 1.5 * np.median(steps)


def test_the_robots_odometry_places_a_submap_in_metres(stage):
    run = stage(1).shelves(11).run(along(stage, 0, 11), covered=range(15, 40), odometry=True)
    assert len(run.slam.map.submaps) == 2
    trajectory = run.slam.trajectory()
    assert trajectory.metric
    assert np.linalg.norm(trajectory.positions[-1]) == pytest.approx(10.8, rel=0.02)


@pytest.mark.parametrize("leap_m", [1.5, 5])
def test_odometry_does_not_follow_a_leap(stage, leap_m):
    """After the short one, the view still overlaps the last."""
    poses = along(stage, 0, 6) + along(stage, 6 - leap_m, 7 - leap_m)
    estimates = stage(2).shelves(6).run(poses).estimates
    before, after = estimates[29:31]
    steps = odometry_steps(estimates)
    per_m = np.median(steps) / STEP_M
    assert steps.max() < 1.5 * STEP_M * per_m
    assert max(abs(it.twist.rates[:3]).max() for it in estimates if it.twist) < 6 * per_m
    in_map = np.linalg.norm((after.map_from_camera - before.map_from_camera)[:3, 3])
    assert in_map == pytest.approx((leap_m - STEP_M) * per_m, rel=0.1)
    assert after.epoch != before.epoch


def with_twins(stage, seed, width, height):
    """Shelves with one poster at x = 2 and at x = 10."""
    aisle = stage(seed).shelves(14)
    poster = aisle.clutter(width, height, 160)
    for x in (2, 10):
        aisle.add((x - width / 2, -height / 2, 2), (width, 0, 0), (0, height, 0), poster)
    return aisle


@pytest.mark.parametrize("size", [(1.1, 0.9), (3.5, 2.0)], ids=["a fifth", "the whole view"])
def test_twin_posters_close_no_loop(stage, size):
    run = with_twins(stage, 3, *size).run(along(stage, 0, 14))
    assert run.slam.backend.loops_closed == 0
    assert run.accuracy.tracked == 1
    assert run.accuracy.ate_share < 0.005


@pytest.mark.parametrize(("size", "odometry"), [((1.3, 1.1), False), ((3.5, 2.0), True)])
def test_a_lost_camera_is_not_found_at_a_twin(stage, size, odometry):
    """What is round a poster gives it away. If there is nothing, only odometry can."""
    aisle = with_twins(stage, 4, *size)
    run = aisle.run(along(stage, 0, 12), covered=range(20, 46), odometry=odometry)
    assert len(run.slam.map.submaps) == 2
    assert run.estimates[-1].state is State.TRACKING
