"""Less noise in the RS image: averaged with earlier ones, and each band of its detail shrunk.

A dark sensor's noise is coloured, comes in blotches after demosaicing, and varies with the level.
So it is measured for each band, for brightness and colour apart, and for each range of levels.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import pixel_centres, sample
from dualbr_ros.reconstruct.devices import download
from dualbr_ros.reconstruct.physics.canvas import displaced
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.search import pooled
from dualbr_ros.reconstruct.resample import size_of

LOW_LIGHT = 3.5  # levels of noise, above which averaging and filtering pay off
CHECKER = np.array([0.5, -0.5, -0.5, 0.5])
QUIET_HALF = 0.3247  # the mean of the smaller half of |x|, for a standard normal x
SLACK = 1.5  # noise is stronger in some places than its one σ says
BANDS = 4
WINDOW = 5  # pixels, over which the power of a band or of a difference is taken
RANGES = 6  # of levels, with equally many pixels
SAMPLES = 64  # along each side of an image, where its noise is measured
QUIET, QUIET_SHARE = 12, 0.55  # a percentile of the power, and its share of pure noise's mean
DECAY = 0.2  # at most this much of a band's noise is in the next; the rest there is detail
CAUTION = 0.9, 2.5  # times the noise: the power up to which brightness and colour are dropped


def noise(image: Tensor) -> float:
    """The σ of an H×W×C image's noise, in levels, from the smoother half of some 2×2 patches."""
    green = image[:, :, image.shape[2] // 2]
    down, across = (max(side // SAMPLES, 2) for side in green.shape)
    patches = green.unfold(0, 2, down).unfold(1, 2, across)
    checker = np.abs(download(patches).reshape(-1, 4) @ CHECKER)
    half = len(checker) // 2
    return float(np.partition(checker, half)[:half].mean()) / QUIET_HALF


def averaged(
    image: Tensor, sigma: float, earlier: Sequence[tuple[Tensor, Tensor]]
) -> tuple[Tensor, float]:
    """The mean of an H×W×C uint8 image and earlier ones, and the σ of the noise that is left.

    Each earlier image comes with the flow to it from the one after it. It counts where it differs
    by no more than noise explains.
    """
    channels, kernel = image.shape[2], kernels(image)
    mean, so_far = image, earlier[0][1][:2] * 0
    cells, count = pixel_centres(*size_of(so_far), image.device), torch.ones_like(so_far[0])
    reference, expected = _half_grey(image), sigma**2 / 2 / min(channels, 2)
    for other, flow in earlier:
        so_far = so_far + sample(flow[:2], cells + so_far)
        moved = displaced(other, so_far)
        energy = pooled((reference - _half_grey(moved)).square()[None], WINDOW, size_of(count))[0]
        weight = 1 / (1 + (energy / expected - SLACK).clamp(min=0)) ** 2
        count = count + weight
        mean = kernel.mix(mean, moved, weight / count)
    return mean, sigma / float(count.mean()) ** 0.5


def denoised(image: np.ndarray) -> np.ndarray:
    """Of an H×W×C uint8 image."""
    pyramid = [image.astype(np.float32)]
    for _ in range(BANDS):
        pyramid.append(np.atleast_3d(cv2.pyrDown(pyramid[-1])))
    usual = cv2.resize(_brightness(pyramid[2]), (SAMPLES, SAMPLES))
    order = np.array_split(usual.ravel().argsort(), RANGES)
    levels = [usual.ravel()[each].mean() for each in order]

    bands, ceiling = [], np.full((2, RANGES), np.inf)
    for fine, coarse in pairwise(pyramid):
        smooth = _enlarged(coarse, fine)
        brightness = _brightness(band := fine - smooth)
        level = cv2.convertScaleAbs(cv2.blur(_brightness(smooth), (WINDOW, WINDOW)))
        kept = np.zeros_like(band)
        parts = (brightness, band - brightness) if band.shape[2] > 1 else (brightness,)
        for kind, part in enumerate(parts):
            power = cv2.blur(_brightness(part * part), (WINDOW, WINDOW))
            some = cv2.resize(power, usual.shape, interpolation=cv2.INTER_NEAREST).ravel()
            seen = [np.percentile(some[each], QUIET) / QUIET_SHARE for each in order]
            noise = np.minimum(seen, ceiling[kind])
            ceiling[kind] = DECAY * noise
            table = np.interp(np.arange(256), levels, CAUTION[kind] * noise).astype(np.float32)
            share = cv2.LUT(level, table) / (power + 1e-6)
            kept += part * (1 - share**2).clip(0)[..., None]  # steeper than Wiener's, for edges
        bands.append(kept)

    result = pyramid[-1]
    for band in bands[::-1]:
        result = band + _enlarged(result, band)
    return np.atleast_3d(cv2.convertScaleAbs(result.clip(0)))


def _brightness(image: np.ndarray) -> np.ndarray:
    channels = image.shape[2]
    return np.atleast_3d(cv2.transform(image, np.full((1, channels), 1 / channels)))


def _enlarged(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.atleast_3d(cv2.pyrUp(image, dstsize=like.shape[1::-1]))


def _half_grey(image: Tensor) -> Tensor:
    """Where a difference stands out from the noise."""
    return kernels(image).halve(image).permute(2, 0, 1).sum(dim=0) / image.shape[2]
