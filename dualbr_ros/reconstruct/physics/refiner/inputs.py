"""What the refiner looks at, and the bands of detail that it may weigh anew."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import in_view, instants, pixel_centres, positions, sample
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.records import Blend
from dualbr_ros.reconstruct.resample import Size, resize, scaled, size_of, smooth

INSTANTS = 9  # along a point's path
MIN_PIXELS = 160**2  # in smaller frames the detail is too dense, and it does harm
MAX_PIXELS = 448**2  # frames are halved until they have no more
CELL = 4  # pixels of such a frame along one cell of the features
FEATURES, FINE_BANDS, GREY_BANDS, COLOUR_BANDS = 52, 4, 8, 3
LEVELS = 4.0  # a difference beyond this counts by its logarithm
UNIT = 256  # pixels in an image size, for the motion's features


@dataclass(frozen=True)
class Inputs:
    """For T frames of about H×W = 4h×4w pixels. Bands are in levels."""

    features: Tensor  # T×FEATURES×h×w
    weight: Tensor  # T×1×h×w: the blend's
    fine: Tensor  # T×FINE_BANDS×H×W, grey
    grey: Tensor  # T×GREY_BANDS×2h×2w
    colour: Tensor  # T×COLOUR_BANDS×C×2h×2w, with no grey in them


class PairInputs:
    """The inputs that all frames of a pair share."""

    def __init__(self, blend: Blend, lacking: Tensor) -> None:
        """`lacking` is the C×h×w levels that the re-blur lacks of the GS image."""
        self._blend, self._exposure = blend, blend.gs_warp.shutter.exposure
        gs = working_size(blend.gs[None])
        self._grid = grid = scaled(size_of(gs), 1 / CELL)
        self._half = half = 2 * grid[0], 2 * grid[1]
        self._gs, self._lacking = (
            _Bands.of(bilinear(image, size_of(gs)), half) for image in (gs, lacking[None])
        )
        # The mean of what the re-blur lacks along each point's path, laid out like the RS view.
        paths = self._travel((instants(INSTANTS, gs.device) - 0.5) * self._exposure)[1]
        self._centres = pixel_centres(*half, gs.device)
        self._blame = sample(self._lacking.grey[0], self._centres - bilinear(paths, half)).mean(0)

        flow = resize(blend.warp.flow, grid)[None] * (self._exposure * UNIT)
        speed = flow[:, :1].hypot(flow[:, 1:])
        self._heading, self._fine_heading = (
            bilinear(flow / (speed + 1), size) for size in (half, size_of(gs))
        )
        # A streak's slope along the motion is the difference between what lies at its two ends.
        self._ends = _slope(self._lacking.grey, self._heading) * bilinear(speed, half) / 8
        self._weights = resize(blend.weights, grid).clamp(0, 1)[None]
        self._features = torch.cat(
            [
                *_vectors(flow / 2),
                _asinh(flow - smooth(flow, 6)),
                self._weights,
                *(_texture(band) for band in (2 * self._lacking.grey, self._ends, self._gs.middle)),
                *(_energy(band, grid) for band in (self._gs.fine, self._gs.middle)),
                *(_energy(band, grid) for band in self._lacking.parts),
            ],
            dim=1,
        )

    def of_frames(self, frames: Tensor, times: Tensor) -> Inputs:
        """For the T×H×W×C uint8 frames that were drawn at these times."""
        grid, half, shutter = self._grid, self._half, self._blend.warp.shutter
        gs, lacking, own = self._gs, self._lacking, _Bands.of(working_size(frames), half)
        where, travel = self._travel(times)
        blame = sample(self._blame, self._centres + bilinear(travel, half))
        detail, to_gs = own.grey - smooth(own.grey, 4), gs.grey - own.grey
        since = (times / self._exposure).clamp(-0.5, 0.5)[:, None, None, None].expand(-1, 1, *grid)
        rows = instants(grid[0], times.device)[:, None]
        wait = ((shutter.top + shutter.sweep * rows) / self._exposure - since).clamp(-1.5, 1.5)
        features = [
            self._features,
            *(_texture(band) for band in (detail, to_gs)),
            *(_energy(band, grid) for band in (own.fine, own.middle, to_gs)),
            *_vectors(bilinear(travel, grid) * UNIT),
            2 * bilinear(1 - in_view(where).float(), grid),
            2 * torch.cat([since, wait, wait.abs()], dim=1),
            bilinear(own.grey, grid) / 128,
            _asinh(bilinear(blame, grid)),
        ]
        slope = _slope(own.grey, self._heading)
        along = slope, _slope(slope, self._heading), self._ends
        colours = own.colour - smooth(own.colour, 2), gs.colour - own.colour, lacking.colour
        return Inputs(
            _joined(features),
            self._weights[:, :1].lerp(
                self._weights[:, 1:],
                (since.abs() * (self._exposure / self._blend.reach)).clamp(max=1),
            ),
            _joined([own.fine, _bend(own.whole, self._fine_heading), gs.fine, lacking.fine]),
            _joined([own.middle, detail - own.middle, to_gs, lacking.grey, blame, *along]),
            _joined([band[:, None] for band in colours]),
        )

    def _travel(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Where each cell is read in the RS view, and how far that is from where it would rest."""
        warp = self._blend.warp
        where = positions(warp, times)
        return where, where - warp.offset - pixel_centres(*size_of(where), times.device)


