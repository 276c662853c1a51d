"""Drawing the frames at full size, taking from each view what it does well."""

import torch
from torch import Tensor

from dualbr_ros.imaging.forward import instants, positions
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.motion import pixels_per_unit
from dualbr_ros.reconstruct.physics.solver import Solution
from dualbr_ros.reconstruct.resample import size_of

INSTANTS = 9  # in the re-blur that corrects the frames
NOISE_SAMPLES = 48  # along each side of an image
QUIET_HALF = 0.3247  # the mean of the smaller half of |x|, for a standard normal x
RS_FAVOUR = 2.0  # what the re-blur lacks comes from errors of motion too, not from noise alone
CLEAN = 2.5  # levels of noise below which filtering loses more than it gains
MODEL_ERROR = 4.0  # levels; beside it, less noise than this makes no view the better one
STILL, MOVING = 0.5, 6.0  # pixels of travel, between which the RS view takes over


def draw(gs: Tensor, rs: Tensor, solution: Solution, times: Tensor) -> Tensor:
    """The N×H×W×C uint8 frames behind two H×W×C uint8 views."""
    kernel, motion = kernels(gs), solution.motion
    rs = kernel.look_up(rs, (solution.tone * 255).round().byte())
    gs_noise, rs_noise = noise(gs), noise(rs)
    rs = kernel.denoise(rs, (rs_noise.square() - CLEAN**2).clamp(min=0))
    gs_variance, rs_variance = (MODEL_ERROR**2 + each.square() for each in (gs_noise, rs_noise))
    doubt = rs_variance / (RS_FAVOUR * gs_variance)

    # Where nothing moves, the GS view is sharp already, and it has less noise.
    warp = motion.warp(size_of(motion.field))
    path = positions(warp, instants(3, gs.device)) * pixels_per_unit(gs.shape[:2], gs.device)[:2]
    travel = 1.5 * path.diff(dim=0).square().sum(dim=1).sqrt().sum(dim=0)
    trust = solution.verdict.trust * ((travel - STILL) / (MOVING - STILL)).clamp(0, 1)
    return kernel.draw(
        gs, rs, warp, trust, doubt, torch.cat([instants(INSTANTS, gs.device), times]), INSTANTS
    )


def noise(image: Tensor) -> Tensor:
    """The σ of an H×W×C image's noise, in levels, from the smoother half of some 2×2 patches."""
    green = image[:, :, image.shape[2] // 2]
    down, across = (max(side // NOISE_SAMPLES, 2) for side in green.shape)
    patches = green.unfold(0, 2, down).unfold(1, 2, across).float()
    checker = patches.diff(dim=2).diff(dim=3).flatten().abs() / 2
    return torch.topk(checker, len(checker) // 2, largest=False).values.mean() / QUIET_HALF
