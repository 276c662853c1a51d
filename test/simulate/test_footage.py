import cv2
import numpy as np
import pytest

from dualbr_ros.config import config_path
from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.simulate import Scenario, Simulator, sensor
from dualbr_ros.simulate.footage import reshoot

FPS = 500
SIZE = (160, 120)
INSIDE = np.s_[..., 12:-12, 12:-12, :]


def film(sim, count):
    """The instants of a high-speed camera whose frame 1 is the first true frame of nine."""
    return [sim.instant(0, (j - 0.5) / FPS / sim.rig.gs.exposure) for j in range(count)]


def psnr(a, b):
    return cv2.PSNR(a[INSIDE].copy(), b[INSIDE].copy())


def noise(count, shape=(48, 64, 3)):
    return [np.random.default_rng(0).integers(0, 256, shape, np.uint8)] * count


@pytest.mark.parametrize(
    ("changes", "rs_psnr"),
    [
        ({}, 33),
        ({"scan": "bottom_up", "mirrored": True, "tone": ((0, 170, 255),) * 3}, 33),
        ({"alignment": ((1.02, 0, 0.02), (0, 1, -0.03))}, 30),
        ({"stereo": {"baseline": 0.055}}, 27),
        ({"stereo": {"baseline": -0.055}}, 27),
    ],
)
def test_video_of_the_simulator_gives_the_pairs_that_it_renders_itself(
    rig_with, changes, rs_psnr, monkeypatch
):
    sim = Simulator(rig_with(**changes), Scenario(gs_noise=0, rs_noise=0), size=SIZE)
    video = film(sim, 37)
    images, disparities = (i.image for i in video), (i.disparity for i in video)
    shots = list(reshoot(images, FPS, sim.rig, 9, disparities))
    assert len(shots) == 2
    monkeypatch.setattr(sensor, "MAX_STEP_PX", 0.1)  # for a reference free of sampling error
    assert psnr(shots[1].gs, sim.gs(1)) > 40
    assert psnr(shots[1].rs, sim.rs(1)) > rs_psnr
    assert (shots[1].truth == [instant.image for instant in video[26:35]]).all()


def test_flow_fills_the_time_between_frames_better_than_a_cross_fade(rig_with):
    sim = Simulator(rig_with(), Scenario(speed=2), size=SIZE)
    video = np.array([instant.image for instant in film(sim, 12)])
    (shot,) = reshoot(video, FPS, sim.rig, frames=2)
    true = sim.instant(0, 0.25).image  # three quarters of the way from frame 2 to frame 3
    faded = cv2.addWeighted(video[2], 0.25, video[3], 0.75, 0)
    assert psnr(shot.truth[0], true) > psnr(faded, true) + 3


def test_gopro_br_takes_eight_frames_a_pair_and_skips_none():
    video = [np.full((32, 32, 3), 5 * j, np.uint8) for j in range(26)]
    shots = list(reshoot(video, 240, Rig.load(config_path("rigs/gopro_br.yaml")), frames=8))
    assert np.ravel([shot.truth[:, 0, 0, 0] for shot in shots]).tolist() == list(range(5, 125, 5))
    rows = 5 * (8.5 + 8 * (np.arange(32) + 0.5) / 32)
    np.testing.assert_allclose(shots[1].rs[:, 0, 0], rows, atol=0.51)


def test_a_still_video_comes_back_unchanged(rig_with):
    (shot,) = reshoot(noise(12), FPS, rig_with())
    assert all((image == noise(1)[0]).all() for image in shot)


@pytest.mark.parametrize(
    ("video", "fps", "message"),
    [
        (noise(99), 30, "30 fps puts 0.54 frames"),
        (noise(99), float("nan"), "nan fps"),
        (noise(99), 1e7, "megapixels"),
        (noise(5), FPS, "too short: one pair takes 11 frames"),
        ([], FPS, "no frames"),
        (noise(3) + noise(9, (64, 64, 3)), FPS, "not all 64×48"),
    ],
)
def test_unusable_video_is_refused_with_the_reason(rig_with, video, fps, message):
    with pytest.raises(InputError, match=message):
        list(reshoot(video, fps, rig_with()))


@pytest.mark.parametrize(
    ("maps", "message"),
    [(None, "needs the video's depth"), ([], "fewer"), ([np.ones((9, 9))], "not all 64×48")],
)
def test_stereo_needs_a_depth_map_for_each_frame(rig_with, maps, message):
    with pytest.raises(InputError, match=message):
        list(reshoot(noise(12), FPS, rig_with(stereo={"baseline": 0.1}), 9, maps))
