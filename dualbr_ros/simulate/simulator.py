"""A rig's two cameras in a simulated warehouse, and the truth behind what they record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import MAX_SIDE, MIN_SIDE, Rig
from dualbr_ros.simulate import raycast
from dualbr_ros.simulate.motion import Motion, shift
from dualbr_ros.simulate.scenarios import SCENARIOS, Scenario
from dualbr_ros.simulate.warehouse import warehouse

FOCAL_LENGTH = 0.75  # in units of the image's longer side: 67° across
FLICKER_HZ = 100.0
MAX_STEP_PX = 1.5  # of motion between two samples of an exposure; more would show as ghosts
MAX_SAMPLES = 512
KNOTS = 33  # exact poses in one image; between them, a 80 Hz shake is off by 1% of its size
SURVEY_SIZE = (32, 24)  # of the image in which the fastest motion is looked for
VELOCITY_STEP_S = 1e-5


@dataclass(frozen=True)
class Camera:
    """A pinhole camera on the rig. Pixel centres lie at whole numbers."""

    intrinsics: np.ndarray
    size: tuple[int, int]
    baseline_m: float = 0.0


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
        if seed < 0:
            raise InputError(f"the seed should be 0 or more, not {seed}")
        self.rig, self.scenario, self.size, self.seed = scenario.adapt(rig), scenario, size, seed
        self._scan = self.rig.scan(height)
        self._motion = Motion(scenario, seed)
        self._scene = warehouse(seed)
        self._present = np.flatnonzero(self._scene.bodies <= scenario.objects)

        focal = FOCAL_LENGTH * max(size)
        self.intrinsics = np.array(
            [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]
        )
        self._gs_camera = Camera(self.intrinsics, size)
        alignment = np.vstack([self.rig.rs.alignment or np.eye(2, 3), (0, 0, 1)])
        aligned = _pixels(size) @ alignment @ np.linalg.inv(_pixels(size)) @ self.intrinsics
        self._rs_camera = Camera(aligned, size, self.rig.stereo.baseline if self.rig.stereo else 0)

    def stamp_ns(self, index: int) -> int:
        """When the GS exposure of a pair starts."""
        return round(index * self.rig.frame_period * 1e9)

    def gs(self, index: int) -> np.ndarray:
        """The blurred view."""
        middles = np.full(self.size[1], self._time_s(index, 0.5))
        light = self._expose(self._gs_camera, middles, self.rig.gs.exposure)
        levels = _levels(light * self.scenario.gs_gain)
        return _read_out(levels, self.scenario.gs_noise, [self.seed, index, 0])

    def rs(self, index: int) -> np.ndarray:
        """The skewed view, as its camera delivers it: mirrored, if the rig says so."""
        height, rs = self.size[1], self.rig.rs
        phases = self._scan.top + self._scan.sweep * (np.arange(height) + 0.5) / height
        light = self._expose(self._rs_camera, self._time_s(index, phases), rs.exposure)
        levels = _levels(light * self.scenario.rs_gain)
        for channel, curve in enumerate((rs.tone * 3)[:3] if rs.tone else ()):
            own = np.linspace(0, 255, len(curve))
            levels[..., channel] = np.interp(levels[..., channel], curve, own)
        levels = levels[:, ::-1] if rs.mirrored else levels
        return _read_out(levels, self.scenario.rs_noise, [self.seed, index, 1])

    def truth(self, index: int, frames: int = 9) -> np.ndarray:
        """The N×H×W×3 sharp frames at (k + ½)/N of a pair's GS exposure."""
        return np.stack([self.instant(index, (k + 0.5) / frames).image for k in range(frames)])

    def instant(self, index: int, phase: float = 0.5) -> Instant:
        """The truth at `phase` GS exposures after a pair's start. Nothing is rendered until read."""
        return Instant(self, index, phase)

    def _time_s(self, index: int, phase: float | np.ndarray) -> np.ndarray:
        return np.asarray(index * self.rig.frame_period + phase * self.rig.gs.exposure)

    def _expose(self, camera: Camera, middles: np.ndarray, exposure: float) -> np.ndarray:
        """The mean linear light in each pixel, where row y is open around the time `middles[y]`."""
        start, end = middles.min() - exposure / 2, middles.max() + exposure / 2
        streak_px = exposure * max(self._top_speed(time) for time in np.linspace(start, end, 3))
        cycle = len(raycast.SUBPIXELS)
        samples = min(int(streak_px / MAX_STEP_PX / cycle + 1) * cycle, MAX_SAMPLES)
        times = middles[:, None] + ((np.arange(samples) + 0.5) / samples - 0.5) * exposure
        knots = np.linspace(start, end, KNOTS)
        instants = np.interp(times, knots, np.arange(KNOTS))
        return self._render(camera, knots, instants, self._lighting(times) / samples)

    def _lighting(self, times: np.ndarray) -> np.ndarray:
        return 1 + self.scenario.flicker * np.sin(2 * np.pi * FLICKER_HZ * times + self.seed)

    def _render(
        self, camera: Camera, knots: np.ndarray, instants: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        scene, present = self._scene, self._present
        brightness = np.where(scene.is_lamp, self.scenario.lamps, scene.shading)[present]
        faces, textures = self._project(camera, knots), scene.textures[present]
        width = camera.size[0]
        return raycast.expose(faces, textures, brightness, scene.atlas, instants, weights, width)

    def _project(self, camera: Camera, times: np.ndarray) -> np.ndarray:
        """Every face at each time, in the ray caster's form."""
        projections = camera.intrinsics @ self._camera_from_bodies(camera, times)[..., :3, :]
        bodies, faces = self._scene.bodies[self._present], self._scene.faces[self._present]
        return np.ascontiguousarray(projections[:, bodies] @ faces)

    def _camera_from_bodies(self, camera: Camera, times: np.ndarray) -> np.ndarray:
        world_from_camera = self._motion.world_from_camera(times) @ shift(camera.baseline_m, 0, 0)
        return np.linalg.inv(world_from_camera)[:, None] @ self._motion.world_from_bodies(times)

    def _look(self, camera: Camera, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The depth and the body at each pixel."""
        depth, seen = raycast.look(self._project(camera, np.array([time])), *camera.size)
        return depth, self._scene.bodies[self._present][seen].astype(np.uint16)

    def _velocity(self, camera: Camera, time: float) -> np.ndarray:
        depth, bodies = self._look(camera, time)
        times = time + np.array([-0.5, 0, 0.5]) * VELOCITY_STEP_S
        before, now, after = self._camera_from_bodies(camera, times)
        lens = np.eye(4)
        lens[:3, :3] = camera.intrinsics
        rates = lens @ (after - before) @ np.linalg.inv(lens @ now) / VELOCITY_STEP_S
        y, x = np.indices(depth.shape)
        points = np.stack([x, y, np.ones_like(x), 1 / depth], axis=-1)
        change = points @ rates[0].T
        for body in range(1, len(rates)):
            change[bodies == body] = points[bodies == body] @ rates[body].T
        return (change[..., :2] - points[..., :2] * change[..., 2:3]).astype(np.float32)

    def _top_speed(self, time: float) -> float:
        """About the fastest motion in the image, in pixels a second."""
        shrink = _pixels(SURVEY_SIZE) @ np.linalg.inv(_pixels(self.size))
        velocity = self._velocity(Camera(shrink @ self.intrinsics, SURVEY_SIZE), time)
        return float(np.linalg.norm(velocity / shrink.diagonal()[:2], axis=-1).max())


@dataclass(frozen=True)
class Instant:
    """What is true at one instant, in the GS camera's view. Each part is made when first read."""

    _simulator: Simulator
    index: int
    phase: float

    @property
    def time_s(self) -> float:
        return float(self._simulator._time_s(self.index, self.phase))

    @cached_property
    def image(self) -> np.ndarray:
        """Sharp and free of noise, and lit as the pair's GS view is on average."""
        sim = self._simulator
        lighting = sim._lighting(sim._time_s(self.index, np.linspace(0, 1, 1000))).mean()
        instants = np.zeros((sim.size[1], raycast.RAYS_PER_PIXEL))
        weights = np.full_like(instants, lighting * sim.scenario.gs_gain / raycast.RAYS_PER_PIXEL)
        light = sim._render(sim._gs_camera, np.array([self.time_s]), instants, weights)
        return _levels(light).round().astype(np.uint8)

    @property
    def world_from_camera(self) -> np.ndarray:
        """The 4×4 pose of the optical frame, in metres. The world has z up."""
        return self._simulator._motion.world_from_camera(np.array([self.time_s]))[0]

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
        return self._simulator._velocity(self._simulator._gs_camera, self.time_s)

    @property
    def disparity(self) -> np.ndarray:
        """H×W float32 pixels by which the baseline moves each point to the left in the RS view."""
        sim = self._simulator
        return float(sim.intrinsics[0, 0] * sim._rs_camera.baseline_m) / self.depth

    @cached_property
    def _surfaces(self) -> tuple[np.ndarray, np.ndarray]:
        return self._simulator._look(self._simulator._gs_camera, self.time_s)


def _pixels(size: tuple[int, int]) -> np.ndarray:
    """The map to pixels from positions that run from 0 to 1 across the image."""
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])


def _levels(light: np.ndarray) -> np.ndarray:
    """What a sensor makes of linear light: it saturates, and then applies the gamma."""
    return 255 * np.minimum(light, 1) ** (1 / raycast.GAMMA)


def _read_out(levels: np.ndarray, noise: float, seed: list[int]) -> np.ndarray:
    noisy = levels + noise * np.random.default_rng(seed).standard_normal(levels.shape, np.float32)
    return noisy.round().clip(0, 255).astype(np.uint8)
