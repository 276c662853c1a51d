"""The physics solver as a method of the tracker: predict the motion, and solve from there."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.reconstruct.devices import upload
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.method import Estimate
from dualbr_ros.reconstruct.physics.averaging import RsView
from dualbr_ros.reconstruct.physics.estimate import Images, PhysicsEstimate
from dualbr_ros.reconstruct.physics.level import Views
from dualbr_ros.reconstruct.physics.motion import REST_GRID, Motion
from dualbr_ros.reconstruct.physics.photometry import Photometry
from dualbr_ros.reconstruct.physics.presets import PRESETS
from dualbr_ros.reconstruct.physics.solver import Fit, Guess, Problem, solve
from dualbr_ros.reconstruct.physics.verdict import Verdict
from dualbr_ros.reconstruct.resample import resize, size_of
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.stopwatch import timed

GYRO_TRUST = 0.5  # in frames that no GS image has checked


class PhysicsMethod:
    """An explained pair passes on its alignment, photometry and motion, as first guesses."""

    def __init__(self, settings: ReconstructSettings, device: torch.device) -> None:
        self.description = f"physics, preset {settings.preset}"
        self._settings, self._preset, self._device = settings, PRESETS[settings.preset], device

    @torch.inference_mode()
    def estimate(self, measurement: Measurement, last: Estimate | None) -> PhysicsEstimate:
        rig, images = measurement.rig, self._uploaded(measurement)
        before = last if isinstance(last, PhysicsEstimate) and _leads_to(last, images) else None
        rest, rough = (
            self._at_rest(measurement, before),
            Photometry.of(rig, images.rs.shape[2], self._device),
        )
        turned, gyro_flow = rest, None
        if gyro := measurement.gyro:
            turned = rest.on_grid(REST_GRID).with_gyro(gyro.velocity, gyro.shake)
            rest, gyro_flow = replace(rest, gyro_shake=turned.gyro_shake), turned.field[:2]
        if images.gs is None:
            fit = _unchecked(turned, before.fit.photometry if before else rough)
            return self._estimate(measurement, images, fit, gyro_flow, before)

        with timed("shrink"):
            gs = (
                upload(grey(np.asarray(measurement.gs)), self._device)
                if images.unlike
                else images.gs
            )
            views = Views.of(gs, images.rs, rest.mounting, self._preset.stages[-1].side)
        baseline = rig.stereo.baseline if rig.stereo else 0.0
        problem = Problem(views, self._preset, rest, rough, before is not None, baseline)
        fit = solve(
            problem, _predicted(before, rest, rig.gs.exposure, gyro_flow) if before else None
        )
        return self._estimate(measurement, images, fit, gyro_flow, before)

    def _estimate(
        self,
        measurement: Measurement,
        images: Images,
        fit: Fit,
        gyro_flow: Tensor | None,
        before: PhysicsEstimate | None,
    ) -> PhysicsEstimate:
        exposure, explained = measurement.rig.gs.exposure, bool(fit.verdict.explained)
        rs_flow = fit.motion.field[:2] / exposure
        newest = RsView(images.rs, measurement.stamp_ns, fit.photometry, rs_flow)
        views = (newest, *(before.rs_views if before else ()))[: self._preset.averaged]
        steps = self._preset.deconvolve_steps * self._settings.deconvolve
        return PhysicsEstimate(images, exposure, fit, gyro_flow, views, steps, explained)

    def _uploaded(self, measurement: Measurement) -> Images:
        gs, rs = measurement.gs, np.atleast_3d(np.asarray(measurement.rs))
        height, width, channels = np.atleast_3d(rs if gs is None else gs).shape
        unlike = channels != rs.shape[2]
        colours = rs if self._settings.colour_from_rs and channels == 1 else None
        on_device = (
            None if image is None else upload(image, self._device)
            for image in (
                gs,
                None if colours is None else np.broadcast_to(colours, (*rs.shape[:2], 3)),
            )
        )
        solved = upload(grey(rs) if unlike else rs, self._device)
        return Images(next(on_device), solved, next(on_device), unlike, (height, width, channels))

    def _at_rest(self, measurement: Measurement, before: PhysicsEstimate | None) -> Motion:
        rig = measurement.rig
        scan, alignment = (
            rig.scan(len(np.asarray(measurement.rs))),
            torch.zeros(2, 3, device=self._device),
        )
        rest = Motion.at_rest(scan, Mounting.of(rig), alignment, rig.stereo is not None)
        if before is None:
            return rest
        return replace(rest, alignment=before.motion.alignment, field=before.motion.stopped().field)


def _leads_to(last: PhysicsEstimate, images: Images) -> bool:
    alike = (last.images.shape, last.images.rs.shape) == (images.shape, images.rs.shape)
    return alike and last.explained and (last.images.gs is not None or images.gs is None)


def _predicted(
    before: PhysicsEstimate, rest: Motion, exposure: float, gyro_flow: Tensor | None
) -> Guess:
    """Things go on as they did, but for the change in the camera's turn that a gyro shows."""
    (flow, parallax), longer = (
        (before.motion.field[:2], before.motion.field[2:]),
        exposure / before.exposure,
    )
    flow = flow * longer
    if gyro_flow is not None and before.gyro_flow is not None:
        flow = flow + resize(gyro_flow - before.gyro_flow * longer, size_of(flow), extrapolate=True)
    motion = replace(rest, field=torch.cat([flow, parallax]))
    return Guess(motion, before.fit.photometry, before.fit.coarse_misfit)


def _unchecked(motion: Motion, photometry: Photometry) -> Fit:
    nothing = motion.field.new_zeros(())
    trust = torch.full_like(motion.field[0], GYRO_TRUST)
    return Fit(motion, photometry, Verdict(nothing == 0, trust, nothing), nothing)
