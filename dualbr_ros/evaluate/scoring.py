"""Every figure of one pair, for each source of images: the inputs, the methods and the truth."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from dualbr_ros.evaluate.metrics import blind
from dualbr_ros.evaluate.metrics.reference import Reference
from dualbr_ros.evaluate.rs_view import rs_in_gs_view
from dualbr_ros.evaluate.tally import Key
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.recordings.recording import Pair

METRICS = ("ssim", "tof", "lpips", "tracks")  # those that take time; the others are always measured
BLURRED, RS, TRUTH = "blurred", "rs", "truth"

Scores = dict[str, dict[Key, float]]  # by source
Figures = dict[str, dict[str, float]]  # by source and metric, for the whole exposure


@dataclass(frozen=True)
class Outcome:
    """What one method made of one pair."""

    method: str
    frames: np.ndarray
    times: Sequence[int]  # in ns; as many for every method
    confidence: np.ndarray | None = None
    seconds: float | None = None
    explained: bool = True
    findings: Sequence[Finding] = ()
    shows_timing: bool = False  # whether a wrong rig file would have been noticed
    spanning: np.ndarray | None = None  # for the re-blur, where `frames` are too few

    @property
    def trouble(self) -> str:
        """What the viewer says of this pair, or nothing."""
        fell_back = ["not explained, so its frames repeat the blurred input"] * (not self.explained)
        return "; ".join([*fell_back, *(finding.text for finding in self.findings)])


class Comparison:
    """One pair, with what each method made of it. An input stands in for every frame."""

    def __init__(
        self,
        pair: Pair,
        rig: Rig,
        outcomes: Sequence[Outcome],
        reference_at: Callable[[Sequence[int]], Reference],
    ) -> None:
        """Methods that find different exposures are each scored at their own stamps."""
        self.pair, self.outcomes, self._reference_at = pair, outcomes, cache(reference_at)
        self.reference = reference = self._reference_at(tuple(outcomes[0].times))
        count = len(outcomes[0].times)
        self.sequences = {BLURRED: [pair.gs] * count, RS: [rs_in_gs_view(pair, rig)] * count}
        self.sequences |= {outcome.method: list(outcome.frames) for outcome in outcomes}
        self.middles = {name: frames[count // 2] for name, frames in self.sequences.items()}
        if reference.images:
            self.middles[TRUTH] = reference.nearest(count // 2)

    def score(self, metrics: Collection[str], earlier: Mapping[str, np.ndarray]) -> Scores:
        """Measure everything. `earlier` is the `middles` of the pair before, to track from."""
        scores = {
            name: self.reference.score(self.sequences[name], metrics) for name in (BLURRED, RS)
        }
        scores |= {each.method: self.score_outcome(each, metrics) for each in self.outcomes}
        strengths = {name: blind.edge_strength(image) for name, image in self.middles.items()}
        for name, image in self.middles.items():
            own, before = scores.setdefault(name, {}), earlier.get(name)
            own["sharpness_gain",] = strengths[name] / strengths[BLURRED]
            if "tracks" in metrics and before is not None and before.shape == image.shape:
                own["tracks",] = blind.tracked_features(before, image)
        return scores

    def score_outcome(self, outcome: Outcome, metrics: Collection[str]) -> dict[Key, float]:
        """What can be said of a method's frames without those of another pair."""
        figures = self._reference_at(tuple(outcome.times)).score(list(outcome.frames), metrics)
        spanning = outcome.frames if outcome.spanning is None else outcome.spanning
        figures["reblur_error",] = blind.reblur_error(spanning, self.pair.gs)
        if outcome.confidence is not None:
            figures["confidence",] = float(outcome.confidence.mean())
        if outcome.seconds is not None:
            figures["seconds",] = outcome.seconds
        return figures


def whole_exposure(scores: Scores) -> Figures:
    """The scores without those of subsets and instants."""
    return {
        source: {key[0]: value for key, value in own.items() if len(key) == 1}
        for source, own in scores.items()
    }
