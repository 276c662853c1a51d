import cv2
import numpy as np
import pytest
import torch

from dualbr_ros import Reconstructor
from dualbr_ros.errors import InputError
from dualbr_ros.imaging import forward
from dualbr_ros.imaging.rig import Stereo
from dualbr_ros.reconstruct.network import inputs
from dualbr_ros.reconstruct.network.method import velocity_and_disparity
from dualbr_ros.reconstruct.network.weights import save_weights
from dualbr_ros.simulate import Simulator

SIZE = (320, 240)


def with_rs(rig, **changes):
    return rig.model_copy(update={"rs": rig.rs.model_copy(update=changes)})


def network(rig, **options):
    return Reconstructor(rig, "network", device="cpu", **options)


def gain(frames, gs, truth):
    """The mean dB by which the frames beat the blurred input."""
    return np.mean([cv2.PSNR(a, b) - cv2.PSNR(gs, b) for a, b in zip(frames, truth, strict=True)])


@pytest.fixture(scope="module")
def scene(rig):
    return Simulator(rig, size=SIZE, seed=0)


@pytest.fixture(scope="module")
def views(scene):
    return scene.gs(0), scene.rs(0)


@pytest.fixture(scope="module")
def moment(rig, views):
    return network(rig)(*views, stamp_ns=1000)


def test_the_shipped_weights_beat_the_blurred_input_in_an_unseen_hall(scene, views, moment):
    assert gain(moment.frames, views[0], scene.truth(0)) >= 3


def test_the_velocity_is_the_scenes(scene, moment):
    true = scene.instant(0).velocity
    error = np.linalg.norm(moment.velocity - true, axis=2) / np.linalg.norm(true, axis=2)
    assert np.median(error) < 0.2


def test_the_times_are_the_rigs_and_the_confidence_marks_the_errors(rig, scene, moment):
    assert moment.times == rig.frame_times_ns(1000, 9)
    assert moment.confidence.shape == SIZE[::-1]
    assert 0 <= moment.confidence.min() < moment.confidence.max() <= 1
    errors = np.abs(moment.frames.astype(int) - scene.truth(0)).mean(axis=(0, 3))
    trusted = moment.confidence > np.median(moment.confidence)
    assert errors[trusted].mean() < 0.7 * errors[~trusted].mean()
    assert moment.disparity is None


def test_the_description_says_what_the_shipped_weights_are(rig):
    assert "shipped tiny weights" in network(rig).description
    assert "simulated pairs" in network(rig).description


def test_a_bottom_up_mirrored_rig_gives_the_flipped_result(rig, views, moment):
    gs, rs = views
    flipped = network(with_rs(rig, scan="bottom_up", mirrored=True))(gs[::-1], rs[::-1, ::-1])
    assert np.abs(flipped.frames[:, ::-1].astype(int) - moment.frames).max() <= 1
    np.testing.assert_allclose(flipped.velocity[::-1] * (1, -1), moment.velocity, atol=1)


def test_the_rigs_alignment_and_tone_are_undone(rig, scene, views):
    skewed = with_rs(rig, alignment=((1, 0, 0.02), (0, 1, 0)), tone=((0, 60, 255),))
    rs, truth = Simulator(skewed, size=SIZE, seed=0).rs(0), scene.truth(0)
    told, untold = (gain(network(r)(views[0], rs).frames, views[0], truth) for r in (skewed, rig))
    assert told > max(3, untold + 2)


