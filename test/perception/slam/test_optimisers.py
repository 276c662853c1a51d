import numpy as np
import pytest
from scipy.optimize import least_squares

from dualbr_ros.perception.slam import geometry, loops
from dualbr_ros.perception.slam.reprojection import (
    Observations,
    bundle_adjust,
    linearise,
    marginalise,
)

FOCAL_PX = 500


def nudged(random, poses, by):
    return np.array(poses) @ [geometry.rigid(*random.normal(0, by, (2, 3))) for _ in poses]


def scene(seed):
    """Five cameras that all see 60 points."""
    random = np.random.default_rng(seed)
    poses = nudged(random, [geometry.rigid(np.zeros(3), (x, 0, 0)) for x in range(-2, 3)], 0.1)
    points = random.uniform((-3, -3, 4), (3, 3, 9), (60, 3))
    cameras, indices = np.tile(np.arange(5), 60), np.repeat(np.arange(60), 5)
    seen = Observations(cameras, indices, geometry.project(poses[cameras], points[indices]))
    return random, poses, points, seen


@pytest.mark.parametrize("seed", range(3))
def test_bundle_adjustment_finds_the_truth_among_outliers(seed):
    random, poses, points, seen = scene(seed)
    seen.rays[::23] += 0.1
    start = np.concatenate([nudged(random, poses[:3], 0.005), poses[3:]])
    found = bundle_adjust(
        start, points + random.normal(0, 0.03, (60, 3)), seen, 3, FOCAL_PX, 30
    ).poses
    assert found == pytest.approx(poses, abs=1e-3)
    assert (found[3:] == poses[3:]).all()


def test_bundle_adjustment_reaches_scipys_minimum():
    random, poses, points, seen = scene(3)
    seen.rays[:] += random.normal(0, 1 / FOCAL_PX, seen.rays.shape)

    def errors_px(x):
        moved = np.concatenate([poses[:1] @ geometry.rigid(x[:3], x[3:6]), poses[1:]])
        rays = geometry.project(moved[seen.cameras], (points + x[6:].reshape(-1, 3))[seen.points])
        errors = (rays - seen.rays) * FOCAL_PX
        squares = np.sum(errors**2, axis=1, keepdims=True)
        return (errors * np.sqrt(np.log1p(squares) / squares)).ravel()

    ours = linearise(*bundle_adjust(poses, points, seen, 1, FOCAL_PX, 60)[:2], seen, FOCAL_PX).cost
    assert ours == pytest.approx(
        2 * least_squares(errors_px, np.zeros(186), max_nfev=30).cost, 0.01
    )


def test_one_more_unknown_is_found_though_poses_and_points_are_off():
    random, poses, points, seen = scene(4)
    slopes = seen.rays * np.sum(seen.rays**2, axis=1, keepdims=True)
    bent = seen._replace(rays=seen.rays + 1e-3 * slopes)
    hessian, gradient = marginalise(nudged(random, poses, 1e-4), points, bent, slopes, FOCAL_PX)
    assert -gradient / hessian == pytest.approx(1e-3, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_pose_graph_takes_drift_in_pose_and_scale_out_of_a_ring(seed):
    step = geometry.rigid(np.array([0, 2 * np.pi / 30, 0]), (0, 0, 0.3))
    true = np.array([np.linalg.matrix_power(step, index) for index in range(30)])
    drift = nudged(np.random.default_rng(seed), [step], 0.01)[0] @ np.diag([1.01, 1.01, 1.01, 1])
    drifted = np.array([np.linalg.matrix_power(drift, index) for index in range(30)])
    edges = np.column_stack([np.arange(30), np.roll(np.arange(30), -1)])
    assert loops.optimise_pose_graph(drifted, edges, np.array([step] * 30)) == pytest.approx(
        true, abs=1e-6
    )
