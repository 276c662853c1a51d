"""The rotation between two sets of rays: of distant points, or of points with parallax."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from dualbr_ros.compiled import jit

ROBUST_ROUNDS = 3
LEAST_MISS = 2e-4  # rad; no ray is surer
INDEPENDENT_RAYS = 40  # of a flow field, however many are given
START_HEADINGS = 24  # that are tried, both ways
# Rad, by which the heading may be off in each round of Levenberg-Marquardt. A match with much
# parallax would otherwise be an outlier to every start.
HEADING_SIGMAS = (0.3, 0.2, 0.1, 0.05, 0.02, 0.0)
USUAL_PARALLAX = 2.0  # times the median; a match with more is as likely of a thing that moves
LEAST_VOTE = 0.2  # of such a match, as only the ground may show the travel through a landscape
MAX_ZOOM = 1.2  # the log of how far a focal length may be from its guess
ZOOM_STIFFNESS = 36.0  # holds the focal length where it was, when the motion says nothing of it
SCALES = np.array([0.01] * 3 + [0.3] * 4)  # of a typical change in each unknown
DIFFERENCE = 1e-3  # in those scales, for the Jacobian
PROBES = np.eye(8, 7, -1) * DIFFERENCE * SCALES
DAMPINGS = np.array([[0.01], [3], [1000]])  # which are tried at once


def unit_rays(rays: np.ndarray) -> np.ndarray:
    """N×2 rays, (x/z, y/z), as N×3 unit vectors."""
    vectors = np.column_stack([rays, np.ones(len(rays))])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def best_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The …×3×3 rotations that bring …×N×3 vectors nearest to others, by Kabsch's method."""
    u, _, vt = np.linalg.svd(target.swapaxes(-1, -2) @ source)
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    return u @ vt


