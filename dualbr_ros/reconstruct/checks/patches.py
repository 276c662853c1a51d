"""How each patch of the RS view is shifted and smeared in the GS view."""

from dataclasses import dataclass

import numpy as np

from dualbr_ros.reconstruct.checks import kernels
from dualbr_ros.reconstruct.checks.glimpse import LEAST_CONTRAST, Glimpse

STEPS = 4
MAX_STEP_PX = 2.0
MAX_UNEXPLAINED = 0.12  # of a patch's variance
INDEPENDENT_PIXELS = 40  # in a patch; neighbouring residuals are much alike
NOISE = 0.001  # the least residual to expect, where 1 is white
# What it costs to change the offset, the streak, the defocus, the gain and the level by 1.
DAMPING = np.diag([1e-5, 1e-5, 2e-6, 2e-6, 2e-4, 1e-6, 0])


@dataclass(frozen=True)
class Patches:
    """N patches. Lengths are in a glimpse's pixels, x then y."""

    offsets: np.ndarray  # N×2: from the middle of the streak to its place in the RS view
    streaks: np.ndarray  # N×2: from one end of the blur to the other, up to its sign
    covariance: np.ndarray  # N×4×4, of the offset and the streak
    found: np.ndarray  # N bools: whether the patch has texture, and the fit explains it


def fit_patches(glimpse: Glimpse, streaks: np.ndarray) -> Patches:
    """Gauss-Newton from N×2 rough streaks, with no model of the shutters."""
    centres, (offsets, _) = glimpse.centres, glimpse.rs_offsets
    motions = np.hstack([offsets, streaks]).astype(float)
    for _ in range(STEPS):
        columns = kernels.linearise(glimpse.gs.brightness, glimpse.rs.light, centres, motions)
        products = (columns @ columns.swapaxes(1, 2)).astype(float)
        inverse = np.linalg.inv(products[:, :-1, :-1] + DAMPING + 1e-9 * np.eye(len(DAMPING)))
        solution = (inverse @ products[:, :-1, -1:])[..., 0]
        gain = solution[:, 5:6].clip(0.1)
        step = solution[:, :4] / gain
        motions += step.clip(-MAX_STEP_PX, MAX_STEP_PX)
    pixels = columns.shape[2]
    left = (products[:, -1, -1] - (solution * products[:, -1, :-1]).sum(axis=1)) / pixels
    there = products[:, -1, -1] / pixels - (products[:, -1, -2] / pixels) ** 2
    found = (left < MAX_UNEXPLAINED * there) & (there > LEAST_CONTRAST**2) & (gain[:, 0] > 0.1)
    found &= np.abs(step).max(axis=1) < MAX_STEP_PX / 2
    variance = (left.clip(0) + NOISE**2) * (pixels / INDEPENDENT_PIXELS) / gain[:, 0] ** 2
    covariance = inverse[:, :4, :4] * variance[:, None, None]
    return Patches(motions[:, :2], motions[:, 2:], covariance, found)
