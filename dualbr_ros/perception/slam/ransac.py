"""Poses from matches of which many are wrong. Seeded, so that the same frames give the same map."""

import cv2
import numpy as np

from dualbr_ros.perception.slam import geometry

POSE_TRIALS = 150
ESSENTIAL_TRIALS = 200
ROTATION_TRIALS = 40  # two matches make a rotation, so few will do

Fit = tuple[np.ndarray, np.ndarray]  # a 4×4 pose, and for each match whether it agrees


def absolute_pose(points: np.ndarray, rays: np.ndarray, tolerance: float) -> Fit | None:
    """`world_from_camera`, by P3P. Tolerances are in focal lengths."""
    origin = points.mean(axis=0)  # OpenCV works in single precision
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points - origin,
        rays,
        np.eye(3),
        np.zeros(4),
        iterationsCount=POSE_TRIALS,
        reprojectionError=tolerance,
        flags=cv2.SOLVEPNP_P3P,
    )
    if not (found and np.isfinite([turn, shift]).all()):
        return None
    world_from_camera = np.linalg.inv(geometry.rigid(turn.ravel(), shift.ravel()))
    world_from_camera[:3, 3] += origin
    return world_from_camera, np.bincount(inliers.ravel(), minlength=len(rays)) > 0


def relative_pose(a: np.ndarray, b: np.ndarray, tolerance: float) -> Fit | None:
    """`a_from_b` with a baseline of 1, by the five-point algorithm."""
    options = cv2.UsacParams()
    options.threshold, options.maxIterations = 1.0, ESSENTIAL_TRIALS
    options.confidence = 1 - 1e-9  # the first good fit need not be the best
    matrix, none = np.diag([1 / tolerance, 1 / tolerance, 1]), np.zeros(0)  # in tolerances
    essential, inliers = cv2.findEssentialMat(
        b / tolerance, a / tolerance, matrix, matrix, none, none, options
    )
    if essential is None:
        return None
    agree, poses, ahead = inliers.ravel() > 0, [], []
    *rotations, shift = cv2.decomposeEssentialMat(essential)
    for rotation in rotations:
        for sign in (1, -1):
            a_from_b = np.block([[rotation, sign * shift], [np.eye(4)[3]]])
            points, parallax = geometry.triangulate(np.eye(4), a[agree], a_from_b, b[agree])
            in_front = (points[:, 2] > 0) & (geometry.in_camera(a_from_b, points)[:, 2] > 0)
            poses.append(a_from_b)
            ahead.append(np.count_nonzero(in_front & (parallax > 2 * tolerance)))
    return poses[np.argmax(ahead)], agree


def rotation(a: np.ndarray, b: np.ndarray, weights: np.ndarray, tolerance: float) -> np.ndarray:
    """The 3×3 `b_from_a` that explains the most weight, of matched N×3 bearings."""
    samples = np.random.default_rng(0).choice(len(a), (ROTATION_TRIALS, 2), p=weights)
    b_from_a = geometry.rotation_between(a[samples], b[samples])
    agree = np.einsum("tij,nij->tn", b_from_a, b[:, :, None] * a[:, None]) > np.cos(tolerance)
    best = agree[np.argmax(agree @ weights)]
    return geometry.rotation_between(a[best], b[best])
