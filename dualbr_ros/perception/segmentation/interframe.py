"""The inter-frame flow of a stream: from each image back to the one before it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.matching import match_anywhere
from dualbr_ros.perception.pinhole import Pinhole, check_image, colour, pinhole_of

DECISIVE = 0.1  # of unlikeness. With a smaller lead, a pixel may as well have either motion
MIN_SOUND_SHARE = 0.2  # of the image; with less, it shows something else than the one before
RETRY_SHARE = 0.15  # of what has changed; if more is left unmatched, a second motion is sought
# Of optical flow. Large patches cost half, but lose a small, fast thing unless the guess has it.
PATCH_PX, PATCH_WITH_VELOCITY_PX = 8, 16
FEATURES, FEATURE_PATCH_PX, MIN_MATCHES = 400, 15, 10
STILL_PX = 1.5  # of a corner that has not moved
PLANE_PX = 2.5  # generous, as one homography has to stand for a scene with parallax


class InterFrameFlow(NamedTuple):
    """Two small BGR images, and where each pixel of the later one was in the earlier one."""

    image: np.ndarray
    earlier: np.ndarray
    elapsed_s: float
    camera: Pinhole
    match: flow.FlowField
    unmoved: flow.FlowField  # the nearest to no motion at all


@dataclass
class _Image:
    colour: np.ndarray
    grey: np.ndarray
    stamp_ns: int
    camera: Pinhole
    velocity: np.ndarray | None  # px a second

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """N×2 corners, and their ORB descriptors."""
        rim = FEATURE_PATCH_PX
        orb = cv2.ORB.create(FEATURES, nlevels=2, edgeThreshold=rim, patchSize=rim, fastThreshold=5)
        padded = cv2.copyMakeBorder(self.grey, rim, rim, rim, rim, cv2.BORDER_REPLICATE)
        keypoints, descriptors = orb.detectAndCompute(padded, None)  # type: ignore[call-overload]
        corners = np.reshape(cv2.KeyPoint.convert(keypoints), (-1, 2)).astype(np.float32) - rim
        return corners, descriptors if len(corners) else np.empty((0, 32), np.uint8)


class FlowTracker:
    """Matches each image with the last. One with no lens is taken for a camera's of 53°."""

    def __init__(self) -> None:
        self._last: _Image | None = None

    def __call__(
        self, image: np.ndarray, stamp_ns: int, lens: Lens | None, velocity: np.ndarray | None
    ) -> InterFrameFlow | None:
        """None for the first image, and after a cut, a step back in time or a change of lens."""
        check_image(image, lens, velocity)
        camera = pinhole_of(lens or _usual_lens(*image.shape[1::-1]))
        small = camera.shrink(image)
        velocity = None if velocity is None else camera.shrink_velocity(velocity)
        now = _Image(colour(small), grey(small), stamp_ns, camera, velocity)
        last, self._last = self._last, now
        if last is None or stamp_ns <= last.stamp_ns or last.camera.lens != camera.lens:
            return None
        elapsed_s = (stamp_ns - last.stamp_ns) / 1e9
        unmoved = flow.refine(now.grey, last.grey, flow.grid(now.grey.shape))
        match = _match(now, last, elapsed_s, unmoved)
        if not match.sound.any() or (match.sound | unmoved.sound).mean() < MIN_SOUND_SHARE:
            return None
        return InterFrameFlow(now.colour, last.colour, elapsed_s, camera, match, unmoved)


def _usual_lens(width: int, height: int) -> Lens:
    focal = max(width, height)
    return Lens((focal, 0, (width - 1) / 2, 0, focal, (height - 1) / 2, 0, 0, 1), (width, height))


def _match(now: _Image, last: _Image, elapsed_s: float, unmoved: flow.FlowField) -> flow.FlowField:
    """The flow from the guess that suits the changed pixels, and from another where that fails."""
    pixels, changed = flow.grid(now.grey.shape), ~unmoved.sound
    guesses = [(pixels, unmoved.unlikeness)]
    patch_px = PATCH_PX if now.velocity is None else PATCH_WITH_VELOCITY_PX

    def follow_best(where: np.ndarray, more: list[np.ndarray]) -> flow.FlowField:
        guesses.extend((each, flow.unlikeness(now.grey, last.grey, each)) for each in more)
        best = np.argmin([unlikeness[where].sum() for _, unlikeness in guesses])
        return flow.follow(now.grey, last.grey, guesses.pop(best)[0], patch_px)

    if now.velocity is None or last.velocity is None:
        match = follow_best(changed, _by_features(now, last, changed))
    else:  # by Heun's method
        then = flow.sample(last.velocity, pixels - now.velocity * elapsed_s)
        match = follow_best(changed, [pixels - (now.velocity + then) * (elapsed_s / 2)])
    failed = changed & ~match.sound
    if (failed & np.isfinite(match.unlikeness)).sum() > RETRY_SHARE * changed.sum():
        more = _by_features(now, last, failed)
        other = follow_best(failed, more) if more or guesses else match
        better = other.unlikeness < np.minimum(match.unlikeness, 1) - DECISIVE
        for ours, theirs, where in zip(
            match, other, (better[..., None], better, better), strict=True
        ):
            np.copyto(ours, theirs, where=where)
    return match


def _by_features(now: _Image, last: _Image, where: np.ndarray) -> list[np.ndarray]:
    """The positions by the homography of the most corners that have moved on a mask, if any."""
    (here, ours), (there, theirs) = now.features, last.features
    a, b = match_anywhere(ours, theirs)
    here, there = here[a], there[b]
    chosen = where[tuple(here.T[::-1].astype(int))] & (flow.distance(here, there) > STILL_PX)
    if chosen.sum() < MIN_MATCHES:
        return []
    plane, _ = cv2.findHomography(here[chosen], there[chosen], cv2.USAC_FAST, PLANE_PX, None, 200)
    return [] if plane is None else [cv2.perspectiveTransform(flow.grid(where.shape), plane)]
