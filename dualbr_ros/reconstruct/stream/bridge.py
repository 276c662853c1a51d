"""The frames between two exposures, from a late frame of one and an early frame of the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from dualbr_ros.reconstruct.optical_flow.fields import margin, rescaled, resized, warped
from dualbr_ros.reconstruct.optical_flow.layers import match_layers
from dualbr_ros.reconstruct.optical_flow.matching import recentred, round_trip
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.stream import course
from dualbr_ros.reconstruct.stream.keys import KeyFrame
from dualbr_ros.reconstruct.stream.splat import splat

INSET = 0.1  # of an exposure, from its end to the key frame; the very end is drawn less well
FORESEEABLE_NS = 60_000_000  # over a longer time, the velocities are only one guess among others
ROUND_TRIP = 2.0  # cells; a flow that misses its start by this on the way back counts half
UNMATCHED = 0.02  # the weight of a cell without a match, where it meets one that has a match
TRACE = 1e-5  # a weight that decides only where there is no other


@dataclass(frozen=True)
class Effort:
    side: int  # flow is found on a grid with the area of a square of this side
    interpolation: int


EFFORTS = {
    "quality": Effort(side=200, interpolation=cv2.INTER_CUBIC),
    "realtime": Effort(side=112, interpolation=cv2.INTER_LINEAR),
}


@dataclass(frozen=True)
class Paths:
    """Where each cell of one key frame goes, until the other key frame."""

    flow: np.ndarray
    detour: course.Detour
    seen: tuple[np.ndarray, np.ndarray]  # how well its own key frame shows it, and the other
    priority: np.ndarray  # where paths meet. What both key frames show is in front


class Bridge:
    """Interpolates between two explained solutions of one size. It works only when first asked."""

    def __init__(self, before: Solution, after: Solution, effort: Effort) -> None:
        self._before, self._after, self._effort = before, after, effort

    def render(self, times_ns: Sequence[int]) -> np.ndarray:
        frames = np.empty((len(times_ns), *self._after.shape), np.uint8)
        first, last = (key.time_ns for key in self._keys)
        for frame, time_ns in zip(frames, times_ns, strict=True):
            frame[:] = self._draw((time_ns - first) / (last - first)).reshape(frame.shape)
        return frames

    @cached_property
    def _keys(self) -> tuple[KeyFrame, KeyFrame]:
        side = self._effort.side
        return KeyFrame.of(self._before, 1 - INSET, side), KeyFrame.of(self._after, INSET, side)

    @cached_property
    def _paths(self) -> list[Paths]:
        """From the first key frame forwards, and from the second backwards."""
        (first, last), gyro = self._keys, self._gyro()
        ways = (first, last), (last, first)
        guesses = [course.expected_flow(here, there, gyro) for here, there in ways]
        if not gyro and last.time_ns - first.time_ns > FORESEEABLE_NS:
            guesses = [
                recentred(a.grey, b.grey, f) for (a, b), f in zip(ways, guesses, strict=True)
            ]
        flows = match_layers(first.grey, last.grey, guesses)
        paths = []
        for (here, there), flow, back in zip(ways, flows, flows[::-1], strict=True):
            matched = (margin(flow) / 2).clip(0, 1) / (
                1 + (round_trip(flow, back) / ROUND_TRIP) ** 4
            )
            seen_there = matched * warped(there.seen, flow)
            sure = here.seen * seen_there
            detour = (
                course.measured_detour(here, there, gyro)
                if gyro
                else course.cubic_detour(here, there, flow, sure)
            )
            paths.append(
                Paths(flow, detour, (here.seen, seen_there), (sure + UNMATCHED) * here.seen)
            )
        return paths

    def _gyro(self) -> course.Gyro | None:
        turn, lens = self._after.measurement.turn, self._after.measurement.rig.gs.lens
        first, last = self._keys
        if turn and lens and turn.covers(first.exposure_ns[0], last.exposure_ns[1]):
            return course.Gyro(turn, lens.as_lens())
        return None

    def _draw(self, share: float) -> np.ndarray:
        """Read both key frames along one path for each pixel, so that their edges coincide."""
        views, weights = [], []
        for key, source, nearness in zip(
            self._keys, self._sources(share), (1 - share, share), strict=True
        ):
            offset = cv2.merge(source[:2])
            weights.append((source[2] * margin(offset).clip(0, 1) + TRACE) * nearness)
            at_full_size = rescaled(offset, key.image.shape)
            views.append(warped(key.image, at_full_size, self._effort.interpolation))
        first = resized(weights[0] / (weights[0] + weights[1]), views[0].shape)
        return cv2.blendLinear(views[0], views[1], first, 1 - first)

    def _sources(self, share: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each key frame, three planes: where it has each cell, x and y, and how well."""
        ones = np.ones_like(self._keys[0].seen)
        total = np.zeros((*ones.shape, 7), np.float32)
        for paths, gone, order in zip(self._paths, (share, 1 - share), (1, -1), strict=True):
            moved = paths.flow * gone + paths.detour(gone)
            ends = (-moved, paths.seen[0]), (paths.flow - moved, paths.seen[1])
            values = cv2.merge([*(plane for end in ends[::order] for plane in end), ones])
            splat(moved, values, paths.priority * (1 - gone), total)
            cv2.scaleAdd(values, TRACE * (1 - gone), total, dst=total)  # fills what no path reaches
        *sums, weight = cv2.split(total)
        means = [plane / weight for plane in sums]
        return means[:3], means[3:]
