"""Solving one measurement: predict its motion from the pair before, and go downhill from there."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dualbr_ros.imaging.mounting import Mounting
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.reconstruct.devices import upload
from dualbr_ros.reconstruct.findings import Finding
from dualbr_ros.reconstruct.kernels import kernels
from dualbr_ros.reconstruct.measurement import Measurement
from dualbr_ros.reconstruct.optics import flow_per_radian
from dualbr_ros.reconstruct.physics.cuda_graph import CudaGraphs
from dualbr_ros.reconstruct.physics.estimate import Images, PhysicsEstimate
from dualbr_ros.reconstruct.physics.level import CLIPPED_SIDE, Views, fitted
from dualbr_ros.reconstruct.physics.motion import Motion
from dualbr_ros.reconstruct.physics.photometry import Photometry, as_values
from dualbr_ros.reconstruct.physics.presets import Preset
from dualbr_ros.reconstruct.physics.solver import Fit, Guess, Problem, solve
from dualbr_ros.reconstruct.physics.trace import RsImage, Trace, outline
from dualbr_ros.reconstruct.resample import resize, size_of
from dualbr_ros.reconstruct.settings import ReconstructSettings
from dualbr_ros.reconstruct.stopwatch import timed

WHITE = 245  # levels from which a pixel may have been brighter
GYRO_INSTANTS = 65  # eight for each cycle of 400 Hz in 20 ms


class Estimator:
    """It keeps nothing from one call to the next, so a measurement can be tried in several ways."""

    def __init__(self, preset: Preset, settings: ReconstructSettings, device: torch.device) -> None:
        self.preset, self._settings, self.device = preset, settings, device
        self.graphs = CudaGraphs(device)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.graphs.findings

    def load(self, measurement: Measurement, shape: tuple[int, ...]) -> tuple[Images, Views]:
        """A measurement's images on the device, for frames of this shape, and at the solver's size.

        Without a GS image, the RS view stands in for it there.
        """
        gs, rs, rig = measurement.gs, np.atleast_3d(np.asarray(measurement.rs)), measurement.rig
        height, width, *colour = shape
        channels, device = colour[0] if colour else 1, self.device
        unlike, colour_rs = channels != rs.shape[2], None
        with timed("shrink"):
            if self._settings.colour_from_rs and channels == 1:
                colour_rs = upload(np.broadcast_to(rs, (*rs.shape[:2], 3)), device)
                colour_rs = as_values(colour_rs, rig.rs.gamma)
            images = Images(
                gs=None if gs is None else upload(gs, device),
                rs=as_values(upload(grey(rs) if unlike else rs, device), rig.rs.gamma),
                colour_rs=colour_rs,
                unlike=unlike,
                shape=(height, width, channels),
                gamma=rig.gs.gamma,
            )
            size = fitted((height, width), self.preset.side((height, width)))
            taller, wider = Mounting.of(rig).rs_span()
            rs_size = max(round(size[0] * taller), 2), max(round(size[1] * wider), 2)
            shrink = kernels(images.rs).shrink
            if gs is None or images.gs is None:
                return images, Views(*[shrink(images.rs, rs_size)] * 2)
            alike = upload(grey(gs), device) if unlike and channels > 1 else images.gs
            return images, Views(
                shrink(as_values(alike, rig.gs.gamma), size), shrink(images.rs, rs_size)
            )

    def estimate(
        self,
        measurement: Measurement,
        images: Images,
        views: Views,
        last: PhysicsEstimate | None = None,
        alignment: Tensor | None = None,
        refit_photometry: bool = True,
    ) -> PhysicsEstimate:
        """Explain a measurement. Without a GS image, its motion is the gyro's or else none.

        `last` is the answer for a pair shortly before. With no `alignment` to expect, any will do.
        """
        rig, device = measurement.rig, self.device
        last = last if last and _alike(last.images, images) else None
        before = last if last and last.rs_image.solved else None
        known = torch.zeros(2, 3, device=device) if alignment is None else alignment
        rest = at_rest(measurement, known)
        if before:
            rest = replace(rest, field=before.motion.field).with_flow(rest.field[:2])
        rest = turned(rest, measurement)

        rough = Photometry.of(rig, images.rs.shape[2], device)
        shaded = before is not None and bool(before.fit.photometry.shading.any())
        problem = Problem(
            views,
            self.preset,
            rest,
            rough,
            aligned=alignment is not None,
            rs_on_right=rig.stereo is not None and rig.stereo.baseline > 0,
            shaded=shaded,
            refit_photometry=refit_photometry or shaded,
            clipped=_clipped(images.rs) if self.preset.highlights else None,
        )
        if images.gs is None:
            nothing = rest.field.new_zeros(())
            fit = Fit(rest, last.fit.photometry if last else rough, nothing, nothing)
        elif before and before.images.gs is not None:
            fit = solve(problem, _predicted(before, rest), self.graphs, float(before.fit.misfit))
        else:
            fit = solve(problem, None, self.graphs)

        middle_ns = measurement.rs_middle_ns
        newest = RsImage(
            images.rs, views.other, middle_ns, fit.photometry, fit.motion, fit.explained
        )
        trace = None
        if last and last.rs_image.middle_ns + rig.period_ns // 2 < middle_ns:
            trace = Trace(newest, last.rs_image, self.graphs)
        return PhysicsEstimate(images, problem, fit, newest, trace, self._settings.deconvolve)

    def outlined(self, estimate: PhysicsEstimate) -> PhysicsEstimate:
        """With the outlines that the trace shows, if the preset asks for them."""
        stage, trace = self.preset.outline, estimate.trace
        if not (stage and trace and estimate.fit.explained) or estimate.images.gs is None:
            return estimate
        traced = torch.cat(
            [trace.fine[:2] * (-estimate.motion.duration / trace.seconds), trace.fine[2:]]
        )
        return replace(
            estimate, fit=self.graphs(outline, estimate.problem, estimate.fit, stage, traced)
        )


def at_rest(measurement: Measurement, alignment: Tensor) -> Motion:
    rig = measurement.rig
    return Motion.at_rest(measurement.shutters, Mounting.of(rig), alignment, rig.stereo is not None)


def turned(motion: Motion, measurement: Measurement) -> Motion:
    """With the flow and the shake that the measurement's gyro shows, if it has one."""
    if not (measurement.rates and (lens := measurement.rig.gs.lens)):
        return motion
    instants = np.linspace(*motion.span, GYRO_INSTANTS)
    angles = measurement.rates.rotations(measurement.middle_ns, instants)
    return motion.with_turn(flow_per_radian(lens.as_lens()), angles)


def _clipped(image: Tensor) -> Tensor:
    """Coarse: the share of an H×W×C uint8 image's pixels that are white, in the worst channel."""
    white = (image[::2, ::2] >= WHITE).byte().mul_(255)
    return (
        kernels(image).shrink(white, fitted((len(white), white.shape[1]), CLIPPED_SIDE)).amax(dim=0)
    )


def _alike(last: Images, images: Images) -> bool:
    return (last.shape, last.rs.shape) == (images.shape, images.rs.shape)


def _predicted(before: PhysicsEstimate, rest: Motion) -> Guess:
    """Things go on as they did, but for the change in the camera's turn that a gyro shows."""
    field, longer = before.motion.field, rest.duration / before.motion.duration
    # A pair shows its skew, whichever sweep it was given.
    longer *= before.motion.shutters[1].sweep / rest.shutters[1].sweep
    flow, (then, now) = field[:2] * longer, (each.field[:2] for each in (before.problem.rest, rest))
    if before.problem.rest.gyro_shake.shape == rest.gyro_shake.shape:  # both have a gyro, or none
        flow = flow + resize(now - then * longer, size_of(flow), extrapolate=True)
    return replace(before.fit.as_guess(), motion=replace(rest, field=torch.cat([flow, field[2:]])))
