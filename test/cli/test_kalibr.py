import numpy as np
import pytest

from dualbr_ros import Rig
from dualbr_ros.cli.main import main

RS = """\
  camera_model: pinhole
  intrinsics: [900.5, 901.0, 511.0, 383.0]
  distortion_model: equidistant
  distortion_coeffs: [0.01, -0.002, 0.0, 0.0]
  resolution: [1024, 768]
  line_delay: 2e-05
  rostopic: /rolling/image_raw
"""
GS = """\
  cam_overlaps: [1]
  camera_model: pinhole
  intrinsics: [460.0, 461.0, 366.0, 249.0]
  distortion_model: radtan
  distortion_coeffs: [-0.27, 0.06, 0.0004, 0.0002]
  resolution: [752, 480]
  timeshift_cam_imu: 0.004
"""
LINK = """\
  T_cn_cnm1:
  - [0.9998, 0.0, 0.02, -0.06]
  - [0.0, 1.0, 0.0, 0.001]
  - [-0.02, 0.0, 0.9998, 0.0]
  - [0.0, 0.0, 0.0, 1.0]
"""
CHAIN = f"cam0:\n{GS}cam1:\n{RS}{LINK}"


@pytest.fixture
def imported(tmp_path):
    def imported(text, *words):
        chain, out = tmp_path / "camchain.yaml", tmp_path / "rig.yaml"
        chain.write_text(text)
        status = main(["kalibr", str(chain), "--rig", "sim", "--out", str(out), *words])
        assert out.exists() == (status == 0)
        return Rig.load(out) if out.exists() else None

    return imported


@pytest.mark.parametrize(("text", "side"), [(CHAIN, 1), (f"cam0:\n{RS}cam1:\n{GS}{LINK}", -1)])
def test_lenses_mounting_and_timing_are_taken_in_either_order(imported, text, side):
    rig = imported(text)
    assert (rig.rs.line_delay, rig.rs.rows, rig.gs.exposure) == (2e-5, 768, 0.018)
    assert (rig.gs.lens.resolution, rig.gs.lens.intrinsics[0]) == ((752, 480), 460)
    assert rig.rs.lens.distortion_model == "equidistant"
    assert np.array(rig.rs.rotation)[0] == pytest.approx([0.9998, 0, 0.02 * side], abs=1e-4)
    assert rig.stereo.baseline == pytest.approx(0.06 * side, abs=1e-4)


def test_cameras_in_one_place_have_no_baseline(imported):
    assert imported(CHAIN.replace("-0.06]", "-0.001]")).stereo is None


def test_one_camera_gives_only_its_line_delay(imported):
    rig = imported(f"cam0:\n{RS}")
    assert (rig.rs.line_delay, rig.rs.lens) == (2e-5, None)


def test_without_a_line_delay_the_rs_camera_has_to_be_named(imported, capsys):
    untimed = CHAIN.replace("  line_delay: 2e-05\n", "")
    assert imported(untimed) is None
    assert "--rs-camera, from: cam0, cam1 /rolling/image_raw" in capsys.readouterr().err
    assert imported(untimed, "--rs-camera", "cam1").rs.line_delay == 3.17e-5


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("pinhole", "omni", "cam0: camera_model should be 'pinhole'"),
        ("2e-05", "0.002", "readout of 1.54e+03 ms, longer than"),
        ("radtan", "fov", "cam0.distortion_model should be radtan"),
        ("2e-05", "0.002", "all times are in seconds"),
        ("line_delay", "line_dealy", "use line_delay"),
        ("0.001]", "0.05]", "mount the two side by side"),
        (LINK, "", "cam1.T_cn_cnm1 should be a 4×4 pose"),
    ],
)
def test_what_cannot_be_used_is_named(imported, capsys, old, new, complaint):
    assert imported(CHAIN.replace(old, new)) is None
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line_delay", "said", "taken"),
    [("-2e-05", "is negative", 2e-5), ("3e-7", "readout of 0.23 ms, too short", 3.17e-5)],
)
def test_a_line_delay_that_has_diverged_is_named(imported, caplog, line_delay, said, taken):
    assert imported(CHAIN.replace("2e-05", line_delay)).rs.line_delay == taken
    assert said in caplog.text


# The IMU has x forward, y left and z up.
GS_FROM_IMU = np.array([[0, -1, 0, 0.01], [0, 0, -1, 0.02], [1, 0, 0, 0.03], [0, 0, 0, 1]])
RS_FROM_GS = np.array([[1, 0, 0, -0.06], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def test_a_gs_camera_and_an_imu_are_enough(imported):
    rig = imported(f"cam0:\n{GS}  T_cam_imu: {GS_FROM_IMU.tolist()}")
    assert (rig.gs.lens.resolution, rig.rs.lens, rig.imu.time_offset) == ((752, 480), None, -0.004)
    assert rig.imu.camera_from_imu @ [1, 0, 0] == pytest.approx([0, 0, 1])  # forward is along z


def test_the_dialects_of_vio_packages_give_the_same_rig(imported):
    def with_poses(key, gs, rs):
        return f"cam0:\n{GS}  {key}: {gs.tolist()}\ncam1:\n{RS}  {key}: {rs.tolist()}\n"

    poses = np.array([GS_FROM_IMU, RS_FROM_GS @ GS_FROM_IMU])
    kalibr = imported(with_poses("T_cam_imu", *poses) + f"  T_cn_cnm1: {RS_FROM_GS.tolist()}")
    assert (kalibr.stereo.baseline, kalibr.imu.time_offset) == (0.06, -0.004)
    inverted = "%YAML:1.0\n" + with_poses("T_imu_cam", *np.linalg.inv(poses))
    flat = with_poses("T_cam_imu", *poses.reshape(2, 16)) + "T_imu_body: [1, 0]"
    for text in (inverted, flat.replace("radtan", "radial-tangential")):
        assert imported(text, "--overwrite") == kalibr
