"""How the camera turned between GS images, and the mount that makes a gyro's turns the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres
from dualbr_ros.imaging.inertial import Signal
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rotation import best_rotation, rotation_despite_parallax
from dualbr_ros.reconstruct.optics import bearings
from dualbr_ros.reconstruct.physics.flow import flow
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.motion import REST_GRID
from dualbr_ros.reconstruct.state.gyro import BIAS_AT_START

ROUNDS = 4
INSTANTS = (np.arange(16) + 0.5) / 16  # that stand for an exposure
HELD = np.diag([0.1] * 3 + [BIAS_AT_START**-2] * 3)  # the prior's information: rad, and rad/s
STRIDE, LEAST_POINTS = 4, 40  # cells of the flow from one point to the next


@dataclass(frozen=True)
class SeenRotation:
    exposures_ns: np.ndarray  # 2×2: when the earlier and the later one opened and closed
    rotation: np.ndarray  # a rotation vector that takes later rays to earlier ones
    covariance: np.ndarray  # 3×3


def seen_rotation(
    lens: Lens, earlier: Tensor, later: Tensor, exposures_ns: np.ndarray
) -> SeenRotation | None:
    """The rotation between two 1×h×w images of light. None if too little is found in both."""
    field = flow(Views(later, earlier), later.new_zeros(2, *REST_GRID))
    some = slice(None), *[slice(STRIDE // 2, None, STRIDE)] * 2
    cells, found = (
        x[some].flatten(1).T.double().numpy() for x in (pixel_centres(*field.shape[1:]), field)
    )
    new, old = bearings(lens, cells), bearings(lens, cells + found[:, :2])
    sure = (found[:, 2] > 0.8) & np.isfinite(new + old).all(axis=1)
    if sure.sum() < LEAST_POINTS:
        return None
    return SeenRotation(exposures_ns, *rotation_despite_parallax(new[sure], old[sure]))


@dataclass(frozen=True)
class MountFit:
    offset: float  # seconds to add to the gyro's stamps
    rotation: np.ndarray  # 3×3, from the IMU's axes to the camera's
    bias: np.ndarray  # rad/s about the camera's axes
    cost: float  # the negative log-likelihood
    unexplained: float  # the typical miss, as a share of the turns' variation
    rotation_variance: float  # rad², about the worst axis

    def apply(self, felt: Signal) -> Signal:
        stamps_ns = felt.stamps_ns + round(self.offset * 1e9)
        return Signal(stamps_ns, felt.values @ self.rotation.T - self.bias)


def best_mount(turns: Sequence[tuple[SeenRotation, Signal]], offset: float) -> MountFit:
    """Gauss-Newton with Cauchy's weights, over turns as seen and the samples around each."""
    felt = np.array([_felt(each, samples, offset) for each, samples in turns])
    seen = np.array([each.rotation for each, _ in turns])
    seconds = np.array([np.diff(each.exposures_ns[:, 0]) / 1e9 for each, _ in turns])
    information = np.linalg.inv(np.array([each.covariance for each, _ in turns]))
    varying = seen - seen.mean(axis=0)
    rotation, bias = best_rotation(felt, varying), np.zeros(3)
    for _ in range(ROUNDS):
        turned = felt @ rotation.T
        misses = seen - turned + seconds * bias
        squares = np.einsum("ni,nij,nj->n", misses, information, misses)
        by_turn = np.cross(np.eye(3), turned[:, None]).swapaxes(1, 2)
        design = np.dstack([by_turn, -seconds[..., None] * np.eye(3)])
        weighted = information @ design / (squares / 2 + np.median(squares) + 1e-9)[:, None, None]
        covariance = np.linalg.inv(np.einsum("nij,nik->jk", weighted, design) + HELD)
        rhs = np.einsum("nij,ni->j", weighted, misses) - HELD @ np.r_[0, 0, 0, bias]
        step = covariance @ rhs
        rotation, bias = cv2.Rodrigues(step[:3])[0] @ rotation, bias + step[3:]
    typical_miss, typical_turn = np.median(np.linalg.norm([misses, varying], axis=2), axis=1)
    return MountFit(
        offset,
        rotation,
        bias,
        cost=2 * float(np.log1p(squares / 3).sum()),
        unexplained=float(typical_miss / (typical_turn + 1e-9)),
        rotation_variance=float(np.linalg.eigvalsh(covariance[:3, :3])[-1]),
    )


def _felt(seen: SeenRotation, samples: Signal, offset: float) -> np.ndarray:
    """The rotation vector from the mean orientation during one exposure to that in the next."""
    origin_ns = int(seen.exposures_ns[0].sum() // 2)
    spans = (seen.exposures_ns - origin_ns) / 1e9
    seconds = spans[:, :1] + np.diff(spans) * INSTANTS
    turned = samples.rotations(origin_ns - round(offset * 1e9), seconds.ravel())
    return np.diff(turned.reshape(2, -1, 3).mean(axis=1), axis=0)[0]
