"""The tuned kernels against the plain ones, which are the forward model in torch."""

from dataclasses import replace

import pytest
import torch

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.physics.kernels import cpu, plain
from dualbr_ros.reconstruct.physics.motion import SHAKE_DEGREE
from dualbr_ros.reconstruct.resample import resize

SIZE = 45, 67


@pytest.fixture(autouse=True, params=range(2))
def seed(request):
    torch.manual_seed(request.param)


def smooth(*shape, size=SIZE):
    return resize(torch.rand(*shape, 9, 11), size)


def picture(channels):
    return (255 * smooth(channels)).byte().permute(1, 2, 0).contiguous()


def some_warp(*batch, size=SIZE):
    scan = Scan(0.1, 0.8, 0.1) if torch.initial_seed() else Scan(0.9, -0.7, 0.1)
    drift, offset = (reach * (smooth(*batch, 2, size=size) - 0.5) for reach in (0.3, 0.04))
    return Warp(scan, drift, offset, 0.004 * torch.randn(2, SHAKE_DEGREE + 1))


def gap(kernel, *arguments):
    tuned, wanted = (getattr(module, kernel)(*arguments) for module in (cpu, plain))
    assert (tuned.shape, tuned.dtype) == (wanted.shape, wanted.dtype)
    return (tuned.float() - wanted.float()).abs()


@pytest.mark.parametrize("channels", [1, 3])
def test_image_kernels(channels):
    image = picture(channels)
    assert gap("shrink", image, (13, 20)).max() < 1e-5
    assert gap("enlarge", smooth(channels, size=(7, 9)), SIZE).max() < 1e-5
    assert gap("look_up", image, (255 * torch.rand(channels, 256)).byte()).max() == 0
    assert gap("survey", image.permute(2, 0, 1)[:, ::2, 1::2]).max() < 1e-3
    assert gap("denoise", image, torch.tensor(30.0)).max() <= 1


@pytest.mark.parametrize("slopes", [0, 4])
def test_reblur(slopes):
    gaps = gap("reblur", smooth(), some_warp(3), torch.randn(8, slopes))
    assert gaps[:, 0].max() < 1e-4
    assert gaps.flatten().quantile(0.995) < 1e-4  # rounding may put a sample in the next pixel


def test_relax():
    links = torch.rand(2, *SIZE)
    links[0, :, -1] = links[1, -1] = 0
    inverse = torch.eye(2)[:, :, None, None].expand(2, 2, *SIZE) / 5
    assert gap("relax", smooth(2), inverse, smooth(2), links, 5).max() < 1e-4


@pytest.mark.parametrize(("channels", "count"), [(3, 9), (1, 10)])
def test_draw(channels, count):
    warp, trust = some_warp(size=(12, 16)), smooth(size=(12, 16))
    warp = replace(warp, offset=warp.offset + 0.02)
    views = picture(channels), picture(channels)
    gaps = gap("draw", *views, warp, trust, torch.tensor(0.7), torch.rand(count + 3), count)
    assert gaps.mean() < 0.3
    assert gaps.flatten().quantile(0.99) <= 1
