"""Less noise in low light: the RS image averaged with earlier ones, along the motion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.pixels import grey
from dualbr_ros.reconstruct.deconvolve import View
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.optical_flow.fields import margin, rescaled, resized, small_grey, warped
from dualbr_ros.reconstruct.optical_flow.matching import match
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.photometry import Photometry

FLOW_SIDE = 200
SHRINK = 2  # images are compared at half size, where a difference stands out from noise
WINDOW = 2.0  # σ of the patch that is compared, in those pixels
SLACK = 1.5  # noise is stronger in some places than its one σ says


@dataclass(frozen=True)
class RsView:
    """What later pairs need of a solved RS image."""

    image: Tensor  # H×W×C uint8
    stamp_ns: int
    photometry: Photometry
    rs_flow: Tensor  # 2×h×w image sizes a second. It holds from one RS image to the next, too

    def shaded(self) -> Tensor:
        """The image in the GS view's tone."""
        return kernels(self.image).shade(self.image, self.photometry.tone, self.photometry.gain())


def traced_back(views: Sequence[RsView]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each view but the first and newest: its shaded image, and the newest one's flow to it."""
    now = small_grey(download(views[0].shaded()), FLOW_SIDE)
    flow = np.zeros((*now.shape, 2), np.float32)
    for later, view in pairwise(views):
        image, seconds = download(view.shaded()), (view.stamp_ns - later.stamp_ns) / 1e9
        speeds = (download(each.rs_flow.permute(1, 2, 0).contiguous()) for each in (later, view))
        step = np.add(*(resized(each, now.shape) for each in speeds))
        step = cv2.transform(step, np.diag(now.shape[::-1]) * seconds / 2)
        flow = match(now, small_grey(image, FLOW_SIDE), flow + warped(step, flow))
        yield image, flow


def averaged(rs: View, views: Sequence[RsView]) -> View:
    """The mean of these views, where `rs` is the first one, shaded.

    An earlier image counts where it differs by no more than noise explains.
    """
    now = download(rs.image)
    height, width, channels = now.shape
    half = height // SHRINK, width // SHRINK
    reference = resized(grey(now), half).astype(np.float32)
    expected = 2 * rs.noise**2 / SHRINK**2 / min(channels, 2)
    mean, count = now, np.ones(half, np.float32)
    for image, flow in traced_back(views):
        moved = warped(image, rescaled(flow, now.shape), cv2.INTER_CUBIC)
        difference = reference - resized(grey(moved), half)
        energy = cv2.GaussianBlur(difference * difference, (0, 0), WINDOW)
        excess = (energy / expected - SLACK).clip(min=0)
        weight = resized(margin(flow).clip(0, 1), half) / (1 + excess) ** 2
        count += weight
        share = resized(weight / count, now.shape)
        mean = cv2.blendLinear(mean, moved, 1 - share, share)
    result, usual = torch.from_numpy(mean).view_as(rs.image), float(count.mean())
    return View(result.to(rs.image.device), rs.noise / usual**0.5, (count / usual).clip(max=1))
