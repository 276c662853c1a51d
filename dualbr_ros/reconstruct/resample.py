"""Resizing and smoothing of small images as two matrix products, which is fast on any device."""

from functools import lru_cache

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import instants

Size = tuple[int, int]  # height, width


def size_of(image: Tensor) -> Size:
    """The height and width of a …×H×W image."""
    return image.shape[-2], image.shape[-1]


def scaled(size: Size, factor: float) -> Size:
    """A size of the same shape, `factor` times as large."""
    return max(2, round(size[0] * factor)), max(2, round(size[1] * factor))


def resize(image: Tensor, size: Size) -> Tensor:
    """Enlarge a …×H×W image bilinearly, or shrink it without aliasing."""
    height, width = size_of(image)
    if (height, width) == size:
        return image
    rows, columns = _tents(size[0], height, image.device), _tents(size[1], width, image.device)
    return rows @ (image @ columns.T) if size[1] < width else (rows @ image) @ columns.T


def smooth(image: Tensor, reach: float) -> Tensor:
    """Keep what varies over more than about twice `reach` pixels."""
    size = size_of(image)
    return resize(resize(image, scaled(size, 1 / reach)), size)


@lru_cache(maxsize=1024)
def _tents(new: int, old: int, device: torch.device) -> Tensor:
    """The new×old matrix that resizes one axis."""
    distance = (instants(new, device)[:, None] - instants(old, device)).abs()
    weights = (1 - distance * min(new, old)).clamp(min=0)
    return weights / weights.sum(dim=1, keepdim=True)
