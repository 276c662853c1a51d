"""The compiled kernels against the plain ones, which are the forward model in torch."""

from dataclasses import replace

import pytest
import torch

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.imaging.shutter import Shutter
from dualbr_ros.reconstruct.physics.kernels import cpu, plain
from dualbr_ros.reconstruct.physics.kernels.records import Blend, Canvas
from dualbr_ros.reconstruct.resample import resize

SIZE, GRID = (45, 67), (12, 16)
SPAN = -0.008, 0.012
DOWNWARDS, UPWARDS = Shutter(-0.007, 0.016, 0.002), Shutter(0.009, -0.014, 0.002)


@pytest.fixture(autouse=True, params=range(2))
def seed(request):
    torch.manual_seed(request.param)


def smooth(*shape, size=SIZE):
    return resize(torch.rand(*shape, 9, 11), size)


def picture(channels, size=SIZE):
    return (255 * smooth(channels, size=size)).byte().permute(1, 2, 0).contiguous()


def some_warp(*batch):
    """With one seed, the scan runs upwards and the shake has as many terms as a gyro's."""
    shutter, terms = (UPWARDS, 15) if torch.initial_seed() else (DOWNWARDS, 5)
    flow, offset = (reach * (smooth(*batch, 2, size=GRID) - 0.4) for reach in (15, 0.08))
    return Warp(shutter, flow, offset, 0.004 * torch.randn(2, terms), SPAN)


def some_times(count):
    return SPAN[0] + (SPAN[1] - SPAN[0]) * torch.rand(count)


def gap(kernel, *arguments):
    tuned, wanted = (getattr(module, kernel)(*arguments) for module in (cpu, plain))
    assert (tuned.shape, tuned.dtype) == (wanted.shape, wanted.dtype)
    return (tuned.float() - wanted.float()).abs()


@pytest.mark.parametrize("size", [(13, 20), (2, 2), SIZE, (44, 66), (100, 131), (20, 90)])
def test_resizing(size):
    assert gap("resize", torch.rand(2, *SIZE), size).max() < 1e-4
    assert gap("shrink", picture(3), size).max() < 1e-4


@pytest.mark.parametrize("channels", [1, 3])
def test_image_kernels(channels):
    image, tone = picture(channels), torch.rand(channels, 256).sort().values
    assert gap("enlarge", smooth(channels, size=(7, 9)), SIZE).max() < 1e-5
    assert gap("halve", image).max() <= 1
    assert gap("frame", image, (4, 6)).max() == 0
    assert gap("shade", image, tone, 0.5 + smooth(size=GRID)).max() <= 1
    assert gap("shade", image, tone, torch.ones(GRID)).max() <= 1
    assert gap("shade_light", smooth(channels), tone, 0.5 + smooth()).max() < 1e-4
    assert gap("mix", image, picture(channels), smooth(size=GRID)).max() <= 1
    assert gap("amend", image, 400 * smooth(channels, size=(22, 32)) - 200).max() <= 1


@pytest.mark.parametrize("slopes", [0, 4])
def test_reblur(slopes):
    gaps = gap(
        "reblur", smooth(size=(50, 60)), some_warp(3), SIZE, some_times(8), torch.randn(8, slopes)
    )
    assert gaps[:, 0].max() < 1e-4
    assert gaps.flatten().quantile(0.995) < 1e-4  # rounding may put a sample in the next pixel


def test_residuals():
    gs, means = smooth(1), 0.1 + smooth(8)
    for wanted in (gs, smooth(4)):
        assert gap("mismatch", wanted, means.view(4, 2, *SIZE)).max() < 1e-5
    arguments = gs[0], means, torch.randn(2, SIZE[0]), torch.tensor([3.0, 2.0])
    assert gap("linearise", *arguments).max() < 2e-3


@pytest.mark.parametrize("depth", [2, 3])
def test_steps(depth):
    planes = torch.cat([torch.randn(9, *SIZE), torch.rand(1, *SIZE)])
    assert gap("normal_equations", planes).max() < 1e-5
    arguments = planes, 0.1 * torch.randn(22), torch.tensor([2.0, 3.0, 2.0])[:depth], GRID
    assert gap("pool", *arguments).max() < 1e-5
    field, pooled = torch.randn(depth, *GRID), plain.pool(*arguments)
    assert gap("tilt", field).max() < 1e-5
    assert gap("relax", field, pooled, torch.rand(2, *GRID), 4.0, 1e-3, 5).max() < 1e-4


def test_photometric_slopes():
    arguments = 5 * smooth(3), smooth(3), 0.5 + smooth(), some_warp(), (20, 30), some_times(6)
    assert gap("photometric_slopes", *arguments).flatten().quantile(0.999) < 1e-4


@pytest.mark.parametrize("channels", [1, 3])
def test_drawing(channels):
    coarse = 22, 33
    blend = Blend(
        gs=picture(channels),
        canvas=Canvas(plain.frame(picture(channels), (4, 6)), (45 / 53, 67 / 79)),
        warp=some_warp(),
        weights=1.6 * smooth(2, size=GRID) - 0.3,
        reach=0.008,
        correction=20 * (smooth(channels, size=coarse) - 0.5),
        colour_error=400.0,
        blurred=255 * smooth(size=coarse),
        deblurred=255 * smooth(size=coarse),
        gs_warp=replace(some_warp(), shutter=Shutter(0, 0, 0.018)),
    )
    gaps = gap("draw", blend, torch.tensor([-0.014, -0.004, 0, 0.01]))
    assert gaps.mean() < 0.3
    assert gaps.max() <= 1
