"""The cameras agree with the truth, and the parts of the truth with each other."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from dualbr_ros.errors import InputError
from dualbr_ros.simulate import SCENARIOS, Scenario, Simulator, sensor
from dualbr_ros.simulate.warehouse import warehouse

SIZE = WIDTH, HEIGHT = 160, 120
CLEAN = Scenario(gs_noise=0, rs_noise=0)
STILL = replace(CLEAN, speed=0)
PIXELS = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)))


def error(a, b):
    return np.abs(a.astype(float) - b).mean()


def read(image, where):
    where = where.astype(np.float32)
    return cv2.remap(image, where, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def clean(rig, name):
    return Simulator(rig, replace(SCENARIOS[name], gs_noise=0, rs_noise=0), size=SIZE)


def rigid_flow(sim, first, second):
    """Where the pixels of one instant are at another, going by depth and the poses alone."""
    rays = np.dstack([PIXELS, np.ones((HEIGHT, WIDTH))]) @ np.linalg.inv(sim.intrinsics).T
    move = np.linalg.inv(second.world_from_camera) @ first.world_from_camera
    points = ((rays * first.depth[..., None]) @ move[:3, :3].T + move[:3, 3]) @ sim.intrinsics.T
    return points[..., :2] / points[..., 2:] - PIXELS


def own_motion_px(sim, index):
    """How far each pixel moves in one exposure, beyond what the camera explains."""
    now, soon = sim.instant(index, 0.5), sim.instant(index, 0.501)
    own = now.velocity * sim.rig.gs.exposure - rigid_flow(sim, now, soon) / 0.001
    return np.linalg.norm(own, axis=2)


def test_a_pair_depends_on_nothing_but_the_seed_and_its_index(rig_with):
    first = Simulator(rig_with(), size=SIZE)
    gs, rs = first.gs(5), first.rs(5)
    warehouse.cache_clear()
    second = Simulator(rig_with(), size=SIZE)
    second.gs(9)
    assert (second.rs(5) == rs).all()
    assert (second.gs(5) == gs).all()
    assert (gs.shape, gs.dtype, rs.flags.c_contiguous) == ((HEIGHT, WIDTH, 3), np.uint8, True)


def test_without_motion_both_views_are_the_frame(rig_with):
    sim = Simulator(rig_with(), STILL, size=SIZE)
    frame = sim.instant(0).image
    assert frame.std() > 30
    assert max(error(image, frame) for image in (sim.gs(0), sim.rs(7), sim.truth(3, 2))) < 0.01


def test_noise_is_two_levels_and_new_for_each_image(rig_with):
    sim = Simulator(rig_with(), "still", size=SIZE)
    for other in (sim.gs(1), sim.rs(0)):
        assert (sim.gs(0).astype(float) - other).std() / 2**0.5 == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("name", ["standard", "vibration", "pitch"])
def test_gs_is_the_mean_of_many_true_frames_in_linear_light(rig_with, name, monkeypatch):
    sim = clean(rig_with(), name)
    frames = sim.truth(2, frames=48).astype(float)
    mean = (frames**2.2).mean(axis=0) ** (1 / 2.2)
    assert error(sim.gs(2), mean) < 2.5  # so short a streak gets few samples
    monkeypatch.setattr(sensor, "MAX_STEP_PX", 0.1)
    assert error(sim.gs(2), mean) < 0.5
    assert error(sim.gs(2), frames.mean(axis=0)) > 2


@pytest.mark.parametrize("scan", ["top_down", "bottom_up"])
def test_each_rs_row_is_that_row_of_its_own_instant(rig_with, scan):
    rig = rig_with(scan=scan, exposure=0, start_delay=0.003)
    sim = Simulator(rig, CLEAN, size=SIZE)
    rs = sim.rs(4)
    for row in (5, 40, 110):
        scanned = row + 0.5 if scan == "top_down" else HEIGHT - row - 0.5
        time_s = 0.003 + scanned * rig.rs.line_delay * rig.rs.rows / HEIGHT
        assert error(rs[row], sim.instant(4, time_s / rig.gs.exposure).image[row]) < 0.1


def test_an_rs_row_is_blurred_over_its_own_exposure(rig_with):
    sim = clean(rig_with(), "blurred_rs")
    scan, row = sim.rig.shutters(HEIGHT)[1], 60
    assert scan.top == pytest.approx(rig_with().shutters(HEIGHT)[1].top)
    middle = (scan.top + scan.sweep * (row + 0.5) / HEIGHT) / sim.rig.gs.exposure
    phases = middle + ((np.arange(15) + 0.5) / 15 - 0.5) / 3
    rows = np.array([sim.instant(1, phase).image[row] for phase in phases], float)
    assert (
        error(sim.rs(1)[row], (rows**2.2).mean(axis=0) ** (1 / 2.2))
        < error(rows[7], sim.rs(1)[row]) / 2
    )


def test_the_rs_view_is_aligned_and_then_mirrored(rig_with):
    rig = rig_with(alignment=((1, 0, 8 / WIDTH), (0, 1, -5 / HEIGHT)), mirrored=True)
    sim = Simulator(rig, STILL, size=SIZE)
    assert error(sim.rs(0)[:, ::-1][:-5, 8:], sim.gs(0)[5:, :-8]) < 0.1


def test_the_rigs_tone_curves_take_rs_levels_to_gs_levels(rig_with):
    tone = ((0, 160, 255), (0, 100, 255), (0, 128, 255))
    sim = Simulator(rig_with(tone=tone), STILL, size=SIZE)
    gs, rs = sim.gs(0), sim.rs(0)
    for channel, curve in enumerate(tone):
        assert error(np.interp(rs[..., channel], [0, 127.5, 255], curve), gs[..., channel]) < 0.5


def test_a_stereo_view_is_moved_left_by_the_disparity(rig_with):
    sim = Simulator(rig_with(stereo={"baseline": 0.1}), STILL, size=SIZE)
    where = PIXELS - sim.instant(0).disparity[..., None] * [1, 0]
    assert error(read(sim.rs(0), where), sim.gs(0)) < error(sim.rs(0), sim.gs(0)) / 4


def test_velocity_carries_one_frame_to_the_next_on_objects_too(rig_with):
    sim = clean(rig_with(), "objects")
    now, later = sim.instant(3, 0.4), sim.instant(3, 0.7)
    moved = read(later.image, PIXELS + now.velocity * (later.time_s - now.time_s))
    for part in (now.labels == 0, now.labels > 0):
        unmoved = error(later.image[part], now.image[part])
        assert error(moved[part], now.image[part]) < unmoved / 3


def test_depth_and_poses_explain_all_motion_but_that_of_the_labelled_objects(rig_with):
    sim = Simulator(rig_with(), size=SIZE)
    own_px, labels = own_motion_px(sim, 8), sim.instant(8).labels
    assert own_px[labels == 0].max() < 0.02
    assert np.median(own_px[labels > 0]) > 0.5
    assert not Simulator(rig_with(), Scenario(objects=0), size=SIZE).instant(8).labels.any()


@pytest.mark.parametrize("lap_pairs", [20, 300, 1234])
def test_the_drive_is_a_closed_loop(rig_with, lap_pairs):
    sim = Simulator(rig_with(), Scenario(lap_s=lap_pairs * 0.05), size=SIZE)
    start, half_way, end = (sim.instant(i) for i in (0, lap_pairs // 2, lap_pairs))
    assert error(start.image, end.image) < 0.01
    assert np.linalg.norm((half_way.world_from_camera - start.world_from_camera)[:3, 3]) > 7


def test_objects_are_large_and_fast(rig_with):
    sim = clean(rig_with(), "objects")
    moving = np.array([sim.instant(i).labels > 0 for i in range(10)])
    own_px = np.array([own_motion_px(sim, i) for i in range(10)]) * 640 / WIDTH
    assert moving.mean() > 0.2
    assert np.median(own_px[moving]) > 12


def test_in_occlusion_the_objects_hide_each_other(rig_with):
    def first_covers_third(name):
        labels = np.array([clean(rig_with(), name).instant(i).labels for i in range(0, 40, 2)])
        areas = (labels == 3).sum(axis=(1, 2))
        return np.mean(areas < areas.max() / 2)

    assert first_covers_third("occlusion") > max(0.3, first_covers_third("standard"))


@pytest.mark.parametrize(("name", "axis"), [("pitch", 0), ("standard", 1), ("roll", 2)])
def test_the_camera_turns_mostly_about_the_scenarios_axis(rig_with, name, axis):
    sim = clean(rig_with(), name)
    poses = [[sim.instant(i, t).world_from_camera[:3, :3] for t in (0, 1)] for i in range(20)]
    turns = np.abs([cv2.Rodrigues(start.T @ end)[0].ravel() for start, end in poses]).mean(axis=0)
    assert turns[axis] > 1.4 * np.delete(turns, axis).max()


def test_vibration_bends_the_path_within_one_exposure(rig_with):
    def bend_px(name):
        sim, phases = clean(rig_with(), name), np.linspace(0, 1, 19)
        path = np.array(
            [rigid_flow(sim, sim.instant(0), sim.instant(0, t))[60, 80] for t in phases]
        )
        smooth = np.vander(phases, 3) @ np.polyfit(phases, path, 2)
        return np.abs(path - smooth).max() * 640 / WIDTH

    assert bend_px("standard") < 0.2
    assert 1 < bend_px("vibration") < 5


def test_lamps_saturate_after_the_blur(rig_with):
    sim = clean(rig_with(), "saturated")
    gs, truth = (np.array([view(i) for i in range(10)]) for view in (sim.gs, sim.truth))
    white = (gs == 255).all(axis=-1).mean()
    assert white > 1.5 * (truth == 255).all(axis=-1).mean() > 0.005


def test_flicker_bands_the_rs_view_at_100_hz_and_leaves_the_truth_steady(rig_with):
    rig = rig_with()
    sim = Simulator(rig, replace(STILL, flicker=0.3), size=SIZE)
    truth = sim.truth(0, 3)
    assert (truth == truth[0]).all()
    assert truth.mean() == pytest.approx(sim.gs(0).mean(), abs=0.1)
    bands = np.median(sim.rs(0) / sim.gs(0).clip(1), axis=(1, 2))
    period = round(0.01 / (rig.rs.line_delay * rig.rs.rows) * HEIGHT)
    assert np.ptp(bands) > 0.2
    np.testing.assert_allclose(bands[period:], bands[:-period], atol=0.02)


def test_in_low_light_gs_is_dim_and_rs_is_darker_and_noisier(rig_with):
    dark = Simulator(rig_with(), replace(SCENARIOS["low_light"], speed=0), size=SIZE)
    gs, rs, truth = dark.gs(0), dark.rs(0), dark.instant(0).image
    assert rs.mean() * 2.5 < gs.mean() < Simulator(rig_with(), STILL, size=SIZE).gs(0).mean() * 0.6
    assert error(rs, dark.rs(1)) > 2 * error(gs, dark.gs(1))
    assert truth.mean() == pytest.approx(gs.mean(), abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"scenario": "rol"}, "roll"), ({"size": (640, 8)}, "640×8")],
)
def test_bad_arguments_are_named(rig_with, arguments, message):
    with pytest.raises(InputError, match=message):
        Simulator(rig_with(), **arguments)


@pytest.mark.parametrize("seed", range(5))
def test_the_standard_scene_holds_all_the_way_round(rig_with, seed):
    sim = Simulator(rig_with(), "stereo", size=SIZE, seed=seed)  # its GS view is the standard one
    assert replace(sim.scenario, baseline_m=None) == SCENARIOS["standard"]
    for index in range(0, 300, 7):
        true = sim.instant(index)
        blur_px = np.linalg.norm(true.velocity, axis=2) * sim.rig.gs.exposure * 640 / WIDTH
        assert 20 <= blur_px.mean() <= 60
        assert np.divide(*np.percentile(true.depth, [98, 2])) >= 3
        assert (np.bincount(true.labels.ravel())[1:] >= 0.02 * WIDTH * HEIGHT).sum() >= 2
        assert 10 <= true.disparity.max() * 640 / WIDTH <= 20


def test_at_dusk_the_exposure_grows_to_the_rigs_and_the_blur_with_it(rig_with):
    sim = clean(rig_with(), "dusk")
    exposures = [sim.reported_exposure(index) for index in (0, 20, 40, 99)]
    assert exposures == pytest.approx([0.001, 0.0095, 0.018, 0.018])
    assert sim.frame_times_ns(20, 1) == [sim.stamp_ns(20) + 4_750_000]
    assert error(sim.gs(0), sim.instant(0).image) < error(sim.gs(40), sim.instant(40).image) / 3
    mean = (sim.truth(20, 48).astype(float) ** 2.2).mean(axis=0) ** (1 / 2.2)
    assert error(sim.gs(20), mean) < 2.5
    assert Simulator(rig_with(), size=SIZE).reported_exposure(0) is None
