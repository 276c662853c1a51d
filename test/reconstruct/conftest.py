"""A rig that turns before a wall, drawn with none of the product's code, and quickly."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
import pytest

from dualbr_ros import Rig

WIDTH, HEIGHT, FOCAL, WALL = 256, 192, 190.0, (720, 600)
PERIOD, EXPOSURE, ROW_EXPOSURE, READOUT = 0.05, 0.018, 0.002, 0.016
STEP = 0.001  # seconds between the instants of an image, and between gyro samples
START_NS = 1_700_000_000 * 10**9


def pinhole(width, height):
    return np.array([[FOCAL, 0, (width - 1) / 2], [0, FOCAL, (height - 1) / 2], [0, 0, 1]])


def lens(zoom):
    return {"resolution": (WIDTH, HEIGHT), "intrinsics": (zoom * FOCAL, zoom * FOCAL, 127.5, 95.5)}


@cache
def texture(seed):
    random, wall = np.random.default_rng(seed), np.full(WALL[::-1], 130, np.float32)
    for grain, contrast in ((40, 25), (12, 20), (4, 12)):
        noise = random.standard_normal((WALL[1] // grain, WALL[0] // grain), np.float32)
        wall += contrast * cv2.resize(noise, WALL, interpolation=cv2.INTER_CUBIC)
    for x, y, side, level in random.integers((0, 0, 8, 30), (*WALL, 40, 230), (150, 4)):
        wall[y : y + side, x : x + side] = level
    return cv2.GaussianBlur((wall.clip(20, 235) / 255) ** 2.2, None, 0.7)


@cache
def stripes(seed):
    y, x = np.indices(WALL[::-1])
    angle, period = (0, np.pi / 2, 0.5)[seed % 3], 12 + 5 * (seed % 4)
    return _painted(np.sin(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / period) > 0)


@cache
def checkers(seed):
    return _painted((np.indices(WALL[::-1]) // (8 + 6 * (seed % 4))).sum(axis=0) % 2)


def _painted(white):
    return cv2.GaussianBlur(np.float32(0.03 + 0.6 * white), None, 0.7)


WALLS = {wall.__name__: wall for wall in (texture, stripes, checkers)}


@dataclass(frozen=True)
class Footage:
    """`rig` is right for it, but for the GS exposures, which are one for each pair if given."""

    seed: int = 0
    wall: str = "texture"
    speed: float = 3.0  # rad/s
    swing_hz: float = 2.0
    shake: float = 0.0  # rad
    shake_hz: float = 115.0
    scan: str = "top_down"
    disparity: float = 0.0  # pixels in the middle, and more towards the bottom, as of a floor
    exposures: tuple = ()
    bias: tuple = (0.0, 0.0, 0.0)
    row_exposure: float = ROW_EXPOSURE
    rs_lag: float = (
        0.0  # seconds from the GS exposure's start to the scan's, and at each pair more:
    )
    rs_slip: float = 0.0
    rs_zoom: float = 1.0  # of the RS lens's focal length
    gamma: float = 2.2  # the GS camera's
    stops: float = np.inf  # the time at which the rig comes to rest

    @cached_property
    def rig(self):
        timing = {"line_delay": READOUT / HEIGHT, "rows": HEIGHT, "scan": self.scan}
        lenses = [{"lens": lens(zoom)} if self.rs_zoom != 1 else {} for zoom in (1, self.rs_zoom)]
        return Rig(
            version=1,
            frame_period=PERIOD,
            gs={"exposure": EXPOSURE, **lenses[0]} | ({"gamma": 1} if self.gamma == 1 else {}),
            rs={"exposure": ROW_EXPOSURE, **timing, **lenses[1]},
            stereo={"baseline": 0.05} if self.disparity else None,
        )

    def rig_with_imu(self, **imu):
        return self.rig.changed(gs={"lens": lens(1)}, imu=imu)

    def stamp_ns(self, index):
        return START_NS + index * 50_000_000

    @cache  # noqa: B019 (equal footage is drawn once in a run)
    def gs(self, index):
        starts, seconds = np.full(HEIGHT, index * PERIOD), self.timing(index)["gs_exposure"]
        return self._expose(starts, seconds, np.eye(3), self.gamma)

    @cache  # noqa: B019
    def rs(self, index):
        starts = (
            index * (PERIOD + self.rs_slip)
            + self.rs_lag
            + (np.arange(HEIGHT) + 0.5) * READOUT / HEIGHT
        )
        in_order = starts if self.scan == "top_down" else starts[::-1]
        aside = [[1, -self.disparity / 2 / HEIGHT, -0.75 * self.disparity], [0, 1, 0], [0, 0, 1]]
        zoom = np.r_[cv2.getRotationMatrix2D((127.5, 95.5), 0, self.rs_zoom), [[0, 0, 1]]]
        return self._expose(in_order, self.row_exposure, zoom @ aside, 2.2)

    def timing(self, index):
        """What a pair's cameras would report."""
        return {
            "gs_exposure": self.exposures[index] if self.exposures else EXPOSURE,
            "rs_exposure": self.row_exposure,
            "rs_stamp_ns": self.stamp_ns(index) + round(1e9 * (self.rs_lag + index * self.rs_slip)),
        }

    def pair(self, index):
        return self.gs(index), self.rs(index), self.stamp_ns(index)

    def gyro(self, index):
        """The samples from well before a pair's exposure to well after it."""
        random = np.random.default_rng([self.seed, index + 100])
        for step in range(50 * index - 20, 50 * index + 30):
            before, after = (self._camera_from_wall(step * STEP + each) for each in (-1e-5, 1e-5))
            rate = cv2.Rodrigues(before @ after.T)[0].ravel() / 2e-5
            yield START_NS + step * 10**6, rate + self.bias + random.normal(0, 0.005, 3)

    def psnr(self, frames, times_ns):
        """The mean against the truth at the frames' own stamps."""
        truths = map(self.truth, times_ns)
        return np.mean([cv2.PSNR(*each) for each in zip(frames, truths, strict=True)])

    @cache  # noqa: B019
    def truth(self, stamp_ns):
        return self._levels(self._light((stamp_ns - START_NS) / 1e9, np.eye(3)), 0, self.gamma)

    def _camera_from_wall(self, time):
        time = min(time, self.stops)
        swing, shake = 2 * np.pi * self.swing_hz, 2 * np.pi * self.shake_hz * time
        angles = np.sin(
            swing * time * np.array([1, 1.13, 0.71]) + self.seed + np.array([0, 1.5, 3])
        )
        angles *= self.speed / swing * np.array([0.6, 1, 0.25])
        return cv2.Rodrigues(
            angles + self.shake * np.array([np.sin(shake), np.cos(0.93 * shake), 0])
        )[0]

    def _light(self, time, view):
        seen = view @ pinhole(WIDTH, HEIGHT) @ self._camera_from_wall(time)
        where = seen @ np.linalg.inv(pinhole(*WALL))
        wall, size = WALLS[self.wall](self.seed), (WIDTH, HEIGHT)
        return cv2.warpPerspective(wall, where, size, borderMode=cv2.BORDER_REFLECT)

    def _expose(self, starts, seconds, view, gamma):
        total, step = np.zeros((HEIGHT, WIDTH), np.float32), min(STEP, seconds / 2)
        for time in np.arange(starts.min(), starts.max() + seconds - 1e-9, step):
            overlap = np.minimum(starts + seconds, time + step) - np.maximum(starts, time)
            share = np.float32(overlap.clip(0) / seconds)[:, None]
            total += share * self._light(time + step / 2, view)
        random = np.random.default_rng([self.seed, round(1e6 * (starts.mean() + 1))])
        return self._levels(total, 1.5 * random.standard_normal(total.shape, np.float32), gamma)

    def _levels(self, light, noise, gamma):
        return (255 * light.clip(0) ** (1 / gamma) + noise).round().clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def footage():
    return Footage
