"""A pose graph over similarities (Strasdat, Montiel and Davison, 2010), by Gauss-Newton.

A node is a keyframe's pose, scaled to the depth of its scene, so that an error in shift, rotation
or scale counts for about as much as it moves the image. It changes by seven numbers in its own
axes: a shift, a rotation vector, and the log of a scale.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

ITERATIONS = 5
DAMPING = 1e-9  # holds a node that has no edge


def optimise(nodes: np.ndarray, edges: np.ndarray, a_from_b: np.ndarray) -> np.ndarray:
    """K×4×4 nodes that best fit what was measured along E×2 edges (a, b). The first one stays."""
    a, b = edges.T
    shape, blocks = (7 * len(edges), 7 * len(nodes)), np.arange(len(edges) + 1)
    by_b = sparse.bsr_array((np.tile(np.eye(7), (len(edges), 1, 1)), b, blocks), shape)
    for _ in range(ITERATIONS):
        now = np.linalg.solve(nodes[a], nodes[b])
        errors = _log(np.linalg.solve(a_from_b, now)).ravel()
        by_a = sparse.bsr_array((-_adjoint(np.linalg.inv(now)), a, blocks), shape)
        jacobian = (by_a + by_b).tocsc()[:, 7:]
        hessian = jacobian.T @ jacobian + DAMPING * sparse.identity(jacobian.shape[1])
        steps = spsolve(hessian.tocsc(), -jacobian.T @ errors).reshape(-1, 7)
        nodes = np.concatenate([nodes[:1], nodes[1:] @ _exp(steps)])
    return nodes


def _exp(steps: np.ndarray) -> np.ndarray:
    """To first order in the shift, which is all that a step needs. `_log` is its inverse."""
    similarities = np.tile(np.eye(4), (len(steps), 1, 1))
    rotations = Rotation.from_rotvec(steps[:, 3:6]).as_matrix()
    similarities[:, :3, :3] = rotations * np.exp(steps[:, 6, None, None])
    similarities[:, :3, 3] = steps[:, :3]
    return similarities


def _log(similarities: np.ndarray) -> np.ndarray:
    scales, rotations = _split(similarities)
    turns = Rotation.from_matrix(rotations).as_rotvec()
    return np.column_stack([similarities[:, :3, 3], turns, np.log(scales)])


def _adjoint(similarities: np.ndarray) -> np.ndarray:
    shifts, (_, rotations) = similarities[:, :3, 3], _split(similarities)
    adjoint = np.tile(np.eye(7), (len(similarities), 1, 1))
    adjoint[:, :3, :3], adjoint[:, 3:6, 3:6] = similarities[:, :3, :3], rotations
    adjoint[:, :3, 3:6], adjoint[:, :3, 6] = np.cross(shifts[..., None], rotations, axis=1), -shifts
    return adjoint


def _split(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.linalg.norm(similarities[:, :3, 0], axis=1)
    return scales, similarities[:, :3, :3] / scales[:, None, None]
