"""The pictures that a report keeps of a recording, within a budget of bytes."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from dualbr_ros.evaluate.scoring import BLURRED, RS, TRUTH, Comparison, Scores
from dualbr_ros.perception.flow import colour

MAX_SIDE_PX = 800
WEBP = {"quality": 78, "method": 2}  # as good as a JPEG of twice the size, and quick to encode
CLIP_PAIRS, WORST_PAIRS, STILL_PAIRS = 24, 6, 240
CLIP_SHARE, WORST_SHARE, STILLS_SHARE = 0.3, 0.3, 0.4  # of the budget


@dataclass
class Shot:
    """Some frames of one pair, as the viewer needs them. Pictures are data URIs."""

    pair: int
    badness: tuple[bool, bool, float]  # fell back, has truth, and then by PSNR or re-blur error
    frames: list[int]  # which of the pair's frames these are
    times_ms: list[float]  # since the exposure began
    pictures: dict[str, list[str]]  # by source: one for each frame, or one for them all
    psnr: dict[str, list[float | None]]  # by source and frame
    caption: str  # the figure by which it ranks
    troubles: dict[str, str]  # by method: that it fell back, and what it found wrong
    maps: dict[str, str] = field(default_factory=dict)  # confidence, depth and masks

    @property
    def size(self) -> int:
        return sum(map(len, set().union(*self.pictures.values(), self.maps.values())))

    def still(self) -> Shot:
        """The middle frame alone. It shares `maps`, which are added to later."""

        def middle(items: list[Any]) -> list[Any]:
            return [items[len(items) // 2]]

        return replace(
            self,
            frames=middle(self.frames),
            times_ms=middle(self.times_ms),
            pictures={name: middle(own) for name, own in self.pictures.items()},
            psnr={name: middle(own) for name, own in self.psnr.items()},
        )


class Album:
    """A clip that begins with pair `clip_start`, the worst pairs, and stills from end to end."""

    def __init__(self, budget_bytes: float, clip_start: int = 0) -> None:
        self.clip: list[Shot] = []
        self.worst: list[Shot] = []
        self.stills: list[Shot] = []
        self._budget_bytes, self._clip_start = budget_bytes, clip_start
        self._offered, self._stride = 0, 1  # one pair in `stride` gives a still

    def offer(self, number: int, comparison: Comparison, scores: Scores) -> Shot | None:
        """Keep what deserves it of a pair. The first method decides which pairs are the worst."""
        while self._overfull(self.stills, STILL_PAIRS - 1, STILLS_SHARE):
            self.stills, self._stride = self.stills[::2], 2 * self._stride
        is_still, self._offered = self._offered % self._stride == 0, self._offered + 1
        in_clip = number >= self._clip_start and self._has_room(self.clip, CLIP_PAIRS, CLIP_SHARE)
        among_worst = (
            self._has_room(self.worst, WORST_PAIRS, WORST_SHARE)
            or _badness(comparison, scores) > self.worst[-1].badness
        )
        if not (is_still or in_clip or among_worst):
            return None
        count = len(comparison.outcomes[0].times)
        frames = range(count) if in_clip or among_worst else [count // 2]
        shot = _shoot(number, frames, comparison, scores)
        self.clip += [shot] * in_clip
        self.stills += [shot.still()] * is_still
        self.worst = worst_first([*self.worst, *[shot] * among_worst])
        while self._overfull(self.worst, WORST_PAIRS, WORST_SHARE):
            self.worst.pop()
        return shot

    def _has_room(self, shots: list[Shot], most: int, share: float) -> bool:
        """For one more like the last. There is always room for the first."""
        return not self._overfull([*shots, *shots[-1:]], most, share)

    def _overfull(self, shots: list[Shot], most: int, share: float) -> bool:
        size = sum(shot.size for shot in shots)
        return len(shots) > most or (len(shots) > 1 and size > share * self._budget_bytes)


def worst_first(shots: Iterable[Shot]) -> list[Shot]:
    """The shots in the order in which they deserve a look."""
    return sorted(shots, key=lambda shot: shot.badness, reverse=True)


def data_uri(image: np.ndarray) -> str:
    """A uint8 image as WebP, made smaller if it is large."""
    file = io.BytesIO()
    Image.fromarray(colour(shrunk(image, MAX_SIDE_PX))[..., ::-1]).save(file, "WEBP", **WEBP)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def shrunk(image: np.ndarray, side_px: int) -> np.ndarray:
    """The image with no side longer than this."""
    if (scale := side_px / max(image.shape[:2])) >= 1:
        return image
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _badness(comparison: Comparison, scores: Scores) -> tuple[bool, bool, float]:
    first = comparison.outcomes[0]
    own = scores[first.method]
    if ("psnr",) in own:
        return not first.explained, True, -own["psnr",]
    return not first.explained, False, own["reblur_error",]


def _shoot(number: int, frames: Sequence[int], comparison: Comparison, scores: Scores) -> Shot:
    first = comparison.outcomes[0]
    images = {name: [comparison.middles[name]] for name in (BLURRED, RS)}
    images |= {each.method: [each.frames[k] for k in frames] for each in comparison.outcomes}
    if TRUTH in comparison.middles:
        images[TRUTH] = [comparison.reference.nearest(k) for k in frames]
    fell_back, has_truth, figure = badness = _badness(comparison, scores)
    caption = "not explained" if fell_back else f"re-blur error {figure:.1f}"
    shot = Shot(
        number,
        badness,
        list(frames),
        [(first.times[k] - comparison.pair.stamp_ns) / 1e6 for k in frames],
        {name: list(map(data_uri, each)) for name, each in images.items()},
        {name: [scores[name].get(("instants", str(k), "psnr")) for k in frames] for name in images},
        f"{-figure:.1f} dB" if has_truth else caption,
        {each.method: each.trouble for each in comparison.outcomes if each.trouble},
    )
    if first.confidence is not None:
        levels = cv2.convertScaleAbs(first.confidence, alpha=255)
        shot.maps["confidence"] = data_uri(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS))
    return shot
