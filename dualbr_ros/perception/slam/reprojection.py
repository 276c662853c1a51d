"""Poses and points with the least robust reprojection error, by Levenberg-Marquardt.

A pose changes by six numbers in its camera's axes: a shift, and then a rotation vector. GTSAM's
projection factors would do, but take about 80 times as long from Python.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualbr_ros.compiled import jit
from dualbr_ros.perception.slam import geometry

CAUCHY_PX = 1.0  # an error beyond this pulls less and less
BEHIND_PX = 100.0  # the error that a point behind its camera is charged with
DAMPING = 1e-4  # at first, as a share of the Hessian's diagonal
MIN_DAMPING = 1e-8
POSE_ITERATIONS = 5
SETTLED_PX = 0.5  # by which a step moves all points together, and so is within their noise


class Observations(NamedTuple):
    """N sightings, sorted by point."""

    cameras: np.ndarray  # N indices
    points: np.ndarray  # N indices
    rays: np.ndarray  # N×2
    held: np.ndarray | None = None  # N: whether the point stays where it is


class Linearisation(NamedTuple):
    """Errors in pixels and their Jacobians, each weighted by the robust loss."""

    cost: float
    weights: np.ndarray  # N
    errors: np.ndarray  # N×2
    by_pose: np.ndarray  # N×2×6
    by_point: np.ndarray  # N×2×3


class Normal(NamedTuple):
    """A sum of squares, and its normal equations."""

    cost: float
    hessian: np.ndarray
    gradient: np.ndarray

    @classmethod
    def robust(cls, errors: np.ndarray, jacobian: np.ndarray, width: float) -> "Normal":
        """With Cauchy's loss on all errors together."""
        excess = errors @ errors / width**2
        weighted = jacobian.T / (1 + excess)
        return cls(width**2 * np.log1p(excess), weighted @ jacobian, weighted @ errors)


# Other sensors' errors, given the poses and further unknowns: over the free poses, and then those.
Terms = Callable[[np.ndarray, np.ndarray], Normal]


class Adjusted(NamedTuple):
    poses: np.ndarray
    points: np.ndarray
    unknowns: np.ndarray
    hessian: np.ndarray  # of the free poses and the unknowns, whatever the points are
    cost: float  # of the images and the other terms, less that of the images at the start


def linearise(
    poses: np.ndarray, points: np.ndarray, seen: Observations, focal_px: float
) -> Linearisation:
    cameras, indices = (np.ascontiguousarray(each, np.int64) for each in seen[:2])
    arrays = (np.ascontiguousarray(each, float) for each in (poses, points, seen.rays))
    at = Linearisation(*_linearise(*arrays, cameras, indices, float(focal_px)))
    if seen.held is not None:
        at.by_point[seen.held] = 0
    return at


def pose_normal(
    world_from_camera: np.ndarray, points: np.ndarray, rays: np.ndarray, focal_px: float
) -> Normal:
    """The normal equations of one pose, if the points are where they are."""
    seen = Observations(np.zeros(len(rays), int), np.arange(len(rays)), rays)
    at = linearise(world_from_camera[None], points, seen, focal_px)
    jacobian, errors = at.by_pose.reshape(-1, 6), at.errors.ravel()
    return Normal(errors @ errors, jacobian.T @ jacobian, jacobian.T @ errors)


def refine_pose(
    world_from_camera: np.ndarray, points: np.ndarray, rays: np.ndarray, focal_px: float
) -> np.ndarray:
    """Motion-only bundle adjustment."""
    for _ in range(POSE_ITERATIONS):
        _, hessian, gradient = pose_normal(world_from_camera, points, rays, focal_px)
        step = np.linalg.solve(hessian + np.diag(DAMPING * hessian.diagonal() + 1e-9), -gradient)
        world_from_camera = world_from_camera @ geometry.rigid(step[3:], step[:3])
        if -step @ gradient < SETTLED_PX**2:
            break
    return world_from_camera


