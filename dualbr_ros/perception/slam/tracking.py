"""Where a camera is in the map. It needs no motion model, so frames may come at any spacing."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.inertial import Fault, ImuBuffer
from dualbr_ros.perception.matching import Pairs, match_anywhere, match_nearby
from dualbr_ros.perception.slam import geometry, reprojection
from dualbr_ros.perception.slam.features import Features
from dualbr_ros.perception.slam.map import NONE, Map, PosedFrame

MIN_GUESS_INLIERS = 12
MIN_INLIERS = 30
GUESS_ERROR_PX, POSE_TRIALS = 4.0, 150
PREDICTION_RADIUS_PX = 20.0
MIN_PREDICTED_SHARE = 0.25  # of the last frame's inliers; with fewer, the prediction may be wrong
SEARCH_RADIUS_PX, SEARCHES = 7.0, 3
INLIER_ERROR_PX = 3.0
LOCAL_KEYFRAMES = 12
NEIGHBOURS = 3  # keyframes that are tried when the last frame fails
MAX_GYRO_S = 3.0  # between two frames
MAX_VELOCITY_S = 0.2


class PredictedRays(NamedTuple):
    """Rays that lie close together where a landmark and a feature are the same corner."""

    landmarks: np.ndarray
    features: np.ndarray


def turn_by_gyro(
    imu: ImuBuffer, start_ns: int, stop_ns: int, bias: np.ndarray
) -> np.ndarray | None:
    """The 4×4 `start_from_stop`, if the gyro covers that time."""
    span_s = (stop_ns - start_ns) / 1e9
    if not (0 < span_s <= MAX_GYRO_S and (gyro := imu.rates(start_ns, stop_ns))):
        return None
    if gyro.fault(start_ns, stop_ns) not in (None, Fault.CLIPPED):
        return None
    return geometry.rigid(gyro.less(bias).rotations(start_ns, np.array([span_s]))[0], np.zeros(3))


def predict_by_velocity(
    last: PosedFrame, features: Features, elapsed_s: float
) -> PredictedRays | None:
    """Move both frames' corners to the instant halfway, each at the velocity of its own frame."""
    before, after = last.features.velocities, features.velocities
    if before is None or after is None or not 0 < elapsed_s <= MAX_VELOCITY_S:
        return None
    ahead = last.features.rays + before * elapsed_s / 2
    return PredictedRays(ahead[last.matched], features.rays - after * elapsed_s / 2)