def robust_rotation(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """The rotation vector that takes most of N×3 bearings to others, and the median angle left."""
    weights = np.ones(len(source))
    for _ in range(ROBUST_ROUNDS):
        rotation = best_rotation(source, target * weights[:, None])
        misses = np.linalg.norm(source @ rotation.T - target, axis=1)
        typical = np.sort(misses)[len(misses) // 2]
        weights = 1 / (1 + (misses / (typical + LEAST_MISS)) ** 2)
    return cv2.Rodrigues(rotation)[0].ravel(), float(typical)


def rotation_despite_parallax(
    source: np.ndarray, target: np.ndarray, headings: int = 120
) -> tuple[np.ndarray, np.ndarray]:
    """The rotation vector between N×3 bearings of a camera that travels, and its covariance.

    Each heading gives an answer, and all that fit nearly as well as the best give its spread.
    """
    rough, parallax = robust_rotation(source, target)
    matrix, axes = cv2.Rodrigues(rough)[0], _half_sphere(headings)
    turns, covariances, costs = _turns_by_heading(source @ matrix.T, target, axes, parallax)
    shares = np.exp(costs.min() - costs)
    shares /= shares.sum()
    mean = shares @ turns
    spread = (turns - mean)[:, :, None] * (turns - mean)[:, None]
    covariance = np.tensordot(shares, spread + covariances * len(source) / INDEPENDENT_RAYS, 1)
    return cv2.Rodrigues(cv2.Rodrigues(mean)[0] @ matrix)[0].ravel(), covariance


def _turns_by_heading(
    rays: np.ndarray, target: np.ndarray, axes: np.ndarray, parallax: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each axis of travel, the small rotation that is left, its covariance and its cost.

    Parallax moves a ray only within its epipolar plane, so the miss across it is the rotation's.
    """
    parallax += LEAST_MISS
    along = axes[:, None] - (axes @ rays.T)[..., None] * rays  # each epipolar line
    lengths = np.sqrt(np.maximum(1 - (axes @ rays.T) ** 2, 1e-12))
    design, misses = along / lengths[..., None], axes @ np.cross(rays, target).T / lengths
    held = np.eye(3) / (3 * parallax) ** 2  # without parallax, the rotation was right as it was
    weights = np.full(misses.shape, parallax**-2)
    for _ in range(ROBUST_ROUNDS + 1):
        weighted = (design * weights[..., None]).swapaxes(1, 2)
        covariances = np.linalg.inv(weighted @ design + held)
        turns = covariances @ (weighted @ misses[..., None])
        squares = np.square((design @ turns)[..., 0] - misses)
        variance = np.sort(squares)[:, len(rays) // 2].min() + LEAST_MISS**2
        weights = 1 / (squares / 2 + variance)
    costs = np.log1p(squares / (2 * variance)).mean(axis=1) * INDEPENDENT_RAYS
    return turns[..., 0], covariances, costs


def _half_sphere(count: int) -> np.ndarray:
    """Unit vectors, evenly spread by Fibonacci's spiral."""
    steps = np.arange(count) + 0.5
    forward, around = steps / count, steps * np.pi * (3 - np.sqrt(5))
    aside = np.sqrt(1 - forward**2)
    return np.column_stack([aside * np.cos(around), aside * np.sin(around), forward])


_START_AXES = _half_sphere(START_HEADINGS)


class EgoMotion(NamedTuple):
    """A camera's motion between two images, as it takes the first one's points to the second's."""

    rotation: np.ndarray = np.zeros(3)  # a rotation vector
    direction: np.ndarray = np.array([0, 0, 1.0])  # of the translation, whose length is unknown
    zoom: float = 0.0  # the log of the focal length over its guess

    def refitted(
        self, first: np.ndarray, second: np.ndarray, sigma: float, calibrated: bool = True
    ) -> "EgoMotion":
        """The next motion, from N×2 matched rays with this σ, of which most stand still.

        With depth free, a thing that moves fits some other travel as if it were very near. So each
        match has a bounded say (Geman and McClure's loss), and less if its parallax is unusual.
        """
        max_zoom = 0.0 if calibrated else MAX_ZOOM

        def misses(unknowns: np.ndarray) -> np.ndarray:
            rotations = Rotation.from_rotvec(unknowns[:, :3]).as_matrix()
            zooms = np.exp(unknowns[:, 6].clip(-max_zoom, max_zoom))
            return _misses(rotations, unknowns[:, 3:6].copy(), zooms, first, second, sigma)

        bearings = (unit_rays(it / math.exp(self.zoom)) for it in (first, second))
        trials, votes, parallax = self._starts(*bearings)
        for heading_sigma in HEADING_SIGMAS:
            variances = sigma**2 + (heading_sigma * parallax) ** 2
            squares = np.square(misses(trials)).sum(axis=1) / variances
            losses = squares / (1 + squares) @ votes
            losses += ZOOM_STIFFNESS * (trials[:, 6] - self.zoom) ** 2
            best, weights = trials[losses.argmin()], votes / (1 + squares[losses.argmin()]) ** 2
            if not heading_sigma:
                break
            probed = misses(best + PROBES).reshape(len(PROBES), -1)
            here, jacobian = probed[0], (probed[1:] - probed[0]) / DIFFERENCE
            weighted = jacobian * np.tile(weights / variances, 2)
            hessian, slope = weighted @ jacobian.T, weighted @ here
            hessian[6, 6] += ZOOM_STIFFNESS * SCALES[6] ** 2
            slope[6] += ZOOM_STIFFNESS * SCALES[6] * (best[6] - self.zoom)
            curvatures, axes = np.linalg.eigh(hessian)
            steps = (-slope @ axes / (curvatures.clip(0) + DAMPINGS)) @ axes.T
            steps = np.vstack([steps, 2 * steps[0], 0 * best])  # reweighted steps fall short
            trials = best + steps * SCALES
        direction, zoom = best[3:6] / np.linalg.norm(best[3:6]), best[6].clip(-max_zoom, max_zoom)
        return EgoMotion(best[:3], direction, float(zoom))

    def _starts(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
        """The unknowns for headings all round, and each match's vote and parallax."""
        rough, typical = robust_rotation(first, second)
        matrix, axes = cv2.Rodrigues(rough)[0], np.vstack([self.direction, _START_AXES])
        rays = first @ matrix.T
        parallax = np.linalg.norm(rays - second, axis=1)
        unusual = parallax / (USUAL_PARALLAX * typical + LEAST_MISS)
        usual = np.flatnonzero(unusual <= 1)[::2]
        turns = _turns_by_heading(rays[usual], second[usual], axes, typical)[0]
        rotations = turns + rough + np.cross(turns, rough) / 2  # both, to second order
        zooms = np.full((len(axes), 1), self.zoom)
        starts = np.vstack([np.hstack([rotations, way * axes, zooms]) for way in (1, -1)])
        return starts, np.maximum(1 / (1 + unusual**4), LEAST_VOTE), parallax


@jit(error_model="numpy")
def _misses(
    rotations: np.ndarray,
    directions: np.ndarray,
    zooms: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    sigma: float,
) -> np.ndarray:
    """K×2×N: for each of K motions, how far each second ray is from its best depth ahead.

    That may be one σ beyond infinity, or a false step aside would gain by soaking up the noise.
    """
    out = np.empty((len(zooms), 2, len(first)))
    for k in range(len(zooms)):
        r, e, zoom = rotations[k], directions[k], zooms[k]
        for n in range(len(first)):
            x, y, u, v = first[n, 0], first[n, 1], second[n, 0] / zoom, second[n, 1] / zoom
            w = r[2, 0] * x + r[2, 1] * y + r[2, 2] * zoom
            rest_u = u * w - (r[0, 0] * x + r[0, 1] * y + r[0, 2] * zoom)
            rest_v = v * w - (r[1, 0] * x + r[1, 1] * y + r[1, 2] * zoom)
            along_u, along_v = e[0] - u * e[2], e[1] - v * e[2]
            length = math.sqrt(along_u**2 + along_v**2) + 1e-12
            near = max((along_u * rest_u + along_v * rest_v) / length, -sigma) / length
            scale = zoom / max(w + near * e[2], 1e-6)
            out[k, 0, n] = (near * along_u - rest_u) * scale
            out[k, 1, n] = (near * along_v - rest_v) * scale
    return out
