"""What the checks and the gyro do for the frames."""

import numpy as np
import pytest

from dualbr_ros import InputError, Reconstructor, calibrate


def reconstructor(rig, **options):
    return Reconstructor(rig, **{"preset": "realtime", "frames": 3, "device": "cpu"} | options)


def feed_gyro(reconstruct, scene, index):
    for sample in scene.gyro(index):
        reconstruct.add_gyro(*sample)


def mean_psnr(scene, rig, gyro):
    reconstruct, scores = reconstructor(rig), []
    for index in range(5):
        if gyro:
            feed_gyro(reconstruct, scene, index)
        moment = reconstruct(*scene.pair(index))
        scores.append(scene.psnr(moment.frames, moment.times))
    return np.mean(scores)


def test_a_gyro_takes_out_a_shake_and_a_wrong_one_does_no_harm(footage):
    scene = footage(speed=2, shake=0.005)
    without = mean_psnr(scene, scene.rig, gyro=False)
    assert mean_psnr(scene, scene.rig_with_imu(), gyro=True) > without + 1.5
    for wrong in ({"rotation": np.diag([-1, -1, 1]).tolist()}, {"time_offset": 0.004}):
        assert mean_psnr(scene, scene.rig_with_imu(**wrong), gyro=True) == pytest.approx(without)


def test_the_rs_camera_and_the_gyro_go_on_without_the_gs_camera(footage):
    scene = footage(speed=2, shake=0.005)
    reconstruct = reconstructor(scene.rig_with_imu())
    for index in range(3):
        feed_gyro(reconstruct, scene, index)
        solution = reconstruct.estimate(None, scene.rs(index), scene.stamp_ns(index))
        times = solution.frame_times_ns(3)
        skewed = scene.psnr([scene.rs(index)] * 3, times)
        assert scene.psnr(solution.render(times), times) > skewed + 6
        assert solution.sensors == ("rs", "gyro")
    with pytest.raises(InputError, match="IMU is late"):
        reconstruct.estimate(None, scene.rs(3), scene.stamp_ns(3))


def test_new_settings_keep_the_gyro_and_the_corrections(footage):
    scene = footage()
    rig = scene.rig_with_imu().changed(rs={"scan": "bottom_up"})
    old, new = reconstructor(rig), reconstructor(rig, gs_exposure=0.017)
    for index in range(3):
        feed_gyro(old, scene, index)
    for index in range(2):
        old(*scene.pair(index))
    new.continue_from(old)
    solution = new.estimate(*scene.pair(2))
    assert (solution.exposure, solution.sensors) == (0.017, ("gs", "rs", "gyro"))
    assert solution.measurement.rig.rs.scan == "top_down"


def test_a_gyro_that_fits_no_rotation_costs_the_calibration_only_its_imu(footage):
    scene, other = footage(), footage(swing_hz=5, seed=3)
    pairs = [(*scene.pair(index), list(other.gyro(index))) for index in range(10)]
    fit = calibrate(pairs, guess := scene.rig_with_imu())
    assert fit.rig.rs.line_delay == pytest.approx(scene.rig.rs.line_delay, rel=0.05)
    assert (fit.imu, fit.rig.imu) == (None, guess.imu)
    assert any("no rotation makes" in warning for warning in fit.warnings)
