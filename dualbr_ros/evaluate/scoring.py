"""Every figure of one pair, for each source of images: the inputs, the methods and the truth."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from dualbr_ros.evaluate.means import Figures
from dualbr_ros.evaluate.metrics import blind
from dualbr_ros.evaluate.metrics.reference import OPTIONAL, Metrics, TruthSet
from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.perception.flow import grid, inside, sample
from dualbr_ros.perception.pinhole import colour
from dualbr_ros.pipeline.perceiver import Percept
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.stream import Frame
from dualbr_ros.recordings.recording import Pair

BLURRED, RS, TRUTH = "blurred", "rs", "truth"


@dataclass(frozen=True)
class Output:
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
    uniform: Sequence[Frame] = ()  # since the last exposure, and up to the end of this one
    maps: Solution | None = None  # for perception
    percept: Percept | None = None  # if the live companions have perceived it already

    @property
    def trouble(self) -> str:
        """What the viewer says of this pair, or nothing."""
        fell_back = ["not explained, so its frames repeat the blurred input"] * (not self.explained)
        return "; ".join([*fell_back, *(finding.text for finding in self.findings)])


class Comparison:
    """One pair, with what each method made of it. An input stands in for every frame."""

    def __init__(self, pair: Pair, rig: Rig, outputs: Sequence[Output], metrics: Metrics) -> None:
        self.pair, self.outputs, self._metrics = pair, outputs, metrics
        # Methods that find different exposures are each scored at their own stamps.
        self._reference_at = cache(lambda *times: TruthSet(times, pair.truth, metrics))
        self.reference, middle = self._reference_at(*outputs[0].times), len(outputs[0].times) // 2
        self.middles = {BLURRED: pair.gs, RS: rs_in_gs_view(pair, rig)}
        self.middles |= {each.method: each.frames[middle] for each in outputs}
        if self.reference.images:
            self.middles[TRUTH] = self.reference.nearest(middle)

    def score(self, earlier: Mapping[str, np.ndarray]) -> Figures:
        """Return all figures by source. `earlier` is the last pair's `middles`, to track from."""
        count, tracks = len(self.outputs[0].times), "tracks" in self._metrics.names
        scores = {it: self.reference.score([self.middles[it]] * count) for it in (BLURRED, RS)}
        scores |= {each.method: self.score_output(each) for each in self.outputs}
        for name, image in self.middles.items():
            own, before = scores.setdefault(name, {}), earlier.get(name)
            own["sharpness_gain"] = blind.sharpness_gain(image, self.pair.gs)
            if tracks and before is not None and before.shape == image.shape:
                own["tracks"] = blind.tracked_features(before, image)
        if self.pair.gs_exposure:
            scores[BLURRED]["exposure_ms"] = 1e3 * self.pair.gs_exposure
        return scores

    def score_output(self, output: Output, only: Collection[str] = OPTIONAL) -> Figures:
        """Return what can be said of a method's frames without those of another pair."""
        figures = self._reference_at(*output.times).score(list(output.frames), only)
        spanning = output.frames if output.spanning is None else output.spanning
        figures["reblur_error"] = blind.reblur_error(spanning, self.pair.gs)
        if output.confidence is not None:
            figures["confidence"] = float(output.confidence.mean())
        return figures | ({} if output.seconds is None else {"seconds": output.seconds})


def rs_in_gs_view(pair: Pair, rig: Rig) -> np.ndarray:
    """Return the RS image in the GS view. With two lenses, the GS image fills what it lacks."""
    rs = cv2.flip(pair.rs, 1) if rig.rs.mirrored else pair.rs
    rs = cv2.resize(rs, pair.gs.shape[1::-1], interpolation=cv2.INTER_AREA)
    if not rig.rs.lens:
        return rs
    positions = _positions_in_rs(Mounting.of(rig), pair.gs.shape[1::-1])
    seen = sample((grey if pair.gs.ndim == 2 else colour)(rs), positions)
    outside = ~inside(positions)
    seen[outside] = pair.gs[outside]
    return seen


@lru_cache(maxsize=1)
def _positions_in_rs(mounting: Mounting, size: tuple[int, int]) -> np.ndarray:
    centres = (grid(size[::-1]) + 0.5) / size
    in_rs = mounting.in_rs(centres.reshape(-1, 2)).reshape(centres.shape)
    return (in_rs * size - 0.5).astype(np.float32)
