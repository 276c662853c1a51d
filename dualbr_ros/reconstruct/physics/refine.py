"""Steps: Gauss-Newton on the re-blur residual."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Level, Slopes
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit, ramps
from dualbr_ros.reconstruct.resample import resize, size_of

NOISE = 0.004
SMOOTH = 0.01
FLAT = 0.01
DAMP = 1e-4
SWEEPS = 20
ALIGN = 0.02
SHAKE = 0.02
SHAKEP = 2
LAG = 0.1
POW=0.5
SPOW=0.5
PAR=3.

def robust(residual, seen):
    return seen * (1+(residual/NOISE).square()).pow(-POW)/NOISE


def refine(level: Level, motion: Motion, prior: Motion, shake_terms: int | None, dense=True) -> Motion:
    slopes = level.slopes(motion, shake_terms or 0)
    residual = slopes.residual
    weight = robust(residual, slopes.seen)
    if shake_terms is not None:
        motion, residual = _global_step(level, motion, prior, slopes, weight)
    return _local_step(level, motion, slopes, residual, weight) if dense else motion


def _global_step(level, motion, prior, slopes, weight):
    size, device = level.size, weight.device
    unit = pixels_per_unit(size, device)[:2]
    side = (size[0]*size[1])**.5
    basis = ramps(size, device)
    # all parameters in units of `side`
    a, b = size[1]/side, size[0]/side
    sim = torch.tensor([[[1/a,0,0],[0,0,0]], [[0,0,0],[1/b,0,0]], [[0,1,0],[0,0,1]], [[0,0,-b/a],[0,a/b,0]]], device=device)
    off = (slopes.offset*unit)
    J = torch.cat([
        ((slopes.drift*unit)[:, None]*basis).flatten(0, 1),
        torch.tensordot(sim.flatten(1), (off[:, None]*basis).flatten(0, 1), dims=1),
        (off*resize(motion.field[:2], size)).sum(0, keepdim=True),
        (slopes.shake*unit).flatten(0, 1),
    ]).flatten(1)
    n = len(slopes.shake)
    WJ = J*(weight.flatten()/weight.numel())
    H = WJ@J.T
    g = WJ@slopes.residual.flatten()
    da = torch.linalg.lstsq(sim.flatten(1).T, (motion.alignment-prior.alignment).flatten()[:, None]).solution[:, 0]
    x = torch.cat([torch.zeros(6), da, motion.lag[:1], motion.shake[:, :n].T.flatten()])
    p = torch.cat([torch.full((6,), 1e-2), torch.tensor([1,1,5,5.])*ALIGN*side, torch.tensor([LAG]), side*SHAKE*(torch.arange(n).repeat_interleave(2)+1.)**SHAKEP])
    step = torch.linalg.solve_ex(H+torch.diag(p), g-p*x)[0]
    field = motion.field.clone()
    field[:2] += torch.tensordot(step[:6].view(2, 3), ramps(size_of(field), device), dims=1)
    shake = motion.shake.clone()
    shake[:, :n] += step[11:].view(n, 2).T
    motion = replace(motion, field=field, shake=shake, alignment=motion.alignment+torch.tensordot(step[6:10], sim, dims=1), lag=motion.lag+F.pad(step[10:11], (0, 1)))
    return motion, slopes.residual-(step@J).view(size)


def _local_step(level, motion, slopes, residual, weight):
    depth, grid = len(motion.field), size_of(motion.field)
    device = weight.device
    unit = pixels_per_unit(level.size, device)[:depth]
    cell = level.size[0]/grid[0]
    J = slopes.drift if depth == 2 else torch.cat([slopes.drift, slopes.offset[:1]])
    pooled = resize((J*weight)[:, None]*torch.cat([J, residual[None]]), grid)
    eye = torch.eye(depth, device=device)[:, :, None, None]
    H, g = pooled[:, :depth]+DAMP*eye, pooled[:, depth]
    field = motion.field*unit
    steps = torch.stack([field.roll(-1, -1)-field, field.roll(-1, -2)-field])  # 2×D×h×w
    inner = torch.ones(2, 1, *grid); inner[0, :, :, -1] = 0; inner[1, :, -1] = 0
    trend = steps[..., ::2, ::2].flatten(2).median(dim=2).values[..., None, None]
    bend = ((steps-trend)*inner).square().sum((0, 1))/cell**2
    links = SMOOTH/cell**2/FLAT*(1+bend/FLAT**2).pow(-SPOW)*inner[:, 0]
    basis = ramps(grid, device)
    plane = trend[0]*grid[1]*basis[1]+trend[1]*grid[0]*basis[2]
    field = field-plane
    total = links.sum(0)+links[0].roll(1, -1)+links[1].roll(1, -2)
    field = kernels(field).relax(field, _invert(H+total*eye), g+(H*field).sum(1), links, SWEEPS)
    return replace(motion, field=(field+plane)/unit)


def _invert(m: Tensor) -> Tensor:
    if len(m) == 2:
        adj = torch.stack([m[1, 1], -m[0, 1], -m[1, 0], m[0, 0]]).view_as(m)
    else:
        adj = torch.linalg.cross(m.roll(-1, 0), m.roll(-2, 0), dim=1)
    return adj/(adj[0]*m[0]).sum(0)
