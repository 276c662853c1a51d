import re

import cv2
import numpy as np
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
        ("distortion_coefficients", "distortion_coeficients", "use distortion_coefficients"),
        ("distortion_coefficients", "lens_distortion", "use distortion_coefficients"),
        ("480.5", "480,5", "camera_matrix should have 9 numbers, not 10"),
        ("480.5", "4.8", "0, 0, 1], in px"),
        ("-0.25", ".nan", "distortion_coefficients should be a finite number"),
        ("camera_name", "camera_model: omni\ncamera_name", "camera_model should be pinhole"),
        ("camera_name", "K: [1, 2]\ncamera_name", "camera_matrix is given twice"),
        ("image_height: 480\n", "", "image_height is missing"),
    ],
)
def test_a_mistake_is_named(load, old, new, complaint):
    with pytest.raises(InputError, match=f"ost.yaml: .*{re.escape(complaint)}"):
        load(AS_WRITTEN.replace(old, new))


K, D = (480.5, 0, 319.5, 0, 481, 239.5, 0, 0, 1), (-0.25, 0.07, 2e-5, 0, 0)
SIZE = "image_width: 640\nimage_height: 480\n"
KALIBR = """\
camera_model: pinhole
intrinsics: [480.5, 481, 319.5, 239.5] #fu, fv, cu, cv
distortion_model: radtan
distortion_coeffs: [-0.25, 0.07, 2e-05, 0]
resolution: [640, 480]
"""
EUROC = "sensor_type: camera\nT_BS: {cols: 1, rows: 1, data: [1]}\nrate_hz: 20\n" + KALIBR.replace(
    "radtan", "radial-tangential"
).replace("coeffs", "coefficients")


def chain(*names):
    return "".join(f"{name}:\n  " + KALIBR.replace("\n", "\n  ") + "\n" for name in names)


@pytest.mark.parametrize(
    "text",
    [
        EUROC,
        "%YAML:1.0\n" + EUROC,
        "%YAML:1.0\n---\n" + chain("cam0"),
        f"{SIZE}camera_matrix: {list(K)}\ndistortion_coefficients: {[*D, 0, 0, 0]}",
        f"{SIZE}mtx: {np.reshape(K, (3, 3)).tolist()}\ndist: [{list(D[:4])}]",
        f"{SIZE}K: {list(K)}\nD: {[*D, *[0] * 9]}\ndistortion_model: rational_polynomial",
        f"header: {{frame_id: eye}}\nheight: 480\nwidth: 640\nd: {list(D)}\nk: {list(K)}\n---\n",
    ],
)
def test_other_layouts_give_the_same_numbers(load, text):
    info = load(text)
    assert (info.width, info.height, info.k) == (640, 480, K)
    assert (info.distortion_model, info.d) == ("plumb_bob", D)


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".xml"])
@pytest.mark.parametrize(
    "names", ["camera_matrix distortion_coefficients", "cameraMatrix distCoeffs"]
)
def test_what_opencv_writes_is_read_and_may_name_no_size(tmp_path, suffix, names):
    path = tmp_path / f"camera{suffix}"
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    file.write("calibration_time", "Mon 1 Jan 12:00:00")
    for name, matrix in zip(names.split(), (np.reshape(K, (3, 3)), np.array([D]).T), strict=True):
        file.write(name, matrix)
    file.release()
    info = load_camera_info(path).fitted((640, 480))
    assert (info.width, info.k, info.d) == (640, K, D)
    with pytest.raises(InputError, match="for another size"):
        load_camera_info(path).fitted((1280, 960))


def test_a_fisheye_stays_one_under_any_name(load):
    for name in ("equidistant", "fisheye", "Kannala_Brandt4"):
        info = load(KALIBR.replace("radtan", name).replace(", 0]", ", 0, 0]"))
        assert (info.distortion_model, info.d) == ("equidistant", D[:4])


def test_one_camera_of_several_has_to_be_named(load, tmp_path):
    with pytest.raises(InputError, match="holds cam0 and cam1: name one, as in FILE:cam0"):
        load(chain("cam0") + chain("cam1").replace("480.5", "500"))
    assert load_camera_info(f"{tmp_path}/ost.yaml:cam1").k[0] == 500
