"""The frames between two exposures, from a late frame of one and an early frame of the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres, sample
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.physics.canvas import displaced
from dualbr_ros.reconstruct.physics.flow import flow
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.motion import pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.resample import resize, size_of
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.stream.detour import Detour
from dualbr_ros.reconstruct.stream.keys import KeyFrame
from dualbr_ros.reconstruct.stream.splat import splat

ROUND_TRIP = 0.012  # image sizes; a flow that misses its start by this on the way back counts half
UNMATCHED = 0.02  # the weight of a cell without a match, where it meets one that has a match
TRACE = 1e-5  # a weight that decides only where there is no other


@dataclass(frozen=True)
class Paths:
    """Where each cell of one key frame goes, until the other key frame."""

    flow: Tensor  # 2×h×w image sizes
    worth: Tensor  # 2×h×w: how well its own key frame shows it, and the other
    priority: Tensor  # h×w, where paths meet. What both key frames show is in front


class Bridge:
    """Interpolates between two explained solutions of one size. It works only when first asked."""

    def __init__(self, before: Solution, after: Solution, preset: Preset) -> None:
        self._before, self._after, self._preset = before, after, preset

    @torch.inference_mode()
    def render(self, times_ns: Sequence[int]) -> np.ndarray:
        first, last = self._keys
        shares = ((ns - first.time_ns) / (last.time_ns - first.time_ns) for ns in times_ns)
        frames = first.image.new_empty(len(times_ns), *first.image.shape)
        for frame, share in zip(frames, shares, strict=True):
            frame[:] = self._draw(share)
        return download(frames).reshape(len(times_ns), *self._after.shape)

    @cached_property
    def _keys(self) -> tuple[KeyFrame, KeyFrame]:
        side = self._preset.flow[-1].side
        return KeyFrame.of(self._before, 1, side), KeyFrame.of(self._after, -1, side)

    @cached_property
    def _flows(self) -> tuple[Tensor, Tensor]:
        """From the first key frame forwards, and from the second backwards."""
        forwards, backwards = (
            flow(Views(here.grey, there.grey), _expected(here, there), self._preset.harder)
            for here, there in (self._keys, self._keys[::-1])
        )
        return forwards, backwards

    @cached_property
    def _detour(self) -> Detour:
        return Detour.between(self._keys, self._flows, self._after.measurement)

    @cached_property
    def _paths(self) -> list[Paths]:
        paths = []
        for order in (1, -1):
            (here, there), (found, back) = self._keys[::order], self._flows[::order]
            grid = size_of(found)
            ends = pixel_centres(*grid, found.device) + found[:2]
            missed = (found[:2] + sample(back[:2], ends)).norm(dim=0)
            own = resize(here.worth, grid)[0]
            other = _inside(ends) * sample(there.worth, ends)[0] / (1 + (missed / ROUND_TRIP) ** 4)
            paths.append(
                Paths(found[:2], torch.stack([own, other]), (own * other + UNMATCHED) * own)
            )
        return paths

    def _draw(self, share: float) -> Tensor:
        """Read both key frames along one path for each pixel, so that their edges coincide."""
        views, weights, sources = [], [], self._sources(share)
        cells = pixel_centres(*size_of(sources), sources.device)
        for key, source, nearness in zip(self._keys, sources, (1 - share, share), strict=True):
            weights.append((source[2] * _inside(cells + source[:2]) + TRACE) * nearness)
            views.append(displaced(key.image, source[:2]))
        return kernels(sources).mix(views[0], views[1], weights[1] / (weights[0] + weights[1]))

    def _sources(self, share: float) -> Tensor:
        """2×3×h×w: for each key frame, where it has each cell, x and y, and how well."""
        grid, device = size_of(self._paths[0].flow), self._paths[0].flow.device
        detour = resize(torch.from_numpy(self._detour(share)).to(device), grid, extrapolate=True)
        total, cells = np.zeros((7, *grid), np.float32), pixels_per_unit(grid, device)[:2]
        for paths, gone, order in zip(self._paths, (share, 1 - share), (1, -1), strict=True):
            moved = paths.flow * gone + detour
            ends = (-moved, paths.worth[:1]), (paths.flow - moved, paths.worth[1:])
            parts = [part for end in ends[::order] for part in end]
            values = download(torch.cat([*parts, paths.worth[:1] ** 0]))
            splat(download(moved * cells), values, download(paths.priority * (1 - gone)), total)
            total += values * (TRACE * (1 - gone))  # fills what no path reaches
        return torch.from_numpy(total[:-1] / total[-1]).view(2, 3, *grid).to(device)


def _expected(here: KeyFrame, there: KeyFrame) -> Tensor:
    """Each cell keeps its velocity, but for half the change in the whole image's."""
    now, then = (key.warp.flow.mean(dim=(1, 2), keepdim=True) for key in (here, there))
    return (here.warp.flow + (then - now) / 2) * ((there.time_ns - here.time_ns) / 1e9)


def _inside(where: Tensor) -> Tensor:
    """1 for 2×h×w positions that lie a cell inside the image, and 0 outside."""
    return ((0.5 - (where - 0.5).abs().amax(dim=0)) * where.shape[1] + 0.01).clamp(0, 1)
