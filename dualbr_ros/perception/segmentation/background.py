"""The scene that stands still, and the matches that cannot be part of it."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.rotation import EgoMotion
from dualbr_ros.perception import flow
from dualbr_ros.perception.epipolar import EpipolarGeometry
from dualbr_ros.perception.segmentation.interframe import DECISIVE, InterFrameFlow
from dualbr_ros.perception.segmentation.rest import RestDetector

SAMPLES, MATCH_ERROR_PX = 300, 0.2  # of the matches that the camera's motion is fitted to
LEAST_FREE = 1 / 3  # of the matches; with fewer outside the known things, those are mistaken
NEAREST = 6.0  # times nearer than most of the scene; what seems nearer still, moves
NEAREST_IN_ROW = 3.0  # or than most of its row, as the ground is far nearer than a landscape
ODD_SIGMAS = 3.0  # a match that no depth brings closer than this is not of a still point
MIN_SIGMA_PX = 0.2  # of what all matches share, as no camera's motion is fitted exactly
HEADING_SIGMA = 0.08  # rad, of the fitted travel, by which a near point's parallax may point aside
MEDIAN_CHI_SQUARED = 0.455


class ResidualFlow(NamedTuple):
    """An inter-frame flow, set against the camera's own motion."""

    image: np.ndarray
    earlier: np.ndarray
    positions: np.ndarray  # of each pixel in the earlier image
    sound: np.ndarray  # where that can be trusted
    odd: np.ndarray  # where it can, and fits no depth
    corners: np.ndarray  # where it is sure in both directions
    camera: EpipolarGeometry
    inverse: np.ndarray  # each pixel's inverse depth, if it stands still

    @property
    def at_rest(self) -> bool:
        return not self.camera.baseline

    def standing(self, trusted: np.ndarray) -> np.ndarray:
        """Where each pixel was, if it stands still at the depth of the trusted ones around it."""
        trust = (trusted & self.sound & ~self.odd).astype(np.float32)
        return self.camera.predict(flow.fill(self.inverse, trust))


class Background:
    """Follows the camera's own motion through each inter-frame flow in turn."""

    def __init__(self) -> None:
        self._rest, self._motion = RestDetector(), EgoMotion()

    def __call__(self, step: InterFrameFlow, known: np.ndarray, calibrated: bool) -> ResidualFlow:
        """Fit the matches that miss the `known` things of the earlier image."""
        (positions, unlikeness, _), intrinsics = step.match, step.camera.intrinsics
        sound, focal, pose = step.match.sound, intrinsics.diagonal()[:2], np.eye(4)
        free = sound & ~flow.lands_in(known, positions)
        some = np.flatnonzero(free if free.sum() >= LEAST_FREE * sound.sum() else sound)
        some = some[:: max(len(some) // SAMPLES, 1)]
        if (shake := self._rest(step, known)) is not None:
            motion = EgoMotion(np.append((shake / focal)[::-1] * (-1, 1), 0), np.zeros(3))
            lead = step.unmoved.unlikeness - np.minimum(unlikeness, 1)
            stands = step.unmoved.corners & step.unmoved.sound & (lead < DECISIVE)
            same = flow.distance(positions, step.unmoved.positions) < ODD_SIGMAS * MIN_SIGMA_PX
            sound = stands | (sound & (same | (lead > DECISIVE)))
            positions = cv2.copyTo(step.unmoved.positions, stands.view(np.uint8), positions)
        else:
            now, then = (
                (each.reshape(-1, 2)[some] - intrinsics[:2, 2]) / focal
                for each in (flow.grid(sound.shape), positions)
            )
            sigma = MATCH_ERROR_PX / focal.mean()
            motion = self._motion = self._motion.refitted(now, then, sigma, calibrated)
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(motion.rotation)[0], motion.direction
        camera = EpipolarGeometry(intrinsics * np.exp([motion.zoom, motion.zoom, 0]), pose)
        inverse, gain_px, _ = camera.triangulate(positions)
        usual = max(np.percentile(inverse.ravel()[some], 70), 0)
        ground = np.median(inverse[:, ::4], axis=1, keepdims=True)
        inverse = inverse.clip(0, np.maximum(NEAREST * usual, NEAREST_IN_ROW * ground))
        miss = positions - camera.predict(inverse)
        squares = cv2.add(*cv2.split(miss * miss))
        common = np.median(squares.ravel()[some]) / MEDIAN_CHI_SQUARED if shake is None else 0
        variance = step.match.variance_along(miss) + max(common, MIN_SIGMA_PX**2)
        variance += np.square(HEADING_SIGMA * inverse * gain_px)
        odd = sound & (squares > ODD_SIGMAS**2 * variance)
        corners = step.match.corners
        return ResidualFlow(
            step.image, step.earlier, positions, sound, odd, corners, camera, inverse
        )
