"""The few pairs that the report shows, as JPEG."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from dualbr_ros.evaluate.scoring import (
    BLURRED,
    RS,
    TRUTH,
    Comparison,
    Figures,
    Scores,
    whole_exposure,
)

MAX_SIDE_PX = 800
JPEG_QUALITY = 85
CLIP_PAIRS = 24  # shared among recordings and methods; at 800×800 each takes 1 MB or more
WORST_PAIRS = 6


@dataclass
class Shot:
    """One pair, as the viewer needs it. Pictures are data URIs."""

    pair: int
    badness: tuple[bool, float]  # by PSNR, and after the pairs with truth by re-blur error
    times_ms: list[float]  # of the frames, since the exposure began
    pictures: dict[str, list[str]]  # by source: one for each frame, or one for them all
    psnr: dict[str, list[float | None]]  # by source and frame
    figures: Figures
    maps: dict[str, str] = field(default_factory=dict)  # confidence, depth and masks


class Album:
    """A run of a recording's pairs, which plays as a clip, and its worst ones."""

    def __init__(self, recordings: int = 1, clip_start: int = 0) -> None:
        """`recordings` is how many share the page. The clip begins with pair `clip_start`."""
        self.clip: list[Shot] = []
        self.worst: list[Shot] = []
        self._recordings, self._clip_start = recordings, clip_start

    def offer(self, number: int, comparison: Comparison, scores: Scores) -> Shot | None:
        """Keep a pair if it belongs in the clip or among the first method's worst."""
        clip_pairs = max(CLIP_PAIRS // len(comparison.outcomes), 1) // self._recordings
        worst_pairs = min(max(4 * WORST_PAIRS // self._recordings, 1), WORST_PAIRS)
        own = scores[comparison.outcomes[0].method]
        badness = (True, -own["psnr",]) if ("psnr",) in own else (False, own["reblur_error",])
        in_clip = number >= self._clip_start and len(self.clip) < clip_pairs
        if not (in_clip or len(self.worst) < worst_pairs or badness > self.worst[-1].badness):
            return None
        shot = _shoot(number, badness, comparison, scores)
        if in_clip:
            self.clip.append(shot)
        self.worst = worst_first([*self.worst, shot])[:worst_pairs]
        return shot


def worst_first(shots: Iterable[Shot]) -> list[Shot]:
    """The shots in the order in which they deserve a look."""
    return sorted(shots, key=lambda shot: shot.badness, reverse=True)


def data_uri(image: np.ndarray) -> str:
    """A uint8 image as JPEG, made smaller if it is large."""
    if (scale := MAX_SIDE_PX / max(image.shape[:2])) < 1:
        size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()


def _shoot(
    number: int, badness: tuple[bool, float], comparison: Comparison, scores: Scores
) -> Shot:
    first = comparison.outcomes[0]
    instants = range(len(first.times))
    images = {name: [comparison.middles[name]] for name in (BLURRED, RS)}
    images |= {outcome.method: list(outcome.frames) for outcome in comparison.outcomes}
    if TRUTH in comparison.middles:
        images[TRUTH] = [comparison.reference.nearest(k) for k in instants]
    shot = Shot(
        number,
        badness,
        [(time_ns - comparison.pair.stamp_ns) / 1e6 for time_ns in first.times],
        {name: list(map(data_uri, each)) for name, each in images.items()},
        {
            name: [scores[name].get(("instants", str(k), "psnr")) for k in instants]
            for name in images
        },
        whole_exposure(scores),
    )
    if first.confidence is not None:
        levels = cv2.convertScaleAbs(first.confidence, alpha=255)
        shot.maps["confidence"] = data_uri(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS))
    return shot
