"""Dense depth from optical flow to earlier images whose poses are known."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.depth import ground
from dualbr_ros.perception.depth.belief import Belief
from dualbr_ros.perception.depth.result import DepthMap
from dualbr_ros.perception.depth.stereo import StereoDepth
from dualbr_ros.perception.parallax import Baseline
from dualbr_ros.perception.pinhole import Pinhole

WORK_PIXELS = 256 * 192
MAX_AGE_S = (
    2.0  # poses drift and things move, so images this much older than the last are forgotten
)
MAX_KEPT = 24
MIN_STEP = 0.004  # between kept images, as a share of the scene's depth or in radians
MAX_BASELINE = 0.14  # as a share of the scene's depth; beyond it, too much looks different
SURVEY_STRIDE_PX = 12
AMPLE_PARALLAX_PX = 8.0
MATCH_ERROR_PX = 0.18  # of optical flow and the poses together, where all is well
PLAIN_SLOPE = 0.5  # levels a px, at which a match is a pixel off. Sky has less
MAX_PLAINNESS = 2.0  # times less than that, at which any remembered depth would seem to fit
RELIEF_WINDOW = (21, 21)  # over which optical flow carries a match into plain surroundings
RELIEF_DOUBT = 2.3  # σ of a depth there, over its relief
AMPLE_SLOPE = 6.0  # levels a px, beyond which a match stands ever more on its own
FAR = 0.55  # of the mean inverse depth; what lies beyond is no obstacle, and is doubted less
EDGE_PX = 4.0  # σ of where a step in depth lies; what is blurred across it hangs in the air
MEMORY = 0.25  # the weight of what an earlier view knew, as its evidence overlaps with ours
CONFIRM_PX = 1.0  # and that counts only where it predicts the match this well
GUESS_BLUR_PX = 2.5  # steps in a guess would tear the image that optical flow starts from
MAX_OFF_LINE_PX = 1.0  # farther from its epipolar line, a match is wrong or its point moves
MAX_UNLIKENESS = 0.65  # of a match that can be trusted
RECALL_UNLIKENESS = 0.45  # at which a remembered depth is kept without a new match
RECALL_SURENESS = 4.0  # below which it is needed


class _View(NamedTuple):
    grey: np.ndarray
    moving: np.ndarray
    world_from_camera: np.ndarray
    stamp_ns: int
    belief: Belief  # its inverse depth is filled in where it is unsure


class GeometricDepth:
    """Depth for each image of one moving camera, in the units of its poses."""

    def __init__(self, lens: Lens) -> None:
        self._camera = Pinhole(lens, WORK_PIXELS)
        self._views: list[_View] = []
        self._typical = 0.0  # the scene's median inverse depth, or 0 until it is known

    def __call__(
        self,
        image: np.ndarray,
        stamp_ns: int,
        world_from_camera: np.ndarray,
        metric: bool = False,
        moving: np.ndarray | None = None,
        stereo: StereoDepth | None = None,
    ) -> DepthMap:
        """The depth of a uint8 image, given the 4×4 pose of its optical frame, with z up.

        Parallax, the ground below what is labelled as `moving`, and `stereo` if the poses are
        metric, are weighed by their variances.
        """
        flow.check_image(image)
        small = self._camera.shrink(grey(image))
        labels = np.zeros(small.shape, np.uint8) if moving is None else self._camera.pick(moving)
        view = _View(small, labels > 0, world_from_camera, stamp_ns, Belief.empty(small.shape))
        self._views = [
            kept
            for kept in self._views[-MAX_KEPT:]
            if self._views[-1].stamp_ns - MAX_AGE_S * 1e9 <= kept.stamp_ns < stamp_ns
        ]
        if not self._views:
            self._typical = 0.0
        slope = cv2.blur(cv2.magnitude(*flow.gradient(small)), flow.WINDOW)
        plainness = PLAIN_SLOPE / (slope + 1e-3)
        belief = self._measure(view, self._choose(view), plainness) if self._views else view.belief
        known, inverse = belief.sureness >= 1, belief.filled()
        self._typical = float(np.median(inverse[known][::7])) if known.mean() > 1 / 20 else 0.0
        if self._is_new(view):
            self._views.append(view._replace(belief=Belief(inverse, belief.weight * known)))
        belief = _doubted(belief, inverse, plainness)
        belief = self._with_others(belief, labels, world_from_camera, stereo if metric else None)
        known = belief.sureness >= 1
        whole = self._camera.restore_smooth(np.where(known, belief.inverse, inverse), np.nan)
        np.putmask(whole, self._camera.restore(known.view(np.uint8), 0) == 0, np.nan)
        return DepthMap(whole, metric)

    def _with_others(
        self, belief: Belief, labels: np.ndarray, pose: np.ndarray, stereo: StereoDepth | None
    ) -> Belief:
        """They come anew with each image and share their errors, so they are not remembered."""
        if labels.any():
            belief = belief.joined(
                ground.standing(labels, belief, self._camera.intrinsics, pose[2, :3])
            )
        if stereo:
            inverse = self._camera.pick(stereo.alone().inverse)
            weight = np.isfinite(inverse) / np.float32(stereo.noise**2 + stereo.bias**2)
            belief = belief.joined(Belief(np.nan_to_num(inverse), weight))
        return belief

    def _baseline(self, view: _View, other: _View) -> Baseline:
        other_from_view = np.linalg.solve(other.world_from_camera, view.world_from_camera)
        return Baseline(self._camera.intrinsics, other_from_view)

    def _is_new(self, view: _View) -> bool:
        if not (self._views and self._typical):
            return True
        step = np.linalg.solve(self._views[-1].world_from_camera, view.world_from_camera)
        turn = np.linalg.norm(step[:3, :3] - np.eye(3))
        return bool(max(np.linalg.norm(step[:3, 3]) * self._typical, turn) > MIN_STEP)

    def _choose(self, view: _View) -> _View:
        """The earlier view that gives the most pixels ample parallax."""
        if not self._typical:
            return self._views[-3:][0]  # with no scale to go by, one a little way back
        some = np.s_[::SURVEY_STRIDE_PX, ::SURVEY_STRIDE_PX]
        plane = np.full_like(view.belief.inverse[some], self._typical)

        def merit(other: _View) -> float:
            baseline = self._baseline(view, other)
            if baseline.length * self._typical > MAX_BASELINE:
                return -1
            positions = baseline.predict(plane, SURVEY_STRIDE_PX)
            parallax_px = baseline.triangulate(positions, SURVEY_STRIDE_PX).gain_px * self._typical
            seen = flow.lands_in(~other.moving, positions) & ~view.moving[some]
            return float(np.sqrt(np.minimum(parallax_px[seen], AMPLE_PARALLAX_PX)).sum())

        return max(self._views[::-1], key=merit)

    def _measure(self, view: _View, chosen: _View, plainness: np.ndarray) -> Belief:
        """Two earlier views add their parallax and what they knew.

        The latest comes first, if only coarsely: a short baseline is hard to get wrong.
        """
        latest = self._views[-1]
        belief, recalled = view.belief, self._recall(view, latest)
        variance = MATCH_ERROR_PX**2 + np.square(plainness**2)
        for other in [chosen] if chosen is latest else [latest, chosen]:
            baseline, coarse = self._baseline(view, other), other is not chosen
            guess = cv2.GaussianBlur(belief.joined(recalled).filled(), (0, 0), GUESS_BLUR_PX)
            positions, sound = _match(view, other, baseline.predict(guess), coarse)
            found = baseline.triangulate(positions)
            off_line_px = cv2.blur(np.where(sound, found.off_line_px, 0), flow.WINDOW)
            sound &= off_line_px < MAX_OFF_LINE_PX
            weight = sound * found.gain_px**2 / (variance * (4 if coarse else 1) + off_line_px**2)
            belief = belief.joined(Belief(np.where(sound, found.inverse, 0), weight))
            known = _carried(other.belief, baseline, positions)
            sound &= flow.distance(baseline.predict(known.inverse), positions) < CONFIRM_PX
            belief = belief.joined(Belief(known.inverse, known.weight * sound))
        needed = belief.sureness < RECALL_SURENESS
        inverse, weight = belief.joined(Belief(recalled.inverse, recalled.weight * needed))
        return Belief(inverse, weight * (plainness < MAX_PLAINNESS))

    def _recall(self, view: _View, other: _View) -> Belief:
        """Roughly what an earlier view knew of this one's pixels, before any are matched."""
        baseline = self._baseline(view, other)
        plane = np.full_like(view.belief.inverse, self._typical)
        rough = _carried(other.belief, baseline, baseline.predict(plane))
        positions = baseline.predict(rough.inverse)
        known = _carried(other.belief, baseline, positions)
        same = flow.unlikeness(view.grey, other.grey, positions) < RECALL_UNLIKENESS
        return Belief(known.inverse, known.weight * (same & flow.inside(positions) & ~view.moving))


