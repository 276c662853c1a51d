"""The kernels of `plain`, for the CPU: OpenCV where it has one, and otherwise our `loops`."""

from functools import cache

import cv2
import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import Warp, pixel_centres
from dualbr_ros.reconstruct.physics.kernels import loops
from dualbr_ros.reconstruct.physics.kernels.plain import DETAIL_WINDOW, POWER_WINDOW
from dualbr_ros.reconstruct.resample import Size, resize, size_of, tents


def shrink(image: Tensor, size: Size) -> Tensor:
    """See `plain.shrink`."""
    height, width, channels = image.shape
    rows = torch.empty(size[0], width * channels)
    weights = tents(size[0], height, False, image.device) / 255**2
    _follow_torch_threads()
    loops.shrink_rows(*_arrays(image.flatten(1), weights, rows))
    planes = rows.view(-1, width, channels).permute(2, 0, 1).contiguous()
    return planes @ tents(size[1], width, False, image.device).T


def enlarge(field: Tensor, size: Size) -> Tensor:
    """See `plain.enlarge`."""
    (small,) = _arrays(field.permute(1, 2, 0))
    return torch.from_numpy(cv2.resize(small, size[::-1]).reshape(*size, -1))


def survey(frames: Tensor) -> Tensor:
    """See `plain.survey`."""
    result = torch.zeros(2, *frames.shape[1:])
    loops.survey(frames.numpy(), result.numpy())
    return result


def look_up(image: Tensor, table: Tensor) -> Tensor:
    """See `plain.look_up`."""
    return torch.from_numpy(cv2.LUT(*_arrays(image, table.T[None]))).view_as(image)


def denoise(image: Tensor, variance: Tensor) -> Tensor:
    """See `plain.denoise`."""
    if not variance:
        return image
    (pixels,), channels = _arrays(image), image.shape[2]
    fine = cv2.subtract(pixels, _box(pixels, DETAIL_WINDOW), dtype=cv2.CV_32F)
    grey = cv2.transform(fine, np.full((1, channels), 1 / channels))
    in_grey, in_colour = float(variance) / channels, float(variance / (variance + 1))
    lost = in_grey / (_box(grey * grey, POWER_WINDOW) + in_grey + 1e-6)
    removed = cv2.scaleAdd(fine, in_colour, cv2.merge([(lost - in_colour) * grey] * channels))
    return torch.from_numpy(cv2.subtract(pixels, removed, dtype=cv2.CV_8U)).view_as(image)


def reblur(light: Tensor, warp: Warp, weights: Tensor) -> Tensor:
    """See `plain.reblur`."""
    result = torch.empty(len(warp.drift), 2 + 2 * weights.shape[1], *warp.drift.shape[2:])
    _follow_torch_threads()
    arrays = _arrays(light, _motion(warp).flatten(2), weights)
    loops.reblur(*arrays, *_clock(warp), result.flatten(2).numpy())
    return result


def relax(field: Tensor, inverse: Tensor, target: Tensor, links: Tensor, sweeps: int) -> Tensor:
    """See `plain.relax`."""
    padded = F.pad(field, (1, 1, 1, 1)).contiguous()
    loops.relax(*_arrays(padded, inverse, target, F.pad(links, (1, 0, 1, 0))), sweeps)
    return padded[:, 1:-1, 1:-1]


def draw(
    gs: Tensor, rs: Tensor, warp: Warp, trust: Tensor, doubt: Tensor, times: Tensor, count: int
) -> Tensor:
    """See `plain.draw`."""
    coarse = torch.cat([_motion(warp), trust[None]])
    planes = resize(coarse, (len(trust), gs.shape[1]), extrapolate=True)
    frames = np.empty((len(times) - count, *gs.shape), np.uint8)
    _follow_torch_threads()
    loops.draw(
        *_arrays(gs, rs, planes), *_clock(warp), np.float32(doubt.item()), times.numpy(), frames
    )
    return torch.from_numpy(frames)


def _box(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.boxFilter(image, cv2.CV_32F, (side, side), borderType=cv2.BORDER_REPLICATE)


def _follow_torch_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)  # starting Numba's pool resets OpenMP's count


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.contiguous().numpy() for tensor in tensors]


def _motion(warp: Warp) -> Tensor:
    """…×4×H×W: each pixel's drift, then its place in the RS view at rest."""
    return torch.cat([warp.drift, warp.offset + _centres(size_of(warp.drift))], dim=-3)


@cache
def _centres(size: Size) -> Tensor:
    return pixel_centres(*size)


def _clock(warp: Warp) -> tuple[np.ndarray, np.ndarray]:
    """The scan as (top, sweep, phase at time 0, phase per exposure), and the padded shake."""
    first, last = warp.scan.span
    rate = 2 / (last - first)
    shake = np.zeros((2, loops.SHAKE_TERMS), np.float32)
    shake[:, : warp.shake.shape[1]] = warp.shake.numpy()
    return np.array([warp.scan.top, warp.scan.sweep, -1 - first * rate, rate], np.float32), shake