class Localiser:
    """Finds poses from features, for a camera of one focal length."""

    def __init__(self, map_: Map, focal_px: float) -> None:
        self.map, self.focal_px = map_, focal_px

    def follow(
        self, features: Features, last: PosedFrame, prediction: PredictedRays | None = None
    ) -> PosedFrame | None:
        """Go on from the last frame or, if that fails, from the keyframes round it."""
        guided, radius = None, PREDICTION_RADIUS_PX / self.focal_px
        if prediction:
            sought = last.features.descriptors[last.matched], prediction.landmarks
            matches = match_nearby(*sought, features.descriptors, prediction.features, radius)
            guided = self._from_matches(last, features, matches, frozenset())
        if guided and len(guided.seen) >= MIN_PREDICTED_SHARE * len(last.seen):
            return guided
        if views := [each for each in (guided, self.locate(features, last)) if each]:
            return max(views, key=lambda view: len(view.seen))
        nearby = (self.map.keyframes[index] for index in self.map.covisible(last, NEIGHBOURS))
        return next(filter(None, (self.locate(features, keyframe) for keyframe in nearby)), None)

    def locate(
        self, features: Features, known: PosedFrame, excluded: frozenset[int] = frozenset()
    ) -> PosedFrame | None:
        """Find a pose by the looks of a known view's landmarks, less those of some keyframes."""
        matches = match_anywhere(known.features.descriptors[known.matched], features.descriptors)
        return self._from_matches(known, features, matches, excluded)

    def _from_matches(
        self, known: PosedFrame, features: Features, matches: Pairs, excluded: frozenset[int]
    ) -> PosedFrame | None:
        """Guess a pose from these matches, and refine it on all that should be seen."""
        landmarks, found = known.seen[matches[0]], matches[1]
        if len(found) < MIN_GUESS_INLIERS:
            return None
        points, tolerance = self.map.positions[landmarks], GUESS_ERROR_PX / self.focal_px
        fit = _absolute_pose(points, features.rays[found], tolerance)
        if fit is None or fit[1].sum() < MIN_GUESS_INLIERS:
            return None
        guess = self._fit(features, fit[0], found, landmarks)  # all: RANSAC may have only far ones
        around = [each for each in self.map.covisible(guess) if each not in excluded]
        return self._refine(guess, self.map.seen_from(around[:LOCAL_KEYFRAMES]))

    def _refine(
        self, guess: PosedFrame, landmarks: np.ndarray, searches: int = SEARCHES
    ) -> PosedFrame | None:
        features, radius = guess.features, SEARCH_RADIUS_PX / self.focal_px
        rays = geometry.project(guess.world_from_camera, self.map.positions[landmarks])
        inside = np.all((rays >= features.rays.min(0)) & (rays <= features.rays.max(0)), axis=1)
        rays, expected = rays[inside], landmarks[inside]
        points, descriptors = (
            self.map.positions[expected],
            self.map.landmarks["descriptor"][expected],
        )
        sought, found = match_nearby(descriptors, rays, features.descriptors, features.rays, radius)
        if len(found) < MIN_INLIERS:
            return None
        view = self._fit(features, guess.world_from_camera, found, expected[sought])
        if len(view.seen) < MIN_INLIERS:
            return None
        moved_px = geometry.misses(view.world_from_camera, points, rays) * self.focal_px
        if searches > 1 and np.any(moved_px > SEARCH_RADIUS_PX):
            # The guess was too rough to find them all, and those that it found lean towards it.
            return self._refine(view, landmarks, searches - 1)
        self.map.landmarks["expected"][expected] += 1
        self.map.landmarks["found"][view.seen] += 1
        return view

    def _fit(
        self, features: Features, start: np.ndarray, matched: np.ndarray, landmarks: np.ndarray
    ) -> PosedFrame:
        """The pose with the least robust error, and the matches that agree with it."""
        points, rays = self.map.positions[landmarks], features.rays[matched]
        pose = reprojection.refine_pose(start, points, rays, self.focal_px)
        agree = geometry.misses(pose, points, rays) * self.focal_px < INLIER_ERROR_PX
        view = PosedFrame(features, pose, np.full(len(features), NONE))
        view.landmarks[matched[agree]] = landmarks[agree]
        return view


def _absolute_pose(
    points: np.ndarray, rays: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """`world_from_camera`, by P3P and RANSAC, and which matches agree to these focal lengths."""
    origin = points.mean(axis=0)  # OpenCV works in single precision
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points - origin,
        rays,
        np.eye(3),
        np.zeros(4),
        iterationsCount=POSE_TRIALS,
        reprojectionError=tolerance,
        confidence=0.9999,
        flags=cv2.SOLVEPNP_P3P,
    )
    if not (found and np.isfinite([turn, shift]).all()):
        return None
    world_from_camera = np.linalg.inv(geometry.rigid(turn.ravel(), shift.ravel()))
    world_from_camera[:3, 3] += origin
    return world_from_camera, np.bincount(inliers.ravel(), minlength=len(rays)) > 0


def normal(map_: Map, view: PosedFrame, focal_px: float) -> reprojection.Normal:
    """The normal equations of a view's position and rotation, in its axes, given the map."""
    points, rays = map_.positions[view.seen], view.features.rays[view.matched]
    return reprojection.pose_normal(view.world_from_camera, points, rays, focal_px)


def covariance(map_: Map, view: PosedFrame, focal_px: float) -> np.ndarray:
    """The 6×6 covariance of the same."""
    cost, hessian, _ = normal(map_, view, focal_px)
    return cost / (2 * len(view.seen)) * np.linalg.pinv(hessian, hermitian=True)
