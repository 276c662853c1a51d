"""The first map, from two views that are far enough apart."""

import numpy as np

from dualbr_ros.perception.slam import colmap, geometry
from dualbr_ros.perception.slam.features import Features
from dualbr_ros.perception.slam.map import NONE, Map, View
from dualbr_ros.perception.slam.mapping import MAX_ERROR_PX, MIN_PARALLAX
from dualbr_ros.perception.slam.matching import match_anywhere

MIN_MATCHES = 60  # with fewer, the earlier view is given up
MIN_LANDMARKS = 50
EPIPOLAR_ERROR_PX = 1.5
TURN_ERROR_PX = 3.0  # within this, a match may come from a camera that has only turned
MAX_TURN_SHARE = 0.5  # of the view; what moves in the rest is no sign that the camera does
MAX_FIXED_SHARE = 0.25  # if more of the view has stayed in place, the rest is traffic that passes
MIN_MAPPED_SHARE = 0.5
TRIALS = 300


class Starter:
    """Holds an earlier view, until a later one shows parallax over most of the image."""

    def __init__(self, empty: Map) -> None:
        self._map = empty
        self._first: tuple[Features, int] | None = None

    def __call__(self, features: Features, stamp_ns: int, focal_px: float) -> bool:
        """Whether this view has given the map its first two keyframes."""
        first, first_ns = self._first = self._first or (features, stamp_ns)
        a, b = match_anywhere(first.descriptors, features.descriptors)
        if len(a) < MIN_MATCHES:
            self._first = features, stamp_ns
            return False
        found = _two_views(first.rays[a], features.rays[b], features.cells[b], focal_px)
        if found is None:
            return False
        first_from_second, points, good = found

        unit = np.median(points[good, 2])
        world_from_first, map_ = geometry.BODY_FROM_OPTICAL, self._map
        landmarks = map_.add_landmarks(geometry.transform(world_from_first, points[good] / unit))
        for view, matched, pose, view_ns in (
            (first, a, np.eye(4), first_ns),
            (features, b, geometry.stretched(first_from_second, 1 / unit), stamp_ns),
        ):
            unmatched = View(view, world_from_first @ pose, np.full(len(view), NONE))
            index = map_.add_keyframe(unmatched, view_ns)
            map_.observe(index, matched[good], landmarks)
            map_.index_place(index)
        return True


def _two_views(
    a: np.ndarray, b: np.ndarray, cells: np.ndarray, focal_px: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """From matched rays: a_from_b, a point for each match in a's frame, and which are good."""
    area = 1 / np.bincount(cells)[cells]  # so that a richly textured object counts for its size
    area /= area.sum()
    tolerance = TURN_ERROR_PX / focal_px
    fixed_share = area.dot(np.linalg.norm(a - b, axis=1) < tolerance)
    if fixed_share > MAX_FIXED_SHARE or _turn_share(a, b, area, tolerance) > MAX_TURN_SHARE:
        return None
    camera, options = colmap.camera(focal_px), colmap.ransac(EPIPOLAR_ERROR_PX, TRIALS)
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
    return a_from_b, points, good


def _turn_share(a: np.ndarray, b: np.ndarray, area: np.ndarray, tolerance: float) -> float:
    """The largest share of the view that a rotation explains, by RANSAC on pairs of matches."""
    a, b = geometry.bearings(a), geometry.bearings(b)

    def explained(sample: np.ndarray) -> np.ndarray:
        b_from_a = geometry.rotation_between(a[sample], b[sample])
        return np.linalg.norm(a @ b_from_a.T - b, axis=1) < tolerance

    samples = np.random.default_rng(0).choice(len(a), (TRIALS // 10, 2), p=area)
    best = max(map(explained, samples), key=area.dot)
    return float(area.dot(explained(best)))
