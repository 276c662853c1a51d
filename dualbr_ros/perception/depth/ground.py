"""The depth of things that move, from where they stand on the ground.

Parallax says nothing of them. Each is taken for an upright board that faces the camera.
"""

import numpy as np

from dualbr_ros.perception import flow
from dualbr_ros.perception.depth.belief import Belief

NEAR_GROUND = 0.2  # of the image's height, at the bottom, where the ground's height is measured
MIN_SAMPLES = 20
FOOT_PERCENTILE = 98  # of a thing's pixels, by how steeply the camera looks down on them
SUPPORT_PX = 12  # below a thing, within which the ground has to show
MAX_STEP = 0.25  # of the camera's height, between the ground near it and that below a thing
FOOT_ERROR_PX = 3.0
SHAPE_ERROR = 0.08  # of its depth, as it is no board


def standing(labels: np.ndarray, scene: Belief, intrinsics: np.ndarray, up: np.ndarray) -> Belief:
    """For each labelled thing whose foot is in view. `up` is a unit vector in the camera's axes."""
    found, known = Belief.empty(labels.shape), (scene.sureness >= 1) & (labels == 0)
    rays = np.dstack([flow.grid(labels.shape), np.ones(labels.shape)]) @ np.linalg.inv(intrinsics).T
    drops = -rays @ up  # how far each ray falls, for a depth of 1
    heights = drops / np.where(known, scene.inverse, np.nan)  # of the camera over each point
    if not (height := _median(heights[-round(NEAR_GROUND * len(labels)) :])) > 0:
        return found
    level_rays = rays + drops[..., None] * up
    for label in np.unique(labels[labels > 0]):
        own = labels == label
        ahead = level_rays[own].mean(axis=0)
        reaches = level_rays[own] @ ahead / np.linalg.norm(ahead)
        slopes = drops[own] / reaches
        slope = np.percentile(slopes, FOOT_PERCENTILE)
        rows, columns = (each[slopes >= slope] for each in np.nonzero(own))
        below = heights[rows.max() + 1 :][
            :SUPPORT_PX, max(columns.min() - 2, 0) : columns.max() + 3
        ]
        if slope > 0 and abs(_median(below) / height - 1) < MAX_STEP:
            error = np.hypot(SHAPE_ERROR, FOOT_ERROR_PX / intrinsics[1, 1] / slope)
            found.inverse[own] = reaches * slope / height
            found.weight[own] = (error * found.inverse[own]) ** -2
    return found


def _median(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) >= MIN_SAMPLES else np.nan
