"""The pose between two views and the points that both see, if the camera has truly moved."""

from typing import NamedTuple

import numpy as np

from dualbr_ros.perception.slam import colmap, geometry
from dualbr_ros.perception.slam.mapping import MAX_ERROR_PX, MIN_PARALLAX

MIN_LANDMARKS = 70
MIN_USUAL_PARALLAX = np.radians(2.0)  # with less, a step is easily taken for a turn
EPIPOLAR_ERROR_PX = 0.8  # any looser, and a wrong pose that suits one wall gathers as many matches
TURN_ERROR_PX = 3.0  # within this, a match may come from a camera that has only turned
MAX_TURN_SHARE = 0.35  # of the view; what moves in the rest is no sign that the camera does
MAX_FIXED_SHARE = 0.25  # if more of the view has stayed in place, the rest is traffic that passes
MIN_MAPPED_SHARE = 0.5
TRIALS = 300


class Relation(NamedTuple):
    """The unit of length is the depth of the middle point."""

    a_from_b: np.ndarray
    good: np.ndarray  # for each match, whether it has a point
    points: np.ndarray  # in a's frame


def relate(a: np.ndarray, b: np.ndarray, cells: np.ndarray, focal_px: float) -> Relation | None:
    """From matched rays, and the cell of the image that each lies in."""
    area = 1 / np.bincount(cells)[cells]  # so that a richly textured object counts for its size
    area /= area.sum()
    tolerance = TURN_ERROR_PX / focal_px
    fixed_share = area.dot(np.linalg.norm(a - b, axis=1) < tolerance)
    if fixed_share > MAX_FIXED_SHARE or _turn_share(a, b, area, tolerance) > MAX_TURN_SHARE:
        return None
    camera, options = colmap.camera(focal_px), colmap.ransac(EPIPOLAR_ERROR_PX, TRIALS)
    options.min_num_trials = TRIALS  # the first good fit need not be the best
    fit = colmap.pycolmap.estimate_relative_pose(
        camera, a * focal_px, camera, b * focal_px, options
    )
    if fit is None:
        return None
    a_from_b = colmap.from_rigid(fit["cam2_from_cam1"])
    points, parallax = geometry.triangulate(np.eye(4), a, a_from_b, b)
    good = fit["inlier_mask"] & (parallax > MIN_PARALLAX)
    good &= geometry.misses(np.eye(4), points, a) * focal_px < MAX_ERROR_PX
    good &= geometry.misses(a_from_b, points, b) * focal_px < MAX_ERROR_PX
    if good.sum() < MIN_LANDMARKS or area[good].sum() < MIN_MAPPED_SHARE:
        return None
    if np.median(parallax[good]) < MIN_USUAL_PARALLAX:
        return None
    unit = np.median(points[good, 2])
    return Relation(geometry.stretched(a_from_b, 1 / unit), good, points[good] / unit)


def _turn_share(a: np.ndarray, b: np.ndarray, area: np.ndarray, tolerance: float) -> float:
    """The largest share of the view that a rotation explains, by RANSAC on pairs of matches."""
    a, b = geometry.bearings(a), geometry.bearings(b)

    def explained(sample: np.ndarray) -> np.ndarray:
        b_from_a = geometry.rotation_between(a[sample], b[sample])
        return np.linalg.norm(a @ b_from_a.T - b, axis=1) < tolerance

    samples = np.random.default_rng(0).choice(len(a), (TRIALS // 10, 2), p=area)
    best = max(map(explained, samples), key=area.dot)
    return float(area.dot(explained(best)))
