"""The compiled kernels against the plain ones, which are the forward model in torch."""

import pytest
import torch

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.imaging.rig import Scan
from dualbr_ros.reconstruct.physics.kernels import cpu, plain
from dualbr_ros.reconstruct.physics.kernels.records import Canvas
from dualbr_ros.reconstruct.resample import resize

SIZE, GRID = (45, 67), (12, 16)


@pytest.fixture(autouse=True, params=range(2))
def seed(request):
    torch.manual_seed(request.param)


def smooth(*shape, size=SIZE):
    return resize(torch.rand(*shape, 9, 11), size)


def picture(channels, size=SIZE):
    return (255 * smooth(channels, size=size)).byte().permute(1, 2, 0).contiguous()


def some_warp(*batch):
    """With one seed, the scan runs upwards and the shake has as many terms as a gyro's."""
    scan, terms = (Scan(0.9, -0.7, 0.1), 15) if torch.initial_seed() else (Scan(0.1, 0.8, 0.1), 5)
    flow, offset = (reach * (smooth(*batch, 2, size=GRID) - 0.4) for reach in (0.3, 0.08))
    return Warp(scan, flow, offset, 0.004 * torch.randn(2, terms))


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
    assert gap("clipped", image, 150, GRID).max() < 1e-5
    assert gap("halve", image).max() <= 1
    assert gap("frame", image, (4, 6)).max() == 0
    assert gap("shade", image, tone, 0.5 + smooth(size=GRID)).max() <= 1
    assert gap("shade", image, tone, torch.ones(GRID)).max() <= 1
    assert gap("shade_light", smooth(channels), tone, 0.5 + smooth()).max() < 1e-4
    assert gap("survey", image.permute(2, 0, 1)[:, ::2, 1::2]).max() < 1e-3
    assert gap("denoise", image, 30.0).max() <= 1
    assert gap("amend", image, 400 * smooth(channels, size=(22, 32)) - 200).max() <= 1


@pytest.mark.parametrize("slopes", [0, 4])
def test_reblur(slopes):
    gaps = gap(
        "reblur", smooth(size=(50, 60)), some_warp(3), SIZE, torch.rand(8), torch.randn(8, slopes)
    )
    assert gaps[:, 0].max() < 1e-4
    assert gaps.flatten().quantile(0.995) < 1e-4  # rounding may put a sample in the next pixel


def test_residuals():
    gs, means = smooth(), 0.1 + smooth(8)
    assert gap("mismatch", gs, means.view(4, 2, *SIZE)).max() < 1e-5
    arguments = gs, means, torch.randn(2, SIZE[0]), torch.tensor([3.0, 2.0]), 0.01, 0.1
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
    arguments = 5 * smooth(3), smooth(3), 0.5 + smooth(), some_warp(), (20, 30), (4, 6, 12)
    assert gap("photometric_slopes", *arguments).flatten().quantile(0.999) < 1e-4


@pytest.mark.parametrize("channels", [1, 3])
def test_drawing(channels):
    gs, warp = picture(channels), some_warp()
    canvas = Canvas(plain.frame(picture(channels), (4, 6)), (45 / 53, 67 / 79))
    assert gap("correct", gs, canvas, warp, 0.7, 9).max() < 1
    correction = 20 * (smooth(channels, size=(22, 33)) - 0.5)
    times = torch.tensor([-0.2, 0.3, 0.5, 1.0])
    gaps = gap("draw", gs, canvas, warp, 1.2 * smooth(size=GRID), correction, 0.7, times)
    assert gaps.mean() < 0.3
    assert gaps.max() <= 1
