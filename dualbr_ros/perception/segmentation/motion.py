"""Instances that move on their own, as layers in front of a scene that stands still."""

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow
from dualbr_ros.perception.pinhole import Pinhole
from dualbr_ros.perception.segmentation import costs, masks
from dualbr_ros.perception.segmentation.background import Background, ResidualFlow
from dualbr_ros.perception.segmentation.interframe import FlowTracker
from dualbr_ros.perception.segmentation.labels import new_ids
from dualbr_ros.perception.segmentation.layer import SPREAD_PX, Layer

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
PART_SHARE = 0.7  # of a layer; with this much in an older one's region, it is part of that


class MotionSegmenter:
    """Labels for each image of one camera, which may move. No id is used twice."""

    def __init__(self) -> None:
        self._track, self._background, self._ids = FlowTracker(), Background(), new_ids()
        self._layers: list[Layer] = []  # the oldest first

    def __call__(
        self,
        image: np.ndarray,
        stamp_ns: int,
        lens: Lens | None = None,
        velocity: np.ndarray | None = None,
    ) -> np.ndarray:
        """H×W uint16 ids for a uint8 image. `velocity` is in its pixels a second, at any size."""
        if (found := self._track(image, stamp_ns, lens, velocity)) is None:
            self._layers, self._background = [], Background()
            return np.zeros(image.shape[:2], np.uint16)
        known = np.any(
            [np.zeros(found.image.shape[:2], bool), *(it.mask for it in self._layers)], axis=0
        )
        step = self._background(found, masks.grown(known, BLEED_PX), calibrated=lens is not None)
        if regions := self._advance(step):
            standing = step.standing(~masks.grown(np.any(regions, axis=0), BLEED_PX))
            self._weigh(step, regions, costs.cost(step, np.s_[:, :], standing, hidden=known))
            self._settle(step)
        return self._labels(found.camera, known.shape)

    def _advance(self, step: ResidualFlow) -> list[np.ndarray]:
        """Move each layer on, and start one for each new oddity. Returns where each may be."""
        odd, regions = step.odd.copy(), list[np.ndarray]()
        for layer in self._layers.copy():
            own = step.sound & flow.lands_in(layer.mask, step.positions)
            if np.count_nonzero(own & step.odd) > ODD_SHARE * np.count_nonzero(own):
                own &= step.odd  # scenery shows through windows, and around the outline
            layer.fit(own, step)
            layer.advance(step)
            core = layer.belief > 0
            if any(np.count_nonzero(core & each) > PART_SHARE * core.sum() for each in regions):
                self._layers.remove(layer)
                continue
            regions.append(layer.region(core, step))
            odd &= ~masks.grown(regions[-1], BLEED_PX)
            odd &= ~(layer.followed & masks.grown(regions[-1], SPREAD_PX))  # its shadow, or so
        for seed in masks.blobs(odd, MIN_SHARE * odd.size)[: MAX_LAYERS - len(self._layers)]:
            if odd[seed].mean() > 1 / 2 and (layer := Layer(odd.shape)).fit(seed, step):
                layer.advance(step)
                self._layers.append(layer)
                regions.append(layer.region(seed, step))
                odd &= ~regions[-1]
        return regions

    def _weigh(self, step: ResidualFlow, regions: list[np.ndarray], still: np.ndarray) -> None:
        """Let a layer gain where its motion costs less than standing still, or than the owner's."""
        claims, claimed = [], still.copy()
        for layer, region, owned in zip(self._layers, regions, self._owned(), strict=True):
            window = masks.window(region, REACH_PX)
            cost = costs.cost(step, window, layer.positions, layer.slack_px)
            np.minimum(claimed[window], cost, out=claimed[window], where=owned[window])
            claims += [(layer, window, region[window], owned[window], cost)] if region.any() else []
        for layer, window, region, owned, cost in claims:
            gain = np.where(owned, still[window], claimed[window]) - cost
            seen, sound = flow.inside(layer.positions)[window], step.sound[window]
            if step.at_rest:  # what no match speaks for goes with the matches around it
                silent = ~sound & (masks.hull(region & sound) | ~seen)
                gain = np.where(silent, flow.fill(gain, sound.astype(np.float32)), gain)
            else:
                gain *= seen
            image, believed = step.image[window], layer.belief[window] > 0
            if believed.any():
                gain += costs.colour_odds(image, believed)
            gain = costs.smooth(GAIN * gain, image).clip(-1, 1)
            if layer.quiet_steps >= GROWING_STEPS:
                gain = np.where(believed, gain, np.minimum(gain, 0))
            layer.add(window, gain)

    def _owned(self) -> list[np.ndarray]:
        """For each layer, the pixels of which it is the likeliest owner."""
        strongest, owned = np.max([layer.belief for layer in self._layers], axis=0), []
        free = strongest > 0
        for layer in self._layers:
            owned.append(free & (layer.belief == strongest))
            free &= ~owned[-1]
        return owned

    def _settle(self, step: ResidualFlow) -> None:
        """Give each pixel to one layer, and forget the layers that have long shown no motion."""
        least_px = MIN_SHARE * step.sound.size
        for layer, owned in zip(self._layers, self._owned(), strict=True):
            layer.mask = masks.solid(owned, least_px / 2)
            moving = layer.mask & layer.followed & step.corners
            if (moving & step.odd).sum() > max(least_px, ODD_SHARE * moving.sum()):
                layer.sightings, layer.quiet_steps = layer.sightings + 1, 0
            else:
                layer.quiet_steps += 1
            if not layer.id and layer.sightings >= CONFIRMATIONS:
                layer.id = next(self._ids)
        self._layers = [
            layer
            for layer in self._layers
            if np.count_nonzero(layer.canvas > 0) > least_px
            and (step.at_rest or not layer.quiet_steps or layer.mask.mean() < MAX_QUIET_SHARE)
            and layer.quiet_steps <= min(TIMEOUT_STEPS, TIMEOUT_PER_SIGHTING * layer.sightings + 1)
        ]

    def _labels(self, camera: Pinhole, shape: tuple[int, ...]) -> np.ndarray:
        """The ids at the image's size, with outlines that are smooth between the small pixels."""
        labels = np.zeros(shape, np.uint16)
        for layer in self._layers:
            labels[layer.mask] = layer.id
        spilled = np.where(labels, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))
        cover = camera.restore((labels > 0) * np.uint8(255), 0, cv2.INTER_LINEAR)
        return camera.restore(spilled, 0) * (cover > 127)
