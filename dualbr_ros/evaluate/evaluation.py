"""Evaluating one recording pair by pair, from frames that were made here or by the live graph."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dualbr_ros.evaluate.means import Figures, Means, PairSeries, top_level
from dualbr_ros.evaluate.metrics.reference import Metrics
from dualbr_ros.evaluate.saved_frames import SavedFrames, data_uri
from dualbr_ros.evaluate.scoring import Comparison, Output
from dualbr_ros.evaluate.simulated import SimulatedRecording
from dualbr_ros.evaluate.tasks import Paths, Tasks
from dualbr_ros.evaluate.uniform import Film, score_stream, side_by_side
from dualbr_ros.evaluate.verdict import Checks
from dualbr_ros.perception.depth import DepthPainter
from dualbr_ros.perception.segmentation import overlay
from dualbr_ros.pipeline.perceiver import Percept
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.recordings.recording import Pair, Recording

MAX_TRUTH_GAP = 0.02  # of the exposure; with 50 pixels of blur, truth this late is a pixel off
MAX_STREAM_FRAMES = 128  # that are scored of one pair's; a bridge over lost pairs can be longer
LEAD_IN_PAIRS = 20


@dataclass(frozen=True)
class Options:
    """What to measure of a recording, and what to keep for the page."""

    metrics: Metrics = field(default_factory=Metrics)
    every: int = 1  # one pair in this many is scored
    output_rate: float = 0
    tasks: bool = False
    show: int | None = None  # the pair with which the clip and the film begin
    picture_bytes: float = 40e6
    film_pairs: int = 12
    sweeps: Collection[str] = ()
    gyro: bool = True

    def filmed(self, pairs: int) -> range:
        """Return which of so many pairs are filmed. Perception gets some to start before that."""
        start = min(LEAD_IN_PAIRS, pairs // 2) * self.tasks if self.show is None else self.show
        return range(start, start + self.film_pairs)


@dataclass
class RecordingResult:
    """All that the report needs of one recording."""

    name: str
    every: int
    saved: SavedFrames
    simulated: bool
    methods: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # of pairs, and of the stream's frames
    means: Means = field(default_factory=Means)  # nested as in metrics.json
    timeline: PairSeries = field(default_factory=PairSeries)
    checks: Checks = field(default_factory=Checks)
    paths: Paths = field(default_factory=dict)
    film: Figures = field(default_factory=dict)
    inputs: str = ""  # where the images were read, for a user who may have named a wrong place
    about: Figures = field(default_factory=dict)  # its topics or files, health, warnings, failure


class Evaluation:
    """Takes a recording's pairs in order, and keeps only sums and a few pictures."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self._recording, self._options = recording, options
        self._filmed = options.filmed(recording.expected_count or 0)
        saved = SavedFrames(options.picture_bytes, self._filmed.start)
        simulated = isinstance(recording, SimulatedRecording)
        self._result = RecordingResult(recording.name, options.every, saved, simulated)
        self._tasks, self._paint = Tasks(recording), DepthPainter()
        self._latest: Comparison | None = None
        camera_hz = 1 / recording.rig.frame_period
        self._film = Film(camera_hz, options.output_rate) if options.output_rate else None

    def add(self, pair: Pair, outputs: Sequence[Output]) -> Figures:
        """Take the next pair. Returns its figures by source, or none if it is not to be scored."""
        result, options, number = self._result, self._options, self._result.counts["pairs"]
        comparison = Comparison(pair, self._recording.rig, outputs, options.metrics)
        earlier, self._latest = self._latest, comparison
        result.counts["pairs"] += 1
        result.methods = [each.method for each in outputs]
        result.checks.add(number, outputs)
        if options.output_rate:
            self._add_streams(number, earlier or comparison, comparison)
        seen = self._tasks.perceive(number, comparison, offline=options.tasks)
        if number % options.every:
            timed = {it.method: {"seconds": it.seconds} for it in outputs if it.seconds is not None}
            result.means.add(timed, "results")
            return {}
        scores = comparison.score(earlier.middles if earlier else {})
        figures = {source: top_level(own) for source, own in scores.items()}
        result.counts.update(scored_pairs=1, pairs_with_truth=bool(comparison.reference.images))
        result.means.add(scores, "results")
        result.timeline.add(number, figures)
        for gap_ms in comparison.reference.gaps_ms:
            result.means.add({"truth_gap_ms": gap_ms})
        if saved := result.saved.offer(number, comparison, scores):
            percept = seen.get(first := outputs[0].method, Percept())
            if percept.depth is not None:
                saved.maps["depth"] = data_uri(self._paint(percept.depth))
            if percept.labels is not None:
                saved.maps["masks"] = data_uri(overlay(comparison.middles[first], percept.labels))
        for each in outputs:
            figures[each.method]["explained"] = int(each.explained)
        return figures

    def add_swept(self, sweep: str, level: str, output: Output) -> None:
        """Take what a method made of the latest pair, with one of the sweeps' faults."""
        if self._latest and (self._result.counts["pairs"] - 1) % self._options.every == 0:
            figures = top_level(self._latest.score_output(output, ["ssim"]))
            self._result.means.add(figures, "sweeps", sweep, output.method, level)

    def result(self, failure: str | None = None) -> RecordingResult:
        """Return what was measured. `failure` says why the recording ended early."""
        result, recording = self._result, self._recording
        tasks, result.paths = self._tasks.result()
        result.means.add(tasks, "tasks")
        result.film = self._film.finish() if self._film else {}
        topics, files = recording.topics, recording.files
        result.inputs = f"the GS and the RS images of {result.name}"
        if files:
            result.inputs = f"the GS file {files['gs']} and the RS file {files['rs']}"
            failure = failure and f"{failure} (in {result.inputs})"
        elif {"gs", "rs"} <= topics.keys():
            result.inputs = f"the GS topic {topics['gs']} and the RS topic {topics['rs']}"
            result.inputs += f" of {result.name}"
        result.about = {"topics": topics, "files": files, "failure": failure}
        result.about |= {"warnings": self._warnings(), "health": _health(recording)}
        return result

    def _add_streams(self, number: int, last: Comparison, now: Comparison) -> None:
        """Film and score the even output. A frame counts with the exposure it is in or after."""
        result, options, pair, outputs = self._result, self._options, now.pair, now.outputs
        earlier = last.pair if last.pair.gs.shape == pair.gs.shape else pair
        result.counts["uniform_frames"] += len(outputs[0].uniform)
        parts = [inside for inside in (True, False) if (number - 1 + inside) % options.every == 0]
        if not (parts or number in self._filmed):
            return
        drawn = {each.method: _latest(each.uniform) for each in outputs[: None if parts else 1]}
        if self._film and number in self._filmed:
            self._film.add(side_by_side(earlier, pair, drawn[outputs[0].method]))
        for inside in parts:
            streams = {
                method: [each for each in frames if (each.stamp_ns >= pair.stamp_ns) == inside]
                for method, frames in drawn.items()
            }
            figures = score_stream(self._recording, earlier, pair, streams, options.metrics)
            result.means.add(figures, "uniform")

    def _warnings(self) -> list[str]:
        figures, warnings = self._result.means.figures(), list(self._recording.warnings)
        for own, remedy in (
            (figures, "ask for more --frames, or as many as the truth has"),
            (figures.get("uniform", {}), "give --output-rate the truth camera's rate"),
        ):
            gap_ms = own.get("truth_gap_ms", 0)
            if gap_ms > MAX_TRUTH_GAP * self._recording.rig.gs.exposure * 1e3:
                warnings.append(
                    f"the true frames lie {gap_ms:.2g} ms from the frames that they score, "
                    f"on average, which lowers the scores: {remedy}"
                )
        return warnings


def _latest(frames: Sequence[Frame]) -> list[Frame]:
    # A slice is drawn frame by frame, which is slower than in batches.
    return list(frames[-MAX_STREAM_FRAMES:] if len(frames) > MAX_STREAM_FRAMES else frames)


def _health(recording: Recording) -> Figures:
    health, names = recording.health, ("images", "rate_hz", "missing", "steps_back", "unpaired")
    streams = {"gs": health.gs, "rs": health.rs, "truth": health.truth}
    return {
        "mean_skew_ms": health.mean_skew_ms,
        "largest_skew_ms": health.largest_skew_ms,
        "unreadable_pairs": health.unreadable_pairs,
        "streams": {
            role: {name: getattr(own, name) for name in names}
            for role, own in streams.items()
            if own.images
        },
    }
