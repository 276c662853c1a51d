"""Where a camera is in the map. There is no motion model, so frames may come at any spacing."""

import numpy as np

from dualbr_ros.perception.slam import colmap, geometry
from dualbr_ros.perception.slam.features import Features
from dualbr_ros.perception.slam.map import NONE, Map, View
from dualbr_ros.perception.slam.matching import match_anywhere, match_nearby

MIN_GUESS_INLIERS = 12
MIN_INLIERS = 30  # to go on from the last frame
MIN_INLIERS_ANEW = 60  # to recognise a place, where nothing else vouches for it
MIN_CELLS_ANEW = 25  # a sign or a carton may have a twin, but a quarter of the view rarely has
GUESS_ERROR_PX = 4.0
SEARCH_RADIUS_PX = 7.0
INLIER_ERROR_PX = 3.0
LOCAL_KEYFRAMES = 12
CANDIDATES = 3  # keyframes that are tried for each frame while lost
TRIALS = 300


class Locator:
    """Finds poses from features, for a camera of one focal length."""

    def __init__(self, map_: Map, focal_px: float) -> None:
        self._map, self.focal_px, self._camera = map_, focal_px, colmap.camera(focal_px)
        self._guessing = colmap.pycolmap.AbsolutePoseEstimationOptions()
        self._guessing.ransac = colmap.ransac(GUESS_ERROR_PX, TRIALS)
        self._refining = colmap.pycolmap.AbsolutePoseRefinementOptions()
        self._refining.max_num_iterations = 5

    def follow(self, features: Features, last: View) -> View | None:
        """Go on from the last frame or, if that fails, from the keyframes round it."""
        if view := self._from(last, features):
            return view
        nearby = (self._map.keyframes[index] for index in self._map.covisible(last, CANDIDATES))
        return next(filter(None, (self._from(keyframe, features) for keyframe in nearby)), None)

    def recognise(
        self, features: Features, excluded: frozenset[int] = frozenset(), tries: int = CANDIDATES
    ) -> View | None:
        """Search the whole map but for some keyframes."""
        alike = [
            each for each in self._map.places.like(features.descriptors) if each not in excluded
        ]
        for index in alike[:tries]:
            view = self._from(self._map.keyframes[index], features, excluded)
            if view and _is_convincing(view):
                return view
        return None

    def _from(
        self, known: View, features: Features, excluded: frozenset[int] = frozenset()
    ) -> View | None:
        """Guess a pose from a known view's landmarks, and refine it on all that should be seen."""
        guess = self._guess(known, features)
        if guess is None:
            return None
        around = [each for each in self._map.covisible(guess) if each not in excluded]
        return self._refine(guess, self._map.seen_from(around[:LOCAL_KEYFRAMES]))

    def _guess(self, known: View, features: Features) -> View | None:
        old, new = match_anywhere(known.features.descriptors[known.matched], features.descriptors)
        if len(new) < MIN_GUESS_INLIERS:
            return None
        landmarks = known.seen[old]
        fit = colmap.pycolmap.estimate_absolute_pose(
            features.rays[new] * self.focal_px,
            self._map.positions[landmarks],
            self._camera,
            self._guessing,
        )
        if fit is None or fit["num_inliers"] < MIN_GUESS_INLIERS:
            return None
        return self._fit(features, fit["cam_from_world"], new, landmarks, fit["inlier_mask"])

    def _refine(self, guess: View, landmarks: np.ndarray) -> View | None:
        features, radius = guess.features, SEARCH_RADIUS_PX / self.focal_px
        rays = geometry.project(guess.world_from_camera, self._map.positions[landmarks])
        inside = np.all((rays >= features.rays.min(0)) & (rays <= features.rays.max(0)), axis=1)
        rays, expected = rays[inside], landmarks[inside]
        descriptors = self._map.landmarks["descriptor"][expected]
        sought, found = match_nearby(rays, descriptors, features, radius)
        if len(found) < MIN_INLIERS:
            return None
        pose = colmap.to_rigid(guess.world_from_camera)
        view = self._fit(features, pose, found, expected[sought], np.ones(len(found), bool))
        if view is None or len(view.seen) < MIN_INLIERS:
            return None
        self._map.landmarks["expected"][expected] += 1
        self._map.landmarks["found"][view.seen] += 1
        return view

    def _fit(
        self,
        features: Features,
        start: colmap.pycolmap.Rigid3d,
        matched: np.ndarray,
        landmarks: np.ndarray,
        used: np.ndarray,
    ) -> View | None:
        """The pose with the least robust error, and the matches that agree with it."""
        points, rays = self._map.positions[landmarks], features.rays[matched]
        fit = colmap.pycolmap.refine_absolute_pose(
            start, rays * self.focal_px, points, used, self._camera, self._refining
        )
        if fit is None:
            return None
        view = View(
            features, colmap.from_rigid(fit["cam_from_world"]), np.full(len(features), NONE)
        )
        agree = (
            geometry.misses(view.world_from_camera, points, rays) * self.focal_px < INLIER_ERROR_PX
        )
        view.landmarks[matched[agree]] = landmarks[agree]
        return view


def covariance(map_: Map, view: View) -> np.ndarray:
    """6×6, of the position and then the rotation, in the camera's axes, given the map."""
    points, rays = map_.positions[view.seen], view.features.rays[view.matched]
    x, y = rays.T
    near, zero = 1 / map_.depths(view), np.zeros(len(x))
    across = np.column_stack([-near, zero, x * near, x * y, -1 - x**2, y])
    down = np.column_stack([zero, -near, y * near, 1 + y**2, -x * y, -x])
    variance = np.mean(geometry.misses(view.world_from_camera, points, rays) ** 2) / 2
    return variance * np.linalg.pinv(across.T @ across + down.T @ down, hermitian=True)


def _is_convincing(view: View) -> bool:
    cells = np.unique(view.features.cells[view.matched])
    return len(view.seen) >= MIN_INLIERS_ANEW and len(cells) >= MIN_CELLS_ANEW
