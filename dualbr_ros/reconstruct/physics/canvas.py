"""Images that can be drawn along a motion."""

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import Warp
from dualbr_ros.imaging.shutter import Shutter
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.kernels.records import Blend, Canvas
from dualbr_ros.reconstruct.resample import Size


def framed(image: Tensor, margins: Size = (1, 1)) -> Canvas:
    """A canvas whose margins repeat an H×W×C uint8 image's border, and count as unseen."""
    pixels = kernels(image).frame(image, margins)
    return Canvas(pixels, (len(image) / len(pixels), image.shape[1] / pixels.shape[1]))


def alone(image: Tensor, warp: Warp, shape: tuple[int, ...]) -> Blend:
    """What draws frames of this shape from one image, and repeats its border."""
    channels, nothing = shape[2], warp.flow.new_zeros(2, 2)
    return Blend(
        gs=image.new_zeros(shape),
        canvas=framed(image, (0, 0)),
        warp=warp,
        weights=torch.ones_like(warp.flow),
        reach=1.0,
        correction=nothing.expand(channels, -1, -1),
        colour_error=0.0,
        blurred=nothing,
        deblurred=nothing,
        gs_warp=warp,
    )


def displaced(image: Tensor, displacement: Tensor) -> Tensor:
    """An H×W×C uint8 image, each pixel of which is read a coarse 2×h×w displacement away."""
    warp = Warp.steady(Shutter(1.0, 0.0, 0.0), displacement)
    return kernels(image).draw(alone(image, warp, image.shape), displacement.new_zeros(1))[0]
