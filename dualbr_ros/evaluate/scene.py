"""Evaluating one recording pair by pair, from frames that were made here or by the live graph."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dualbr_ros.evaluate.album import Album, Shot, data_uri
from dualbr_ros.evaluate.metrics.perceptual import Distance
from dualbr_ros.evaluate.metrics.reference import Reference
from dualbr_ros.evaluate.scoring import METRICS, Comparison, Figures, Outcome, whole_exposure
from dualbr_ros.evaluate.sweeps import Fault
from dualbr_ros.evaluate.tally import Means, Timeline
from dualbr_ros.evaluate.tasks import Percept, Poses, TaskTally
from dualbr_ros.evaluate.uniform import UniformResult
from dualbr_ros.evaluate.verdict import Evidence
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.health import Health
from dualbr_ros.recordings.recording import Pair

MAX_TRUTH_GAP = 0.02  # of the exposure; with 50 pixels of blur, truth this late is a pixel off
LEAD_IN_PAIRS = 20
PICTURE_BYTES = 40e6  # on a report's page, over all its recordings


def lead_in(pairs: int) -> int:
    """How many of so many pairs SLAM and depth get to start, before the report's clip does."""
    return min(LEAD_IN_PAIRS, pairs // 2)


@dataclass
class SceneResult:
    """All that the report needs of one recording."""

    name: str
    album: Album
    lpips_unavailable: bool
    methods: list[str] = field(default_factory=list)
    every: int = 1  # one pair in this many is scored
    pairs: int = 0
    scored_pairs: int = 0
    pairs_with_truth: int = 0  # among the scored ones
    means: Means = field(default_factory=Means)
    timeline: Timeline = field(default_factory=Timeline)
    tasks: TaskTally = field(default_factory=TaskTally)
    evidence: Evidence = field(default_factory=Evidence)
    uniform: UniformResult | None = None
    simulated: bool = False
    health: Health | None = None
    topics: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None  # why the recording could not be evaluated to its end

    @property
    def views(self) -> str:
        """Where the two cameras' images were read, for a user who may have named a wrong one."""
        if self.files:
            return "the GS file {gs} and the RS file {rs}".format_map(self.files)
        if {"gs", "rs"} <= self.topics.keys():
            return "the GS topic {gs} and the RS topic {rs} of ".format_map(self.topics) + self.name
        return f"the GS and the RS images of {self.name}"


class SceneEvaluation:
    """Takes a recording's pairs in order, and keeps only sums and a few pictures.

    Every `every`-th pair is scored. The pictures take about `picture_bytes`, and their clip begins
    with pair `clip_start`.
    """

    def __init__(
        self,
        name: str,
        rig: Rig,
        *,
        metrics: Collection[str] = METRICS,
        lpips: Distance | None = None,
        match_tone: bool = False,
        every: int = 1,
        picture_bytes: float = PICTURE_BYTES,
        clip_start: int = 0,
    ) -> None:
        self.middles: dict[str, np.ndarray] = {}  # each source's image of the latest mid-exposure
        self._rig, self._metrics, self._every = rig, set(metrics), every
        self._lpips, self._match_tone = lpips, match_tone
        self._result = SceneResult(
            name, Album(picture_bytes, clip_start), "lpips" in metrics and not lpips, every=every
        )
        self._shot: Shot | None = None

    def add(
        self, pair: Pair, outcomes: Sequence[Outcome], swept: Iterable[tuple[Fault, Outcome]] = ()
    ) -> Figures:
        """Take the next pair. Returns its figures, or none if it is not one to be scored."""
        result, number = self._result, self._result.pairs
        result.pairs += 1
        result.methods = [outcome.method for outcome in outcomes]
        result.evidence.add(number, outcomes)
        reference = partial(
            Reference, truth=pair.truth, lpips=self._lpips, forgive_tone=self._match_tone
        )
        comparison = Comparison(pair, self._rig, outcomes, reference)
        earlier, self.middles, self._shot = self.middles, comparison.middles, None
        scored = number % self._every == 0
        for fault, outcome in swept:  # each is made when asked for, and has to see every pair
            if scored:
                score = comparison.score_outcome(outcome, self._metrics & {"ssim"})
                whole = {key: value for key, value in score.items() if not key[1:]}
                result.means.add(("sweeps", fault.sweep, outcome.method, fault.level), whole)
        if scored:
            return self._score(number, comparison, earlier)
        for outcome in outcomes:
            if outcome.seconds is not None:
                result.means.add(("results", outcome.method), {("seconds",): outcome.seconds})
        return {}

    def add_percepts(self, seen: Mapping[str, Percept], true: Percept | None = None) -> None:
        """Take what was perceived in the latest pair's `middles`, by source."""
        result, method = self._result, self._result.methods[0]
        result.tasks.add(result.pairs - 1, seen, true)
        if self._shot and method in seen:
            drawn = result.tasks.previews(self.middles[method], seen[method])
            self._shot.maps |= {name: data_uri(image) for name, image in drawn.items()}

    def correct_poses(self, poses: Mapping[str, Poses]) -> None:
        """Replace the poses that were perceived at the time by those that SLAM ended up with."""
        self._result.tasks.poses.update(poses)

    def result(self, uniform: UniformResult | None = None) -> SceneResult:
        """What has been measured. Call it once, after the last pair."""
        result = self._result
        result.uniform = uniform
        remedies = [(result.means, "ask for more --frames, or as many as the truth has")]
        if uniform:
            remedies.append((uniform.means, "give --output-rate the truth camera's rate"))
        for means, remedy in remedies:
            gap_ms = means.nested().get("truth_gap_ms", 0)
            if gap_ms > MAX_TRUTH_GAP * self._rig.gs.exposure * 1e3:
                result.warnings.append(
                    f"the true frames lie {gap_ms:.2g} ms from the frames that they score, "
                    f"on average, which lowers the scores: {remedy}"
                )
        return result

    def _score(
        self, number: int, comparison: Comparison, earlier: Mapping[str, np.ndarray]
    ) -> Figures:
        result, scores = self._result, comparison.score(self._metrics, earlier)
        figures = whole_exposure(scores)
        result.scored_pairs += 1
        result.pairs_with_truth += bool(comparison.reference.images)
        for gap_ns in comparison.reference.gaps_ns:
            result.means.add((), {("truth_gap_ms",): gap_ns / 1e6})
        for source, own in scores.items():
            result.means.add(("results", source), own)
        result.timeline.add(number, figures)
        self._shot = result.album.offer(number, comparison, scores)
        for outcome in comparison.outcomes:
            figures[outcome.method]["explained"] = int(outcome.explained)
        return figures