@dataclass(frozen=True)
class _Bands:
    whole: Tensor  # grey
    fine: Tensor  # the grey that half the size lacks
    grey: Tensor  # at half the size, as are the rest
    middle: Tensor  # the grey that a quarter of the size lacks
    colour: Tensor

    @classmethod
    def of(cls, images: Tensor, half: Size) -> _Bands:
        small, grey = bilinear(images, half), images.mean(dim=1, keepdim=True)
        small_grey = bilinear(grey, half)
        middle = small_grey - smooth(small_grey, 2)
        return cls(
            grey, grey - bilinear(small_grey, size_of(grey)), small_grey, middle, small - small_grey
        )

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self.fine, self.grey, self.colour


def working_size(images: Tensor) -> Tensor:
    """T×H×W×C uint8 images as T×C×h×w levels, at the size that they are refined at."""
    small = list(images)
    while small[0][..., 0].numel() > MAX_PIXELS:
        small = [kernels(image).halve(image) for image in small]
    return torch.stack([image.permute(2, 0, 1) for image in small]).float()


def bilinear(planes: Tensor, size: Size) -> Tensor:
    """Unlike `resize`, it takes no matrix products, and aliases when it shrinks by over half."""
    return planes if size_of(planes) == size else F.interpolate(planes, size, mode="bilinear")


def _slope(grey: Tensor, heading: Tensor) -> Tensor:
    """The first derivative along a field of unit vectors."""
    padded = F.pad(grey, (1, 1, 1, 1), mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return (heading[:, :1] * across + heading[:, 1:] * down) / 2


def _bend(grey: Tensor, heading: Tensor) -> Tensor:
    """The second derivative. Adding it smooths along the motion, where the errors mostly lie."""
    return _slope(_slope(grey, heading), heading)


def _asinh(x: Tensor) -> Tensor:
    """Torch's own is not vectorised."""
    return (x.abs() + (x * x + 1).sqrt()).log().copysign(x)


def _texture(band: Tensor) -> Tensor:
    """Each cell's four values of a band at half the size."""
    return F.pixel_unshuffle(_asinh(band / LEVELS), 2)


def _energy(band: Tensor, grid: Size) -> Tensor:
    return resize(band.square().mean(dim=1, keepdim=True), grid).log1p() / 2


def _vectors(pixels: Tensor) -> list[Tensor]:
    """A field, its length, and its slopes: these show stretching and the edges of moving things."""
    slopes = torch.cat(torch.gradient(pixels, dim=(2, 3)), dim=1)
    return [
        _asinh(pixels / 8),
        _asinh(pixels[:, :1].hypot(pixels[:, 1:]) / 4),
        _asinh(3 * slopes),
    ]


def _joined(parts: list[Tensor]) -> Tensor:
    """Along the second axis, with those of the pair repeated for each frame."""
    frames = max(len(part) for part in parts)
    return torch.cat([part.expand(frames, *part.shape[1:]) for part in parts], dim=1)
