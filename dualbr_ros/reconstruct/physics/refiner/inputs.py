"""The bands of detail that the refiner may add to a frame, and what it looks at to weigh them.

The best weights of a linear filter depend only on how its bands correlate. So the refiner sees
their products in each cell, and the motion there, and never a picture.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import in_view, instants, pixel_centres, positions, sample
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.kernels.records import Blend
from dualbr_ros.reconstruct.physics.motion import length
from dualbr_ros.reconstruct.resample import Size, resize, scaled, size_of, smooth

INSTANTS = 7  # along a point's path
MIN_PIXELS = 160**2  # in smaller frames the detail is too dense, and it does harm
CELL = 4  # pixels of a coarse frame along one cell
GREY_BANDS, COLOUR_BANDS, FEATURES = 8, 3, 65
POWER = 4.0  # squared levels; a product beyond this counts by its logarithm
UNIT = 256  # pixels in an image size, for the motion's features


@dataclass(frozen=True)
class Inputs:
    """For T coarse frames of H×W pixels, with h×w cells. Bands are in levels."""

    features: Tensor  # T×FEATURES×h×w
    weight: Tensor  # T×1×h×w: the blend's
    frames: Tensor  # T×C×H×W
    grey: Tensor  # T×GREY_BANDS×1×H×W
    colour: Tensor  # T×COLOUR_BANDS×C×H×W, with no grey in them


class PairInputs:
    """The inputs that all frames of a pair share."""

    def __init__(self, blend: Blend, lacking: Tensor) -> None:
        """`lacking` is the C×H×W levels that the re-blur lacks of the coarse GS image."""
        self._blend, self._exposure = blend, blend.gs_warp.shutter.exposure
        self._size = size = size_of(lacking)
        self._grid = grid = scaled(size, 1 / CELL)
        self._gs, self._gs_colour = split(coarse(blend.gs[None], size))
        self._lacking, self._lacking_colour = split(lacking[None])
        self._gs_fine = self._gs - _smooth(self._gs)
        # The mean of what the re-blur lacks along each point's path, laid out like the RS view.
        paths = self._travel((instants(INSTANTS, lacking.device) - 0.5) * self._exposure)[1]
        self._pixels = pixel_centres(*size, lacking.device)
        self._blame = sample(self._lacking[0], self._pixels - resized(paths, size)).mean(dim=0)

        flow = resize(blend.warp.flow, grid)[None] * (self._exposure * UNIT)
        speed = length(flow)[:, None]
        self._heading = resized(flow / (speed + 1), size)
        # A streak's slope along the motion is the difference between what lies at its two ends.
        self._ends = _slope(_smooth(self._lacking), self._heading) * resized(speed, size) / 8
        self._weights = resize(blend.weights, grid).clamp(0, 1)[None]
        self._features = [*_vectors(flow / 2), _asinh(flow - smooth(flow, 3)), self._weights]

    def of_frames(self, frames: Tensor, times: Tensor) -> Inputs:
        """For the T×H×W×C uint8 frames that were drawn at these times."""
        grid, blend, small = self._grid, self._blend, coarse(frames, self._size)
        (own, colour), (where, travel) = split(small), self._travel(times)
        since = (times / self._exposure).clamp(-0.5, 0.5)[:, None, None, None]
        soft, slope = _smooth(own), _slope(own, self._heading)
        blame = sample(self._blame, self._pixels + resized(travel, self._size))
        details = own - soft, _slope(slope, self._heading), slope, self._gs_fine, self._gs - own
        greys = _bands([*details, self._lacking, blame, self._ends * (2 * since)])
        colours = _bands([colour - _smooth(colour), self._gs_colour - colour, self._lacking_colour])

        shutter, rows = blend.warp.shutter, instants(grid[0], times.device)[:, None]
        wait = ((shutter.top + shutter.sweep * rows) / self._exposure - since).clamp(-1.5, 1.5)
        features = [
            *self._features,
            *(_asinh(products(bands, grid) / POWER) / 2 for bands in (greys, colours)),
            *_vectors(resized(travel, grid) * UNIT),
            2 * resized(1 - in_view(where).float(), grid),
            *(2 * each for each in (since, wait, wait.abs())),
            resized(own, grid) / 128,
        ]
        lateness = (since.abs() * (self._exposure / blend.reach)).clamp(max=1)
        return Inputs(
            torch.cat([each.expand(len(times), -1, *grid) for each in features], dim=1),
            self._weights[:, :1].lerp(self._weights[:, 1:], lateness),
            small,
            greys,
            colours,
        )

    def _travel(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Where each cell is read in the RS view, and how far that is from where it would rest."""
        warp = self._blend.warp
        where = positions(warp, times)
        return where, where - warp.offset - pixel_centres(*size_of(where), times.device)


def products(bands: Tensor, grid: Size) -> Tensor:
    """The mean product of each two of T×K×C×H×W bands around each cell: their upper triangle."""
    bands = bands[..., ::2, ::2].contiguous()  # a quarter of the pixels says nearly as much
    rows = (bands[:, k, None] * bands[:, k:] for k in range(bands.shape[1]))
    means = (each[:, :, 0] if bands.shape[2] == 1 else each.mean(dim=2) for each in rows)
    return torch.cat([resized(each, grid) for each in means], dim=1)


def coarse(images: Tensor, size: Size) -> Tensor:
    """T×H×W×C uint8 images as T×C×h×w levels, halved until they have this size."""
    small = list(images)
    while len(small[0]) > size[0]:
        small = [kernels(image).halve(image) for image in small]
    return torch.stack([image.permute(2, 0, 1) for image in small]).float()


def split(images: Tensor) -> tuple[Tensor, Tensor]:
    """The grey of T×C×H×W images, and the colour that is left."""
    grey = images.mean(dim=1, keepdim=True)
    return grey, images - grey


def resized(planes: Tensor, size: Size) -> Tensor:
    """Of T×K×H×W planes."""
    return kernels(planes).resize(planes.flatten(0, 1), size).unflatten(0, planes.shape[:2])


def _smooth(planes: Tensor) -> Tensor:
    return resized(resized(planes, scaled(size_of(planes), 1 / 2)), size_of(planes))


def _slope(grey: Tensor, heading: Tensor) -> Tensor:
    """The first derivative along a field of unit vectors."""
    padded = F.pad(grey, (1, 1, 1, 1), mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return across.mul_(heading[:, :1] / 2).addcmul_(down, heading[:, 1:] / 2)


def _asinh(x: Tensor) -> Tensor:
    """Torch's own is not vectorised."""
    return (x * x).add_(1).sqrt_().add_(x.abs()).log_().copysign_(x)


def _vectors(pixels: Tensor) -> list[Tensor]:
    """A field, its length, and its slopes: these show stretching and the edges of moving things."""
    slopes = torch.cat(torch.gradient(pixels, dim=(2, 3)), dim=1)
    return [_asinh(pixels / 8), _asinh(length(pixels)[:, None] / 4), _asinh(2 * slopes)]


def _bands(bands: list[Tensor]) -> Tensor:
    """Along a new second axis, with those of the pair repeated for each frame."""
    return torch.stack(torch.broadcast_tensors(*bands), dim=1)
