import sys

import numpy as np
import pytest
import torch

from dualbr_ros import InputError
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception.depth import (
    DepthMap,
    DepthPainter,
    GeometricDepth,
    StereoDepth,
    score_depth,
)
from dualbr_ros.perception.depth.anything import DepthAnything


def test_true_poses_give_true_metres(drive):
    run = drive(16, yaw_rate=1.0, pitch_rate=0.5)
    depth = GeometricDepth(run.lens)
    maps = [depth(it.image, ns, it.world_from_camera, metric=True) for ns, it in run.frames]
    last = run.frames[-1][1]
    score = score_depth(maps[-1].depth, last.depth, last.labels == 0, rescale=False)
    assert score.abs_rel < 0.07
    assert score.coverage > 0.65
    assert np.isnan(maps[0].depth).all()


def test_what_moves_has_the_depth_of_where_it_stands_or_none(drive):
    run = drive(16, yaw_rate=1.0, pitch_rate=0.5)
    depth, ratios = GeometricDepth(run.lens), []
    for stamp_ns, it in run.frames:
        found = depth(it.image, stamp_ns, it.world_from_camera, moving=it.labels)
        ratios += (found.depth / it.depth)[it.labels > 0].tolist()
    known = np.array(ratios)[np.isfinite(ratios)]
    assert len(known) > 0.2 * len(ratios)
    assert np.mean(abs(known - 1) < 0.25) > 0.85


def test_depth_lasts_while_the_camera_rests(drive):
    run = drive(16, yaw_rate=1.0, pitch_rate=0.5)
    depth = GeometricDepth(run.lens)
    for stamp_ns, it in run.frames[:8]:
        depth(it.image, stamp_ns, it.world_from_camera)
    for seconds in (1, 5, 60):
        found = depth(it.image, stamp_ns + seconds * 10**9, it.world_from_camera)
    score = score_depth(found.depth, it.depth, it.labels == 0, rescale=False)
    assert score.abs_rel < 0.1
    assert score.coverage > 0.4


@pytest.mark.parametrize(("baseline_m", "noise_px"), [(0.015, 1.5), (0.3, 0.2)])
def test_a_disparity_counts_as_much_as_it_deserves(drive, baseline_m, noise_px):
    """A module's adds no false obstacle, and a wide rig's fills in what parallax lacks."""
    run, random = drive(16, yaw_rate=1.0, pitch_rate=0.5), np.random.default_rng(0)
    scores, focal_px = [], run.lens.k[0]
    for with_stereo in (False, True):
        depth = GeometricDepth(run.lens)
        for stamp_ns, it in run.frames[:6]:
            disparity = random.normal(focal_px * baseline_m / it.depth, noise_px)
            stereo = StereoDepth.of(disparity, focal_px, baseline_m) if with_stereo else None
            found = depth(it.image, stamp_ns, it.world_from_camera, True, it.labels, stereo)
        scores.append(score_depth(found.depth, it.depth, it.labels == 0, rescale=False))
    assert scores[1].abs_rel < 1.05 * scores[0].abs_rel
    assert scores[1].coverage > (0.95 if baseline_m > 0.1 else 0.95 * scores[0].coverage)


@pytest.mark.parametrize("unit", [1e-3, 1, 50])
def test_a_depth_keeps_its_colour_while_the_rest_of_the_view_changes(unit):
    scene = np.tile(np.geomspace(2, 12, 64, dtype=np.float32), (48, 1)) * unit
    scene[0, 0] = np.nan
    paint = DepthPainter()
    first = paint(scene)
    for near in (0.5, 1, 30):
        scene[32:] = near * unit
        assert np.array_equal(paint(scene)[:32], first[:32])
    assert not first[0, 0].any()
    assert (first[1, 0].argmax(), first[1, -1].argmax()) == (2, 0)  # red, and blue


def test_the_colours_follow_a_new_place_slowly_and_a_new_unit_at_once():
    scene = np.tile(np.geomspace(2, 12, 64, dtype=np.float32), (48, 1))
    paint = DepthPainter()
    first = paint(scene).astype(int)
    assert abs(paint(scene * 100) - first).max() <= 8
    pictures = np.array([paint(scene * 500) for _ in range(40)], int)
    assert abs(np.diff(pictures, axis=0)).max() < 30
    assert abs(pictures[-1] - pictures[0]).max() > 100


def test_a_camera_that_stands_still_knows_no_depth(drive):
    run = drive(3, speed=0)
    depth = GeometricDepth(run.lens)
    for stamp_ns, it in run.frames:
        assert np.isnan(depth(it.image, stamp_ns, it.world_from_camera).depth).all()


@pytest.mark.parametrize("side", [1, -1])
def test_disparity_gives_metres_and_nan_where_it_says_nothing(side):
    found = StereoDepth.of(side * np.array([[10, 0.1, -3, np.nan]]), 500, side * 0.06).alone()
    assert found.metric
    np.testing.assert_allclose(found.depth, [[3, np.nan, np.nan, np.nan]], rtol=1e-6)


def test_points_lie_on_their_rays():
    inverse = np.full((32, 32), np.nan, np.float32)
    inverse[6, 26] = 0.5
    lens = Lens((20, 0, 16, 0, 20, 16, 0, 0, 1), (32, 32))
    points, colours = DepthMap(inverse, True).points(np.full((32, 32), 7, np.uint8), lens)
    assert (points.tolist(), colours.tolist()) == ([[1, -1, 2]], [[7, 7, 7]])


@pytest.mark.parametrize("kind", ["relative", "metric"])
def test_depth_anything_gives_what_its_network_does(tmp_path, kind):
    """On a tiny network of the same architecture, with random weights."""
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=56,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        head_hidden_size=8,
        initializer_range=0.15,
        depth_estimation_type=kind,
    )
    model = transformers.DepthAnythingForDepthEstimation(config).eval()
    model.head.conv3.bias.data.fill_(1)
    model.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_processor_type": "DPTImageProcessor", "size": {"height": 56, "width": 56}}'
    )
    image = np.random.default_rng(0).integers(0, 256, (56, 56, 3), np.uint8)
    rgb = torch.from_numpy(image).flip(2).permute(2, 0, 1)[None] / 127.5 - 1
    wanted = model(rgb).predicted_depth[0].detach().numpy()

    found = DepthAnything(str(tmp_path))(image)
    assert found.metric == (kind == "metric")
    assert wanted.std() > 1e-3
    np.testing.assert_allclose(found.depth if found.metric else found.inverse, wanted, atol=1e-4)


def test_a_missing_model_or_extra_says_what_to_do(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    with pytest.raises(InputError, match="hf download"):
        DepthAnything(str(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="pip install"):
        DepthAnything(str(tmp_path))
