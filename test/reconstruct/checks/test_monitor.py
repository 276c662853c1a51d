"""The checks by themselves, with no solver, so that many rigs and motions can be afforded."""

from itertools import islice

import cv2
import numpy as np
import pytest

from dualbr_ros import Rig, open_recording
from dualbr_ros.reconstruct.checks import Monitor
from dualbr_ros.reconstruct.findings import Cause
from dualbr_ros.reconstruct.gyro.gyro import Gyro
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.simulate import SCENARIOS, Simulator

SIDEWAYS = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]


def monitor(rig, gyro=None, **settings):
    return Monitor(rig, gyro or Gyro(rig), ReconstructSettings(**settings))


def watch(rig, pairs, **settings):
    checks = monitor(rig, **settings)
    return [checks.check(*pair) for pair in pairs]


def first(scene, count):
    return map(scene.pair, range(count))


def causes(checked):
    return [finding.cause for finding in checked.findings]


def assert_left_alone(rig, pairs, **settings):
    for checked in watch(rig, pairs, **settings):
        assert (checked.measurement.rig, checked.findings, checked.mispaired) == (rig, (), False)


def with_gyro(scene, rig, count, change=lambda sample: [sample]):
    checks = monitor(rig, gyro := Gyro(rig))
    results = []
    for index in range(count):
        for sample in scene.gyro(index):
            for each in change(sample):
                gyro.samples.add(*each)
        results.append(checks.check(*scene.pair(index)))
    return results, gyro


@pytest.mark.parametrize(
    "motion",
    [
        {},
        {"scan": "bottom_up", "seed": 1},
        {"disparity": 15},
        {"speed": 0},
        {"speed": 0.5, "shake": 0.008, "shake_hz": 41},
        {"speed": 2, "shake": 0.005},
        {"speed": 4, "swing_hz": 7},
    ],
    ids=str,
)
def test_a_right_rig_is_left_exactly_as_it_is(footage, motion):
    scene = footage(**motion)
    assert_left_alone(scene.rig, first(scene, 10))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_scenario_raises_an_alarm(scenario):
    sim = Simulator(Rig.load("sim"), scenario, size=(128, 96))
    assert_left_alone(sim.rig, [(sim.gs(i), sim.rs(i), sim.stamp_ns(i)) for i in range(6)])


@pytest.mark.parametrize(
    "name", ["Scene1_2", "Scene7_1", "Scene12_1", "Scene15_1", "3Scene9", "3Scene28"]
)
def test_real_footage_raises_no_alarm_but_shows_a_reversed_scan(data, name):
    rig = Rig.load("realbr_third_party" if name.startswith("3") else "realbr")
    videos = (data / "realbr" / f"{name}_{view}.mp4" for view in ("blur", "rs"))
    recording = islice(open_recording(*videos, rig=rig), 28)
    pairs = [(pair.gs, pair.rs, pair.stamp_ns) for pair in recording]
    for preset in ("realtime", "quality"):
        assert_left_alone(rig, pairs, preset=preset)
    darker = (255 * np.linspace(0, 1, 256) ** 1.6).round().astype(np.uint8)
    assert_left_alone(rig, [(gs, darker[rs], stamp_ns) for gs, rs, stamp_ns in pairs])
    assert causes(watch(rig.changed(rs={"scan": "bottom_up"}), pairs)[-1]) == [Cause.SCAN]


@pytest.mark.parametrize(
    "motion", [{}, {"scan": "bottom_up", "seed": 1}, {"disparity": 15}], ids=str
)
def test_a_reversed_scan_is_corrected_and_named_at_the_second_pair(footage, motion):
    scene = footage(**motion)
    wrong = scene.rig.changed(rs={"scan": "top_down" if "scan" in motion else "bottom_up"})
    for checked in watch(wrong, first(scene, 8))[1:]:
        assert checked.measurement.rig == scene.rig
        assert checked.findings[0].text.endswith(f"set rs.scan: {scene.scan}")


def test_what_is_known_outlasts_a_gap_and_new_settings(footage):
    scene = footage()
    wrong = scene.rig.changed(rs={"scan": "bottom_up"})
    checks = monitor(wrong)
    for pair in first(scene, 3):
        checks.check(*pair)
    checks.restate(wrong.changed(gs={"exposure": 0.01}), ReconstructSettings(gs_exposure=0.01))
    rig = checks.check(scene.gs(0), scene.rs(0), 0).measurement.rig
    assert (rig.rs.scan, rig.gs.exposure) == ("top_down", 0.01)


