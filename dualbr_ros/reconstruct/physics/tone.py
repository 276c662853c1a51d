"""The curves that give the RS view the GS view's tone. A tone is C×256 values from 0 to 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.imaging.forward import to_display, to_linear
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.resample import resize, size_of

KNOTS = 6
STIFF=1e-3
OUT=.03

def fit(x, y, w):
    knots = torch.arange(KNOTS, device=x.device)
    B = (1-(x[..., None]*(KNOTS-1)-knots).abs()).clamp(min=0)
    eye = torch.eye(KNOTS, device=x.device)
    D = eye.diff(n=2, dim=0); WB = B*w[:, None]/w.numel()
    k = torch.linalg.solve_ex(WB.mT@B+STIFF*D.T@D+1e-6*eye, WB.mT@(y-x)[..., None])[0]
    return (torch.linspace(0, 1, 256, device=x.device)+F.interpolate(k.mT, 256, mode="linear", align_corners=True)[:, 0]).clamp(0, 1)


def apply(tone, x):
    p = (x.flatten(1)*255).clamp(0, 254.999); i = p.long()
    return torch.lerp(tone.gather(1, i), tone.gather(1, i+1), p-i).view_as(x)


def toned(tone, light):
    return to_linear(apply(tone, to_display(light)))


def from_histograms(gs, rs):
    g, r = (to_display(i).flatten(1).sort().values for i in (gs, rs))
    return fit(r, g, torch.ones_like(r[0]))


def corrected(tone, gs, rs, motion: Motion):
    warp = motion.warp(size_of(gs), motion.field[None])
    o = torch.cat([kernels(c).reblur(c, warp, c.new_empty(8, 0)) for c in toned(tone, rs)])
    p, y = to_display(o[:, 0]), to_display(gs)
    w = (o[0, 1] > .99)/(1+((p-y).abs().mean(0)/OUT)**2)
    return apply(fit(p.flatten(1), y.flatten(1), w.flatten()), tone)
