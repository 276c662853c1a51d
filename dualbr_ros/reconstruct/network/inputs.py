"""A rig's images as the network expects them, in training and in inference alike.

That is BGR from 0 to 1, scanned from the top down, with both views in one geometry and tone.
"""

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.forward import instants, pixel_centres, sample
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.network.config import NetworkConfig


def check_rig(config: NetworkConfig, rig: Rig) -> None:
    """Refuse a rig whose views this network could not relate, whatever its weights."""
    if config.guided and rig.stereo:
        raise InputError(
            "a guided network, such as tiny, cannot serve a stereo rig: "
            "use the physics method, or another variant trained on stereo data"
        )


def planes(rig: Rig, images: Tensor) -> Tensor:
    """…×3×H×W values for …×H×W×C uint8 images in the GS camera's view."""
    return upright(rig, _colour(images) / 255)


def rs_planes(rig: Rig, image: Tensor) -> Tensor:
    """3×H×W values for an unmirrored H×W×C uint8 RS image."""
    levels = _colour(image)
    if rig.rs.tone:
        tables = [np.interp(range(256), np.linspace(0, 255, len(c)), c) for c in rig.rs.tone]
        table = torch.from_numpy(np.stack(tables)).float().to(image.device).expand(3, -1)
        levels = table.gather(1, levels.flatten(1).long()).view(levels.shape)
    values = levels / 255
    if rig.rs.alignment:
        affine = values.new_tensor(rig.rs.alignment)
        centres = pixel_centres(image.shape[0], image.shape[1], image.device)
        values = sample(values, torch.tensordot(affine[:, :2], centres, 1) + affine[:, 2:, None])
    return upright(rig, values)


def upright(rig: Rig, stack: Tensor) -> Tensor:
    """Flip a …×H×W stack if the rig scans from the bottom up. Twice gives the original."""
    return stack.flip(-2) if rig.rs.scan == "bottom_up" else stack


def row_delays(rig: Rig, frames: int, height: int) -> Tensor:
    """Each upright RS row's time minus each frame's, N×H×1, in exposures."""
    _, shutter = rig.shutters(height)
    rows = upright(rig, shutter.top + shutter.sweep * instants(height).view(-1, 1))
    return rows / rig.gs.exposure - instants(frames).view(-1, 1, 1)


def encode_rows(config: NetworkConfig, rig: Rig, height: int) -> Tensor:
    """The temporal positional encoding, N×H×1.

    The paper's (its equation 9) is in rows, and assumes that the scan spans the exposure.
    """
    if config.guided:
        return row_delays(rig, config.frames, height)
    rows_per_frame = (height - 1) // (config.frames - 1)
    frames = torch.arange(config.frames).view(-1, 1, 1)
    return (torch.arange(height).view(-1, 1) - rows_per_frame * frames).float()


def _colour(images: Tensor) -> Tensor:
    return images.expand(*images.shape[:-1], 3).movedim(-1, -3).contiguous()
