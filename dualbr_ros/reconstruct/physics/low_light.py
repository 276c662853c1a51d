"""Strong noise taken out of one image, by shrinking each band of a Laplacian pyramid.

A dark sensor's noise is coloured, comes in blotches after demosaicing, and varies with the level.
So it is measured for each band, for brightness and colour apart, and for each range of levels.
"""

from itertools import pairwise

import cv2
import numpy as np

BANDS = 4
WINDOW = 5  # pixels of a band, over which its power is taken
RANGES = 6  # of levels, with equally many pixels
SAMPLES = 64  # along each side of a band
QUIET, QUIET_SHARE = 12, 0.55  # a percentile of the power, and its share of pure noise's mean
DECAY = 0.2  # at most this much of a band's noise is in the next; the rest there is detail
CAUTION = 0.9, 2.5  # times the noise: the power up to which brightness and colour are dropped
NOISY = 0.35  # of the contrast; a well-lit image's mean checker response is well below it


def is_noisy(image: np.ndarray) -> bool:
    """Whether an H×W×C image's noise is a large part of its contrast, in any tone."""
    down, across = (max(side // SAMPLES, 2) for side in image.shape[:2])
    a, b, c, d = (
        image[y : y - 2 : down, x : x - 2 : across, image.shape[2] // 2].astype(np.float32)
        for y, x in np.ndindex(2, 2)
    )
    return bool(np.abs(a - b - c + d).mean() > NOISY * a.std())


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
