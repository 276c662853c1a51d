"""The pose between two views and the points that both see, if they show enough parallax."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.rotation import best_rotation, unit_rays
from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.mapping import MAX_ERROR_PX, MIN_PARALLAX
from dualbr_ros.perception.slam.reprojection import Observations, bundle_adjust

MIN_LANDMARKS = 70
WIDE_PARALLAX = np.radians(1.0)  # with less, a step is easily taken for a turn
MIN_WIDE_SHARE = 0.2  # of the view
MIN_MAPPED_SHARE = 0.25
MIN_RIGID_SHARE = 0.6
EPIPOLAR_ERROR_PX = 1.0  # any looser, and a wrong pose that suits one wall gathers as many matches
ITERATIONS = 8
TURN_ERROR_PX = 3.0  # within this, a match may come from a camera that has only turned
# Of RANSAC, which is seeded, so that the same frames give the same map.
ESSENTIAL_TRIALS, PLANE_TRIALS, ROTATION_TRIALS = 150, 30, 40
MIN_PLANE_SHARE = 0.7  # of the matches
DISTINCT = np.radians(20.0)  # between the directions of two poses
RIVAL_SHARE = 0.97  # of the best pose's matches

_RotationAndShift = tuple[np.ndarray, np.ndarray]  # a 3×3 rotation and a 3×1 shift


class TwoViews(NamedTuple):
    """The geometry of two views, in units of the depth of the middle point."""

    a_from_b: np.ndarray
    good: np.ndarray  # for each match, whether it has a point
    points: np.ndarray  # of those, in a's frame
    a: np.ndarray  # each match's rays
    b: np.ndarray
    area: np.ndarray  # its share of the view
    parallax: np.ndarray  # rad
    rigid: np.ndarray  # whether it fits the pose, at any depth up to infinity
    turned: np.ndarray  # whether it fits the turn that explains most of the view


def relate(a: np.ndarray, b: np.ndarray, cells: np.ndarray, focal_px: float) -> TwoViews | None:
    """Find the geometry of matched rays, given the cell of the image that each lies in."""
    area = 1 / np.bincount(cells)[cells]  # so that a richly textured object counts for its size
    area /= area.sum()
    from_a, from_b = unit_rays(a), unit_rays(b)
    turn = _commonest_rotation(from_a, from_b, area, TURN_ERROR_PX / focal_px)
    turned = np.linalg.norm(from_a @ turn.T - from_b, axis=1) * focal_px < TURN_ERROR_PX
    if area.dot(turned) > 1 - MIN_MAPPED_SHARE:
        return None
    if (fit := _relative_pose(a, b, EPIPOLAR_ERROR_PX / focal_px)) is None:
        return None
    a_from_b = _refine(*fit, a, b, focal_px)
    points, parallax, misses = geometry.triangulate(np.eye(4), a, a_from_b, b)
    meet = misses < MAX_ERROR_PX / 2 / focal_px
    good, rigid = meet & (parallax > MIN_PARALLAX), meet | (parallax < MAX_ERROR_PX / focal_px)
    if (
        good.sum() < MIN_LANDMARKS
        or area.dot(good) < MIN_MAPPED_SHARE
        or area.dot(rigid) < MIN_RIGID_SHARE
        or area.dot(good & (parallax > WIDE_PARALLAX)) < MIN_WIDE_SHARE
    ):
        return None

    unit = np.median(points[good, 2])
    a_from_b, points = geometry.stretched(a_from_b, 1 / unit), points[good] / unit
    return TwoViews(a_from_b, good, points, a, b, area, parallax, rigid, turned)


def _relative_pose(
    a: np.ndarray, b: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """`a_from_b` with a baseline of 1, and the matches that agree, unless it has a rival."""
    fits = []
    for rotation, shift in (*_by_essential(a, b, tolerance), *_by_homography(a, b, tolerance)):
        if (length := np.linalg.norm(shift)) > 0:
            a_from_b = np.block([[rotation, shift / length], [np.eye(4)[3]]])
            _, parallax, misses = geometry.triangulate(np.eye(4), a, a_from_b, b)
            fits.append((a_from_b, (misses < tolerance) | (parallax < tolerance)))
    if not fits:
        return None
    best, agree = max(fits, key=lambda fit: fit[1].sum())
    rivals = (others for pose, others in fits if pose[:3, 3] @ best[:3, 3] < np.cos(DISTINCT))
    return None if any(it.sum() > RIVAL_SHARE * agree.sum() for it in rivals) else (best, agree)


def _by_essential(a: np.ndarray, b: np.ndarray, tolerance: float) -> list[_RotationAndShift]:
    """The five-point algorithm's rotations and shifts."""
    options = cv2.UsacParams()
    options.threshold, options.maxIterations = 1.0, ESSENTIAL_TRIALS
    options.confidence = 1 - 1e-9  # the first good fit need not be the best
    matrix, none = np.diag([1 / tolerance, 1 / tolerance, 1]), np.zeros(0)  # in tolerances
    essential, _ = cv2.findEssentialMat(
        b / tolerance, a / tolerance, matrix, matrix, none, none, options
    )
    if essential is None:
        return []
    *rotations, shift = cv2.decomposeEssentialMat(essential)
    return [(rotation, sign * shift) for rotation in rotations for sign in (1, -1)]


def _by_homography(a: np.ndarray, b: np.ndarray, tolerance: float) -> list[_RotationAndShift]:
    """A plane's rotations and shifts: it fits two essential matrices, and RANSAC finds one."""
    homography, inliers = cv2.findHomography(b, a, cv2.RANSAC, 2 * tolerance, maxIters=PLANE_TRIALS)
    if homography is None or np.mean(inliers > 0) < MIN_PLANE_SHARE:
        return []
    _, rotations, shifts, _ = cv2.decomposeHomographyMat(homography, np.eye(3))
    return list(zip(rotations, shifts, strict=True))


def _commonest_rotation(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, tolerance: float
) -> np.ndarray:
    """The 3×3 `b_from_a` that explains the most weight, of matched N×3 bearings."""
    samples = np.random.default_rng(0).choice(len(a), (ROTATION_TRIALS, 2), p=weights)
    b_from_a = best_rotation(a[samples], b[samples])
    agree = np.einsum("tij,nij->tn", b_from_a, b[:, :, None] * a[:, None]) > np.cos(tolerance)
    best = agree[np.argmax(agree @ weights)]
    return best_rotation(a[best], b[best])


def _refine(
    a_from_b: np.ndarray, agree: np.ndarray, a: np.ndarray, b: np.ndarray, focal_px: float
) -> np.ndarray:
    points, _, misses = geometry.triangulate(np.eye(4), a, a_from_b, b)
    used = agree & (misses < MAX_ERROR_PX / focal_px)
    count, rays = used.sum(), np.hstack([b, a])[used].reshape(-1, 2)
    seen = Observations(np.tile([0, 1], count), np.repeat(np.arange(count), 2), rays)
    poses = np.array([a_from_b, np.eye(4)])
    return bundle_adjust(poses, points[used], seen, 1, focal_px, ITERATIONS).poses[0]
