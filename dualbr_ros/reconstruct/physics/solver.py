"""The physics method."""

import math

import cv2
import torch
from torch import Tensor

from dualbr_ros.imaging.forward import velocity_of
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.confidence import confidence
from dualbr_ros.reconstruct.method import Estimate
from dualbr_ros.reconstruct.physics import refine, search, tone
from dualbr_ros.reconstruct.physics.kernels import kernels
from dualbr_ros.reconstruct.physics.level import Level
from dualbr_ros.reconstruct.physics.motion import Motion, pixels_per_unit
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.resample import resize, scaled, size_of

DOUBT=1.

class PhysicsMethod:
    def __init__(self, rig: Rig, frames: int, preset: Preset) -> None:
        self.rig, self.frames, self.preset = rig, frames, preset
        self.description = f"physics, preset {preset.name}"
        self.previous = None

    def __call__(self, gs: Tensor, rs: Tensor, *, follows: bool) -> Estimate:
        size = gs.shape[0], gs.shape[1]
        k = kernels(gs)
        sz = lambda s: scaled(size, min(s/math.sqrt(size[0]*size[1]), 1))
        stages = self.preset.stages
        G, R = (k.shrink(i, sz(stages[-1].side)) for i in (gs, rs))
        curve = tone.from_histograms(resize(G, sz(24)), resize(R, sz(24)))
        Gg, Rg = G.mean(0), tone.toned(curve, R).mean(0)
        z = G.new_zeros
        m = prior = Motion(self.rig.scan(size[0]), z(3 if self.rig.stereo else 2, 2, 2), z(2, 5), z(2, 3), z(2))
        m = search.search(Level(resize(Gg, sz(32)), resize(Rg, sz(32)), 6), m)
        for n, stage in enumerate(stages):
            L = Level(resize(Gg, sz(stage.side)), resize(Rg, sz(stage.side)), stage.samples)
            m = m.on_grid(scaled(L.size, 1/stage.cell))
            for i in range(stage.steps):
                if i == 1 and stage.reaches:
                    m = search.propagate(L, m, self.previous if follows else None, stage.reaches, stage.jumps)
                m = refine.refine(L, m, prior, stage.shake_terms)
            if n == 1:
                curve = tone.corrected(curve, resize(G, L.size), resize(R, L.size), m)
                Rg = tone.toned(curve, R).mean(0)
        self.previous = m.field
        self.motion = m
        rs = torch.from_numpy(cv2.LUT(rs.numpy(), (curve.T*255).round().byte().contiguous().numpy()[None]).reshape(rs.shape))
        grid = size_of(m.field)
        frames = k.draw(gs, rs, m.warp(grid), G.new_ones(grid), G.new_tensor(DOUBT), self.frames)
        v = velocity_of(m.scan, m.field[:2])*pixels_per_unit(size, gs.device)[:2]/self.rig.gs.exposure
        return Estimate(frames, k.enlarge(v, size), confidence(gs, frames))
