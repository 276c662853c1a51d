"""Scoring the frames of one exposure against the true frames that are nearest in time."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from dualbr_ros.evaluate.metrics.image import flow, flow_error, match_tone, psnr, sharpness, ssim
from dualbr_ros.evaluate.metrics.perceptual import Distance
from dualbr_ros.evaluate.tally import Key
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.recordings.recording import Truth

SUBSETS = (3, 5, 7, 9)  # the paper's ×3 to ×9

Step = tuple[int, int]  # the numbers of two frames


def match_by_time(times_ns: Sequence[int], truth: Sequence[Truth]) -> dict[int, Truth]:
    """The true frame for each frame's number, where each of the two is the other's nearest."""
    if not truth:
        return {}
    gaps_ns = abs(np.subtract.outer(times_ns, [true.stamp_ns for true in truth]))
    nearest_truth, nearest_frame = gaps_ns.argmin(axis=1), gaps_ns.argmin(axis=0)
    return {k: truth[j] for k, j in enumerate(nearest_truth) if nearest_frame[j] == k}


def subsets(numbers: Sequence[int]) -> dict[int, Sequence[int]]:
    """Those of the paper's subsets that can be spaced evenly from the first frame to the last."""
    steps = len(numbers) - 1
    return {n: numbers[:: steps // (n - 1)] for n in SUBSETS if steps and steps % (n - 1) == 0}


class Reference:
    """One pair's truth. What is measured on the truth alone is done once for all methods."""

    def __init__(
        self,
        times_ns: Sequence[int],
        truth: Sequence[Truth],
        *,
        lpips: Distance | None = None,
        forgive_tone: bool = False,
    ) -> None:
        matched = match_by_time(times_ns, truth)
        self.images = {k: true.image for k, true in matched.items()}
        self.gaps_ns = [abs(true.stamp_ns - times_ns[k]) for k, true in matched.items()]
        self._lpips, self._forgive_tone = lpips, forgive_tone
        self._flows: dict[Step, np.ndarray] = {}
        self._changes: dict[Step, float] = {}

    def nearest(self, number: int) -> np.ndarray:
        """The true image that comes nearest to a frame, which need not have its own."""
        return self.images[min(self.images, key=lambda other: abs(other - number))]

    def score(self, frames: Sequence[np.ndarray], metrics: Collection[str]) -> dict[Key, float]:
        """PSNR and `metrics` for all frames, each subset and each instant; and sharpness."""
        if not self.images:
            return {}
        ours, true = self._comparable(frames)
        whole = list(ours)
        figures: dict[Key, float] = {}
        if self._forgive_tone:
            figures["unmatched_psnr",] = fmean(psnr(ours[k], true[k]) for k in whole)
            matched = match_tone(np.stack([*ours.values()]), np.stack([*true.values()]))
            ours = dict(zip(whole, matched, strict=True))
        figures["sharpness",] = sharpness(ours.values(), true.values())
        groups: dict[Key, Sequence[int]] = {(): whole}
        groups |= {("subsets", str(n)): subset for n, subset in subsets(whole).items()}
        steps = {step for numbers in groups.values() for step in pairwise(numbers)}
        groups |= {("instants", str(k)): [k] for k in whole}

        of_frames = {"psnr": {k: psnr(ours[k], true[k]) for k in whole}}
        of_steps = {}
        if "ssim" in metrics:
            of_frames["ssim"] = {k: ssim(ours[k], true[k]) for k in whole}
        if "tof" in metrics:
            of_steps["tof"] = {step: self._tof(ours, step) for step in steps}
        if "lpips" in metrics and self._lpips:
            of_frames["lpips"] = {k: self._lpips(ours[k], true[k]) for k in whole}
            of_steps["tlp"] = {step: self._tlp(self._lpips, ours, step) for step in steps}

        for group, numbers in groups.items():
            for name, by_frame in of_frames.items():
                figures[(*group, name)] = fmean(by_frame[k] for k in numbers)
            for name, by_step in of_steps.items() if len(numbers) > 1 else ():
                figures[(*group, name)] = fmean(by_step[step] for step in pairwise(numbers))
        return figures

    def _comparable(
        self, frames: Sequence[np.ndarray]
    ) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
        """The frames that have truth, and that truth: both grey, unless both have colour."""
        ours, true = [frames[k] for k in self.images], list(self.images.values())
        if any(a.ndim != b.ndim for a, b in zip(ours, true, strict=True)):
            ours, true = list(map(grey, ours)), list(map(grey, true))
        return dict(zip(self.images, ours, strict=True)), dict(zip(self.images, true, strict=True))

    def _tof(self, ours: dict[int, np.ndarray], step: Step) -> float:
        a, b = step
        if step not in self._flows:
            self._flows[step] = flow(self.images[a], self.images[b])
        return flow_error(flow(ours[a], ours[b]), self._flows[step])

    def _tlp(self, lpips: Distance, ours: dict[int, np.ndarray], step: Step) -> float:
        a, b = step
        if step not in self._changes:
            self._changes[step] = lpips(self.images[a], self.images[b])
        return abs(lpips(ours[a], ours[b]) - self._changes[step])
