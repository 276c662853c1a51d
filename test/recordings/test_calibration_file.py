import re

import pytest

from dualbr_ros import InputError
from dualbr_ros.recordings.calibration_file import load_camera_info

AS_WRITTEN = """\
image_width: 640
image_height: 480
camera_name: 20435008
camera_matrix:
  rows: 3
  cols: 3
  data: [480.5,   0.     , 319.5,
           0.     , 481, 239.5,
           0.     ,   0.     ,   1.     ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 0.07, 0.00002, 0, 0.000000]
rectification_matrix:
  rows: 3
  cols: 3
  data: [1., 0., 0., 0., 1., 0., 0., 0., 1.]
projection_matrix:
  rows: 3
  cols: 4
  data: [430., 0., 318., 0., 0., 452., 238., 0., 0., 0., 1., 0.]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "ost.yaml").write_bytes(text.encode(encoding))
        return load_camera_info(tmp_path / "ost.yaml")

    return load


def test_the_calibrators_file_is_read(load):
    info = load(AS_WRITTEN)
    assert (info.width, info.height, info.distortion_model) == (640, 480, "plumb_bob")
    assert info.k == (480.5, 0, 319.5, 0, 481, 239.5, 0, 0, 1)
    assert info.d == (-0.25, 0.07, 2e-5, 0, 0)
    assert info.p[:3] == (430, 0, 318)


def test_it_reads_the_same_as_people_type_and_save_it(load):
    clean = load(AS_WRITTEN)
    assert load(AS_WRITTEN.replace("0.00002", "2e-05")) == clean
    assert load(AS_WRITTEN.replace("\n", "\r\n"), "utf-8-sig") == clean
    assert load(AS_WRITTEN, "utf-16") == clean
    assert load(AS_WRITTEN.replace("distortion_model", "camera_model")) == clean


def test_a_size_and_a_matrix_are_enough(load):
    info = load(AS_WRITTEN.partition("distortion_model")[0])
    assert info.d == (0,) * 5
    assert info.p == (480.5, 0, 319.5, 0, 0, 481, 239.5, 0, 0, 0, 1, 0)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("distortion_coefficients", "distortion_coeffs", "use distortion_coefficients"),
        ("480.5", "480,5", "camera_matrix.data should have 9 numbers, not 10"),
        ("480.5", "4.8", "0, 0, 1], in px"),
        ("-0.25", ".nan", "distortion_coefficients.data should be a finite number"),
        ("image_height: 480\n", "", "image_height is missing"),
    ],
)
def test_a_mistake_is_named(load, old, new, complaint):
    with pytest.raises(InputError, match=f"ost.yaml: .*{re.escape(complaint)}"):
        load(AS_WRITTEN.replace(old, new))
