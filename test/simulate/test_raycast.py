import numpy as np
import pytest

from dualbr_ros.simulate import raycast

SIDE = 32


def facing(left, top, side, depth=1.0):
    """A square that faces the camera, given by its edges in the image."""
    return np.array([[side, 0, left], [0, side, top], [0, 0, 1.0]]) * depth


def render(faces, textures, instants=None):
    faces = np.array(faces)
    instants = np.zeros((SIDE, 4)) if instants is None else instants
    weights = np.full_like(instants, 1 / instants.shape[1])
    numbers, atlas = np.arange(len(textures)), raycast.Atlas.of(textures)
    return raycast.expose(faces, numbers, np.ones(len(textures)), atlas, instants, weights, SIDE)


def test_a_texture_lands_upright_with_its_colours_in_linear_light():
    colours = np.array([[(255, 0, 0), (0, 128, 0)], [(0, 0, 64), (200, 100, 50)]], np.uint8)
    light = render([[facing(-0.5, -0.5, SIDE)]], [colours.repeat(16, 0).repeat(16, 1)])
    np.testing.assert_allclose(light[8::16, 8::16], (colours / 255) ** 2.2, atol=1e-3)


def test_detail_finer_than_a_pixel_averages_out():
    noise = np.random.default_rng(0).choice(np.uint8([0, 255]), (1024, 1024, 3))
    light = render([[facing(-0.5, -0.5, SIDE)]], [noise])
    assert light.mean() == pytest.approx(0.5, abs=0.01)
    assert light.std() < 0.03


def test_a_moving_square_leaves_an_even_streak():
    faces = [[facing(left, -0.5, 4)] for left in (1.5, 21.5)]
    instants = np.tile((np.arange(80) + 0.5) / 80, (SIDE, 1))
    light = render(faces, [np.full((2, 2, 3), 255, np.uint8)], instants)
    np.testing.assert_allclose(light[1, 7:21], 4 / 20, atol=0.02)
    assert not light[1, 27:].any()


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_the_nearest_face_that_is_turned_towards_the_camera_is_seen(order):
    turned_away = facing(40, -1, 41, depth=1) * [-1, 1, 1]
    faces = np.array([facing(-1, -1, 40, depth=5), facing(7.5, 7.5, 8, depth=2), turned_away])
    depth, seen = raycast.look(faces[None, order], SIDE, SIDE)
    expected = np.full((SIDE, SIDE), 5.0)
    expected[8:16, 8:16] = 2
    np.testing.assert_allclose(depth, expected, rtol=1e-6)
    assert (np.take(order, seen) == (expected == 2)).all()


def test_a_floor_that_runs_behind_the_camera_has_the_right_depth():
    lens = np.array([[20, 0, 15.5], [0, 20, -0.5], [0, 0, 1]])
    floor = lens @ np.array([[200, 0, -100], [0, 0, 1.5], [0, -200, 100.0]])
    depth, _ = raycast.look(floor[None, None], SIDE, SIDE)
    np.testing.assert_allclose(depth[:, 5], 20 * 1.5 / (np.arange(SIDE) + 0.5), rtol=1e-5)
