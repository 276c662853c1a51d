from dataclasses import replace

import numpy as np
import pytest

from dualbr_ros import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.lens import Lens

FULL = CameraInfo.pinhole(640, 480, np.array([[500, 0, 319.5], [0, 510, 239.5], [0, 0, 1]]))
CROP = 100, 40, 200, 400, False  # x, y, height and width


@pytest.mark.parametrize(
    ("changes", "size", "fx_fy_cx_cy"),
    [
        ({}, (640, 480), (500, 510, 319.5, 239.5)),
        ({}, (320, 240), (250, 255, 159.5, 119.5)),
        ({}, (213, 160), (166.4, 170, 106, 79.5)),
        ({"binning": (2, 1)}, (320, 480), (250, 510, 159.5, 239.5)),
        ({"binning": (2, 2)}, (640, 480), (500, 510, 319.5, 239.5)),  # applied by the driver
        ({"roi": CROP}, (400, 200), (500, 510, 219.5, 199.5)),
        ({"roi": CROP, "binning": (2, 2)}, (200, 100), (250, 255, 109.5, 99.5)),
    ],
)
def test_a_calibration_follows_binning_cropping_and_resizing(changes, size, fx_fy_cx_cy):
    info = replace(FULL, **changes).fitted(size)
    assert np.take(info.k, [0, 4, 2, 5]) == pytest.approx(fx_fy_cx_cy, abs=0.01)
    assert np.take(info.p, [0, 5, 2, 6]) == pytest.approx(fx_fy_cx_cy, abs=0.01)
    assert (info.image_size, Lens.from_info(info).k) == (size, info.k)


def test_another_shape_is_refused_unless_there_is_no_calibration_to_spoil():
    with pytest.raises(InputError, match="is 640×360, but the calibration is for 640×480"):
        FULL.fitted((640, 360))
    assert CameraInfo(0, 0).fitted((640, 360)) == CameraInfo(640, 360)


@pytest.mark.parametrize(
    ("model", "d", "read"),
    [
        ("plumb_bob", (1, 2, 3, 4, 5, 0, 0, 0), ("plumb_bob", (1, 2, 3, 4, 5))),
        ("plumb_bob", (1, 2, 3, 4, 5, 6), ("rational_polynomial", (1, 2, 3, 4, 5, 6, 0, 0))),
        ("rational_polynomial", (1,) * 8 + (0,) * 6, ("rational_polynomial", (1,) * 8)),
        ("Brown Conrady", (1, 2), ("plumb_bob", (1, 2, 0, 0, 0))),
        ("equidistant", (1, 2, 3, 4, 0), ("equidistant", (1, 2, 3, 4))),
    ],
)
def test_padding_and_other_names_give_the_same_lens(model, d, read):
    lens = Lens.from_info(replace(FULL, distortion_model=model, d=d))
    assert (lens.model, lens.d) == read
