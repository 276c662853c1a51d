"""A pose graph over similarities, solved by Ceres.

Each keyframe carries a tetrahedron as large as its scene is deep. Its neighbours remember where
that stood, and each keyframe's similarity tries to keep those it remembers in place. This states
rotation, shift and scale in one unit, and needs no cost function but COLMAP's point alignment.
"""

import numpy as np

from dualbr_ros.perception.slam import geometry
from dualbr_ros.perception.slam.colmap import cost_functions, pyceres
from dualbr_ros.perception.slam.map import Map

TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3)
NEIGHBOURS = 4
ITERATIONS = 20
QUATERNION_W = 3  # in a similarity's block: x, y, z, w, the shift, and the log of the scale


def spread(map_: Map, new: int, old: list[int], old_from_new: np.ndarray) -> np.ndarray:
    """A similarity for each keyframe, K×4×4, so that `new` moves to meet the keyframes `old`."""
    depths = [map_.depth(keyframe) for keyframe in map_.keyframes]
    centres = np.array([keyframe.centre for keyframe in map_.keyframes])
    before = centres[:, None] + np.multiply.outer(depths, TETRAHEDRON)
    after, problem = before.copy(), pyceres.Problem()
    blocks = np.array([[0, 0, 0, 1, *-centre, 0] for centre in centres])

    def remember(index: int, other: int, corners: np.ndarray) -> None:
        covariance = np.eye(3) * depths[index] ** 2
        for corner, place in zip(after[other], corners - centres[index], strict=True):
            cost = cost_functions.Point3DAlignmentCost(covariance, place, use_log_scale=True)
            problem.add_residual_block(cost, None, [corner, blocks[index]])

    for index, keyframe in enumerate(map_.keyframes):
        for other in {index, max(index - 1, 0), *map_.covisible(keyframe, NEIGHBOURS)}:
            remember(index, other, before[other])
        # With w held at 1 the quaternion is a rotation up to terms in the cube of its angle.
        problem.set_manifold(blocks[index], pyceres.SubsetManifold(8, [QUATERNION_W]))
    for index in old:
        remember(index, new, geometry.transform(old_from_new, before[new]))
    problem.set_parameter_block_constant(blocks[0])

    options = pyceres.SolverOptions()
    options.linear_solver_type = pyceres.LinearSolverType.SPARSE_NORMAL_CHOLESKY
    options.max_num_iterations, options.num_threads = ITERATIONS, 1
    options.initial_trust_region_radius = 1e12  # the problem is close to linear
    pyceres.solve(options, problem, pyceres.SolverSummary())
    corrections = np.array(list(map(geometry.similarity_between, before, after)))
    return np.linalg.solve(corrections[0], corrections)
