"""One drive past the warehouse's AprilTags, as cameras that count photons record it."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.simulate import Scenario
from dualbr_ros.simulate.imu import read_imu
from dualbr_ros.simulate.raycast import GAMMA
from dualbr_ros.simulate.sensor import Exposure, quantise
from dualbr_ros.simulate.world import Camera, World

PERIOD_S, GS_DEGREES = 1 / 30, 87.0  # the GS camera is a RealSense D435i's
READ_NOISE = 2.5  # electrons, as in a machine-vision sensor of today
FULL_WELL = 10_000  # electrons; more light than this is filtered away
ROW_ITERATIONS = 3


class RsCamera(NamedTuple):
    """The RS camera beside the GS one. Their lenses have entrance pupils of one size."""

    degrees: float = GS_DEGREES  # across
    pixels: float = 1.0  # on a side, for each of the GS camera's
    readout_s: float = 0.016
    baseline_m: float = 0.0
    transmission: float = 1.0  # of its colour filters


def record(light: np.ndarray, white: float, random: np.random.Generator) -> np.ndarray:
    """Return the uint8 image of linear light, where 1 frees `white` electrons and becomes 255."""
    white = min(white, FULL_WELL)
    electrons = random.poisson(light * white) + random.normal(0, READ_NOISE, light.shape)
    return _levels(electrons / white)


class Footage:
    """The standard scene in mono, swung at up to `speed` rad/s. What is rendered once is kept.

    Every image of a pair is centred on one instant, whatever its exposure is.
    """

    def __init__(self, speed: float, size: tuple[int, int], seed: int) -> None:
        usual, rates = Scenario(), ("yaw_rate", "pitch_rate", "roll_rate", "swing_hz")
        # The swing keeps its size, and the drive its pace.
        swing = {name: getattr(usual, name) * speed / usual.yaw_rate for name in rates}
        self._scenario, self.size, self.seed = Scenario(tags=True, **swing), size, seed
        self._world, self.camera = World(self._scenario, seed), self._camera(RsCamera())
        for name in ("light", "truth", "moving", "straightening"):
            setattr(self, name, cache(getattr(self, name)))

    def rig(self, rs: RsCamera) -> Rig:
        """Return the exact rig, for pairs that bring their own exposures and RS stamps."""
        views = {}
        for view, (k, size, _) in (("gs", self.camera), ("rs", self._camera(rs))):
            lens = {"resolution": size, "intrinsics": (k[0, 0], k[1, 1], k[0, 2], k[1, 2])}
            views[view] = {"exposure": PERIOD_S / 10, "gamma": GAMMA, "lens": lens}
        views["rs"]["line_delay"] = rs.readout_s / size[1]
        stereo = {"baseline": rs.baseline_m} if rs.baseline_m else None
        keys = {"version": 1, "frame_period": PERIOD_S, "triggered": False, "stereo": stereo}
        return Rig.model_validate(keys | views | {"imu": {"rotation": np.eye(3).tolist()}})

    def share(self, rs: RsCamera) -> float:
        """Return the light in one of its pixels, over that in a pixel of the GS camera."""
        zoom = self._camera(rs).intrinsics[0, 0] / self.camera.intrinsics[0, 0]
        return rs.transmission / zoom**2

    def light(self, index: int, exposure_s: float, rs: RsCamera | None = None) -> np.ndarray:
        """Return the light that the GS camera collects, or else an RS camera."""
        rs = rs or RsCamera(readout_s=0)
        exposure = Exposure(self._rows_s(index, rs), exposure_s)
        return _mono(self._world.expose(self._camera(rs), exposure))

    def gyro(self, index: int, rig: Rig) -> tuple[GyroSample, ...]:
        span_s = (index if index else -1) * PERIOD_S, (index + 1) * PERIOD_S
        return read_imu(self._world.motion, rig, self._scenario, span_s, self.seed)[0]

    def truth(self, index: int) -> np.ndarray:
        return _levels(_mono(self._world.snapshot(self.camera, index * PERIOD_S)))

    def moving(self, index: int) -> np.ndarray:
        """Return the true labels of the objects that move on their own."""
        return self._world.surfaces(self.camera, index * PERIOD_S)[1]

    def poses(self, pairs: int) -> np.ndarray:
        return self._world.motion.world_from_camera(np.arange(pairs) * PERIOD_S)

    def straightening(self, index: int) -> np.ndarray:
        """Return each pixel's place in the image of `RsCamera()`, by the true rotation alone."""
        (width, height), intrinsics = self.size, self.camera.intrinsics
        turns = self._world.motion.world_from_camera(self._rows_s(index, RsCamera()))[:, :3, :3]
        row_from_middle = turns.transpose(0, 2, 1) @ self.poses(index + 1)[index, :3, :3]
        homographies = intrinsics @ row_from_middle @ np.linalg.inv(intrinsics)
        y, x = np.indices((height, width))
        pixels = places = np.dstack([x, y, np.ones_like(x)])
        for _ in range(ROW_ITERATIONS):  # the row decides the turn, and the turn the row
            rows = places[..., 1].round().clip(0, height - 1).astype(int)
            seen = np.einsum("yxij,yxj->yxi", homographies[rows], pixels)
            places = seen[..., :2] / seen[..., 2:]
        return places.astype(np.float32)

    def _camera(self, rs: RsCamera) -> Camera:
        width, height = (round(side * rs.pixels) for side in self.size)
        focal = width / 2 / np.tan(np.radians(rs.degrees / 2))
        intrinsics = [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]
        return Camera(np.array(intrinsics), (width, height), rs.baseline_m)

    def _rows_s(self, index: int, rs: RsCamera) -> np.ndarray:
        rows = self._camera(rs).size[1]
        return index * PERIOD_S + rs.readout_s * ((np.arange(rows) + 0.5) / rows - 0.5)


def _mono(light: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(light, cv2.COLOR_BGR2GRAY)


def _levels(light: np.ndarray) -> np.ndarray:
    return quantise(255 * light.clip(0, 1) ** (1 / GAMMA))
