"""The scene that stands still, as one step shows it, and the pixels that cannot be part of it."""

from dataclasses import dataclass

import numpy as np

from dualbr_ros.perception import flow
from dualbr_ros.perception.parallax import Baseline
from dualbr_ros.perception.segmentation.egomotion import EgoMotion
from dualbr_ros.perception.segmentation.steps import Step

SAMPLES = 600  # matches that the camera's motion is fitted to
LEAST_FREE = 1 / 3  # of the matches; with fewer outside the known objects, those are mistaken
NEAREST = 6.0  # times nearer than most of the scene; what seems nearer still, moves
ODD_PX = 1.5  # a match that no depth brings closer than this is not of a still point


@dataclass(frozen=True)
class Background:
    camera: Baseline  # the camera's motion back to the earlier image
    inverse: np.ndarray  # each pixel's inverse depth, if it stands still
    odd: np.ndarray  # where a sound match fits no depth

    @classmethod
    def of(
        cls, step: Step, known: np.ndarray, ego: EgoMotion, intrinsics: np.ndarray
    ) -> "Background":
        """Fit the matches that miss the `known` objects of the earlier image."""
        pixels, free = flow.grid(step.sound.shape), ~flow.lands_in(known, step.positions)
        if (step.sound & free).sum() < LEAST_FREE * step.sound.sum():
            free[:] = True
        some = np.flatnonzero(step.sound & free)
        some = some[:: max(len(some) // SAMPLES, 1)]
        camera = ego(intrinsics, pixels.reshape(-1, 2)[some], step.positions.reshape(-1, 2)[some])
        inverse = camera.triangulate(pixels, step.positions).inverse
        inverse = inverse.clip(0, NEAREST * max(np.percentile(inverse.ravel()[some], 70), 0))
        miss_px = flow.distance(camera.predict(pixels, inverse), step.positions)
        return cls(camera, inverse, step.sound & (miss_px > ODD_PX))

    def positions(self, trusted: np.ndarray) -> np.ndarray:
        """Where each pixel was, at the depth of the trusted ones around it."""
        inverse = flow.fill(self.inverse, (trusted & ~self.odd).astype(np.float32))
        return self.camera.predict(flow.grid(inverse.shape), inverse)