def test_a_skipped_pair_serves_when_most_are_dropped(footage):
    scene = footage()
    checks = monitor(scene.rig.changed(rs={"scan": "bottom_up"}))
    assert not any(checks.check(*scene.pair(index)).findings for index in (0, 4))
    checks.skip(*scene.pair(7))
    assert causes(checks.check(*scene.pair(8))) == [Cause.SCAN]


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_wrong_line_delay_is_corrected_and_not_taken_for_an_exposure(footage, factor):
    scene = footage()
    wrong = scene.rig.changed(rs={"line_delay": factor * scene.rig.rs.line_delay})
    last = watch(wrong, first(scene, 6))[-1]
    assert last.measurement.rig.gs == scene.rig.gs
    assert last.measurement.rig.rs.line_delay == pytest.approx(scene.rig.rs.line_delay, rel=0.1)
    assert causes(last) == [Cause.LINE_DELAY]
    assert "dualbr calibrate" in last.findings[0].text


@pytest.mark.parametrize(
    "exposures",
    [(0.009,) * 6, (0.03,) * 6, tuple(0.012 * 1.06**k for k in range(-6, 2))],
    ids=["short", "long", "rising"],
)
def test_the_exposure_is_followed_from_the_second_pair_with_no_alarm(footage, exposures):
    scene = footage(exposures=exposures)
    results = watch(scene.rig, first(scene, len(exposures)), preset="realtime")[1:]
    assert [each.measurement.rig.gs.exposure for each in results] == pytest.approx(
        exposures[1:], rel=0.15
    )
    assert not any(each.findings or each.measurement.rig.rs != scene.rig.rs for each in results)


def test_an_exposure_that_comes_back_is_the_rigs_again(footage):
    scene = footage(exposures=(0.018,) * 3 + (0.009,) * 5 + (0.018,) * 5)
    seen = [each.measurement.rig.gs.exposure for each in watch(scene.rig, first(scene, 13))]
    assert seen[6:8] == pytest.approx([0.009] * 2, rel=0.12)
    assert (seen[2], seen[-1]) == (0.018, 0.018)


def test_a_given_exposure_wins_and_is_named_if_it_is_far_off(footage):
    scene = footage(exposures=(0.009,) * 6)
    last = watch(scene.rig, first(scene, 6), gs_exposure=0.018)[-1]
    assert (last.measurement.rig, causes(last)) == (scene.rig, [Cause.EXPOSURE])


@pytest.mark.parametrize(("late", "offset"), [(1, "-0.047"), (-1, "0.053"), (2, "-0.097")])
@pytest.mark.parametrize("disparity", [0, 15])
def test_wrong_partners_are_refused_with_the_stamp_offset(footage, disparity, late, offset):
    scene = footage(disparity=disparity)
    pairs = [(scene.gs(i), scene.rs(i - late), scene.stamp_ns(i)) for i in range(9)]
    last = watch(scene.rig.changed(rs={"stamp_offset": 0.003}), pairs)[-1]
    assert (last.mispaired, causes(last)) == (True, [Cause.STAMP_OFFSET])
    assert f"rs.stamp_offset: {offset} " in last.findings[0].text


@pytest.mark.parametrize("view", ["GS", "RS"])
def test_a_frozen_camera_is_named(footage, view):
    scene, (gs, rs) = footage(), (view != "GS", view != "RS")
    pairs = [(scene.gs(i * gs), scene.rs(i * rs), scene.stamp_ns(i)) for i in range(3)]
    for checked in watch(scene.rig, pairs)[1:]:
        assert checked.mispaired
        assert f"the {view} camera repeats" in checked.findings[0].text


@pytest.mark.parametrize("view", ["GS", "RS"])
def test_a_lens_that_is_covered_in_a_still_scene_is_not_taken_for_a_late_camera(footage, view):
    scene = footage(speed=0)
    pairs = [list(pair) for pair in first(scene, 14)]
    for pair in pairs[5:11]:
        pair[view == "RS"] = pair[view == "RS"] // 100
    assert_left_alone(scene.rig, pairs)


