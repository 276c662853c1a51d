"""The scene that stands still, as one step shows it, and the pixels that cannot be part of it."""

from dataclasses import dataclass

import numpy as np

from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.parallax import Baseline
from dualbr_ros.perception.segmentation.egomotion import EgoMotion
from dualbr_ros.perception.segmentation.steps import Step

SAMPLES = 300  # matches that the camera's motion is fitted to
LEAST_FREE = 1 / 3  # of the matches; with fewer outside the known objects, those are mistaken
NEAREST = 6.0  # times nearer than most of the scene; what seems nearer still, moves
NEAREST_IN_ROW = 3.0  # or than most of its row, as the ground is far nearer than a landscape
ODD_SIGMAS = 3.0  # a match that no depth brings closer than this is not of a still point
MIN_SIGMA_PX = 0.2  # of what all matches share, as no camera's motion is fitted exactly
MEDIAN_CHI_SQUARED = 0.455
CORNER_SIGMA_PX = 0.7  # of a match that can tell, whichever way a thing moves
ODD_AT_REST_PX = 0.9


@dataclass(frozen=True)
class Background:
    turn: np.ndarray  # the homography of the camera's turn back to the earlier image
    odd: np.ndarray  # where a sound match fits no depth
    corners: np.ndarray  # where a match is sure in both directions
    camera: Baseline | None = None  # its whole motion, unless it is at rest
    inverse: np.ndarray | None = None  # and then each pixel's inverse depth, if it stands still

    @classmethod
    def of(
        cls, step: Step, known: np.ndarray, ego: EgoMotion, intrinsics: np.ndarray
    ) -> "Background":
        """Fit the matches that miss the `known` objects of the earlier image."""
        pixels = flow.grid(step.sound.shape)
        noise = flow.Noise.of(grey(step.image), grey(step.earlier), step.positions)
        corners = noise.xx + noise.yy < CORNER_SIGMA_PX**2
        if (shake := step.shake) is not None:
            turn = np.array([[1, 0, shake.real], [0, 1, shake.imag], [0, 0, 1]])
            miss_px = flow.distance(flow.move(turn, pixels), step.positions)
            return cls(
                turn, step.sound & (miss_px > ODD_AT_REST_PX + NEAREST * abs(shake)), corners
            )
        free = step.sound & ~flow.lands_in(known, step.positions)
        some = np.flatnonzero(free if free.sum() >= LEAST_FREE * step.sound.sum() else step.sound)
        some = some[:: max(len(some) // SAMPLES, 1)]
        camera = ego(intrinsics, pixels.reshape(-1, 2)[some], step.positions.reshape(-1, 2)[some])
        inverse = camera.triangulate(step.positions).inverse
        usual = max(np.percentile(inverse.ravel()[some], 70), 0)
        ground = np.median(inverse[:, ::4], axis=1, keepdims=True)
        inverse = inverse.clip(0, np.maximum(NEAREST * usual, NEAREST_IN_ROW * ground))
        miss = step.positions - camera.predict(inverse)
        squares = np.square(miss).sum(axis=2)
        common = max(np.median(squares.ravel()[some]) / MEDIAN_CHI_SQUARED, MIN_SIGMA_PX**2)
        odd = step.sound & (squares > ODD_SIGMAS**2 * (noise.along(miss) + common))
        return cls(camera.homography, odd, corners, camera, inverse)

    def positions(self, trusted: np.ndarray) -> np.ndarray:
        """Where each pixel was, at the depth of the trusted ones around it."""
        if self.camera is None or self.inverse is None:
            return flow.move(self.turn, flow.grid(trusted.shape))
        trust = (trusted & ~self.odd).astype(np.float32)
        return self.camera.predict(flow.fill(self.inverse, trust))
