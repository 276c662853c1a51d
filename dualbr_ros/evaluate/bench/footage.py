"""One drive past the warehouse's AprilTags, as mono cameras that count photons record it."""

from functools import cache

import cv2
import numpy as np

from dualbr_ros.evaluate.metrics.tags import Tags, detect_tags
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.simulate import Scenario, Simulator
from dualbr_ros.simulate.raycast import GAMMA
from dualbr_ros.simulate.sensor import Exposure, quantise, time_s
from dualbr_ros.simulate.world import Camera, World

READ_NOISE = 2.5  # electrons, as in a machine-vision sensor of today
FULL_WELL = 10_000  # electrons; more light than this is filtered away
ROW_ITERATIONS = 3


def record(light: np.ndarray, white: float, random: np.random.Generator) -> np.ndarray:
    """The uint8 image of linear light, where a 1 frees `white` electrons and gain makes it 255."""
    white = min(white, FULL_WELL)
    electrons = random.poisson(light * white) + random.normal(0, READ_NOISE, light.shape)
    return _levels(electrons / white)


class Footage:
    """The standard scene, swung at up to `speed` rad/s. What is rendered once is kept.

    Every image is centred on the middle of the rig's GS exposure, whatever its own exposure is.
    """

    def __init__(self, rig: Rig, speed: float, size: tuple[int, int], seed: int) -> None:
        usual = Scenario()
        faster = speed / usual.yaw_rate  # the swing keeps its size, and the drive its pace
        scenario = Scenario(
            tags=True,
            yaw_rate=speed,
            pitch_rate=faster * usual.pitch_rate,
            roll_rate=faster * usual.roll_rate,
            swing_hz=faster * usual.swing_hz,
        )
        self.rig, self.seed = rig, seed
        self._world = World(scenario, seed)
        self._camera = Camera(Simulator(rig, scenario, size=size, seed=seed).intrinsics, size)
        self.lens = Lens.pinhole(*self._camera[:2])
        for name in ("gs", "rs", "truth", "true_tags", "moving", "straightening"):
            setattr(self, name, cache(getattr(self, name)))

    def gs(self, index: int, exposure_s: float) -> np.ndarray:
        """The light that a global shutter collects."""
        middles = np.full(self._camera.size[1], self._time_s(index))
        return _mono(self._world.expose(self._camera, Exposure(middles, exposure_s)))

    def rs(self, index: int, exposure_s: float) -> np.ndarray:
        """The light that the rig's rolling shutter collects."""
        return _mono(self._world.expose(self._camera, Exposure(self._rows_s(index), exposure_s)))

    def truth(self, index: int) -> np.ndarray:
        return _levels(_mono(self._world.snapshot(self._camera, self._time_s(index))))

    def true_tags(self, index: int) -> Tags:
        return detect_tags(self.truth(index))

    def moving(self, index: int) -> np.ndarray:
        """The true labels of the objects that move on their own."""
        return self._world.surfaces(self._camera, self._time_s(index))[1]

    def world_from_camera(self, index: int) -> np.ndarray:
        return self._world.motion.world_from_camera(np.array([self._time_s(index)]))[0]

    def straightening(self, index: int) -> np.ndarray:
        """The RS image's column and row for each pixel, going by the true rotation alone."""
        (width, height), intrinsics = self._camera.size, self._camera.intrinsics
        turns = self._world.motion.world_from_camera(self._rows_s(index))[:, :3, :3]
        row_from_middle = turns.transpose(0, 2, 1) @ self.world_from_camera(index)[:3, :3]
        homographies = intrinsics @ row_from_middle @ np.linalg.inv(intrinsics)
        y, x = np.indices((height, width))
        pixels = places = np.dstack([x, y, np.ones_like(x)])
        for _ in range(ROW_ITERATIONS):  # the row decides the turn, and the turn the row
            rows = places[..., 1].round().clip(0, height - 1).astype(int)
            seen = np.einsum("yxij,yxj->yxi", homographies[rows], pixels)
            places = seen[..., :2] / seen[..., 2:]
        return np.moveaxis(places, 2, 0).astype(np.float32, order="C")

    def _time_s(self, index: int) -> float:
        return time_s(self.rig, index, 0.5)

    def _rows_s(self, index: int) -> np.ndarray:
        return Exposure.of_rs(self.rig, index, self._camera.size[1]).middles


def _mono(light: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(light, cv2.COLOR_BGR2GRAY)


def _levels(light: np.ndarray) -> np.ndarray:
    return quantise(255 * light.clip(0, 1) ** (1 / GAMMA))
