"""From 16-bit images to 8-bit ones, when nothing says how many of the bits a camera uses."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

import numpy as np

from dualbr_ros.errors import InputError, warn

SENSOR_BITS = (10, 12, 14, 16)  # what cameras put in a 16-bit image
SPARE_LOW_BITS = (4, 6, 8)  # what 12, 10 and 8 bits leave empty once a driver moves them to the top
# Cameras write counters and stamps over a few pixels, or over the first or last rows.
STRAY_PIXELS = 64
STRAY_ROWS = 2
LOOKED_AHEAD = 3, 100, 4  # every fourth of the first hundred images: five seconds at 20 Hz


class BitDepth:
    """One camera's scale: `bits`, or else read off all its images so far, so dark ones keep it.

    A recording can set `later` to calls that send its images through this scale.
    Some are made at the first 16-bit image, so that a dark start does not mislead.
    """

    def __init__(self, bits: int | None = None) -> None:
        self.later: Iterable[Callable[[], object]] = ()
        self.given = bits
        self._found = 0
        self._seen = 0  # a mask of the bits that have been in use
        self._clips = False  # whether the brightest pixels so far have all of those set
        self._looking_ahead = False

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """The top 8 of the bits in use. Greater values saturate."""
        bits = self.given or self._find(pixels)
        return np.minimum(pixels >> (bits - 8), 255).astype(np.uint8)

    def _find(self, pixels: np.ndarray) -> int:
        self._note(pixels)
        if self._looking_ahead:
            return 16
        later, self.later, self._looking_ahead = self.later, (), True
        for decode in islice(later, *LOOKED_AHEAD):
            with suppress(InputError):
                decode()
        self._looking_ahead = False
        if not self._seen:
            return 16
        earlier, self._found = self._found, self._bits_in_use()
        if earlier not in (0, self._found):
            warn(
                f"a camera that seemed to use {earlier} bits uses {self._found}, so its brightness "
                "jumps here: set its number of bits"
            )
        elif not earlier and self._seen.bit_length() <= max(self._found - 4, 8):
            warn(
                f"taken as {self._found} bits, a camera's images are dark: set its number of bits "
                "if it has fewer"
            )
        return self._found

    def _note(self, pixels: np.ndarray) -> None:
        picture = pixels[STRAY_ROWS:-STRAY_ROWS] if len(pixels) >= 16 * STRAY_ROWS else pixels
        strays, before = min(STRAY_PIXELS, picture.size // 100), self._seen
        for bit in (1 << place for place in range(16)):
            if not before & bit and np.count_nonzero(picture & bit) > strays:
                self._seen |= bit
        if self._seen != before:
            self._clips = bool((picture == self._seen).any())

    def _bits_in_use(self) -> int:
        highest, empty = self._seen.bit_length(), (self._seen & -self._seen).bit_length() - 1
        # Empty low bits mean a dark image at the top, unless it fills a smaller range to the brim.
        if empty in SPARE_LOW_BITS and not (self._clips and highest in SENSOR_BITS):
            return 16
        return next(bits for bits in SENSOR_BITS if highest <= bits)
