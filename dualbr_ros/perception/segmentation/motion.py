"""Instances that move on their own, as layers in front of a scene that stands still."""

from collections.abc import Iterator

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow
from dualbr_ros.perception.segmentation import evidence
from dualbr_ros.perception.segmentation.egomotion import EgoMotion
from dualbr_ros.perception.segmentation.labels import new_ids
from dualbr_ros.perception.segmentation.layer import Layer
from dualbr_ros.perception.segmentation.steps import Stepper

SAMPLES = 600
NEAREST = 6.0
ODD_PX = 1.5
AGREE_PX = 1.5
MIN_SHARE = 0.003
MAX_LAYERS = 12
CONFIRMATIONS = 2
PATIENCE_STEPS = 20
GAIN = 2.0
SPREAD = 0
LOW = 2
CLOSE = 0
RING = 4
GROW = 30
BLEED_PX = 4
REACH_PX = 12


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
        self._update(step)
        labels = np.zeros(step.sound.shape, np.uint16)
        for layer in self._layers:
            if not layer.id and layer.sightings >= CONFIRMATIONS:
                layer.id = next(self._ids)
            labels[layer.mask] = layer.id
        return self._stepper.camera.restore(labels, 0)

    def _update(self, step):
        shape = step.sound.shape
        pixels = flow.grid(shape)
        least = MIN_SHARE * step.sound.size
        covered = np.zeros(shape, bool)
        for layer in self._layers:
            covered |= layer.mask
        free = step.sound & ~flow.lands_in(_grown(covered, BLEED_PX), step.positions)
        if free.sum() < step.sound.sum() / 3:
            free = step.sound
        some = np.flatnonzero(free)
        some = some[:: max(len(some) // SAMPLES, 1)]
        ego = self._ego(
            self._stepper.camera.intrinsics,
            pixels.reshape(-1, 2)[some],
            step.positions.reshape(-1, 2)[some],
        )
        inverse = ego.triangulate(pixels, step.positions).inverse
        nearest = NEAREST * max(np.percentile(inverse.ravel()[some], 70), 0)
        inverse = inverse.clip(0, nearest)
        odd_px = flow.distance(ego.predict(pixels, inverse), step.positions)
        self.odd_px = odd_px
        odd = step.sound & (odd_px > ODD_PX)
        unturned = flow.move(np.linalg.inv(ego.homography), step.positions)

        regions = []
        for layer in self._layers:
            layer.fit(step.sound & flow.lands_in(layer.mask, step.positions), unturned)
            layer.advance(ego.homography)
            regions.append(_region(layer, layer.belief > 0, step))
            odd &= ~_grown(regions[-1], BLEED_PX)
        for seed in _blobs(odd, least)[: MAX_LAYERS - len(self._layers)]:
            layer = Layer(shape)
            if layer.fit(seed, unturned):
                layer.advance(ego.homography)
                self._layers.append(layer)
                regions.append(_region(layer, seed, step))
        if not self._layers:
            return

        taken = _grown(np.logical_or.reduce(regions), RING)
        trust = step.sound & ~taken & (odd_px < ODD_PX)
        behind = ego.predict(pixels, flow.fill(inverse, trust.astype(np.float32)))
        nothing = np.zeros(shape, bool)
        rival = evidence.cost(step, np.s_[:, :], behind, covered)
        priors = [layer.belief.copy() for layer in self._layers]
        for layer, region in zip(self._layers, regions):
            x, y, w, h = cv2.boundingRect(region.view(np.uint8))
            if not w:
                continue
            window = np.s_[
                max(y - REACH_PX, 0) : y + h + REACH_PX, max(x - REACH_PX, 0) : x + w + REACH_PX
            ]
            best = rival[window]
            for other, prior in zip(self._layers, priors):
                ahead = prior[window] > np.maximum(layer.belief[window], 0)
                if other is not layer and ahead.any():
                    best = np.where(
                        ahead, np.minimum(best, evidence.cost(step, window, other.positions)), best
                    )
            gain = (best - evidence.cost(step, window, layer.positions)) * flow.inside(
                layer.positions
            )[window]
            core = layer.belief[window] > 0
            if core.any():
                gain += evidence.colour_odds(step.image[window], core)
            new = evidence.smooth(GAIN * gain, step.image[window]).clip(-1, 1)
            total = layer.belief[window] + new
            if SPREAD:
                total += SPREAD * (evidence.smooth(total, step.image[window]) - total)
            layer.belief[window] = total.clip(-LOW, 2)
        beliefs = np.stack([layer.belief for layer in self._layers])
        owner = beliefs.argmax(axis=0)
        for index, layer in enumerate(self._layers):
            layer.belief[(owner != index) & (layer.belief > 0)] *= 0.5
            blobs = _blobs((owner == index) & (layer.belief > 0), least / 2)
            layer.mask = _solid(blobs[0]) if blobs else nothing
            agree = (
                layer.mask
                & step.sound
                & (flow.distance(layer.positions, step.positions) < AGREE_PX)
            )
            if np.count_nonzero(agree & (odd_px > ODD_PX)) > max(least, agree.sum() / 4):
                layer.sightings, layer.quiet_steps = layer.sightings + 1, 0
            else:
                layer.quiet_steps += 1
        self._layers = [
            layer
            for layer in self._layers
            if layer.area_px > least
            and layer.quiet_steps <= min(PATIENCE_STEPS, 4 * layer.sightings**2)
        ]


def _region(layer, core, step):
    agree = step.sound & (flow.distance(layer.positions, step.positions) < AGREE_PX)
    _, parts = cv2.connectedComponents((agree & _grown(core, GROW)).view(np.uint8))
    touched = np.bincount(parts[core], minlength=parts.max() + 1) > 0
    touched[0] = False
    return core | touched[parts]


def _grown(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def _blobs(mask: np.ndarray, least: float) -> list[np.ndarray]:
    """The mask's connected parts of at least this area, without whiskers, largest first."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    _, parts, stats, _ = cv2.connectedComponentsWithStats(opened)
    areas = stats[1:, cv2.CC_STAT_AREA]
    return [parts == 1 + index for index in np.argsort(-areas) if areas[index] >= least]


def _solid(mask):
    m = mask.view(np.uint8)
    if CLOSE:
        m = cv2.morphologyEx(m, cv2.MORPH_CLOSE, np.ones((CLOSE, CLOSE), np.uint8))
    outlines, _ = cv2.findContours(m, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros_like(m), outlines, -1, 1, cv2.FILLED) > 0
