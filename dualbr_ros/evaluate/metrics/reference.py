"""Scoring the frames of one exposure against the true frames that are nearest in time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from statistics import fmean

import numpy as np

from dualbr_ros.evaluate.means import Figures
from dualbr_ros.evaluate.metrics.image import flow, flow_error, match_tone, psnr, sharpness, ssim
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.recordings.recording import Truth

SUBSETS = (3, 5, 7, 9)  # the paper's ×3 to ×9
OPTIONAL = ("ssim", "tof", "lpips", "tracks")  # metrics that take time, and may be skipped


@dataclass(frozen=True)
class Metrics:
    """What to measure, and how."""

    names: Collection[str] = OPTIONAL
    lpips: Callable[[np.ndarray, np.ndarray], float] | None = None  # if it could be loaded
    match_tone: bool = False


def match_by_time(times_ns: Sequence[int], truth: Sequence[Truth]) -> dict[int, Truth]:
    """Return the true frame for each frame's number, where each is the other's nearest."""
    if not truth:
        return {}
    gaps_ns = abs(np.subtract.outer(times_ns, [true.stamp_ns for true in truth]))
    nearest_truth, nearest_frame = gaps_ns.argmin(axis=1), gaps_ns.argmin(axis=0)
    return {k: truth[j] for k, j in enumerate(nearest_truth) if nearest_frame[j] == k}


def subsets(numbers: Sequence[int]) -> dict[int, Sequence[int]]:
    """Return the paper's subsets that can be spaced evenly from the first frame to the last."""
    steps = len(numbers) - 1
    return {n: numbers[:: steps // (n - 1)] for n in SUBSETS if steps and steps % (n - 1) == 0}


class TruthSet:
    """The truth for frames at `times_ns`. What is measured on it alone is done once."""

    def __init__(self, times_ns: Sequence[int], truth: Sequence[Truth], metrics: Metrics) -> None:
        matched, self._metrics = match_by_time(times_ns, truth), metrics
        self.images = true = {k: each.image for k, each in matched.items()}
        self.gaps_ms = [abs(each.stamp_ns - times_ns[k]) / 1e6 for k, each in matched.items()]
        self._flow = cache(lambda a, b: flow(true[a], true[b]))
        self._change = cache(lambda lpips, a, b: lpips(true[a], true[b]))

    def nearest(self, number: int) -> np.ndarray:
        """Return the true image that comes nearest to a frame, which need not have its own."""
        return self.images[min(self.images, key=lambda other: abs(other - number))]

    def score(self, frames: Sequence[np.ndarray], only: Collection[str] = OPTIONAL) -> Figures:
        """Return PSNR and the metrics for all frames, each subset and each instant."""
        if not self.images:
            return {}
        ours, true = {k: frames[k] for k in self.images}, self.images
        if any(ours[k].ndim != true[k].ndim for k in true):
            ours, true = ({k: grey(image) for k, image in each.items()} for each in (ours, true))
        figures: Figures = {}
        if self._metrics.match_tone:
            figures["unmatched_psnr"] = fmean(map(psnr, ours.values(), true.values()))
            matched = match_tone(np.stack([*ours.values()]), np.stack([*true.values()]))
            ours = dict(zip(true, matched, strict=True))
        figures["sharpness"] = sharpness(ours.values(), true.values())

        names = {*self._metrics.names} & {*only}
        lpips = self._metrics.lpips if "lpips" in names else None
        of_frames = {"psnr": psnr, "ssim": ssim if "ssim" in names else None, "lpips": lpips}
        by_frame = {n: {k: it(ours[k], true[k]) for k in true} for n, it in of_frames.items() if it}

        @cache
        def of_step(a: int, b: int) -> Figures:
            own = {}
            if "tof" in names:
                own["tof"] = flow_error(flow(ours[a], ours[b]), self._flow(a, b))
            if lpips:
                own["tlp"] = abs(lpips(ours[a], ours[b]) - self._change(lpips, a, b))
            return own

        def mean(numbers: Sequence[int]) -> Figures:
            steps = [of_step(*step) for step in pairwise(numbers)]
            own = {name: fmean(values[k] for k in numbers) for name, values in by_frame.items()}
            return own | {name: fmean(it[name] for it in steps) for name in chain(*steps[:1])}

        figures["subsets"] = {str(n): mean(subset) for n, subset in subsets([*true]).items()}
        figures["instants"] = {str(k): mean([k]) for k in true}
        return mean([*true]) | figures
