"""The best RS image that the views allow, for the frames to be drawn from."""

from collections.abc import Sequence

from torch import Tensor

from dualbr_ros.reconstruct.deconvolve import View, deconvolve
from dualbr_ros.reconstruct.devices import download, upload
from dualbr_ros.reconstruct.physics.averaging import RsView, averaged
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.low_light import denoised
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.render import noise
from dualbr_ros.reconstruct.physics.solver import Fit

CLEAN = 2.5  # levels of noise below which filtering loses more than it gains


def restored(
    views: Sequence[RsView], gs: Tensor | None, fit: Fit, preset: Preset, *, sharpen: bool
) -> tuple[Tensor, float]:
    """The newest RS view in the GS view's tone, cleaned, and the σ by which it is to be doubted.

    `gs` is given if it has the same channels. `sharpen` removes the blur of a row's exposure.
    """
    shaded = views[0].shaded()
    rs = View(shaded, noise(shaded))
    if low_light := rs.noise > preset.low_light:
        rs = averaged(rs, views)
    if sharpen:
        witness = None if gs is None else View(gs, noise(gs))
        warp, trust = fit.motion.warp(), fit.verdict.trust
        sharp = deconvolve(rs, witness, warp, trust, preset.deconvolve_steps)
        return sharp, 0.0 if witness else rs.noise  # what the GS view adds is in it already
    if low_light:
        return upload(denoised(download(rs.image)), shaded.device), rs.noise
    if rs.noise > CLEAN:
        return kernels(shaded).denoise(rs.image, rs.noise**2 - CLEAN**2), rs.noise
    return rs.image, rs.noise
