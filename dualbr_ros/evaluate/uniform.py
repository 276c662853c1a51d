"""Evaluating the even output of a `Stream`: inside the exposures, and between them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Final, NamedTuple

from dualbr_ros.errors import InputError
from dualbr_ros.evaluate.film import Film, Filming, side_by_side
from dualbr_ros.evaluate.metrics.blind import edge_strength
from dualbr_ros.evaluate.metrics.reference import Reference
from dualbr_ros.evaluate.scoring import BLURRED
from dualbr_ros.evaluate.tally import Means
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.recordings.recording import Pair, Truth

EXPOSURE: Final = "exposure"
BETWEEN: Final = "between"
MAX_SCORED_FRAMES = 128  # of those that one pair gives; a bridge over lost pairs can be longer

TruthAt = Callable[[Pair, Sequence[int]], Sequence[Truth]]  # the true frames near these stamps


class UniformResult(NamedTuple):
    rate_hz: float
    frames: int  # that the first method gave
    means: Means  # by part, source and metric
    film: Film | None


class UniformEvaluation:
    """Takes what each method's `Stream` gave for each pair, and films the first method's.

    A frame is scored with the pair whose exposure it lies in or follows, if that is among every
    `every`-th. The GS image that is nearest in time stands for the camera alone.
    """

    def __init__(
        self,
        rate_hz: float,
        period_s: float,
        truth_at: TruthAt,
        *,
        metrics: Collection[str] = (),
        match_tone: bool = False,
        every: int = 1,
        filmed: range = range(0),
    ) -> None:
        self._rate_hz, self._frames, self._means = rate_hz, 0, Means()
        self._truth_at, self._filmed = truth_at, filmed
        self._metrics, self._match_tone, self._every = {"ssim"} & {*metrics}, match_tone, every
        self._earlier: Pair | None = None
        self._filming = Filming(1 / period_s, rate_hz)

    def add(self, number: int, pair: Pair, streams: Mapping[str, Sequence[Frame]]) -> None:
        """Take the frames since the last exposure, up to the end of this pair's, by method."""
        earlier = (
            self._earlier if self._earlier and self._earlier.gs.shape == pair.gs.shape else pair
        )
        self._earlier = pair
        first = next(iter(streams))
        self._frames += len(streams[first])
        inside, before = number % self._every == 0, (number - 1) % self._every == 0
        filming = number in self._filmed
        if not (inside or before or filming):
            return
        drawn = {method: _latest(frames) for method, frames in streams.items()}
        if filming:
            self._filming.add(side_by_side(earlier, pair, drawn[first]))
        for part in [EXPOSURE] * inside + [BETWEEN] * before:
            parts = {
                method: [f for f in frames if (f.stamp_ns >= pair.stamp_ns) == (part == EXPOSURE)]
                for method, frames in drawn.items()
            }
            self._score(part, earlier, pair, parts)

    def result(self) -> UniformResult:
        """Call it once, after the last pair."""
        return UniformResult(self._rate_hz, self._frames, self._means, self._filming.finish())

    def _score(
        self, part: str, earlier: Pair, pair: Pair, streams: Mapping[str, list[Frame]]
    ) -> None:
        if not (times := sorted({f.stamp_ns for frames in streams.values() for f in frames})):
            return
        truth = self._truth_at(pair, times)
        switch_ns = (times[0] + pair.stamp_ns) // 2 if part == BETWEEN else times[0]
        sources = {BLURRED: {ns: earlier.gs if ns < switch_ns else pair.gs for ns in times}}
        sources |= {name: {f.stamp_ns: f.image for f in own} for name, own in streams.items()}
        for source, images in sources.items():
            if not images:  # withheld
                continue
            reference = Reference(list(images), truth, forgive_tone=self._match_tone)
            scores = reference.score(list(images.values()), self._metrics)
            figures = {key: value for key, value in scores.items() if not key[1:]}
            middle_ns = list(images)[len(images) // 2]
            figures["sharpness_gain",] = edge_strength(images[middle_ns]) / edge_strength(
                sources[BLURRED][middle_ns]
            )
            self._means.add((part, source), figures)
            if reference.gaps_ns:
                self._means.add((), {("truth_gap_ms",): fmean(reference.gaps_ns) / 1e6})


def _latest(frames: Sequence[Frame]) -> list[Frame]:
    return list(frames[-MAX_SCORED_FRAMES:] if len(frames) > MAX_SCORED_FRAMES else frames)


def recorded_truth(pair: Pair, times_ns: Sequence[int]) -> Sequence[Truth]:
    """A recording's true frames of the exposure, or of the time before it, as the stamps lie."""
    if times_ns[0] >= pair.stamp_ns:
        return pair.truth
    truth = []
    for frame in pair.truth_between:
        with suppress(InputError):  # a damaged one costs only its own frame's score
            truth.append(Truth(frame.stamp_ns, frame.decode()))
    return [true for true in truth if true.image.shape[:2] == pair.gs.shape[:2]]
