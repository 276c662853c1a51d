"""The camera's own motion between two images, from matches of which most stand still.

The unknowns are a rotation vector, a direction of travel, and the log of the focal length over its
guess.
"""

import math

import cv2
import numpy as np

from dualbr_ros.compiled import jit
from dualbr_ros.perception.parallax import Baseline, intersect, project

MATCH_ERROR_PX = 0.3
MAX_ITERATIONS = 10  # of Levenberg-Marquardt, with Cauchy's loss
MIN_PROGRESS = 0.005  # as a share of that loss
MAX_ZOOM = 1.2  # the log of how far the focal length may be from its guess
ZOOM_STIFFNESS = 6.0  # holds the focal length where it was, when the motion says nothing of it
SCALES = np.array([0.01] * 3 + [0.3] * 4)  # of a typical change in each unknown
DIFFERENCE = 1e-3  # in those scales, for the Jacobian
_PROBES = np.eye(8, 7, -1) * DIFFERENCE * SCALES


class EgoMotion:
    """Fits a turn and a direction of travel, and the focal length too if that is only a guess."""

    def __init__(self, calibrated: bool) -> None:
        self._max_zoom = 0.0 if calibrated else MAX_ZOOM
        self._zoom, self._direction = 0.0, np.array([0.0, 0.0, 1.0])

    def __call__(self, intrinsics: np.ndarray, pixels: np.ndarray, found: np.ndarray) -> Baseline:
        """The motion, of unit length, that takes N×2 pixels nearest to where they were found."""
        focal = intrinsics.diagonal()[:2]
        here, there = ((each - intrinsics[:2, 2]) / focal for each in (pixels, found))
        tolerance = MATCH_ERROR_PX / focal.mean()

        def residuals(unknowns: np.ndarray) -> np.ndarray:
            out = np.empty((len(unknowns), 2 * len(here) + 2), np.float32)
            _residuals(unknowns, self._zoom, self._max_zoom, here, there, tolerance, out)
            return out

        zoom, loss = math.exp(self._zoom), math.inf
        trials = self._starts(here / zoom, there / zoom, tolerance)
        best = trials[0]
        for _ in range(MAX_ITERATIONS):
            losses = np.log1p(residuals(trials) ** 2).sum(axis=1)
            if not losses.min() < loss * (1 - MIN_PROGRESS):
                break
            best, loss = trials[losses.argmin()], losses.min()
            trials = best + _damped_steps(residuals(best + _PROBES)) * SCALES

        self._direction = best[3:6] / np.linalg.norm(best[3:6])
        self._zoom = float(best[6].clip(-self._max_zoom, self._max_zoom))
        pose, zoom = np.eye(4), math.exp(self._zoom)
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(best[:3])[0], self._direction
        return Baseline(intrinsics @ np.diag([zoom, zoom, 1]), pose)

    def _starts(self, here: np.ndarray, there: np.ndarray, tolerance: float) -> np.ndarray:
        """A mere turn with the last direction, and each reading of the essential matrix."""
        shift = np.linalg.norm(there - here - np.median(there - here, axis=0), axis=1)
        usual = shift <= np.median(shift)
        left, _, right = np.linalg.svd(_bearings(there[usual]).T @ _bearings(here[usual]))
        poses = [(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right, self._direction)]
        essential, _ = cv2.findEssentialMat(
            here[::3], there[::3], np.eye(3), cv2.USAC_FAST, 0.99, tolerance, 30
        )
        if essential is not None:
            *turns, direction = cv2.decomposeEssentialMat(essential[:3])
            poses += [(max(turns, key=np.trace), sign * direction[:, 0]) for sign in (1, -1)]
        return np.array([[*cv2.Rodrigues(turn)[0][:, 0], *way, self._zoom] for turn, way in poses])


def _bearings(rays: np.ndarray) -> np.ndarray:
    points = np.column_stack([rays, np.ones(len(rays))])
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _damped_steps(values: np.ndarray) -> np.ndarray:
    """Steps to choose from, given the residuals at a point and just beside it along each axis."""
    jacobian = (values[1:] - values[0]).astype(float) / DIFFERENCE
    weighted = jacobian / (1 + values[0] ** 2)
    curvatures, axes = np.linalg.eigh(weighted @ jacobian.T)
    dampings = np.array([[0.01], [3], [1000]])
    steps = (-(weighted @ values[0]) @ axes / (curvatures.clip(0) + dampings)) @ axes.T
    return np.vstack([steps, 2 * steps[0]])  # reweighted steps fall short


@jit(error_model="numpy")
def _residuals(
    unknowns: np.ndarray,
    last_zoom: float,
    max_zoom: float,
    here: np.ndarray,
    there: np.ndarray,
    tolerance: float,
    out: np.ndarray,
) -> None:
    """For each row of unknowns: each ray's miss at its best depth ahead, and two weak priors."""
    for row in range(len(unknowns)):
        own = unknowns[row]
        angle = math.sqrt(own[0] ** 2 + own[1] ** 2 + own[2] ** 2) + 1e-12
        a, b, c = own[0] / angle, own[1] / angle, own[2] / angle
        sine, cosine = math.sin(angle), math.cos(angle)
        epipole, zoom = (own[3], own[4], own[5]), math.exp(min(max(own[6], -max_zoom), max_zoom))
        for index in range(len(here)):
            x, y = here[index, 0] / zoom, here[index, 1] / zoom
            axial = (a * x + b * y + c) * (1 - cosine)
            far = (  # Rodrigues' formula
                x * cosine + (b - c * y) * sine + a * axial,
                y * cosine + (c * x - a) * sine + b * axial,
                cosine + (a * y - b * x) * sine + c * axial,
            )
            x, y = there[index, 0] / zoom, there[index, 1] / zoom
            best_x, best_y = project(far, epipole, max(intersect(far, epipole, x, y)[0], 0.0))
            out[row, 2 * index] = (best_x - x) * zoom / tolerance
            out[row, 2 * index + 1] = (best_y - y) * zoom / tolerance
        out[row, -2] = math.sqrt(own[3] ** 2 + own[4] ** 2 + own[5] ** 2) - 1
        out[row, -1] = ZOOM_STIFFNESS * (own[6] - last_zoom)
