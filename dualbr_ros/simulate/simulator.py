"""A rig's two cameras in a simulated warehouse, and the truth behind what they record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import AccelSample, GyroSample
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE, Imu, LensModel, Rig
from dualbr_ros.simulate import sensor
from dualbr_ros.simulate.imu import read_imu
from dualbr_ros.simulate.raycast import GAMMA
from dualbr_ros.simulate.scenarios import SCENARIOS, Scenario
from dualbr_ros.simulate.sensor import Exposure
from dualbr_ros.simulate.world import Camera, World

FOCAL_LENGTH = 0.75  # in units of the image's longer side: 67° across
LIGHTING_SAMPLES = 256  # for the mean brightness of one exposure


class Simulator:
    """Renders pair i of an endless drive round a warehouse, as a pure function of the seed and i.

    Images are H×W×3 uint8 BGR, and `size` is their width and height. `rig` is what the cameras
    really are, with the scenario's changes. Time starts when the first GS exposure does.
    """

    def __init__(
        self,
        rig: Rig,
        scenario: str | Scenario = "standard",
        *,
        size: tuple[int, int] = (640, 480),
        seed: int = 0,
    ) -> None:
        if isinstance(scenario, str):
            if scenario not in SCENARIOS:
                raise InputError(f"no scenario {scenario!r}: choose from {', '.join(SCENARIOS)}")
            scenario = SCENARIOS[scenario]
        width, height = size
        if not MIN_SIDE <= min(size) <= max(size) <= MAX_SIDE:
            raise InputError(f"size {width}×{height}: sides should be {MIN_SIDE} to {MAX_SIDE}")
        self.rig, self.scenario, self.size, self.seed = scenario.adapt(rig), scenario, size, seed
        self.rig.shutters(height)  # refuses a height that the RS camera cannot read out in time
        self.intrinsics = _lens(size).as_lens().matrix
        self.camera_info = CameraInfo.pinhole(*size, self.intrinsics)
        self.calibrated_rig = self.rig.changed(  # for a `Reconstructor` that gets the gyro
            gs={"lens": _lens(size).model_dump()},
            rs={"lens": None, "rotation": None},
            imu={"rotation": (rig.imu or Imu()).camera_from_imu.tolist()},
        )
        self._world = World(scenario, seed)
        self._gs = Camera(self.intrinsics, size)
        baseline_m = self.rig.stereo.baseline if self.rig.stereo else 0.0
        self._rs = Camera(sensor.rs_from_gs(self.rig, size) @ self.intrinsics, size, baseline_m)

    def stamp_ns(self, index: int) -> int:
        """Return when the GS exposure of a pair starts."""
        return index * self.rig.period_ns

    def reported_exposure(self, index: int) -> float | None:
        """Return a pair's GS exposure as a driver would report it, or None if that never varies."""
        return self._rig_at(index).gs.exposure if self.scenario.dusk_s else None

    def frame_times_ns(self, index: int, frames: int) -> list[int]:
        """Return the stamps of `truth`."""
        return self._rig_at(index).frame_times_ns(self.stamp_ns(index), frames)

    def gs(self, index: int) -> np.ndarray:
        """Return the blurred view."""
        exposure = Exposure.of_gs(self._rig_at(index), index, self.size[1])
        levels = _levels(self._world.expose(self._gs, exposure) * self.scenario.gs_gain)
        return _read_out(levels, self.scenario.gs_noise, [self.seed, index, 0])

    def rs(self, index: int) -> np.ndarray:
        """Return the skewed view, as its camera delivers it: mirrored, if the rig says so."""
        light = self._world.expose(self._rs, Exposure.of_rs(self.rig, index, self.size[1]))
        levels = sensor.as_rs_delivers(self.rig, _levels(light * self.scenario.rs_gain))
        return _read_out(levels, self.scenario.rs_noise, [self.seed, index, 1])

    def gyro(self, index: int) -> tuple[GyroSample, ...]:
        """Return the samples from when the last pair's shutters closed until this pair's have."""
        return self._imu(index)[0]

    def accel(self, index: int) -> tuple[AccelSample, ...]:
        """Return the accelerometer's samples, likewise."""
        return self._imu(index)[1]

    def truth(self, index: int, frames: int = 9) -> np.ndarray:
        """Return the N×H×W×3 sharp frames at (k + ½)/N of a pair's GS exposure."""
        return np.stack([self.instant(index, (k + 0.5) / frames).image for k in range(frames)])

    def instant(self, index: int, phase: float = 0.5) -> Instant:
        """Return the truth at `phase` GS exposures after a pair's start."""
        rig, phases = self._rig_at(index), (np.arange(LIGHTING_SAMPLES) + 0.5) / LIGHTING_SAMPLES
        lighting = self._world.lighting(sensor.time_s(rig, index, 0) + rig.gs.exposure * phases)
        time_s, gain = sensor.time_s(rig, index, phase), lighting.mean() * self.scenario.gs_gain
        return Instant(self._world, self._gs, time_s, float(gain), self._rs.baseline_m)

    def instant_at(self, index: int, time_ns: int) -> Instant:
        """Return the truth at a stamp, lit as this pair is."""
        exposure_ns = self._rig_at(index).gs.exposure * 1e9
        return self.instant(index, (time_ns - self.stamp_ns(index)) / exposure_ns)

    def _rig_at(self, index: int) -> Rig:
        share = self.scenario.exposure_share(index * self.rig.frame_period)
        gs = self.rig.gs.model_copy(update={"exposure": share * self.rig.gs.exposure})
        return self.rig.model_copy(update={"gs": gs})

    def _imu(self, index: int) -> tuple[tuple[GyroSample, ...], tuple[AccelSample, ...]]:
        closing = max(Exposure.of_rs(self.rig, 0, self.size[1]).span[1], self.rig.gs.exposure)
        last, this = (sensor.time_s(self.rig, each, 0) + closing for each in (index - 1, index))
        return read_imu(self._world.motion, self.rig, self.scenario, (last, this), self.seed)


