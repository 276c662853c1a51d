import pytest
import torch

from dualbr_ros.reconstruct.network import guidance, inputs
from dualbr_ros.reconstruct.network.config import VARIANTS, NetworkConfig
from dualbr_ros.reconstruct.network.layers import warp
from dualbr_ros.reconstruct.network.model import Network
from dualbr_ros.training.losses import losses


def count_parameters(variant):
    with torch.device("meta"):
        return sum(
            tensor.numel() for tensor in Network(NetworkConfig(variant=variant)).parameters()
        )


def pair(network, rig, height=64, width=64):
    gs, rs = torch.rand(2, 1, 3, height, width, generator=torch.Generator().manual_seed(0))
    return gs, rs, inputs.encode_rows(network.config, rig, height)[None]


@pytest.mark.parametrize(
    ("variant", "count"), [("full", 126_701_158), ("v5", 111_042_976), ("v4", 105_101_680)]
)
def test_parameter_counts_are_those_of_the_authors_checkpoints(variant, count):
    assert count_parameters(variant) == count


def test_lite_is_about_as_large_as_the_papers():
    assert count_parameters("lite") == pytest.approx(59.4e6, rel=0.05)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_loss_reaches_every_parameter(narrow, rig, variant):
    """DistributedDataParallel stops at a parameter that gets no gradient."""
    network, truth = narrow(variant), torch.rand(1, 9, 40, 50)
    prediction = network(*pair(network, rig, 40, 50), truth)
    assert prediction.frames.shape == truth.shape
    losses(prediction, truth).total(1e-4).backward()
    assert [name for name, tensor in network.named_parameters() if tensor.grad is None] == []


def test_the_truth_reaches_only_the_teacher(narrow, rig):
    network = narrow().eval()
    dark, light = (network(*pair(network, rig), torch.full((1, 9, 64, 64), v)) for v in (0.0, 1.0))
    assert torch.equal(dark.frames, light.frames)
    assert not torch.equal(dark.teacher.merged, light.teacher.merged)


@pytest.mark.parametrize("variant", ["full", "tiny"])
def test_mixed_precision_keeps_the_flows_in_float32(narrow, rig, variant):
    network = narrow(variant).eval()
    exact = network(*pair(network, rig))
    with torch.autocast("cpu"):
        mixed = network(*pair(network, rig))
    assert {flows.dtype for flows in mixed.student.flows} == {torch.float32}
    assert 0 < (mixed.frames - exact.frames).abs().mean() < 0.01


def test_warp_addresses_single_pixels_of_a_wide_image_from_half_precision_flows():
    image = (torch.arange(4000.0) % 2).expand(1, 1, 2, -1)
    flows = torch.tensor([1.0, 0, 2, 0]).view(1, 4, 1, 1).expand(-1, -1, 2, 4000).half()
    one_on, two_on = warp(image, flows)[0, :, 0, :-2]
    torch.testing.assert_close(one_on, image[0, 0, 0, 1:-1], atol=2e-3, rtol=0)
    torch.testing.assert_close(two_on, image[0, 0, 0, 2:], atol=2e-3, rtol=0)


def test_the_papers_encoding_counts_rows_from_each_frame(rig):
    encoding = inputs.encode_rows(NetworkConfig(), rig, 800)[..., 0]
    assert encoding[0, [0, 799]].tolist() == [0, 799]
    assert encoding[8, [0, 799]].tolist() == [-792, 7]


def test_hints_point_from_rest_towards_the_true_velocity():
    y, x = torch.meshgrid(torch.arange(48.0), torch.arange(48.0), indexing="ij")
    velocity, delays = (0.6, -0.4), torch.linspace(-0.1, 0.9, 9).view(1, 9, 1, 1)

    def scene(delay):
        return 0.5 + 0.1 * (x + velocity[0] * delay).sin() + 0.1 * (y + velocity[1] * delay).sin()

    gs, rs = scene(delays).square().mean(1, True).sqrt(), scene(0)[None, None]
    hints = guidance.hints(gs, rs, delays.expand(-1, -1, 48, -1), torch.zeros(1, 2, 48, 48))
    assert hints.shape[1] == guidance.CHANNELS
    assert hints[0, 7:9, 10:-10, 10:-10].mean((1, 2)).tolist() == pytest.approx(velocity, rel=0.4)
