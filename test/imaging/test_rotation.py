import cv2
import numpy as np
import pytest

from dualbr_ros.imaging.rotation import EgoMotion

FOCAL_PX = 150


def matches(random, depths, shifts):
    """Rays, and where they are after a turn and these shifts, with 0.1 px of noise."""
    first, turn = random.uniform(-0.6, 0.6, (len(depths), 2)), random.normal(0, 0.02, 3)
    points = np.column_stack([first, np.ones(len(first))]) * depths[:, None]
    points = points @ cv2.Rodrigues(turn)[0].T + shifts
    return first, points[:, :2] / points[:, 2:] + random.normal(0, 0.1 / FOCAL_PX, first.shape)


def degrees_off(rays, heading):
    found = EgoMotion(direction=np.array([1.0, 0, 0])).refitted(*rays, 0.2 / FOCAL_PX)
    return np.degrees(np.arccos(found.direction @ heading / np.linalg.norm(heading)))


@pytest.mark.parametrize("seed", range(8))
def test_a_fast_near_thing_is_not_taken_for_the_cameras_travel(seed):
    random, heading = np.random.default_rng(seed), np.array([0.02, 0, 0.1])
    depths, shifts = random.uniform(4, 12, 300), np.tile(heading, (300, 1))
    depths[:75], shifts[:75] = 3, (0.15, 0, 0.05)
    assert degrees_off(matches(random, depths, shifts), heading) < 10


@pytest.mark.parametrize("seed", range(8))
def test_a_little_near_ground_shows_the_travel_through_a_landscape(seed):
    random, heading = np.random.default_rng(seed), 0.2 * np.array([np.sin(seed), 0, np.cos(seed)])
    depths = np.append(random.uniform(3, 8, 75), np.full(225, 1e3))
    assert degrees_off(matches(random, depths, heading), heading) < 10
