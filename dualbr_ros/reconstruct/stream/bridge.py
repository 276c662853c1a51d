"""The frames between two exposures, from a late frame of one and an early frame of the next."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres, sample
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.physics.cuda_graph import CudaGraphs
from dualbr_ros.reconstruct.physics.flow import flow
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.motion import length
from dualbr_ros.reconstruct.physics.refine import dominant
from dualbr_ros.reconstruct.physics.search import pooled
from dualbr_ros.reconstruct.resample import resize, size_of
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.stopwatch import timed
from dualbr_ros.reconstruct.stream.detour import Detour
from dualbr_ros.reconstruct.stream.keys import KeyFrame

ROUND_TRIP = 0.025  # image sizes; a flow that misses its start by this on the way back counts half
UNMATCHED = 0.01  # the weight of a cell without a match, where it meets one that has a match
HALF_SURE = 0.2  # a match that is this sure counts as much as the pair's own motion
NEAR = 3  # cells, from which one without a match takes its correction
TORN = 0.5  # a slope of the flow at which a cell counts half, as it may lie across an outline
TRACE = 1e-5  # a weight that decides only where there is no other


class Bridge:
    """Interpolates between two explained solutions of one size. It works only when first asked."""

    def __init__(self, before: Solution, after: Solution, graphs: CudaGraphs) -> None:
        self._before, self._after, self._graphs = before, after, graphs

    @torch.inference_mode()
    def render(self, times_ns: Sequence[int]) -> np.ndarray:
        (first, last), shape = self._keys, self._after.shape
        shares = [(ns - first.time_ns) / (last.time_ns - first.time_ns) for ns in times_ns]
        with timed("bridge"):
            sources, morph = self._sources(np.array(shares)), kernels(first.image).morph
            frames = morph(first.image, last.image, sources)
        return download(frames).reshape(len(times_ns), *shape)

    @cached_property
    def _keys(self) -> tuple[KeyFrame, KeyFrame]:
        return KeyFrame.of(self._before, 1), KeyFrame.of(self._after, -1)

    @cached_property
    def _flows(self) -> tuple[Tensor, Tensor]:
        """From the first key frame forwards, and from the second backwards, as `flow` gives them.

        A cell whose match does not lead back is hidden in the other key frame. It moves as its own
        pair says, corrected like the cells around it.
        """
        ways = self._keys, self._keys[::-1]
        guesses = [_expected(*way) for way in ways]
        found = [
            self._graphs(flow, Views(here.grey, there.grey), guess)
            for (here, there), guess in zip(ways, guesses, strict=True)
        ]
        forwards, backwards = map(_completed, found, found[::-1], guesses)
        return forwards, backwards

    @cached_property
    def _detour(self) -> Detour:
        return Detour.between(self._keys, self._flows, self._after.measurement)

    @cached_property
    def _paths(self) -> list[Tensor]:
        """For each key frame's cells, 5×h×w, all times a weight, which is the last of them.

        They are the flow from the first key frame to the second, and how well each shows the cell.
        Where paths meet, what both key frames show is in front.
        """
        paths = []
        for order in (1, -1):
            (here, there), (found, back) = self._keys[::order], self._flows[::order]
            ends = pixel_centres(*size_of(found), found.device) + found[:2]
            own = resize(here.worth, size_of(found))[0]
            other = _returns(found, back) * sample(there.worth, ends)[0]
            planes = *(order * found[:2]), *(own, other)[::order], torch.ones_like(own)
            slopes = torch.cat(torch.gradient(found[:2], dim=(1, 2))) * len(own)
            priority = (own * other + UNMATCHED) * own / (1 + (length(slopes) / TORN) ** 4)
            paths.append(torch.stack(planes) * priority)
        return paths

    def _sources(self, shares: np.ndarray) -> Tensor:
        """As `morph` takes them. Both key frames are read along one path, so edges coincide."""
        grid, device = size_of(self._flows[0]), self._flows[0].device
        cells = pixel_centres(*grid, device)
        share = cells.new_tensor(shares).view(-1, 1, 1, 1)
        detour = resize(torch.from_numpy(self._detour(shares)).to(device), grid, extrapolate=True)
        sums = []
        for path, found, gone in zip(self._paths, self._flows, (share, 1 - share), strict=True):
            reached = kernels(path).splat(path, cells + detour + found[:2] * gone)
            sums.append((reached + path * (TRACE / path[4])) * (1 - gone))  # and where none does
        total = sums[0] + sums[1]
        velocity, worths = (total[:, :4] / total[:, 4:]).split(2, dim=1)
        wheres = [cells - detour + velocity * ahead for ahead in (-share, 1 - share)]
        early, late = (worths * torch.stack([*map(_inside, wheres)], dim=1) + TRACE).split(1, dim=1)
        return torch.cat([*wheres, late * share / early.lerp(late, share)], dim=1)


def _expected(here: KeyFrame, there: KeyFrame) -> Tensor:
    """Each cell keeps its velocity, but for half the change in the whole image's."""
    now, then = (key.warp.flow.mean(dim=(1, 2), keepdim=True) for key in (here, there))
    return (here.warp.flow + (then - now) / 2) * ((there.time_ns - here.time_ns) / 1e9)


def _returns(found: Tensor, back: Tensor) -> Tensor:
    """How nearly the way back from each cell's match leads to the cell, from 0 to 1."""
    ends = pixel_centres(*size_of(found), found.device) + found[:2]
    missed = length(found[:2] + sample(back[:2], ends))
    return _inside(ends) / (1 + (missed / ROUND_TRIP) ** 4)


def _completed(found: Tensor, back: Tensor, guess: Tensor) -> Tensor:
    """A flow whose unsure cells take the guess, corrected like the sure ones around."""
    grid, sure = size_of(found), found[2] * _returns(found, back)
    guess, weight = resize(guess, grid, extrapolate=True), sure.square()
    guess = guess + dominant(found[:2] - guess, weight)
    errors = torch.cat([(found[:2] - guess) * weight, weight[None]])
    errors = pooled(errors, NEAR, grid) + pooled(errors, 3 * NEAR, grid) / 20
    guess = guess + errors[:2] / (errors[2] + UNMATCHED / 3)
    return torch.cat([guess.lerp(found[:2], weight / (weight + HALF_SURE**2)), sure[None]])


def _inside(where: Tensor) -> Tensor:
    """1 for …×2×h×w positions that lie a cell inside the image, and 0 outside."""
    return ((0.5 - (where - 0.5).abs().amax(dim=-3)) * where.shape[-2] + 0.01).clamp(0, 1)
