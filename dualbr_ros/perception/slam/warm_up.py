"""Compile SLAM's kernels ahead of the first image."""

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rotation import unit_rays
from dualbr_ros.perception.matching import match_anywhere, match_nearby
from dualbr_ros.perception.slam.features import Detector
from dualbr_ros.perception.slam.reprojection import Observations, bundle_adjust

SIDE = 64


def warm_up() -> None:
    lens = Lens((SIDE, 0, SIDE / 2, 0, SIDE, SIDE / 2, 0, 0, 1), (SIDE, SIDE))
    features = Detector(lens)(np.random.default_rng(0).integers(0, 256, lens.size, np.uint8))
    rays, descriptors = features.rays, features.descriptors
    match_anywhere(descriptors, descriptors)
    match_nearby(descriptors, rays, descriptors, rays, 1)
    seen = Observations.of_one_camera(rays)
    bundle_adjust(np.eye(4)[None], unit_rays(rays), seen, 1, SIDE, 1)
