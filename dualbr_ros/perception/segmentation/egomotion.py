"""The camera's own motion between two images, from matches of which most stand still."""

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from dualbr_ros.perception import flow
from dualbr_ros.perception.parallax import Baseline

MATCH_ERROR_PX = 0.5
MAX_EVALUATIONS = 12
MAX_ZOOM = 1.2  # the log of how far the focal length may be from its guess
ZOOM_STIFFNESS = 3.0  # holds the focal length where it was, when the motion says nothing of it


class EgoMotion:
    """Fits a turn and a direction of travel, and the focal length too if that is only a guess."""

    def __init__(self, calibrated: bool) -> None:
        self._calibrated = calibrated
        self._zoom, self._direction = 0.0, np.array([0.0, 0.0, 1.0])

    def __call__(self, intrinsics: np.ndarray, pixels: np.ndarray, found: np.ndarray) -> Baseline:
        """The motion, of unit length, that takes N×2 pixels nearest to where they were found."""
        pixels, found = pixels[:, None].astype(float), found[:, None].astype(float)

        def baseline(unknowns: np.ndarray) -> Baseline:
            pose, direction = np.eye(4), unknowns[3:6]
            pose[:3, :3] = cv2.Rodrigues(unknowns[:3])[0]
            pose[:3, 3] = direction / np.linalg.norm(direction)
            zoom = 0 if self._calibrated else unknowns[6].clip(-MAX_ZOOM, MAX_ZOOM)
            return Baseline(_zoomed(intrinsics, zoom), pose)

        def residuals(unknowns: np.ndarray) -> np.ndarray:
            """Each match's miss at its best depth in front of the camera, and two weak holds."""
            motion = baseline(unknowns)
            inverse = motion.triangulate(pixels, found).inverse.clip(0)
            holds = np.linalg.norm(unknowns[3:6]) - 1, ZOOM_STIFFNESS * (unknowns[6] - self._zoom)
            return np.append(motion.predict(pixels, inverse) - found, holds)

        start = min(
            self._starts(_zoomed(intrinsics, self._zoom), pixels, found),
            key=lambda each: np.log1p((residuals(each) / MATCH_ERROR_PX) ** 2).sum(),
        )
        best = least_squares(
            residuals,
            start,
            loss="cauchy",
            f_scale=MATCH_ERROR_PX,
            x_scale=[0.01] * 3 + [0.3] * 4,
            max_nfev=MAX_EVALUATIONS,
        ).x
        self._direction, self._zoom = best[3:6], float(best[6].clip(-MAX_ZOOM, MAX_ZOOM))
        return baseline(best)

    def _starts(
        self, intrinsics: np.ndarray, pixels: np.ndarray, found: np.ndarray
    ) -> list[np.ndarray]:
        """A mere turn with the last direction, and each reading of the essential matrix."""
        here, there = (flow.lift(np.linalg.inv(intrinsics), each)[:, 0] for each in (pixels, found))
        shift = np.linalg.norm(there - here - np.median(there - here, axis=0), axis=1)
        usual = shift <= np.median(shift)
        turn = Rotation.align_vectors(_unit(there[usual]), _unit(here[usual]))[0]
        poses = [(turn.as_rotvec(), self._direction)]
        essential, _ = cv2.findEssentialMat(
            pixels, found, intrinsics, cv2.USAC_DEFAULT, 0.999, MATCH_ERROR_PX, 200
        )
        if essential is not None:
            *turns, direction = cv2.decomposeEssentialMat(essential[:3])
            turn = Rotation.from_matrix(max(turns, key=np.trace))
            poses += [(turn.as_rotvec(), sign * direction[:, 0]) for sign in (1, -1)]
        return [np.r_[turn, direction, self._zoom] for turn, direction in poses]


def _zoomed(intrinsics: np.ndarray, zoom: float) -> np.ndarray:
    return intrinsics @ np.diag([np.exp(zoom), np.exp(zoom), 1])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
