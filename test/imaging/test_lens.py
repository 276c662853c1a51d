import numpy as np
import pytest
import torch

from dualbr_ros import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.mounting import Mounting

K = (500, 0, 320, 0, 510, 240, 0, 0, 1)
LENSES = [
    Lens(K, (640, 480)),
    Lens(K, (640, 480), "plumb_bob", (-0.2, 0.05, 0.001, -0.002, 0)),
    Lens(K, (640, 480), "rational_polynomial", (0.1, 0.01, 0, 0, 0, 0.3, 0.02, 0)),
    Lens(K, (640, 480), "equidistant", (0.02, -0.01, 0, 0)),
]
POINTS = np.random.default_rng(0).uniform(0, 1, (50, 2))


@pytest.mark.parametrize("lens", LENSES)
def test_rays_lead_back_to_their_pixels_at_any_size(lens):
    rays = lens.normalise(POINTS * lens.size - 0.5)
    assert lens.resized((160, 240)).project(rays) == pytest.approx(
        POINTS * (160, 240) - 0.5, abs=0.01
    )


def test_distortion_follows_its_formula():
    barrel = Lens(K, (640, 480), "plumb_bob", (-0.2, 0, 0, 0, 0))
    fisheye = Lens(K, (640, 480), "equidistant", (0, 0, 0, 0))
    assert barrel.project(np.array([0.5, 0])) == pytest.approx([320 + 250 * 0.95, 240])
    assert fisheye.project(np.array([0.5, 0])) == pytest.approx([320 + 500 * np.arctan(0.5), 240])


def test_whole_numbers_are_coefficients_too():
    angle = np.arctan(0.5)
    fisheye = Lens(K, (640, 480), "equidistant", (1, 0, 0, 0))
    pixel = np.array([320 + 500 * (angle + angle**3), 240])
    assert fisheye.project(np.array([0.5, 0])) == pytest.approx(pixel)
    assert fisheye.normalise(pixel) == pytest.approx([0.5, 0], abs=1e-4)


def test_a_camera_without_a_calibration_is_named():
    with pytest.raises(InputError, match="not calibrated"):
        Lens((0,) * 9, (640, 480))


@pytest.mark.parametrize("lens", LENSES)
def test_equal_lenses_leave_every_point_in_place(lens):
    assert Mounting(lens, lens).in_rs(POINTS) == pytest.approx(POINTS, abs=1e-5)


def test_a_turned_camera_sees_the_middle_to_one_side():
    cos, sin = np.cos(0.1), np.sin(0.1)
    mounting = Mounting(LENSES[0], LENSES[0], ((cos, 0, sin), (0, 1, 0), (-sin, 0, cos)))
    middle = np.array([[320.5 / 640, 240.5 / 480]])
    assert (mounting.in_rs(middle) - middle)[0] == pytest.approx([500 * np.tan(0.1) / 640, 0])


def test_two_equal_fisheyes_line_up_beyond_a_half_sphere_too():
    lens = Lens((48, 0, 79.5, 0, 48, 59.5, 0, 0, 1), (160, 120), "equidistant", (0, 0, 0, 0))
    assert Mounting(lens, lens).offset((30, 40), torch.device("cpu")).abs().max() < 1e-3
