"""Dense depth from optical flow to earlier images whose poses are known, or from stereo."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.depth.belief import Belief
from dualbr_ros.perception.depth.result import DepthMap
from dualbr_ros.perception.parallax import Baseline
from dualbr_ros.perception.pinhole import Pinhole

MAX_AGE_S = 2.0  # poses drift and things move, so older images are forgotten
MAX_KEPT = 24
MIN_STEP = 0.004  # between kept images, as a share of the scene's depth or in radians
VIEWS = 3  # earlier images that one image is matched with
MAX_BASELINE = 0.2  # as a share of the scene's depth; beyond it, too much looks different
SURVEY_STRIDE_PX = 16
AMPLE_PARALLAX_PX = 8.0
MATCH_ERROR_PX = 0.3  # of optical flow and the poses together, where all is well
MEMORY = 0.3  # the weight of what an earlier view knew, as its evidence overlaps with ours
CONFIRM_PX = 1.5  # and that counts only where it predicts the match this well
GUESS_BLUR_PX = 2  # steps in a guess would tear the image that optical flow starts from
MAX_OFF_LINE_PX = 1.6  # farther from its epipolar line, a match is wrong or its point moves
MAX_UNLIKENESS = 0.65  # of a match that can be trusted
MIN_DISPARITY_PX = 0.5  # below this, stereo cannot tell a point from infinity


class _View(NamedTuple):
    grey: np.ndarray
    world_from_camera: np.ndarray
    stamp_ns: int
    belief: Belief


class GeometricDepth:
    """Depth for each image of one moving camera, in the units of its poses."""

    def __init__(self, lens: Lens) -> None:
        self._camera = Pinhole(lens)
        self._views: list[_View] = []
        self._typical = 0.0  # the scene's median inverse depth, or 0 until it is known
        self._metric = False

    def __call__(
        self, image: np.ndarray, stamp_ns: int, world_from_camera: np.ndarray, metric: bool = False
    ) -> DepthMap:
        """The depth of a uint8 image, given the 4×4 pose of its optical frame."""
        small = grey(self._camera.shrink(image))
        view = _View(small, world_from_camera, stamp_ns, Belief.empty(small.shape))
        self._views = [
            kept
            for kept in self._views[-MAX_KEPT:]
            if 0 < stamp_ns - kept.stamp_ns <= MAX_AGE_S * 1e9 and metric == self._metric
        ]
        self._metric = metric
        if not self._views:
            self._typical = 0.0
        belief = self._measure(view, self._choose(view))
        inverse = np.where(belief.sureness >= 1, belief.inverse, np.float32(np.nan))
        known = inverse[np.isfinite(inverse)]
        self._typical = float(np.median(known)) if known.size > inverse.size / 20 else 0.0
        if self._is_new(view):
            self._views.append(view._replace(belief=belief))
        return DepthMap(self._camera.restore(inverse, np.nan), metric)

    def _baseline(self, view: _View, other: _View) -> Baseline:
        other_from_view = np.linalg.inv(other.world_from_camera) @ view.world_from_camera
        return Baseline(self._camera.intrinsics, other_from_view)

    def _is_new(self, view: _View) -> bool:
        if not (self._views and self._typical):
            return True
        step = np.linalg.inv(self._views[-1].world_from_camera) @ view.world_from_camera
        turn = np.linalg.norm(step[:3, :3] - np.eye(3))
        return bool(max(np.linalg.norm(step[:3, 3]) * self._typical, turn) > MIN_STEP)

    def _choose(self, view: _View) -> list[_View]:
        """The earlier views that together give the most pixels ample parallax, nearest first."""
        if not self._typical:
            return self._views[::-1][:VIEWS]
        shape = view.grey.shape
        first = SURVEY_STRIDE_PX // 2
        pixels = flow.grid(shape)[first::SURVEY_STRIDE_PX, first::SURVEY_STRIDE_PX].copy()
        worth, lengths = {}, {}
        for index, other in enumerate(self._views):
            baseline = self._baseline(view, other)
            lengths[index] = baseline.length
            if baseline.length * self._typical <= MAX_BASELINE or other is self._views[-1]:
                positions = baseline.predict(pixels, self._typical)
                seen = ((positions >= 0) & (positions < shape[::-1])).all(axis=2)
                parallax_px = baseline.triangulate(pixels, positions).gain_px * self._typical
                worth[index] = seen * np.minimum(parallax_px / AMPLE_PARALLAX_PX, 1)
        chosen, total = list[int](), np.zeros(pixels.shape[:2])
        while worth and len(chosen) < VIEWS:
            chosen.append(max(worth, key=lambda i: np.sqrt(total + worth[i]).sum()))
            total += worth.pop(chosen[-1])
        return [self._views[index] for index in sorted(chosen, key=lengths.__getitem__)]

    def _measure(self, view: _View, others: list[_View]) -> Belief:
        """Each earlier view adds its parallax and what it knew, and starts from those before it."""
        pixels, belief = flow.grid(view.grey.shape), view.belief
        for other in others:
            baseline = self._baseline(view, other)
            guess = belief.joined(self._recall(baseline, other)).filled()
            guess = cv2.GaussianBlur(guess, (0, 0), GUESS_BLUR_PX)
            match = flow.follow(view.grey, other.grey, baseline.predict(pixels, guess))
            found = baseline.triangulate(pixels, match.positions)
            off_line_px = cv2.blur(np.where(match.seen, found.off_line_px, 0), flow.WINDOW)
            unlike = flow.unlikeness(view.grey, other.grey, match.positions)
            sound = match.seen & (off_line_px < MAX_OFF_LINE_PX) & (unlike < MAX_UNLIKENESS)
            weight = sound * found.gain_px**2 / (MATCH_ERROR_PX**2 + off_line_px**2)
            belief = belief.joined(Belief(np.where(sound, found.inverse, 0), weight))
            known = _carried(other.belief, baseline, pixels, match.positions)
            miss_px = flow.distance(baseline.predict(pixels, known.inverse), match.positions)
            confirmed = sound & (miss_px < CONFIRM_PX)
            belief = belief.joined(
                Belief(known.inverse, known.weight * confirmed * np.float32(MEMORY))
            )
        return belief

    def _recall(self, baseline: Baseline, other: _View) -> Belief:
        """Roughly what an earlier view knew of this one's pixels, before any are matched."""
        pixels = flow.grid(other.grey.shape)
        smooth = Belief(other.belief.filled(), other.belief.weight)
        rough = _carried(smooth, baseline, pixels, baseline.predict(pixels, self._typical))
        positions = baseline.predict(pixels, rough.inverse)
        known = _carried(smooth, baseline, pixels, positions)
        return Belief(known.inverse, known.weight * flow.inside(positions) * np.float32(MEMORY))


def _carried(
    belief: Belief, baseline: Baseline, pixels: np.ndarray, positions: np.ndarray
) -> Belief:
    """The second view's belief at these positions, as one about the first view's pixels."""
    inverse, weight = (flow.sample(part, positions, cv2.INTER_NEAREST) for part in belief)
    return Belief(baseline.bring_back(pixels, inverse), weight)


def stereo_depth(disparity: np.ndarray, focal_px: float, baseline_m: float) -> DepthMap:
    """Metres from a rectified stereo rig's disparity, which has the sign of its baseline."""
    known = np.isfinite(disparity) & (disparity * np.sign(baseline_m) >= MIN_DISPARITY_PX)
    inverse = np.where(known, disparity / (focal_px * baseline_m), np.nan)
    return DepthMap(inverse.astype(np.float32), metric=True)
