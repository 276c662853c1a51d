"""How well SLAM, depth and segmentation do on each source of images."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dualbr_ros.evaluate.scoring import TRUTH
from dualbr_ros.evaluate.tally import Key, Means
from dualbr_ros.perception.depth import DepthPainter, score_depth
from dualbr_ros.perception.segmentation import overlay, score_masks
from dualbr_ros.perception.slam import Accuracy, Trajectory
from dualbr_ros.pipeline.perceiver import Percept

MAX_PATH_POINTS = 2000  # on the page

Poses = dict[int, np.ndarray]  # 4×4, by the number of the pair


class TaskTally:
    """One recording's percepts, as sums and paths. Without truth, it can only count."""

    def __init__(self) -> None:
        self.poses: dict[str, Poses] = defaultdict(dict)  # by source
        self._true_poses: Poses = {}
        self._images: dict[str, int] = defaultdict(int)
        self._means, self._paint = Means(), DepthPainter()

    def add(self, number: int, seen: Mapping[str, Percept], true: Percept | None) -> None:
        """Take what each source gave for the pair with this number."""
        true = true or Percept()
        if true.world_from_camera is not None:
            self._true_poses[number] = true.world_from_camera
        for source, percept in seen.items():
            self._images[source] += 1
            self._means.add((source,), _score_depth(percept, true))
            if percept.labels is not None and true.labels is not None:
                for iou in score_masks(percept.labels, true.labels):
                    self._means.add((source,), {("iou",): iou})
            if percept.world_from_camera is not None:
                self.poses[source][number] = percept.world_from_camera

    def previews(self, image: np.ndarray, percept: Percept) -> dict[str, np.ndarray]:
        """BGR pictures of what was perceived in the next image of one source."""
        pictures = {}
        if percept.depth is not None:
            pictures["depth"] = self._paint(percept.depth)
        if percept.labels is not None:
            pictures["masks"] = overlay(image, percept.labels)
        return pictures

    def figures(self) -> dict[str, dict[str, float]]:
        """Each source's means over the recording, and the accuracy of its trajectory."""
        figures = self._means.nested()
        for source, images in self._images.items():
            own = figures.setdefault(source, {})
            own["tracked"] = len(self.poses[source]) / images
            if accuracy := self._accuracy(source):
                own["ate"] = accuracy.ate_share
        return figures

    def paths(self) -> dict[str, list[tuple[int, float, float]]]:
        """The paths from above, as a pair's number, right and down. The truth's is the real one."""
        positions = {source: _positions(poses) for source, poses in self.poses.items() if poses}
        if self._true_poses:
            positions = {
                source: dict(zip(sorted(own.keys() & self._true_poses), fit.aligned_m, strict=True))
                for source, own in positions.items()
                if (fit := self._accuracy(source))
            }
            positions[TRUTH] = _positions(self._true_poses)
        step = math.ceil(max(self._images.values(), default=1) / MAX_PATH_POINTS)
        return {
            source: [(n, round(x, 4), round(-y, 4)) for n, (x, y, _) in [*own.items()][::step]]
            for source, own in positions.items()
        }

    def _accuracy(self, source: str) -> Accuracy | None:
        """A source's path against the true one, or None where the two cannot be aligned."""
        if not (self.poses[source] and self._true_poses):
            return None
        ours, true = (
            Trajectory(np.array(list(poses)), np.array(list(poses.values())))
            for poses in (self.poses[source], self._true_poses)
        )
        accuracy = ours.against(true)
        return accuracy if math.isfinite(accuracy.ate_share) else None


def mean_figures(tallies: Sequence[TaskTally]) -> dict[str, Any]:
    """The mean over the recordings that have each figure, by source."""
    means = Means()
    for tally in tallies:
        for source, own in tally.figures().items():
            means.add((source,), {(name,): value for name, value in own.items()})
    return means.nested()


def _score_depth(percept: Percept, true: Percept) -> dict[Key, float]:
    """On the pixels that stand still, as geometry says nothing of the others."""
    if percept.depth is None:
        return {("coverage",): 0.0}
    if true.depth is None or true.labels is None:
        return {("coverage",): float(np.isfinite(percept.depth).mean())}
    score = score_depth(percept.depth, true.depth, true.labels == 0)
    return {(name,): value for name, value in score._asdict().items() if math.isfinite(value)}


def _positions(poses: Poses) -> dict[int, np.ndarray]:
    return {number: pose[:3, 3] for number, pose in poses.items()}
