"""Dense depth from optical flow to earlier images whose poses are known."""

from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pixels import grey
from dualbr_ros.perception import flow
from dualbr_ros.perception.depth import ground
from dualbr_ros.perception.depth.depth_map import DepthMap
from dualbr_ros.perception.depth.estimate import DepthEstimate
from dualbr_ros.perception.depth.stereo import StereoDepth
from dualbr_ros.perception.epipolar import MIN_DEPTH_RATIO, EpipolarGeometry
from dualbr_ros.perception.pinhole import check_image, pinhole_of

WORK_PIXELS = 256 * 192
MAX_KEPT, MAX_AGE_S = 24, 2.0  # of the reference images, as poses drift and things move
MIN_STEP = 0.004  # between them, as a share of the scene's depth or in radians
MAX_BASELINE = 0.14  # as a share of the scene's depth; beyond it, too much looks different
SURVEY_STRIDE_PX = 12
AMPLE_PARALLAX_PX = 8.0
PATCH_PX = 16  # of optical flow; large ones are cheap, and reach over plain surfaces
MATCH_ERROR_PX = 0.18  # of optical flow and the poses together, where all is well
PLAIN_SLOPE = 0.5  # levels a px, at which a match is a pixel off. Sky has less than half of it
AMPLE_SLOPE = 6.0  # levels a px, beyond which a match stands ever more on its own
RELIEF_WINDOW = (21, 21)  # over which optical flow carries a match into plain surroundings
RELIEF_DOUBT = 2.3  # σ of a depth there, over its relief
FAR = 0.55  # of the mean inverse depth; what lies beyond is no obstacle, and is doubted less
EDGE_PX = 4.0  # σ of where a step in depth lies; what is blurred across it hangs in the air
MEMORY = 0.25  # the weight of what a reference knew, as its evidence overlaps with ours
GUESS_BLUR_PX = 2.5  # steps in a guess would tear the image that optical flow starts from
MAX_MISS_PX = 1.0  # of a match from its epipolar line, and from a remembered depth
RECALL_UNLIKENESS = 0.45  # at which a remembered depth is kept without a new match
RECALL_SURENESS = 4.0  # below which it is needed


class _Reference(NamedTuple):
    """An image that later ones may be matched with."""

    grey: np.ndarray
    moving: np.ndarray
    world_from_camera: np.ndarray
    stamp_ns: int
    depth: DepthEstimate  # its inverse depth is filled in where it is unsure