def _doubted(belief: Belief, filled: np.ndarray, plainness: np.ndarray) -> Belief:
    """Where the image is plain, a bump in depth is an edge's halo or a reflection, not a thing.

    And on any steep slope, a pixel may belong to either side.
    """
    relief = cv2.blur(np.square(filled - cv2.blur(filled, RELIEF_WINDOW)), flow.WINDOW)
    variance = relief * np.square(
        RELIEF_DOUBT * np.minimum(AMPLE_SLOPE / PLAIN_SLOPE * plainness, 1)
    )
    variance += np.square(EDGE_PX * cv2.magnitude(*flow.gradient(filled)))
    variance *= np.square(np.minimum(filled / (FAR * filled.mean() + flow.TINY), 1))
    return Belief(belief.inverse, belief.weight / (1 + belief.weight * variance))


def _match(view: _View, other: _View, guess: np.ndarray, coarse: bool) -> flow.Match:
    """Positions in the other view, and whether they are in view, stand still and look right."""
    hidden = view.moving | flow.lands_in(other.moving, guess)
    positions, seen = flow.follow(view.grey, other.grey, guess, hidden, coarse=coarse)
    alike = flow.unlikeness(view.grey, other.grey, positions) < MAX_UNLIKENESS
    return flow.Match(positions, seen & alike)


def _carried(belief: Belief, baseline: Baseline, positions: np.ndarray) -> Belief:
    """The second view's belief at these positions, as a weaker one about the first's pixels."""
    inverse = flow.sample(belief.inverse, positions)
    weight = flow.sample(belief.weight, positions, cv2.INTER_NEAREST)
    return Belief(baseline.bring_back(inverse), weight * np.float32(MEMORY))