def bundle_adjust(
    poses: np.ndarray,
    points: np.ndarray,
    seen: Observations,
    free: int,
    focal_px: float,
    iterations: int,
    terms: Terms | None = None,
    unknowns: np.ndarray | None = None,
) -> Adjusted:
    """Better K×4×4 poses, of which only the first `free` change, L×3 points, and `unknowns`."""
    size, unknowns = 6 * free, np.empty(0) if unknowns is None else unknowns
    terms = terms or (lambda *_: Normal(0.0, np.zeros((size, size)), np.zeros(size)))
    at, others, damping = linearise(poses, points, seen, focal_px), terms(poses, unknowns), DAMPING
    first_cost = at.cost
    for _ in range(iterations):
        step, shifts, hessian = _step(at, seen, len(points), free, damping, others)
        moved, shifted, changed = poses.copy(), points + shifts, unknowns + step[size:]
        steps = step[:size].reshape(-1, 6)
        moved[:free] = poses[:free] @ [geometry.rigid(it[3:], it[:3]) for it in steps]
        there, others_there = linearise(moved, shifted, seen, focal_px), terms(moved, changed)
        if there.cost + others_there.cost < at.cost + others.cost:
            poses, points, unknowns, at, others = moved, shifted, changed, there, others_there
            damping /= 10
        else:
            damping = max(damping, DAMPING) * 30
    if len(unknowns):  # damping would pass for knowledge
        hessian = _step(at, seen, len(points), free, MIN_DAMPING, others)[2]
    return Adjusted(poses, points, unknowns, hessian, at.cost + others.cost - first_cost)


def marginalise(
    poses: np.ndarray, points: np.ndarray, seen: Observations, slopes: np.ndarray, focal_px: float
) -> tuple[float, float]:
    """The Hessian and the gradient of one more unknown, if all poses but the last can follow it.

    `slopes` is N×2: how each error grows with it, in focal lengths.
    """
    at = linearise(poses, points, seen, focal_px)
    column = slopes * at.weights[:, None]
    free = len(poses) - 1
    step, shifts, _ = _step(at._replace(errors=column), seen, len(points), free, MIN_DAMPING)
    column += np.einsum("nij,nj->ni", at.by_pose, np.pad(step, (0, 6)).reshape(-1, 6)[seen.cameras])
    column += np.einsum("nij,nj->ni", at.by_point, shifts[seen.points])
    return float(np.sum(column**2)), float(np.sum(column * at.errors))


