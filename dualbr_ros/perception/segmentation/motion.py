"""Instances that move on their own, as layers in front of a scene that stands still."""

from collections.abc import Iterator

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation import evidence, masks, regions
from dualbr_ros.perception.segmentation.background import Background
from dualbr_ros.perception.segmentation.egomotion import EgoMotion
from dualbr_ros.perception.segmentation.labels import new_ids
from dualbr_ros.perception.segmentation.layer import Layer
from dualbr_ros.perception.segmentation.steps import Step, Stepper

MIN_SHARE = 0.003  # of the image; a smaller thing cannot be told from a bad match
MAX_LAYERS = 12
CONFIRMATIONS = 2  # sightings, before a layer gets an id
ODD_SHARE = 0.25  # of a layer's matches that have to fit no depth, for a sighting
TIMEOUT_STEPS = 20  # that a well-known thing may stand still, or move as if it did
TIMEOUT_PER_SIGHTING = 2  # for one that is less well known
MAX_QUIET_SHARE = 0.5  # of a moving camera's view; a larger layer that fits a depth is the scenery
GROWING_STEPS = 3  # after that many quiet steps, it would spread over the scenery
BLEED_PX = 3  # optical flow drags this much of the background along with a thing
REACH_PX = 7  # around a layer's region, evidence is gathered too
GAIN = 2.0  # from a difference of cost to belief


class MotionSegmenter:
    """Labels for each image of one camera, which may move. The lens can be unknown."""

    def __init__(self, lens: Lens | None = None, ids: Iterator[int] | None = None) -> None:
        self._stepper, self._ego = Stepper(lens), EgoMotion(calibrated=lens is not None)
        self._layers: list[Layer] = []  # the oldest first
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
        if areas := self._advance(step, background):
            taken = masks.grown(np.any(areas, axis=0), BLEED_PX)
            standing = background.positions(step.sound & ~taken)
            self._weigh(step, areas, evidence.cost(step, np.s_[:, :], standing, hidden=known))
            self._settle(step, background)
        for layer in self._layers:
            if not layer.id and layer.sightings >= CONFIRMATIONS:
                layer.id = next(self._ids)
        return self._labels(step.sound.shape)

    def _advance(self, step: Step, background: Background) -> list[np.ndarray]:
        """Move each layer on, and start one for each new oddity. Returns where each may be."""
        turn, odd, areas = background.turn, background.odd.copy(), list[np.ndarray]()
        unturned = flow.move(np.linalg.inv(turn), step.positions)
        for layer in self._layers.copy():
            own = step.sound & flow.lands_in(layer.mask, step.positions)
            if np.count_nonzero(own & background.odd) > ODD_SHARE * np.count_nonzero(own):
                own &= background.odd  # scenery shows through windows, and around the outline
            layer.fit(own, unturned)
            layer.advance(turn)
            if any(regions.is_part(layer, area) for area in areas):
                self._layers.remove(layer)
                continue
            areas.append(regions.around(layer, layer.belief > 0, step))
            odd &= ~masks.grown(areas[-1], BLEED_PX)
        for seed in masks.blobs(odd, MIN_SHARE * odd.size)[: MAX_LAYERS - len(self._layers)]:
            older = zip(self._layers, areas, strict=True)
            if odd[seed].mean() < 1 / 2 or any(
                regions.is_fragment(seed, *it, step) for it in older
            ):
                continue
            if (layer := Layer(odd.shape)).fit(seed, unturned):
                layer.advance(turn)
                self._layers.append(layer)
                areas.append(regions.around(layer, seed, step))
                odd &= ~areas[-1]
        return areas

    def _weigh(self, step: Step, areas: list[np.ndarray], still: np.ndarray) -> None:
        """A layer gains where its motion costs less than standing still, or a likelier layer's."""
        priors = [layer.belief.copy() for layer in self._layers]
        for layer, area in zip(self._layers, areas, strict=True):
            if not area.any():
                continue
            window = masks.window(area, REACH_PX)
            rival, image, own = still[window], step.image[window], layer.belief[window]
            for other, prior in zip(self._layers, priors, strict=True):
                if other is not layer and (ahead := prior[window] > np.maximum(own, 0)).any():
                    rival = np.where(ahead, np.minimum(rival, _cost(other, step, window)), rival)
            gain = rival - _cost(layer, step, window)
            seen, sound = flow.inside(layer.positions)[window], step.sound[window]
            if step.at_rest:  # what no match speaks for goes with the matches around it
                silent = ~sound & (masks.hull(area[window] & sound) | ~seen)
                gain = np.where(silent, flow.fill(gain, sound.astype(np.float32)), gain)
            else:
                gain *= seen
            if (own > 0).any():
                gain += evidence.colour_odds(image, own > 0)
            gain = evidence.smooth(GAIN * gain, image).clip(-1, 1)
            if layer.quiet_steps >= GROWING_STEPS:
                gain = np.where(own > 0, gain, np.minimum(gain, 0))
            layer.add(window, gain)

    def _settle(self, step: Step, background: Background) -> None:
        """Give each pixel to one layer, and forget the layers that have long shown no motion."""
        least_px = MIN_SHARE * step.sound.size
        strongest = np.max([layer.belief for layer in self._layers], axis=0)
        free = strongest > 0
        for layer in self._layers:
            own = free & (layer.belief == strongest)
            free &= ~own
            layer.belief[~own & (layer.belief > 0)] /= 2
            layer.mask = masks.solid(own, least_px / 2)
            moving = layer.mask & regions.moves_with(layer, step)
            moving &= background.corners
            odd_px = np.count_nonzero(moving & background.odd)
            if odd_px > max(least_px, ODD_SHARE * np.count_nonzero(moving)):
                layer.sightings, layer.quiet_steps = layer.sightings + 1, 0
            else:
                layer.quiet_steps += 1
        self._layers = [
            layer
            for layer in self._layers
            if layer.area_px > least_px
            and (step.at_rest or not layer.quiet_steps or layer.mask.mean() < MAX_QUIET_SHARE)
            and layer.quiet_steps <= min(TIMEOUT_STEPS, TIMEOUT_PER_SIGHTING * layer.sightings + 1)
        ]

    def _labels(self, shape: tuple[int, ...]) -> np.ndarray:
        """At the image's size, with each outline where the belief passes zero between pixels."""
        camera = self._stepper.camera
        labels, belief = np.zeros(shape, np.uint16), np.full(shape, -1, np.float32)
        for layer in (each for each in self._layers if each.id):
            labels[layer.mask] = layer.id
            np.maximum(belief, layer.belief, out=belief)
        if not (inside := labels > 0).any():
            return np.zeros(camera.lens.size[::-1], np.uint16)
        belief = np.where(inside == (belief > 0), belief, 2 * inside.astype(np.float32) - 1)
        spilled = np.where(inside, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))
        return camera.restore(spilled, 0) * (camera.restore_smooth(belief, -1) > 0)


def _cost(layer: Layer, step: Step, window: evidence.Window) -> np.ndarray:
    return evidence.cost(step, window, layer.positions, evidence.SLACK_PX + layer.relief_px)
