"""What a gyro does for the frames, and when it is believed."""

import numpy as np
import pytest

from dualbr_ros import InputError, Reconstructor, calibrate
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rotation import robust_rotation
from dualbr_ros.reconstruct.findings import Cause
from dualbr_ros.reconstruct.optics import after_turn, bearings

SIDEWAYS = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]


def run(scene, rig, count, change=lambda sample: [sample], gs=True):
    reconstruct = Reconstructor(rig, preset="realtime", device="cpu")
    solutions = []
    for index in range(count):
        for sample in scene.gyro(index):
            for each in change(sample):
                reconstruct.add_gyro(*each)
        pair = scene.gs(index) if gs else None, scene.rs(index), scene.stamp_ns(index)
        solutions.append(reconstruct.estimate(*pair))
    return solutions, reconstruct


def psnr(scene, solutions):
    times = [each.frame_times_ns(3) for each in solutions]
    return np.mean([scene.psnr(x.render(ns), ns) for x, ns in zip(solutions, times, strict=True)])


@pytest.fixture
def shaken(footage):
    return footage(speed=2, shake=0.005)


def test_a_gyro_takes_out_a_shake_and_a_wrong_one_does_no_harm(shaken):
    without = psnr(shaken, run(shaken, shaken.rig, 5)[0])
    assert psnr(shaken, run(shaken, shaken.rig_with_imu(), 5)[0]) > without + 1.5
    for wrong in ({"rotation": np.diag([-1, -1, 1]).tolist()}, {"time_offset": 0.004}):
        solutions, _ = run(shaken, shaken.rig_with_imu(**wrong), 5)
        assert psnr(shaken, solutions) > without - 0.1


def test_a_mounted_and_delayed_gyro_is_read_through_the_rig(shaken):
    plain, _ = run(shaken, shaken.rig_with_imu(), 3)
    rig = shaken.rig_with_imu(rotation=SIDEWAYS, time_offset=0.004)
    turned, _ = run(shaken, rig, 3, lambda it: [(it[0] - 4_000_000, it[1] @ SIDEWAYS)])
    assert [(x.sensors, x.findings) for x in turned[1:]] == [(("gs", "rs", "gyro"), ())] * 2
    assert psnr(shaken, turned) == pytest.approx(psnr(shaken, plain), abs=0.01)


def test_without_the_gs_camera_the_gyro_straightens_the_rs_image_once_it_is_checked(shaken):
    (unchecked, *checked), reconstruct = run(shaken, shaken.rig_with_imu(), 3, gs=False)
    assert (unchecked.sensors, unchecked.explained) == (("rs",), False)
    assert np.array_equal(unchecked.render([unchecked.stamp_ns])[0], shaken.rs(0))
    for index, solution in enumerate(checked, 1):
        skewed = shaken.psnr([shaken.rs(index)] * 3, solution.frame_times_ns(3))
        assert psnr(shaken, [solution]) > skewed + 6
        assert solution.sensors == ("rs", "gyro")
    with pytest.raises(InputError, match="IMU is late"):
        reconstruct.estimate(None, shaken.rs(3), shaken.stamp_ns(3))


def test_without_the_gs_camera_a_wrong_gyro_is_never_used(shaken):
    solutions, _ = run(shaken, shaken.rig_with_imu(rotation=SIDEWAYS), 6, gs=False)
    assert {each.sensors for each in solutions} == {("rs",)}
    assert "imu.rotation" in solutions[-1].findings[0].text


def test_the_bias_is_learnt_at_rest(footage):
    scene = footage(speed=0, bias=(0.04, -0.1, 0.02))
    _, reconstruct = run(scene, scene.rig_with_imu(), 11)
    assert reconstruct._tracker.gyro.bias == pytest.approx(scene.bias, abs=0.005)


@pytest.mark.parametrize(
    ("imu", "change", "cause", "words"),
    [
        ({"rotation": SIDEWAYS}, lambda it: [it], Cause.IMU_CALIBRATION, "imu.rotation"),
        ({"time_offset": 0.004}, lambda it: [it], Cause.IMU_CALIBRATION, "imu.time_offset"),
        ({}, lambda it: [(it[0], np.degrees(it[1]))], Cause.IMU_CALIBRATION, "rad/s"),
        ({}, lambda it: [(it[0], it[1].clip(-1.5, 1.5))], Cause.IMU_MISSING, "clips"),
        ({}, lambda it: [], Cause.IMU_MISSING, "no IMU sample"),
        (
            {},
            lambda it: [it] * (it[0] // 10**6 % 50 not in range(4, 12)),
            Cause.IMU_MISSING,
            "gaps",
        ),
        ({"time_offset": -0.025}, lambda it: [it], Cause.IMU_LATE, "0.014 s"),
        ({"time_offset": -60}, lambda it: [it], Cause.IMU_MISSING, "60.0 s old"),
        ({"time_offset": 60}, lambda it: [it], Cause.IMU_MISSING, "ahead"),
    ],
)
def test_a_faulty_imu_is_named_and_never_used(shaken, imu, change, cause, words):
    solutions, _ = run(shaken, shaken.rig_with_imu(**imu), 6, change)
    assert not any("gyro" in each.sensors for each in solutions)
    assert [finding.cause for finding in solutions[-1].findings] == [cause]
    assert words in solutions[-1].findings[0].text


def test_a_gyro_without_a_lens_is_named_only_if_the_rig_expects_it(footage):
    scene = footage()
    assert not run(scene, scene.rig, 1)[0][0].findings
    assert "gs.lens" in run(scene, scene.rig.changed(imu={}), 1)[0][0].findings[0].text


def test_a_gyro_that_fits_no_rotation_costs_the_calibration_only_its_imu(footage):
    scene, other = footage(), footage(swing_hz=5, seed=3)
    pairs = [(*scene.pair(index), list(other.gyro(index))) for index in range(10)]
    fit = calibrate(pairs, guess := scene.rig_with_imu())
    assert fit.rig.rs.line_delay == pytest.approx(scene.rig.rs.line_delay, rel=0.05)
    assert fit.rig.imu == guess.imu
    assert "imu.rotation" not in fit.errors
    assert any("no rotation makes" in warning for warning in fit.warnings)


@pytest.mark.parametrize(
    ("model", "d"), [("plumb_bob", (-0.2, 0.04, 0, 0, 0)), ("equidistant", (0.02, 0, 0, 0))]
)
def test_a_turn_is_found_again_through_a_lens_despite_a_moving_thing(model, d):
    lens = Lens((400, 0, 320, 0, 400, 240, 0, 0, 1), (640, 480), model, d)
    before, rotation = np.random.default_rng(0).uniform(0.2, 0.8, (40, 2)), (0.1, -0.15, 0.2)
    after = after_turn(lens, before, rotation)
    after[:8] += 0.05
    found, _ = robust_rotation(bearings(lens, after), bearings(lens, before))
    assert found == pytest.approx(rotation, abs=0.004)