def _step(
    at: Linearisation,
    seen: Observations,
    count: int,
    free: int,
    damping: float,
    others: Normal | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The changes that best cancel the errors: of all but the `count` points, and of those.

    The third array is the Hessian of the first.
    """
    starts = np.searchsorted(seen.points, np.arange(count + 1))
    hessian, gradient, alone, coupling = _eliminate_points(
        at.errors, at.by_pose, at.by_point, seen.cameras, starts, free, damping
    )
    if others:
        more = 0, len(others.gradient) - 6 * free
        hessian = np.pad(hessian, more) + others.hessian
        gradient = np.pad(gradient, more) + others.gradient
    step = np.linalg.solve(hessian, -gradient)
    return step, -alone - (coupling @ step[: 6 * free]).reshape(-1, 3), hessian


@jit(error_model="numpy")
def _linearise(
    poses: np.ndarray,
    points: np.ndarray,
    rays: np.ndarray,
    cameras: np.ndarray,
    indices: np.ndarray,
    focal_px: float,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    cost, weights, errors, local = 0.0, np.zeros(len(rays)), np.zeros((len(rays), 2)), np.zeros(3)
    by_pose, by_point = np.zeros((len(rays), 2, 6)), np.zeros((len(rays), 2, 3))
    for n in range(len(rays)):
        k = cameras[n]
        for i in range(3):
            local[i] = 0
            for j in range(3):
                local[i] += poses[k, j, i] * (points[indices[n], j] - poses[k, j, 3])
        if not local[2] > 0:
            cost += np.log1p((BEHIND_PX / CAUCHY_PX) ** 2)
            continue
        near = 1 / local[2]
        x, y = local[0] * near, local[1] * near
        dx, dy = x - rays[n, 0], y - rays[n, 1]
        squared = (dx * dx + dy * dy) * (focal_px / CAUCHY_PX) ** 2
        cost += np.log1p(squared)
        weight = weights[n] = focal_px / np.sqrt(1 + squared)
        errors[n, 0], errors[n, 1] = weight * dx, weight * dy
        across = (-near, 0.0, x * near, x * y, -1 - x * x, y)
        down = (0.0, -near, y * near, 1 + y * y, -x * y, -x)
        for i in range(6):
            by_pose[n, 0, i], by_pose[n, 1, i] = weight * across[i], weight * down[i]
        for i in range(3):
            by_point[n, 0, i] = weight * near * (poses[k, i, 0] - x * poses[k, i, 2])
            by_point[n, 1, i] = weight * near * (poses[k, i, 1] - y * poses[k, i, 2])
    return cost, weights, errors, by_pose, by_point


@jit(error_model="numpy")
def _eliminate_points(
    errors: np.ndarray,
    by_pose: np.ndarray,
    by_point: np.ndarray,
    cameras: np.ndarray,
    starts: np.ndarray,
    free: int,
    damping: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The Schur complement: normal equations in the free poses alone, and the points' answer.

    After a step of the poses, the points move by −(`alone` + `coupling` @ step).
    """
    count, size = len(starts) - 1, 6 * free
    hessian, gradient = np.zeros((size, size)), np.zeros(size)
    alone, coupling = np.zeros((count, 3)), np.zeros((3 * count, size))
    own, inverse, mixed = np.zeros((3, 4)), np.zeros((3, 3)), np.zeros((3, size))
    for point in range(count):
        sightings = range(starts[point], starts[point + 1])
        for i in range(3):  # the point's own Hessian, and beside it its gradient
            for j in range(4):
                own[i, j] = 1e-9 * (i == j)
                for n in sightings:
                    for axis in range(2):
                        other = by_point[n, axis, j] if j < 3 else errors[n, axis]
                        own[i, j] += by_point[n, axis, i] * other
            own[i, i] *= 1 + damping
        _invert(own, inverse)
        for i in range(3):
            for j in range(3):
                alone[point, i] += inverse[i, j] * own[j, 3]
        for n in sightings:
            at = 6 * cameras[n]
            for a in range(6 if at < size else 0):
                u, v = by_pose[n, 0, a], by_pose[n, 1, a]
                gradient[at + a] += u * errors[n, 0] + v * errors[n, 1]
                hessian[at + a, at + a] += damping * (u * u + v * v)
                for b in range(6):
                    hessian[at + a, at + b] += u * by_pose[n, 0, b] + v * by_pose[n, 1, b]
                for i in range(3):
                    mixed[i, at + a] = u * by_point[n, 0, i] + v * by_point[n, 1, i]
                    gradient[at + a] -= mixed[i, at + a] * alone[point, i]
                    for j in range(3):
                        coupling[3 * point + j, at + a] += inverse[j, i] * mixed[i, at + a]
        for n in sightings:
            for a in range(6 * cameras[n], min(6 * cameras[n] + 6, size)):
                for i in range(3):
                    row, factor, answer = hessian[a], mixed[i, a], coupling[3 * point + i]
                    for b in range(size):
                        row[b] -= factor * answer[b]
    for a in range(size):
        hessian[a, a] += 1e-9  # for a pose that sees nothing
    return hessian, gradient, alone, coupling


@jit(error_model="numpy")
def _invert(m: np.ndarray, inverse: np.ndarray) -> None:
    """A symmetric 3×3 matrix, by its cofactors."""
    for i in range(3):
        for j in range(3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            inverse[i, j] = m[a, c] * m[b, d] - m[a, d] * m[b, c]
    determinant = m[0, 0] * inverse[0, 0] + m[0, 1] * inverse[0, 1] + m[0, 2] * inverse[0, 2]
    for i in range(3):
        for j in range(3):
            inverse[i, j] /= determinant
