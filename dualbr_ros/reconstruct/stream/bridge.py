"""The frames between two exposures, from a late frame of one and an early frame of the next."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from dualbr_ros.reconstruct.optical_flow.fields import dominant, length, margin, resized, warped
from dualbr_ros.reconstruct.optical_flow.matching import match
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.stream.splat import splat

INSET = 1 / 18  # of an exposure: how far inside it a key frame lies
LEAST_CELLS = 32  # along a side, for dense inverse search
ROUND_TRIP = 1.0
OWN = 0.1
PRIORITY = 0.02
UNSEEN = 0.02
SHRINK2, SHRINK3 = 1.0, 2.0
DEG = 1
TP = 1
VIS = 0.0
SMOOTH = 2.0


@dataclass(frozen=True)
class Effort:
    side: int  # flow is found on a grid with the area of a square of this side
    rounds: int
    interpolation: int


EFFORTS = {
    "quality": Effort(side=200, rounds=2, interpolation=cv2.INTER_CUBIC),
    "realtime": Effort(side=128, rounds=1, interpolation=cv2.INTER_LINEAR),
}


@dataclass(frozen=True)
class KeyFrame:
    """A frame at one end of a gap. All but `image` is on the grid."""

    image: np.ndarray
    time_ns: int
    grey: np.ndarray
    velocity: np.ndarray  # cells a second
    seen: np.ndarray  # 1 where the RS view shows the cell, and little where it was filled in

    @classmethod
    def of(cls, solution: Solution, phase: float, side: int) -> KeyFrame:
        """The frame at `phase` exposures after the solution's stamp."""
        time_ns = solution.stamp_ns + round(phase * solution.exposure * 1e9)
        (image,), (height, width) = solution.render([time_ns]), solution.shape[:2]
        scale = min(side / math.sqrt(height * width), 1)
        cells = tuple(max(round(n * scale), LEAST_CELLS) for n in (height, width))
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.shape[2:] == (3,) else image
        per_pixel = np.array([cells[1] / width, cells[0] / height], np.float32)
        velocity = cv2.resize(solution.velocity, cells[::-1]) * per_pixel
        scan = solution.measurement.rig.scan(height)
        row_phase = scan.top + scan.sweep * np.linspace(0, 1, cells[0], dtype=np.float32)
        in_rs = velocity * ((row_phase - phase) * solution.exposure)[:, None, None]
        seen = (margin(in_rs) / 2 + 0.75).clip(UNSEEN, 1)
        return cls(image, time_ns, resized(grey, cells), velocity, seen)


@dataclass(frozen=True)
class Paths:
    """Where each cell of one key frame goes, until the other key frame."""

    flow: np.ndarray
    bends: tuple[np.ndarray, np.ndarray]
    matched: np.ndarray
    seen_there: np.ndarray

    def at(self, share: float) -> np.ndarray:
        bow = share * (share - 1)
        return self.flow * share + self.bends[0] * bow + self.bends[1] * (bow * (2 * share - 1))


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
        a, b = self._keys
        seconds = (b.time_ns - a.time_ns) / 1e9
        ends = (a, b, seconds), (b, a, -seconds)
        ea, eb = (each.exposure / seconds for each in (self._before, self._after))
        usual = [dominant(key.velocity, None, 2)[0] for key in (a, b)]
        flows, guesses = [], []
        for i, (here, there, span) in enumerate(ends):
            own = cv2.GaussianBlur(here.velocity, (0, 0), SMOOTH) - usual[i]
            guess = (own + (usual[0] + usual[1]) / 2) * span
            flows.append(match(here.grey, there.grey, guess, self._effort.rounds))
            guesses.append(own * span)
        paths = []
        for i, (here, there, span) in enumerate(ends):
            flow, own = flows[i], guesses[i]
            miss = length(flow + warped(flows[1 - i], flow))
            matched = (margin(flow) / 2).clip(0, 1) / (1 + (miss / ROUND_TRIP) ** 4)
            seen_there = warped(there.seen, flow)
            sure = matched * seen_there * here.seen
            camera, _ = dominant(flow, sure, 2)
            size = length(own) ** 4
            own = own * (size / (size + (OWN * length(camera) + 1) ** 4))[..., None]
            guess = camera + own
            small = (12, 12)

            def sm(x: np.ndarray, small: tuple = small, shape: tuple = flow.shape) -> np.ndarray:
                return resized(cv2.GaussianBlur(resized(x, small), (0, 0), 1), shape)

            near = sure / (1 + (length(flow - guess) / 2) ** 2)
            guess += sm((flow - guess) * near[..., None]) / (sm(near)[..., None] + 0.01)
            flow = guess + (flow - guess) * sure[..., None]
            e0, e1 = (ea, eb) if i == 0 else (eb, ea)
            rows = [
                (2 * s - 1, 6 * s * s - 6 * s + 1 + e * e / 2)
                for s, e in ((-(0.5 - INSET) * e0, e0), (1 + (0.5 - INSET) * e1, e1))
            ]
            excess = here.velocity * span - flow, warped(there.velocity, flow) * span - flow
            bends = []
            for (p, q), k in zip(np.linalg.inv(rows).tolist(), (SHRINK2, SHRINK3), strict=True):
                bend, spread = dominant(excess[0] * p + excess[1] * q, sure, DEG)
                power = float(np.mean(length(bend) ** 2))
                bends.append(bend * (power / (power + (k * spread) ** 2 + 1e-9)))
            paths.append(Paths(flow, (bends[0], bends[1]), sure, matched * seen_there))
        return paths

    def _draw(self, share: float) -> np.ndarray:
        keys = self._keys
        cells, shape = keys[0].grey.shape, keys[0].image.shape
        total = np.zeros((*cells, 7), np.float32)
        for i, (paths, s) in enumerate(zip(self._paths, (share, 1 - share), strict=True)):
            moved = paths.at(s)
            back, on = -moved, paths.flow - moved
            seen = (
                keys[i].seen,
                np.maximum(paths.seen_there, VIS * (margin(paths.flow) > 0)).astype(np.float32),
            )
            values = np.dstack(
                [*(back, on)[:: 1 - 2 * i], *seen[:: 1 - 2 * i], np.ones(cells, np.float32)]
            )
            weight = (paths.matched + PRIORITY) * keys[i].seen * (1 - s) ** TP
            splat(moved, values, weight, total)
            total += values * (1e-6 * (1 - s))
        total = total[..., :6] / total[..., 6:]
        per_cell = np.array([shape[1] / cells[1], shape[0] / cells[0]], np.float32)
        views, weights = [], []
        for i, s in enumerate((share, 1 - share)):
            offset = total[..., 2 * i : 2 * i + 2]
            weights.append((total[..., 4 + i] * margin(offset).clip(0, 1) + 1e-4) * (1 - s))
            views.append(
                warped(keys[i].image, resized(offset * per_cell, shape), self._effort.interpolation)
            )
        first = resized(weights[0] / (weights[0] + weights[1]), shape)
        return cv2.blendLinear(*views, first, 1 - first)
