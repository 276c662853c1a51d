"""Made-up places for SLAM's faults. The world has x to the right, y down and z ahead, in metres."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception.slam import Slam, Trajectory
from dualbr_ros.perception.slam.geometry import rigid
from dualbr_ros.simulate import raycast

SIZE, FOCAL_PX, PERIOD_NS = (400, 300), 320, 50_000_000
TEXELS_PER_M = 100


class Stage:
    """Textured rectangles, some of which may move, before one camera."""

    lens = Lens((FOCAL_PX, 0, 199.5, 0, FOCAL_PX, 149.5, 0, 0, 1), SIZE)
    period_ns = PERIOD_NS

    def __init__(self, seed):
        self.random, self.parts, self._atlas = np.random.default_rng(seed), [], None

    def clutter(self, width, height, texels_per_m=TEXELS_PER_M):
        """A picture full of corners, like no other."""
        size = round(width * texels_per_m), round(height * texels_per_m)
        picture = cv2.resize(self.random.integers(60, 200, (6, 6), np.uint8), size)
        for _ in range(size[0] * size[1] // 250):
            corners = self.random.uniform(0, size) + self.random.uniform(-14, 14, (3, 2))
            cv2.fillPoly(picture, [corners.astype(np.int32)], int(self.random.integers(20, 240)))
        return picture

    def add(self, corner, across, down, picture=None, body=0, texels_per_m=TEXELS_PER_M):
        """A rectangle, as seen from its front. Body 1 is the one that moves."""
        if picture is None:
            picture = self.clutter(*np.linalg.norm([across, down], axis=1), texels_per_m)
        face = np.vstack([np.transpose([across, down, corner]), (0, 0, 1)])
        self.parts.append((face, body, cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)))

    def shelves(self, length):
        """A wall 3 m ahead, from x = 0 on, with cartons before it."""
        self.add((-4, -2, 3), (length + 8, 0, 0), (0, 4, 0))
        for x in np.arange(-2, length + 2, 0.8):
            y, z = self.random.choice([-1.1, 0.65]), self.random.uniform(2.1, 2.6)
            self.add((x, y, z), (0.6, 0, 0), (0, 0.45, 0))
        return self

    @staticmethod
    def pose(x=0.0, z=0.0, yaw=0.0, pitch=0.0):
        return rigid(np.array([pitch, yaw, 0.0]), (x, 0, z))

    def shoot(self, world_from_camera, world_from_body=None):
        faces, bodies, pictures = zip(*self.parts, strict=True)
        self._atlas = self._atlas or raycast.Atlas.of(pictures)
        lens = np.eye(4)
        lens[:3, :3] = self.lens.matrix
        worlds = np.array([np.eye(4), np.eye(4) if world_from_body is None else world_from_body])
        maps = (lens @ np.linalg.inv(world_from_camera) @ worlds)[None]
        projected = raycast.project(maps, np.array(bodies), np.array(faces, float))
        instants = np.zeros((SIZE[1], len(raycast.RAYS)))
        paint = np.arange(len(faces)), np.ones(len(faces)), self._atlas
        light = raycast.expose(projected, *paint, instants, instants + 1 / 4, SIZE[0])[..., 0]
        noise = self.random.standard_normal(light.shape, np.float32)
        return np.clip(255 * light ** (1 / raycast.GAMMA) + noise, 0, 255).astype(np.uint8)

    def run(self, poses, covered=(), odometry=False, slam=None):
        """Track one frame at each pose. Those in `covered` are black."""
        slam, estimates = slam or Slam(self.lens), []
        for index, pose in enumerate(poses):
            image = np.zeros(SIZE[::-1], np.uint8) if index in covered else self.shoot(pose)
            given = {"odom_from_camera": pose} if odometry else {}
            estimates.append(slam.track(image, index * PERIOD_NS, **given))
        truth = Trajectory(np.arange(len(poses)) * PERIOD_NS, np.array(poses))
        return SimpleNamespace(
            slam=slam, estimates=estimates, accuracy=slam.trajectory().against(truth)
        )


@pytest.fixture(scope="session")
def stage():
    """The class, which takes a seed."""
    return Stage
