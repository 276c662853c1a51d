"""Leaps: try whole other fields, and keep the best for each neighbourhood."""

from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit
from dualbr_ros.reconstruct.resample import resize, scaled, size_of, smooth

RANGE = 0.36
STEP = 1.5
CAP = 0.06
UNSEEN = 0.5
GLOBAL=0.5
WIN=4
MARGIN=0.85
FLOOR=0.0003
PWIN=2.5

def costs(level, motion, fields):
    residual, seen = level.mismatch(motion, fields)
    return residual.abs().clamp(max=CAP)


def search(level: Level, motion: Motion) -> Motion:
    device = level.gs.device
    n = int(RANGE*max(level.size)/STEP)
    a = torch.linspace(-1, 1, 2*n+1, device=device)
    a = RANGE * a * (0.5+0.5*a.abs())
    c = torch.cartesian_prod(a, a)
    c = c[(c.norm(dim=1) <= RANGE*1.01)]
    c = torch.nn.functional.pad(c, (0, len(motion.field)-2))
    cost = costs(level, motion, c[:, :, None, None].expand(-1, -1, *level.size))
    grid = scaled(level.size, 1/2)
    local = resize(resize(cost, scaled(level.size, 1/WIN)), grid)
    wide = resize(resize(cost, scaled(level.size, 1/WIN/3)), grid)
    total = local + wide + GLOBAL*cost.mean((1, 2), keepdim=True) + 1e-4*c.norm(dim=1)[:, None, None]
    best = total.min(0).indices
    return replace(motion, field=c[best].permute(2, 0, 1).contiguous())


def shifted(field, dy, dx):
    h, w = size_of(field)
    r = (torch.arange(h, device=field.device)+dy).clamp(0, h-1)
    c = (torch.arange(w, device=field.device)+dx).clamp(0, w-1)
    return field[:, r][:, :, c]


def choose(level, motion, others):
    f = motion.field
    fields = torch.cat([f[None], others])
    cost = resize(resize(costs(level, motion, fields), scaled(level.size, 1/PWIN)), size_of(f))
    cost[0] = cost[0]*MARGIN - FLOOR
    best = cost.min(0).indices
    return replace(motion, field=fields.gather(0, best.expand(1, *f.shape))[0])


def propagate(level, motion, previous, reaches, jumps=()):
    f = motion.field
    side = max(size_of(f))
    others = []
    for reach in reaches:
        d = max(1, round(reach*side))
        others += [shifted(f, *s) for s in ((d, 0), (-d, 0), (0, d), (0, -d))]
    others.append(torch.cat([f[:2]*0, f[2:]]))
    if previous is not None:
        others.append(resize(previous, size_of(f)))
    for j in jumps:
        for dx, dy in ((1,0),(-1,0),(0,1),(0,-1),(.7,.7),(-.7,.7),(.7,-.7),(-.7,-.7)):
            g = f.clone(); g[0] += dx*j; g[1] += dy*j; others.append(g)
    return choose(level, motion, torch.stack(others))