@dataclass(frozen=True)
class Instant:
    """What is true at one instant, in the GS camera's view. Each part is made when first read."""

    _world: World
    _camera: Camera
    time_s: float
    _gain: float = 1.0
    _baseline_m: float = 0.0

    @cached_property
    def image(self) -> np.ndarray:
        """Sharp and free of noise, and lit as the pair's GS view is on average."""
        light = self._world.snapshot(self._camera, self.time_s)
        return sensor.quantise(_levels(light * self._gain))

    @property
    def world_from_camera(self) -> np.ndarray:
        """The 4×4 pose of the optical frame, in metres. The world has z up."""
        return self._world.motion.world_from_camera(np.array([self.time_s]))[0]

    @property
    def depth(self) -> np.ndarray:
        """H×W float32 metres along the optical axis."""
        return self._surfaces[0]

    @property
    def labels(self) -> np.ndarray:
        """H×W uint16: 0 where the scene stands still, and each moving object's lasting number."""
        return self._surfaces[1]

    @cached_property
    def velocity(self) -> np.ndarray:
        """H×W×2 float32 pixels a second, x then y."""
        return next(self._world.velocities(self._camera, np.array([self.time_s])))

    @property
    def disparity(self) -> np.ndarray:
        """H×W float32 pixels by which the baseline moves each point to the left in the RS view."""
        return float(self._camera.intrinsics[0, 0] * self._baseline_m) / self.depth

    @cached_property
    def _surfaces(self) -> tuple[np.ndarray, np.ndarray]:
        return self._world.surfaces(self._camera, self.time_s)


def _lens(size: tuple[int, int]) -> LensModel:
    focal, (width, height) = FOCAL_LENGTH * max(size), size
    return LensModel(resolution=size, intrinsics=(focal, focal, (width - 1) / 2, (height - 1) / 2))


def _levels(light: np.ndarray) -> np.ndarray:
    """What a sensor makes of linear light: it saturates, and then applies the gamma."""
    return 255 * cv2.pow(np.minimum(light, 1), 1 / GAMMA)


def _read_out(levels: np.ndarray, noise: float, seed: list[int]) -> np.ndarray:
    random = np.random.default_rng(seed)
    return sensor.quantise(levels + noise * random.standard_normal(levels.shape, np.float32))