def test_a_misaligned_rig_in_a_steady_pan_is_not_taken_for_a_late_one(footage):
    scene = footage(speed=1, swing_hz=0.3, seed=5)
    step = cv2.phaseCorrelate(np.float32(scene.gs(3)), np.float32(scene.gs(4)))[0]
    assert np.hypot(*step) > 8
    move, size = np.c_[np.eye(2), step], scene.gs(0).shape[::-1]
    pairs = [
        (gs, cv2.warpAffine(rs, move, size, borderMode=cv2.BORDER_REFLECT), stamp_ns)
        for gs, rs, stamp_ns in first(scene, 9)
    ]
    assert_left_alone(scene.rig, pairs)


def test_a_mounted_and_delayed_gyro_is_read_through_the_rig(footage):
    scene = footage(speed=2, shake=0.005)
    plain, _ = with_gyro(scene, scene.rig_with_imu(), 4)
    rig = scene.rig_with_imu(rotation=SIDEWAYS, time_offset=0.004)
    turned, _ = with_gyro(scene, rig, 4, lambda it: [(it[0] - 4_000_000, it[1] @ SIDEWAYS)])
    for ours, theirs in zip(turned, plain, strict=True):
        assert not ours.findings
        assert ours.measurement.gyro.shake == pytest.approx(theirs.measurement.gyro.shake, abs=1e-6)


def test_the_bias_is_learnt_at_rest(footage):
    scene = footage(speed=0, bias=(0.04, -0.1, 0.02))
    results, gyro = with_gyro(scene, scene.rig_with_imu(), 8)
    assert gyro.bias == pytest.approx(scene.bias, abs=0.005)
    assert np.abs(results[-1].measurement.gyro.velocity).max() < 2e-4


@pytest.mark.parametrize(
    ("imu", "change", "cause", "words"),
    [
        ({"rotation": SIDEWAYS}, lambda it: [it], Cause.IMU_CALIBRATION, "imu.rotation"),
        ({"time_offset": 0.004}, lambda it: [it], Cause.IMU_CALIBRATION, "imu.time_offset"),
        ({}, lambda it: [(it[0], np.degrees(it[1]))], Cause.IMU_CALIBRATION, "rad/s"),
        ({}, lambda it: [], Cause.IMU_MISSING, "no IMU sample"),
        (
            {},
            lambda it: [it] * (it[0] // 10**6 % 50 not in range(4, 12)),
            Cause.IMU_MISSING,
            "gaps",
        ),
        ({"time_offset": -0.025}, lambda it: [it], Cause.IMU_LATE, "14 ms"),
        ({"time_offset": -60}, lambda it: [it], Cause.IMU_MISSING, "60.0 s old"),
        ({"time_offset": 60}, lambda it: [it], Cause.IMU_MISSING, "ahead"),
    ],
)
def test_a_faulty_imu_is_named_and_never_used(footage, imu, change, cause, words):
    scene = footage(speed=2, shake=0.005)
    results, _ = with_gyro(scene, scene.rig_with_imu(**imu), 6, change)
    assert not any(each.measurement.gyro for each in results)
    assert causes(results[-1]) == [cause]
    assert words in results[-1].findings[0].text


def test_a_gyro_without_a_lens_is_named_only_if_the_rig_expects_it(footage):
    scene = footage()
    assert not with_gyro(scene, scene.rig, 1)[0][0].findings
    assert "gs.lens" in with_gyro(scene, scene.rig.changed(imu={}), 1)[0][0].findings[0].text


@pytest.mark.parametrize("shape", [(32, 32), (32, 900, 3), (700, 33, 1)], ids=str)
@pytest.mark.parametrize("kind", ["black", "noise", "stripes"])
def test_odd_images_show_nothing(footage, shape, kind):
    random, rig = np.random.default_rng(0), footage().rig_with_imu()
    stripes = np.broadcast_to(np.indices(shape)[0] // 4 % 2, (8, *shape)) * 200
    images = {
        "black": 0 * stripes,
        "noise": random.integers(0, 256, stripes.shape),
        "stripes": stripes,
    }
    views = images[kind].astype(np.uint8).reshape(4, 2, *shape)
    results = watch(rig, [(*pair, i * rig.period_ns) for i, pair in enumerate(views)])
    assert all(
        each.measurement.rig == rig and causes(each) == [Cause.IMU_MISSING] for each in results
    )