class GeometricDepth:
    """Depth for each image of one moving camera, in the units of its poses."""

    def __init__(self, lens: Lens) -> None:
        self._camera = pinhole_of(lens, WORK_PIXELS)
        self._references: list[_Reference] = []
        self._typical = 0.0  # the scene's median inverse depth, or 0 until it is known

    def __call__(
        self,
        image: np.ndarray,
        stamp_ns: int,
        world_from_camera: np.ndarray,
        metric: bool = False,
        moving: np.ndarray | None = None,
        stereo: StereoDepth | None = None,
    ) -> DepthMap:
        """The depth of a uint8 image, given the 4×4 pose of its optical frame, with z up.

        Parallax, the ground below what is labelled as `moving`, and `stereo` if the poses are
        metric, are weighed by their variances.
        """
        check_image(image)
        camera, small = self._camera, self._camera.shrink(grey(image))
        labels = np.zeros(small.shape, np.uint8) if moving is None else camera.pick(moving)
        depth = DepthEstimate.empty(small.shape)
        now = _Reference(small, labels > 0, world_from_camera, stamp_ns, depth)
        self._references = [
            kept
            for kept in self._references[-MAX_KEPT:]
            if self._references[-1].stamp_ns - MAX_AGE_S * 1e9 <= kept.stamp_ns < stamp_ns
        ]
        slope = cv2.blur(cv2.magnitude(*flow.gradient(small)), flow.WINDOW) + 1e-3
        if self._references:
            depth = self._measure(now, slope)
        known, filled = depth.sureness >= 1, depth.filled()
        self._typical = float(np.median(filled[known][::7])) if known.mean() > 1 / 20 else 0.0
        if self._is_new(now):
            self._references.append(now._replace(depth=DepthEstimate(filled, depth.weight * known)))

        # The ground and the disparity come anew with each image, so they are not remembered.
        depth = _doubted(depth, filled, slope)
        if now.moving.any():
            up = world_from_camera[2, :3]
            depth = depth.joined(*ground.standing(labels, depth, camera.intrinsics, up))
        if stereo and metric:
            inverse = camera.pick(stereo.alone().inverse)
            weight = np.isfinite(inverse) / np.float32(stereo.noise**2 + stereo.bias**2)
            depth = depth.joined(np.nan_to_num(inverse), weight)
        known = depth.sureness >= 1
        whole = camera.restore(np.where(known, depth.inverse, filled), np.nan, cv2.INTER_LINEAR)
        np.putmask(whole, camera.restore(known.view(np.uint8), 0) == 0, np.nan)
        return DepthMap(whole, metric)

    def _geometry(self, now: _Reference, other: _Reference) -> EpipolarGeometry:
        other_from_now = np.linalg.solve(other.world_from_camera, now.world_from_camera)
        return EpipolarGeometry(self._camera.intrinsics, other_from_now)

    def _is_new(self, now: _Reference) -> bool:
        if not (self._references and self._typical):
            return True
        step = np.linalg.solve(self._references[-1].world_from_camera, now.world_from_camera)
        angle = np.linalg.norm(step[:3, :3] - np.eye(3))
        return bool(max(np.linalg.norm(step[:3, 3]) * self._typical, angle) > MIN_STEP)

    def _choose(self, now: _Reference) -> _Reference:
        """The reference that gives the most pixels ample parallax."""
        some, matrix = np.s_[::SURVEY_STRIDE_PX, ::SURVEY_STRIDE_PX], self._camera.intrinsics
        if not self._typical or now.moving[some].all():
            return self._references[-3:][0]  # with nothing to go by, one a little way back
        pixels = flow.grid(now.grey.shape)[some][~now.moving[some]]
        rays = np.linalg.solve(matrix, np.vstack([pixels.T, np.ones(len(pixels))]))
        others = self._references[::-1]
        steps = np.linalg.solve(
            [it.world_from_camera for it in others], now.world_from_camera[None]
        )
        shifts = steps[:, :3, 3:] * self._typical  # as shares of the scene's depth
        points, epipoles = matrix @ (steps[:, :3, :3] @ rays + shifts), matrix @ shifts
        ahead = np.maximum(points[:, 2:], MIN_DEPTH_RATIO)
        found = points[:, :2] / ahead
        parallax_px = np.linalg.norm((epipoles[:, :2] - found * epipoles[:, 2:]) / ahead, axis=1)
        fields = found.swapaxes(1, 2).astype(np.float32, order="C")[:, None]
        seen = np.vstack(
            [flow.lands_in(~it.moving, at) for it, at in zip(others, fields, strict=True)]
        )
        merits = np.sum(seen * np.sqrt(np.minimum(parallax_px, AMPLE_PARALLAX_PX)), axis=1)
        near = np.linalg.norm(shifts[..., 0], axis=1) <= MAX_BASELINE
        return others[np.where(near, merits, -1).argmax()]

    def _measure(self, now: _Reference, slope: np.ndarray) -> DepthEstimate:
        """Add up the parallax to two references, and what they knew.

        The latest comes first, as a short baseline is hard to get wrong.
        """
        latest, chosen = self._references[-1], self._choose(now)
        depth, recalled = now.depth, self._recall(now, latest)
        variance = MATCH_ERROR_PX**2 + np.square(np.square(PLAIN_SLOPE / slope))
        for other in [chosen] if chosen is latest else [latest, chosen]:
            geometry, filled = self._geometry(now, other), depth.joined(*recalled).filled()
            guess = geometry.predict(cv2.GaussianBlur(filled, (0, 0), GUESS_BLUR_PX))
            hidden = now.moving | flow.lands_in(other.moving, guess)
            match = flow.follow(now.grey, other.grey, guess, PATCH_PX, hidden)
            positions, sound = match.positions, match.sound
            found = geometry.triangulate(positions)
            off_line_px = cv2.blur(np.where(sound, found.off_line_px, 0), flow.WINDOW)
            sound &= off_line_px < MAX_MISS_PX
            weight = sound * found.gain_px**2 / (variance + off_line_px**2)
            depth = depth.joined(np.where(sound, found.inverse, 0), weight)
            inverse, weight = _carried(other.depth, geometry, positions)
            sound &= flow.distance(geometry.predict(inverse), positions) < MAX_MISS_PX
            depth = depth.joined(inverse, weight * sound)
        needed = depth.sureness < RECALL_SURENESS
        inverse, weight = depth.joined(recalled.inverse, recalled.weight * needed)
        return DepthEstimate(inverse, weight * (slope > PLAIN_SLOPE / 2))

    def _recall(self, now: _Reference, other: _Reference) -> DepthEstimate:
        """Roughly what a reference knew of this image's pixels, before any are matched."""
        geometry, plane = self._geometry(now, other), np.full_like(now.depth.inverse, self._typical)
        rough = geometry.bring_back(flow.sample(other.depth.inverse, geometry.predict(plane)))
        positions = geometry.predict(rough)
        inverse, weight = _carried(other.depth, geometry, positions)
        same = flow.unlikeness(now.grey, other.grey, positions) < RECALL_UNLIKENESS
        return DepthEstimate(inverse, weight * (same & flow.inside(positions) & ~now.moving))


def _doubted(depth: DepthEstimate, filled: np.ndarray, slope: np.ndarray) -> DepthEstimate:
    """The estimate, with the variance of edges and of bumps added.

    Where the image is plain, a bump in depth is an edge's halo or a reflection, not a thing. And on
    any steep slope, a pixel may belong to either side.
    """
    relief = cv2.blur(np.square(filled - cv2.blur(filled, RELIEF_WINDOW)), flow.WINDOW)
    variance = relief * np.square(RELIEF_DOUBT * np.minimum(AMPLE_SLOPE / slope, 1))
    variance += np.square(EDGE_PX * cv2.magnitude(*flow.gradient(filled)))
    variance *= np.square(np.minimum(filled / (FAR * filled.mean() + flow.TINY), 1))
    return DepthEstimate(depth.inverse, depth.weight / (1 + depth.weight * variance))


def _carried(
    depth: DepthEstimate, geometry: EpipolarGeometry, positions: np.ndarray
) -> DepthEstimate:
    """The second view's estimate at these positions, as a weaker one of the first's pixels."""
    inverse = geometry.bring_back(flow.sample(depth.inverse, positions))
    return DepthEstimate(inverse, flow.sample(depth.weight, positions, cv2.INTER_NEAREST) * MEMORY)
