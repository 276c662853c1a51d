"""The compiled kernels against the plain ones, which are the forward model in torch."""

import pytest
import torch

from dualbr_ros.imaging.forward import pixel_centres
from dualbr_ros.reconstruct.kernels import cpu, plain
from dualbr_ros.reconstruct.kernels.records import Blur

SIZE, GRID = (45, 67), (12, 16)


@pytest.fixture(autouse=True, params=range(2))
def some(request, arguments):
    torch.manual_seed(request.param)
    return arguments(SIZE, GRID)


def gap(kernel, *arguments):
    wanted, tuned = (getattr(module, kernel)(*arguments) for module in (plain, cpu))
    assert (tuned.shape, tuned.dtype) == (wanted.shape, wanted.dtype)
    return (tuned.float() - wanted.float()).abs()


@pytest.mark.parametrize(
    "size", [(13, 20), (2, 2), SIZE, (44, 66), (100, 131), (90, 2000), (20, 90)]
)
def test_resizing(some, size):
    assert gap("resize", torch.rand(2, *SIZE), size).max() < 1e-4
    assert gap("shrink", some.picture(3), size).max() < 1e-4


@pytest.mark.parametrize("channels", [1, 3])
def test_image_kernels(some, channels):
    image, tone = some.picture(channels), torch.rand(channels, 256).sort().values
    assert gap("halve", image).max() <= 1
    assert gap("shade", image, tone, 0.5 + some.smooth(size=GRID)).max() <= 1
    assert gap("shade", image, tone, torch.ones(GRID)).max() <= 1
    assert gap("shade_light", some.smooth(channels), tone, 0.5 + some.smooth()).max() < 1e-4
    assert gap("luma", image).max() <= 1
    assert gap("brighten", image, 400 * some.smooth() - 200).max() <= 1


@pytest.mark.parametrize("slopes", [0, 4])
def test_reblur(some, slopes):
    light, warp = some.smooth(size=(50, 60)), some.warp(3, upwards=bool(torch.initial_seed()))
    gaps = gap("reblur", light, warp, SIZE, some.times(8), torch.randn(8, slopes))
    assert gaps[:, 0].max() < 1e-4
    assert gaps.flatten().quantile(0.995) < 1e-4  # rounding may put a sample in the next pixel


def test_residuals(some):
    gs, means = some.smooth(1), 0.1 + some.smooth(8)
    for wanted in (gs, some.smooth(4)):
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
    normal = plain.normal_equations(planes)
    assert gap("solve", normal[:-1, :-1], normal[:-1, -1:]).max() < 1e-4
    assert gap("relax", field, pooled, 0.5, 4.0, 1e-3, 5).max() < 1e-4


def test_photometric_slopes(some):
    planes = 5 * some.smooth(3), some.smooth(3), 0.5 + some.smooth()
    gaps = gap("photometric_slopes", *planes, some.warp(), (20, 30), some.times(6))
    assert gaps.flatten().quantile(0.999) < 1e-4


def test_the_passes_of_a_deconvolution():
    plane, blur = (
        torch.rand(48, 64),
        Blur(torch.randint(-5, 6, (3, 2, 8, 2)), torch.rand(3, 2, 8), 5),
    )
    assert gap("correlate", plane, blur).max() < 1e-5
    duals = torch.zeros(2, 2, 49, 65)
    for _ in range(2):
        flat = (
            each.flatten(plane, dual, 0.1, 3)
            for each, dual in zip((cpu, plain), duals, strict=True)
        )
        torch.testing.assert_close(*flat)


@pytest.mark.parametrize("channels", [1, 3])
def test_drawing(some, channels):
    gaps = gap("draw", some.blend(channels), torch.tensor([-0.014, -0.004, 0, 0.01]))
    assert gaps.mean() < 0.3
    assert gaps.max() <= 1


@pytest.mark.parametrize("channels", [1, 3])
def test_morphing_and_amending(some, channels):
    images = torch.stack([some.picture(channels) for _ in range(2)])
    moves = 0.3 * (some.smooth(3, 4, size=GRID) - 0.5) + pixel_centres(*GRID).repeat(2, 1, 1)
    sources = torch.cat([moves, some.smooth(3, 1, size=GRID)], dim=1)
    assert gap("splat", torch.rand(4, *GRID), moves[:, :2]).max() < 1e-5
    assert gap("morph", *images, sources).max() <= 1
    changes = some.smooth(2, channels + 2, size=(22, 33)) - 0.5
    changes[:, :channels] *= 200
    assert gap("amend", images, changes).max() <= 1
