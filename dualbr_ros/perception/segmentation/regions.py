"""Where a layer may be after a step: as far as pixels have moved with it."""

import numpy as np

from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation import masks
from dualbr_ros.perception.segmentation.layer import Layer
from dualbr_ros.perception.segmentation.steps import Step

AGREE_PX = 0.9  # between a layer's motion and the optical flow, beside its relief
SPREAD_PX = 18  # how far a layer may spread in a step
PART_SHARE = 0.7  # of a layer; with this much in an older one's region, it is part of that
FRAGMENT_SHARE = 0.1  # of a layer; what is smaller and moves along beside it is its shadow or so


def moves_with(layer: Layer, step: Step) -> np.ndarray:
    miss_px = flow.distance(layer.positions, step.positions)
    return step.sound & (miss_px < AGREE_PX + layer.relief_px)


def around(layer: Layer, core: np.ndarray, step: Step) -> np.ndarray:
    """The core, and what has moved with the layer and is joined to it.

    Before a camera at rest, a vehicle's plain panels and the part that has just come into view
    join it too, though no match speaks for them.
    """
    moving = moves_with(layer, step)
    if not step.at_rest:
        return masks.touching(moving & masks.grown(core, SPREAD_PX), core)
    near = masks.grown(core, SPREAD_PX + 2 * round(layer.speed_px))
    joined = masks.touching((moving | ~step.sound) & near, core)
    moving &= flow.distance(step.positions, flow.grid(core.shape)) > AGREE_PX
    return core | masks.hull(joined & moving) | (joined & ~flow.inside(layer.positions))


def is_part(layer: Layer, region: np.ndarray) -> bool:
    own = layer.belief > 0
    return bool(np.count_nonzero(own & region) > PART_SHARE * np.count_nonzero(own))


def is_fragment(seed: np.ndarray, layer: Layer, region: np.ndarray, step: Step) -> bool:
    if np.count_nonzero(seed) > FRAGMENT_SHARE * np.count_nonzero(region):
        return False
    return bool((moves_with(layer, step) & masks.grown(region, SPREAD_PX))[seed].mean() > 1 / 2)