def test_a_dimmer_rs_camera_leaves_the_frames_in_the_gs_tone(rig, views, moment):
    frames = network(rig)(views[0], views[1] // 2).frames
    assert np.abs(frames.astype(int) - moment.frames).mean() < 1.5


@pytest.mark.parametrize(("count", "chosen"), [(3, [1, 4, 7]), (1, [4])])
def test_an_evenly_spaced_subset_is_served(rig, views, moment, count, chosen):
    subset = network(rig, frames=count)(*views, stamp_ns=1000)
    np.testing.assert_array_equal(subset.frames, moment.frames[chosen])
    assert subset.times == [moment.times[k] for k in chosen]


@pytest.mark.parametrize("count", [2, 5, 18])
def test_other_instants_are_refused(rig, count):
    with pytest.raises(InputError, match=f"frames should be 9 or 3 or 1, not {count}"):
        network(rig, frames=count)


@pytest.mark.parametrize("variant", ["full", "tiny"])
@pytest.mark.parametrize("shape", [(32, 32), (33, 71, 3), (101, 45, 1), (65, 333, 3)])
def test_any_size_gives_the_same_frames_every_time(rig, views, narrow, tmp_path, variant, shape):
    save_weights(narrow(variant), tmp_path / "weights", "")
    reconstruct = network(rig, frames=3, weights=tmp_path / "weights")
    small = (cv2.resize(view, shape[1::-1], interpolation=cv2.INTER_AREA) for view in views)
    gs, rs = (view[..., : np.prod(shape[2:], dtype=int)].reshape(shape) for view in small)
    first, second = reconstruct(gs, rs), reconstruct(gs, rs)
    assert first.frames.shape == (3, *shape)
    assert (first.frames != gs).any()
    assert first.velocity.shape == (*shape[:2], 2)
    np.testing.assert_array_equal(first.frames, second.frames)
    np.testing.assert_array_equal(first.velocity, second.velocity)


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_pair_stays_blank(rig, level):
    blank = np.full((48, 64, 3), level, np.uint8)
    moment = network(rig)(blank, blank)
    assert (moment.frames == level).all()
    assert np.isfinite(moment.velocity).all()


@pytest.mark.parametrize("fault", ["covered", "unrelated"])
def test_views_that_disagree_give_the_gs_image(rig, scene, views, fault):
    moment = network(rig)(views[0], {"covered": views[1] // 64, "unrelated": scene.rs(100)}[fault])
    assert not moment.explained
    assert (moment.frames == views[0]).all()


def test_an_image_past_the_limit_is_refused(rig):
    huge = np.zeros((3000, 4000), np.uint8)
    with pytest.raises(InputError, match="4000×3000: the network takes at most"):
        network(rig)(huge, huge)


def test_only_the_papers_blocks_serve_a_stereo_rig(rig, narrow, tmp_path, views):
    stereo = rig.model_copy(update={"stereo": Stereo(baseline=0.05)})
    with pytest.raises(InputError, match="cannot serve a stereo rig"):
        network(stereo)
    save_weights(narrow("lite"), tmp_path / "weights", "")
    moment = network(stereo, frames=3, weights=tmp_path / "weights")(*views)
    assert moment.disparity.shape == views[0].shape[:2]


@pytest.mark.parametrize("scan", ["top_down", "bottom_up"])
def test_velocity_and_disparity_follow_from_exact_flows(rig, scan):
    """A point at x at time t meets the scan after (τ(y) − t) / (1 − sweep·v_y)."""
    rig, height, width, disparity = with_rs(rig, scan=scan), 48, 64, 5.0
    (_, rs), exposure = rig.shutters(height), rig.gs.exposure
    velocity = torch.tensor([9.0, -6.0]) / exposure  # pixels a second
    rows = rs.top + rs.sweep * forward.instants(height).view(-1, 1)
    times = exposure * forward.instants(9).view(-1, 1, 1, 1)
    waits = (rows - times) / (1 - rs.sweep * velocity[1] / height)
    flows = (velocity.view(2, 1, 1) * waits).repeat(1, 1, 1, width)
    flows[:, 0] -= disparity
    flows[:, 1] *= 1 if scan == "top_down" else -1
    found, shift = velocity_and_disparity(rig, inputs.upright(rig, flows).flatten(0, 1))
    torch.testing.assert_close(found * exposure, velocity.expand_as(found) * exposure)
    torch.testing.assert_close(shift, torch.full_like(shift, disparity))
