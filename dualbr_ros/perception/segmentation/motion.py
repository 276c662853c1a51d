"""Instances that move on their own, as layers in front of a scene that stands still."""

from collections.abc import Iterator

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation import evidence, masks
from dualbr_ros.perception.segmentation.background import Background
from dualbr_ros.perception.segmentation.egomotion import EgoMotion
from dualbr_ros.perception.segmentation.labels import new_ids
from dualbr_ros.perception.segmentation.layer import Layer
from dualbr_ros.perception.segmentation.steps import Step, Stepper

MIN_SHARE = 0.003  # of the image; a smaller thing cannot be told from a bad match
MAX_LAYERS = 12
CONFIRMATIONS = 2  # sightings, before a layer gets an id
PATIENCE_STEPS = 20  # that a well-known thing may stand still, or move as if it did
AGREE_PX = 1.5  # between a layer's motion and the optical flow
BLEED_PX = 4  # optical flow drags this much of the background along with a thing
SPREAD_PX = 30  # how far a layer may spread in a step, over pixels that move with it
REACH_PX = 12  # around those, evidence is gathered too
GAIN = 2.0  # from a difference of cost to belief


class MotionSegmenter:
    """Labels for each image of one camera, which may move. The lens can be unknown."""

    def __init__(self, lens: Lens | None = None, ids: Iterator[int] | None = None) -> None:
        self._stepper, self._ego = Stepper(lens), EgoMotion(calibrated=lens is not None)
        self._layers: list[Layer] = []
        self._ids = ids or new_ids()

    def __call__(
        self, image: np.ndarray, stamp_ns: int, velocity: np.ndarray | None = None
    ) -> np.ndarray:
        """H×W uint16 ids for a uint8 image. `velocity` is H×W×2 pixels a second, if it is known."""
        step = self._stepper(image, stamp_ns, velocity)
        if step is None:
            self._layers = []
            return np.zeros(image.shape[:2], np.uint16)
        known, intrinsics = np.zeros_like(step.sound), self._stepper.camera.intrinsics
        for layer in self._layers:
            known |= layer.mask
        background = Background.of(step, masks.grown(known, BLEED_PX), self._ego, intrinsics)
        if regions := self._advance(step, background):
            taken = masks.grown(np.any(regions, axis=0), BLEED_PX)
            still = evidence.cost(
                step, np.s_[:, :], background.positions(step.sound & ~taken), known
            )
            self._weigh(step, regions, still)
            self._settle(step, background)

        labels = np.zeros(step.sound.shape, np.uint16)
        for layer in self._layers:
            if not layer.id and layer.sightings >= CONFIRMATIONS:
                layer.id = next(self._ids)
            labels[layer.mask] = layer.id
        return self._stepper.camera.restore(labels, 0)

    def _advance(self, step: Step, background: Background) -> list[np.ndarray]:
        """Move each layer on, and start one for each new oddity. Returns where each may be."""
        turn, odd, regions = background.camera.homography, background.odd.copy(), []
        unturned = flow.move(np.linalg.inv(turn), step.positions)
        for layer in self._layers:
            layer.fit(step.sound & flow.lands_in(layer.mask, step.positions), unturned)
            layer.advance(turn)
            regions.append(_region(layer, layer.belief > 0, step))
            odd &= ~masks.grown(regions[-1], BLEED_PX)
        for seed in masks.blobs(odd, MIN_SHARE * odd.size)[: MAX_LAYERS - len(self._layers)]:
            if (layer := Layer(odd.shape)).fit(seed, unturned):
                layer.advance(turn)
                self._layers.append(layer)
                regions.append(_region(layer, seed, step))
        return regions

    def _weigh(self, step: Step, regions: list[np.ndarray], still: np.ndarray) -> None:
        """A layer gains where its motion costs less than standing still, or a likelier layer's."""
        priors = [layer.belief.copy() for layer in self._layers]
        for layer, region in zip(self._layers, regions, strict=True):
            if not region.any():
                continue
            window = masks.window(region, REACH_PX)
            rival, image, own = still[window], step.image[window], layer.belief[window]
            for other, prior in zip(self._layers, priors, strict=True):
                if other is not layer and (ahead := prior[window] > np.maximum(own, 0)).any():
                    theirs = evidence.cost(step, window, other.positions)
                    rival = np.where(ahead, np.minimum(rival, theirs), rival)
            gain = rival - evidence.cost(step, window, layer.positions)
            gain *= flow.inside(layer.positions)[window]
            if (own > 0).any():
                gain += evidence.colour_odds(image, own > 0)
            layer.add(window, evidence.smooth(GAIN * gain, image).clip(-1, 1))

    def _settle(self, step: Step, background: Background) -> None:
        """Give each pixel to one layer, and forget the layers that have long shown no motion."""
        least_px = MIN_SHARE * step.sound.size
        owner = np.argmax([layer.belief for layer in self._layers], axis=0)
        for index, layer in enumerate(self._layers):
            layer.belief[(owner != index) & (layer.belief > 0)] /= 2
            parts = masks.blobs((owner == index) & (layer.belief > 0), least_px / 2)
            layer.mask = masks.solid(parts[0]) if parts else np.zeros_like(step.sound)
            moving = layer.mask & _moves_with(layer, step)
            if np.count_nonzero(moving & background.odd) > max(least_px, moving.sum() / 4):
                layer.sightings, layer.quiet_steps = layer.sightings + 1, 0
            else:
                layer.quiet_steps += 1
        self._layers = [
            layer
            for layer in self._layers
            if layer.area_px > least_px
            and layer.quiet_steps <= min(PATIENCE_STEPS, 4 * layer.sightings**2)
        ]


def _moves_with(layer: Layer, step: Step) -> np.ndarray:
    return step.sound & (flow.distance(layer.positions, step.positions) < AGREE_PX)


def _region(layer: Layer, core: np.ndarray, step: Step) -> np.ndarray:
    return masks.touching(_moves_with(layer, step) & masks.grown(core, SPREAD_PX), core)
