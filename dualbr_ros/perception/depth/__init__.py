"""Depth from geometry, or from the Depth Anything network (`anything`, which needs an extra)."""

from dualbr_ros.perception.depth.geometric import GeometricDepth, stereo_depth
from dualbr_ros.perception.depth.result import DepthMap
from dualbr_ros.perception.depth.score import DepthScore, score_depth

__all__ = ["DepthMap", "DepthScore", "GeometricDepth", "score_depth", "stereo_depth"]
