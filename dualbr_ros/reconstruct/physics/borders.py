"""What lies just outside the RS view, as far as the pair before saw it.

A row that is exposed late has missed what left the view earlier in the exposure.
"""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, positions
from dualbr_ros.reconstruct.devices import download, upload
from dualbr_ros.reconstruct.optical_flow.fields import grid
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.records import Canvas
from dualbr_ros.reconstruct.physics.trace import Trace
from dualbr_ros.reconstruct.resample import Size

LEAST_MARGIN = 2  # pixels, which mark where the view ends
MAX_MARGIN = 0.2  # image sizes
SMOOTHING = 1.5  # σ in cells of the flow, before it is carried beyond the view
SEEN = 0.95  # how well the earlier image stands in for this one, at best


def framed(rs: Tensor, margins: Size = (LEAST_MARGIN, LEAST_MARGIN)) -> Canvas:
    """A canvas whose margins repeat the view's border, and count as unseen."""
    pixels = kernels(rs).frame(rs, margins)
    return Canvas(pixels, (len(rs) / len(pixels), rs.shape[1] / pixels.shape[1]))


def filled(rs: Tensor, warp: Warp, trace: Trace) -> Canvas:
    """A canvas as wide as the frames reach, with what the earlier image shows there."""
    (height, width, _), (down, across) = rs.shape, _reach(warp, rs)
    if max(down, across) <= 2 * LEAST_MARGIN:
        return framed(rs)
    flow = trace.flow
    cells = np.array([flow.shape[1] / width, flow.shape[0] / height], np.float32)
    border = math.ceil(max(across * cells[0], down * cells[1])) + 1
    sides = (border, border), (border, border)
    smooth = cv2.GaussianBlur(flow, (0, 0), SMOOTHING) / cells
    onward = np.pad(smooth, (*sides, (0, 0)), "reflect", reflect_type="odd")  # keeps its slope
    coarse = np.dstack([onward, np.pad(trace.agreement, sides, "edge")])

    canvas, earlier = framed(rs, (down, across)), np.atleast_3d(trace.earlier)
    pixels, last = download(canvas.pixels), np.array([width - 1, height - 1], np.float32)
    rows, columns = slice(down, down + height), slice(0, width + 2 * across)
    for strip in (
        (slice(0, down), columns),
        (slice(down + height, 2 * down + height), columns),
        (rows, slice(0, across)),
        (rows, slice(across + width, 2 * across + width)),
    ):
        target = pixels[strip]
        corner = np.array([strip[1].start - across, strip[0].start - down], np.float32)
        here = grid(*target.shape[:2]) + corner
        found = _read(coarse, (here + 0.5) * cells - 0.5 + border)
        there = here + found[..., :2]
        inside = np.minimum(there, last - there).min(axis=2)
        share = (found[..., 2] * (inside / LEAST_MARGIN).clip(0, 1))[..., None]
        target[..., :3] = target[..., :3] * (1 - share) + _read(earlier, there) * share + 0.5
        target[..., 3:] = 255 * (1 - SEEN * share)
    return Canvas(upload(pixels, rs.device), canvas.inner)


def _reach(warp: Warp, rs: Tensor) -> Size:
    """The even numbers of rows and of columns by which the frames read beyond the view."""
    ends = positions(warp, torch.arange(2.0, device=rs.device))
    cell = 0.5 / min(ends.shape[2:])  # the outermost pixels lie this far beyond the field's cells
    beyond = ((ends - 0.5).abs().amax(dim=(0, 2, 3)) + cell - 0.5).clamp(0, MAX_MARGIN).tolist()
    down, across = (
        2 * int(side * share / 2) for side, share in zip(rs.shape, beyond[::-1], strict=False)
    )
    return down + LEAST_MARGIN, across + LEAST_MARGIN


def _read(image: np.ndarray, where: np.ndarray) -> np.ndarray:
    found = cv2.remap(image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return np.atleast_3d(found)
