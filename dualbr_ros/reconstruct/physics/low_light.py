"""Less noise in the RS image: averaged with the one before, and each band of its detail shrunk.

A dark sensor's noise is coloured, comes in blotches after demosaicing, and varies with the level.
So it is measured for each band, for brightness and colour apart, and for each range of levels.
"""

from functools import reduce
from itertools import pairwise
from operator import add, mul

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.physics.search import pooled
from dualbr_ros.reconstruct.resample import scaled, size_of

LOW_LIGHT = 3.5  # levels of noise, above which averaging and filtering pay off
QUIET_HALF = 0.3247  # the mean of the smaller half of |x|, for a standard normal x
SLACK = 1.5  # noise is stronger in some places than its one σ says
BANDS = 4
WINDOW, BAND_WINDOW = 5, 3.3  # pixels, over which the power of a difference or a band is taken
RANGES = 6  # of levels, with equally many pixels
SAMPLES = 11 * RANGES  # along each side of an image, where its noise is measured
QUIET, QUIET_SHARE = 0.12, 0.55  # a quantile of the power, and its share of pure noise's mean
DECAY = 0.2  # at most this much of a band's noise is in the next; the rest there is detail
CAUTION = 0.9, 2.5  # times the noise: the power up to which brightness and colour are dropped


def noise(image: Tensor) -> float:
    """The σ of an H×W×C image's noise, in levels, from the smoother half of some 2×2 patches."""
    green = image[:, :, image.shape[2] // 2]
    down, across = (max(side // SAMPLES, 2) for side in green.shape)
    patches = green.unfold(0, 2, down).unfold(1, 2, across).reshape(-1, 4).float()
    checker = (patches[:, 0] - patches[:, 1] - patches[:, 2] + patches[:, 3]).abs() / 2
    quiet = checker.topk(len(checker) // 2, largest=False, sorted=False).values
    return float(quiet.mean()) / QUIET_HALF


def averaged(image: Tensor, sigma: float, earlier: Tensor, flow: Tensor) -> tuple[Tensor, float]:
    """The mean of an H×W×C uint8 image and an earlier one, and the σ of the noise that is left.

    The latter is read along a 2×h×w flow, and counts where it differs by no more than noise would.
    """
    kernel, channels, grid = kernels(image), image.shape[2], size_of(flow)
    cells = pixel_centres(*grid, flow.device)

    def mixed(ours: Tensor, theirs: Tensor, share: Tensor) -> Tensor:
        return kernel.morph(ours, theirs, torch.cat([cells, cells + flow, share])[None])[0]

    # At half the size, a difference stands out from the noise.
    half = kernel.halve(image)
    moved = mixed(half, kernel.halve(earlier), torch.ones_like(flow[:1]))
    energy = pooled((kernel.luma(half) - kernel.luma(moved)).square()[None], WINDOW, grid)
    energy = energy / (sigma**2 / 2 / min(channels, 2))
    weight = 1 / (1 + (energy - SLACK).clamp(min=0)) ** 2
    return mixed(image, earlier, weight / (1 + weight)), sigma / (1 + float(weight.mean())) ** 0.5


def denoised(image: Tensor) -> Tensor:
    """An H×W×C uint8 image, less what noise explains of each band of its Laplacian pyramid."""
    resize, pyramid = kernels(image).resize, [image.permute(2, 0, 1).contiguous().float()]
    for _ in range(BANDS):
        pyramid.append(resize(pyramid[-1], scaled(size_of(pyramid[-1]), 1 / 2)))
    usual = pyramid[2].mean(dim=0, keepdim=True)
    levels, order = resize(usual, (SAMPLES, SAMPLES)).flatten().sort()
    levels, order = levels.view(RANGES, -1).mean(dim=1)[:, None, None], order.view(RANGES, -1)

    bands, ceiling = [], levels.new_full((), torch.inf)
    for fine, coarse in pairwise(pyramid):
        size, grid = size_of(fine), scaled(size_of(fine), 1 / BAND_WINDOW)
        parts = [band := fine - resize(coarse, size)]
        if len(band) > 1:  # its grey, and its colour
            parts = [grey := band.mean(dim=0, keepdim=True), band.sub_(grey)]
        power = resize(torch.stack([part.square().mean(dim=0) for part in parts]), grid)
        some = F.interpolate(power[None], (SAMPLES, SAMPLES))[0].flatten(1)[:, order]
        quiet = some.kthvalue(round(QUIET * order.shape[1]), dim=2).values
        noises = (quiet / QUIET_SHARE).minimum(ceiling)
        ceiling = DECAY * noises
        steps = ((resize(usual, grid) - levels[:-1]) / (levels.diff(dim=0) + 1e-3)).clamp(0, 1)
        at_level = noises[:, :1, None] + torch.tensordot(noises.diff(dim=1), steps, 1)
        shares = torch.stack([*map(mul, at_level, CAUTION)]) / (power + 1e-6)
        gains = resize((1 - shares**2).clamp(min=0), size)  # steeper than Wiener's
        bands.append(reduce(add, map(mul, parts, gains)))

    result = pyramid[-1]
    for band in bands[::-1]:
        result = band.add_(resize(result, size_of(band)))
    return result.round_().clamp_(0, 255).byte().permute(1, 2, 0).contiguous()
