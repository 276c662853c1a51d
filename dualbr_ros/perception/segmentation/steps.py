"""From each image of a stream back to the one before it."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.pinhole import Pinhole

FEATURES, FEATURE_PATCH_PX, FEATURE_CONTRAST = 400, 19, 10
MIN_MATCHES = 12
MATCH_ERROR_PX = 4.0  # generous, as one homography has to stand for a scene with parallax
MAX_UNLIKENESS = 0.6  # of a match that can be trusted
MIN_SOUND_SHARE = 0.2  # of the image; with less, it shows something else than the one before


class Step(NamedTuple):
    """Two small BGR images, and where each pixel of the later one was in the earlier one."""

    image: np.ndarray
    earlier: np.ndarray
    positions: np.ndarray
    sound: np.ndarray  # where that position is in view, and looks right


class _Image(NamedTuple):
    colour: np.ndarray
    grey: np.ndarray
    stamp_ns: int
    velocity: np.ndarray | None
    corners: np.ndarray
    descriptors: np.ndarray | None


class Stepper:
    """Matches each image with the last. With no lens, it takes them for an ordinary camera's."""

    camera: Pinhole  # of the last image

    def __init__(self, lens: Lens | None) -> None:
        self._calibrated = lens is not None
        if lens:
            self.camera = Pinhole(lens)
        self._last: _Image | None = None
        self._orb = cv2.ORB.create(
            FEATURES,
            nlevels=3,
            edgeThreshold=FEATURE_PATCH_PX,
            patchSize=FEATURE_PATCH_PX,
            fastThreshold=FEATURE_CONTRAST,
        )

    def __call__(
        self, image: np.ndarray, stamp_ns: int, velocity: np.ndarray | None
    ) -> Step | None:
        """None for the first image, and after a cut, a step back in time or a change of size."""
        if not self._calibrated and not (
            self._last and image.shape[1::-1] == self.camera.lens.size
        ):
            self.camera, self._last = Pinhole.guessed(image), None
        small = self.camera.shrink(image)
        velocity = None if velocity is None else self.camera.shrink_velocity(velocity)
        mono = grey(small)
        keypoints, descriptors = self._orb.detectAndCompute(mono, None)  # type: ignore[call-overload]
        corners = np.array([keypoint.pt for keypoint in keypoints])
        now = _Image(flow.colour(small), mono, stamp_ns, velocity, corners, descriptors)
        last, self._last = self._last, now
        if last is None or stamp_ns <= last.stamp_ns:
            return None
        guesses = (_by_velocity(now, last), _by_features(now, last), flow.grid(mono.shape))
        guess = min(
            (each for each in guesses if each is not None),
            key=lambda each: flow.unlikeness(mono, last.grey, each).mean(),
        )
        positions, seen = flow.follow(mono, last.grey, guess)
        sound = seen & (flow.unlikeness(mono, last.grey, positions) < MAX_UNLIKENESS)
        if sound.mean() < MIN_SOUND_SHARE:
            return None
        return Step(now.colour, last.colour, positions, sound)


def _by_velocity(now: _Image, last: _Image) -> np.ndarray | None:
    """Run each pixel back at the mean of its velocities now and then (Heun's method)."""
    if now.velocity is None or last.velocity is None:
        return None
    pixels, gap_s = flow.grid(now.grey.shape), np.float32((now.stamp_ns - last.stamp_ns) / 1e9)
    then = flow.sample(last.velocity, pixels - now.velocity * gap_s)
    return pixels - (now.velocity + then) * (gap_s / 2)


def _by_features(now: _Image, last: _Image) -> np.ndarray | None:
    if now.descriptors is None or last.descriptors is None:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(now.descriptors, last.descriptors)
    if len(matches) < MIN_MATCHES:
        return None
    here = now.corners[[match.queryIdx for match in matches]]
    there = last.corners[[match.trainIdx for match in matches]]
    homography, _ = cv2.findHomography(here, there, cv2.USAC_FAST, MATCH_ERROR_PX)
    return None if homography is None else flow.move(homography, flow.grid(now.grey.shape))
