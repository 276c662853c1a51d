import numpy as np
import pytest

from dualbr_ros.imaging.rig import Rig


@pytest.fixture
def rig():
    """A pair every 40 ms, with a GS exposure of 10 ms."""
    gs, rs = {"exposure": 0.01}, {"exposure": 0.001, "line_delay": 1e-4}
    return Rig(version=1, frame_period=0.04, gs=gs, rs=rs)


@pytest.fixture(scope="session")
def picture():
    """Makes an image that no codec can shrink, with its number in its first value."""

    def picture(number, size=(32, 32)):
        image = np.random.default_rng(number).integers(0, 256, (*size[::-1], 3), np.uint8)
        image[0, 0, 0] = number
        return image

    return picture
