"""The physics solver as a method of the tracker: predict the motion, and solve from there."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.reconstruct.devices import upload
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.method import Estimate
from dualbr_ros.reconstruct.physics.averaging import RsView
from dualbr_ros.reconstruct.physics.cuda_graph import CudaGraphs
from dualbr_ros.reconstruct.physics.estimate import Images, PhysicsEstimate
from dualbr_ros.reconstruct.physics.kernels.threads import serial_torch
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.low_light import is_noisy
from dualbr_ros.reconstruct.physics.motion import REST_GRID, Motion
from dualbr_ros.reconstruct.physics.photometry import Photometry
from dualbr_ros.reconstruct.physics.presets import PRESETS
from dualbr_ros.reconstruct.physics.solver import Fit, Guess, Problem, outline, solve
from dualbr_ros.reconstruct.physics.symptoms import symptoms
from dualbr_ros.reconstruct.physics.trace import Trace
from dualbr_ros.reconstruct.physics.verdict import Verdict
from dualbr_ros.reconstruct.resample import resize, scaled, size_of
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.stopwatch import timed

GYRO_TRUST = 0.5  # in frames that no GS image has checked


class PhysicsMethod:
    """An explained pair passes on its alignment, photometry and motion, as first guesses."""

    def __init__(self, settings: ReconstructSettings, device: torch.device) -> None:
        self.description = f"physics, preset {settings.preset}"
        self._settings, self._preset, self._device = settings, PRESETS[settings.preset], device
        self._graphs = CudaGraphs(device)

    @torch.inference_mode()
    @serial_torch()
    def estimate(self, measurement: Measurement, last: Estimate | None) -> PhysicsEstimate:
        rig, exposure = measurement.rig, measurement.rig.gs.exposure
        images = self._uploaded(measurement)
        before = last if isinstance(last, PhysicsEstimate) and _leads_to(last, images) else None
        turned = rest = self._at_rest(rig, images, before)
        gyro_flow = None
        if gyro := measurement.gyro:
            turned = rest.on_grid(REST_GRID).with_gyro(gyro.velocity, gyro.shake)
            rest, gyro_flow = replace(rest, gyro_shake=turned.gyro_shake), turned.field[:2]

        rough = Photometry.of(rig, images.rs.shape[2], self._device)
        problem, trace, number = None, None, before.number + 1 if before else 0
        if measurement.gs is None:
            fit = _unchecked(turned, before.fit.photometry if before else rough)
        else:
            views = self._shrunk(measurement.gs, images, rest.mounting)
            baseline = rig.stereo.baseline if rig.stereo else 0.0
            shaded = before is not None and bool(before.fit.photometry.shading.any())
            thorough = shaded or number < 2 or number % self._preset.thorough_every == 0
            noisy = is_noisy(np.atleast_3d(np.asarray(measurement.rs)))
            problem = Problem(
                views, self._preset, rest, rough, bool(before), baseline, shaded, thorough, noisy
            )
            prediction = _predicted(before, rest, exposure, gyro_flow) if before else None
            fit = solve(problem, prediction, self._graphs, before.fit.misfit if before else 0.0)

        explained, rs_flow = bool(fit.verdict.explained), fit.motion.field[:2] / exposure
        newest = RsView(images.rs, measurement.stamp_ns, fit.photometry, rs_flow)
        rs_views = (newest, *(before.rs_views if before else ()))[: self._preset.averaged]
        if (stage := self._preset.outline) and problem and before and explained and not fit.still:
            with timed("trace"):
                trace, grid = Trace.of(rs_views), scaled(size_of(problem.views.gs), 1 / stage.cell)
                proposal = trace.proposal(fit.motion.on_grid(grid), exposure)
            fit = self._graphs(outline, problem, fit, stage, *proposal)
        return PhysicsEstimate(
            images=images,
            exposure=exposure,
            fit=fit,
            gyro_flow=gyro_flow,
            rs_views=rs_views,
            trace=trace,
            # Parallax and a fast shake leave finer errors for the GS view to correct.
            preset=replace(self._preset, halvings=1) if rig.stereo or gyro else self._preset,
            deconvolve=self._settings.deconvolve,
            explained=explained,
            number=number,
            findings=(*symptoms(fit), *self._graphs.findings),
        )

    def _uploaded(self, measurement: Measurement) -> Images:
        gs, rs = measurement.gs, np.atleast_3d(np.asarray(measurement.rs))
        height, width, *colour = measurement.shape if gs is None else gs.shape
        channels = colour[0] if colour else 1
        unlike, colour_rs = channels != rs.shape[2], None
        if self._settings.colour_from_rs and channels == 1:
            colour_rs = upload(np.broadcast_to(rs, (*rs.shape[:2], 3)), self._device)
        return Images(
            gs=None if gs is None else upload(gs, self._device),
            rs=upload(grey(rs) if unlike else rs, self._device),
            colour_rs=colour_rs,
            unlike=unlike,
            shape=(height, width, channels),
        )

    def _at_rest(self, rig: Rig, images: Images, before: PhysicsEstimate | None) -> Motion:
        scan, aligned = rig.scan(len(images.rs)), torch.zeros(2, 3, device=self._device)
        rest = Motion.at_rest(scan, Mounting.of(rig), aligned, rig.stereo is not None)
        if before is None:
            return rest
        return replace(rest, alignment=before.motion.alignment, field=before.motion.stopped().field)

    def _shrunk(self, gs: np.ndarray, images: Images, mounting: Mounting) -> Views:
        with timed("shrink"):
            alike = None if images.unlike else images.gs
            view = upload(grey(gs), self._device) if alike is None else alike
            side = self._preset.side(images.shape[:2])
            return Views.of(view, images.rs, mounting, side, self._preset.highlights)


def _leads_to(last: PhysicsEstimate, images: Images) -> bool:
    alike = (last.images.shape, last.images.rs.shape) == (images.shape, images.rs.shape)
    return alike and last.explained and (last.images.gs is not None or images.gs is None)


def _predicted(
    before: PhysicsEstimate, rest: Motion, exposure: float, gyro_flow: Tensor | None
) -> Guess:
    """Things go on as they did, but for the change in the camera's turn that a gyro shows."""
    field, longer = before.motion.field, exposure / before.exposure
    flow = field[:2] * longer
    if gyro_flow is not None and before.gyro_flow is not None:
        flow = flow + resize(gyro_flow - before.gyro_flow * longer, size_of(flow), extrapolate=True)
    motion = replace(rest, field=torch.cat([flow, field[2:]]))
    return replace(before.fit.as_guess(), motion=motion)


def _unchecked(motion: Motion, photometry: Photometry) -> Fit:
    nothing = motion.field.new_zeros(())
    trust = torch.full_like(motion.field[0], GYRO_TRUST)
    return Fit(
        motion, photometry, Verdict(nothing == 0, trust, nothing, nothing != 0), None, nothing
    )
