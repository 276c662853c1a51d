"""How the camera turned from one GS image to the next, whether or not it also moved."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.reconstruct.checks.glimpse import Glimpse
from dualbr_ros.reconstruct.checks.travel import Travel
from dualbr_ros.reconstruct.gyro.optics import after_turn, bearings, turn_between

FINE_SIDE = 280  # of the images in which points are tracked a second time, as `Glimpse` takes it
GRID, LEAST_POINTS = 24, 40
HEADINGS = 120  # directions of travel that are tried, on a half sphere
ROBUST_ROUNDS = 4
TRACKING = 2e-4  # rad; the least σ of a point


@dataclass(frozen=True)
class SeenTurn:
    start_ns: int  # of the earlier exposure
    end_ns: int  # the start of the later one
    rotation: np.ndarray  # a rotation vector that takes later rays to earlier ones
    covariance: np.ndarray  # 3×3


def seen_turn(lens: Lens, earlier: Glimpse, later: Glimpse) -> SeenTurn | None:
    """None if too little of the scene is found in both images."""
    if not (travel := Travel.between(earlier, later)):
        return None
    rough, _ = travel.turn(lens)
    before, now = (Glimpse(each.measurement, FINE_SIDE) for each in (earlier, later))
    points = (np.indices((GRID, GRID)).reshape(2, -1).T + 1) / (GRID + 1)
    guess = np.nan_to_num(after_turn(lens, points, -rough) - points)
    back, found = now.gs.track(before.gs, points * now.size, guess * now.size)
    if found.sum() < LEAST_POINTS:
        return None
    new, old = points[found], (points + back / now.size)[found]
    rotation = cv2.Rodrigues(turn_between(lens, old, new)[0])[0]
    rays, wanted = bearings(lens, new) @ rotation.T, bearings(lens, old)
    known = np.isfinite(rays + wanted).all(axis=1)
    correction, covariance = _without_parallax(rays[known], (wanted - rays)[known])
    exact = cv2.Rodrigues(cv2.Rodrigues(correction)[0] @ rotation)[0].ravel()
    return SeenTurn(earlier.stamp_ns, later.stamp_ns, exact, covariance)


def _without_parallax(rays: np.ndarray, misses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The small turn in the N×3 misses of N×3 rays, and its covariance.

    Parallax moves a ray only within its epipolar plane, so the miss across it is the turn's.
    Each heading gives an answer, and all that fit nearly as well as the best give its spread.
    """
    normals = np.cross(_headings()[:, None], rays)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
    design, target = np.cross(rays, normals), (normals * misses).sum(axis=2)
    parallax = np.median(np.linalg.norm(misses, axis=1)) + TRACKING
    held = np.eye(3) / (3 * parallax) ** 2  # without parallax, the turn was right as it was
    weights = np.full(target.shape, parallax**-2)
    for _ in range(ROBUST_ROUNDS):
        weighted = (design * weights[..., None]).swapaxes(1, 2)
        covariances = np.linalg.inv(weighted @ design + held)
        turns = covariances @ weighted @ target[..., None]
        squares = np.square((design @ turns)[..., 0] - target)
        variance = np.median(squares, axis=1).min() + TRACKING**2
        weights = 1 / (squares / 2 + variance)
    costs = np.log1p(squares / (2 * variance)).mean(axis=1) * LEAST_POINTS
    shares = np.exp(costs.min() - costs)
    shares /= shares.sum()
    mean = shares @ turns[..., 0]
    spread = (turns - mean[:, None]) @ (turns - mean[:, None]).swapaxes(1, 2)
    return mean, np.tensordot(shares, spread + covariances * len(rays) / LEAST_POINTS, 1)


@cache
def _headings() -> np.ndarray:
    """Unit vectors, evenly spread by Fibonacci's spiral."""
    steps = np.arange(HEADINGS) + 0.5
    forward, around = steps / HEADINGS, steps * np.pi * (3 - np.sqrt(5))
    aside = np.sqrt(1 - forward**2)
    return np.c_[aside * np.cos(around), aside * np.sin(around), forward]
