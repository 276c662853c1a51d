"""Solutions that are exactly true, so that only the stream can be wrong."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import pytest

from dualbr_ros import Reconstructor, Rig
from dualbr_ros.config import config_path
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.solution import Solution

RIG = Rig.load(config_path("rigs/sim.yaml"))


def texture(seed, side=512):
    random = np.random.default_rng(seed)
    layers = [random.normal(0, 22, (n, n, 3)) for n in (16, 48, 128)]
    total = sum(cv2.resize(each, (side, side), interpolation=cv2.INTER_CUBIC) for each in layers)
    return (128 + total).clip(0, 255).astype(np.uint8)


WALL, BOX = texture(0), texture(1) // 2


@dataclass
class World:
    """A wall and a box before it. Each follows a path from seconds to pixels."""

    wall: object = lambda t: (600 * t, -200 * t)
    box: object = None
    shape: tuple = (120, 160, 3)
    drawn: list = field(default_factory=list)

    def image(self, time):
        image = self._moved(WALL, self.wall(time))
        if self.box:
            image = np.where(self._on_box(time), self._moved(BOX, self.box(time)), image)
        return image if self.shape[2:] == (3,) else image[..., 1].reshape(self.shape).copy()

    def velocity(self, time):
        wall, box = (
            np.subtract(path(time + 0.009), path(time - 0.009)) / 0.018
            for path in (self.wall, self.box or self.wall)
        )
        return np.where(self._on_box(time), box, wall).astype(np.float32)

    def solution(self, stamp_ns, exposure=RIG.gs.exposure, explained=True):
        rig, start = RIG.changed(gs={"exposure": exposure}), stamp_ns % 10**12 / 1e9
        image = self.image(start + exposure / 2)
        measurement = Measurement(image, image, stamp_ns, rig)
        return Solution(measurement, Truth(self, start, exposure, explained), self.shape)

    def _on_box(self, time):
        y, x = np.mgrid[: self.shape[0], : self.shape[1]]
        left, top = (self.box or self.wall)(time)
        return ((abs(x - left - 50) < 25) & (abs(y - top - 60) < 25))[..., None]

    def _moved(self, image, shift):
        move = np.array([[1, 0, shift[0] - 200], [0, 1, shift[1] - 200]], float)
        return cv2.warpAffine(image, move, self.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


@dataclass
class Truth:
    world: World
    start: float
    exposure: float
    explained: bool

    def render(self, times):
        self.world.drawn.append(len(times))
        return np.stack([self.world.image(self.start + t * self.exposure) for t in times])

    def velocity(self, size):
        return cv2.resize(self.world.velocity(self.start + self.exposure / 2), size[::-1])


@pytest.fixture(scope="session")
def world():
    return World


@pytest.fixture(scope="session")
def reconstruct():
    return Reconstructor(RIG, device="cpu")
