"""A pose graph over similarities (Strasdat, Montiel and Davison, 2010), which GTSAM solves.

A node is a keyframe's pose, scaled to the depth of its scene, so that an error in shift, rotation
or scale counts for about as much as it moves the image.
"""

import gtsam
import numpy as np

from dualbr_ros.perception.slam.geometry import scale_of

ITERATIONS = 10
HELD_SIGMA = 1e-6


def optimise(nodes: np.ndarray, edges: np.ndarray, a_from_b: np.ndarray) -> np.ndarray:
    """K×4×4 nodes that best fit what was measured along E×2 edges (a, b). The first one stays."""
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for index, node in enumerate(nodes):
        values.insert(index, _similarity(node))
    held, unit = (gtsam.noiseModel.Isotropic.Sigma(7, sigma) for sigma in (HELD_SIGMA, 1.0))
    graph.add(gtsam.PriorFactorSimilarity3(0, _similarity(nodes[0]), held))
    for (a, b), measured in zip(edges.tolist(), a_from_b, strict=True):
        graph.add(gtsam.BetweenFactorSimilarity3(a, b, _similarity(measured), unit))
    settings = gtsam.LevenbergMarquardtParams()
    settings.setMaxIterations(ITERATIONS)
    settings.setAbsoluteErrorTol(0)
    found = gtsam.LevenbergMarquardtOptimizer(graph, values, settings).optimize()
    matrices = np.array([found.atSimilarity3(index).matrix() for index in range(len(nodes))])
    return np.asarray(matrices / matrices[:, 3:, 3:])


def _similarity(matrix: np.ndarray) -> gtsam.Similarity3:
    """GTSAM's takes x to s·(R·x + t)."""
    scale = scale_of(matrix)
    return gtsam.Similarity3(gtsam.Rot3(matrix[:3, :3] / scale), matrix[:3, 3] / scale, scale)
