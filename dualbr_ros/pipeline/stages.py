"""The stages of perception after the masks: SLAM on what stands still, then depth from its poses.

Each live node runs one stage, and `Perceiver` runs all.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import matching
from dualbr_ros.perception.depth import (
    CameraPose,
    DepthFusion,
    DepthMap,
    GeometricDepth,
    StereoDepth,
)
from dualbr_ros.perception.segmentation import MotionSegmenter
from dualbr_ros.perception.slam import Slam, SlamEstimate, reprojection

UNSCALED = "_unscaled"  # ends the name of each frame whose lengths are not metres


@dataclass(frozen=True)
class Observation:
    """One uint8 image, BGR or grey, with its masks and its reconstruction's maps, if any."""

    image: np.ndarray
    stamp_ns: int
    lens: Lens
    labels: np.ndarray | None = None
    velocity: np.ndarray | None = None
    confidence: np.ndarray | None = None
    disparity: np.ndarray | None = None
    baseline_m: float | None = None

    @cached_property
    def stereo(self) -> StereoDepth | None:
        if self.disparity is None or not self.baseline_m:
            return None
        return StereoDepth.of(self.disparity, self.lens.k[0], self.baseline_m)


def locate(slam: Slam, seen: Observation, **odometry: np.ndarray | None) -> SlamEstimate:
    """Track an image. Its disparity gives the scale, or the robot's `odometry` for `Slam.track`."""
    slam.lens, stereo = seen.lens, seen.stereo
    return slam.track(
        seen.image,
        seen.stamp_ns,
        confidence=seen.confidence,
        moving=seen.labels,
        velocity=seen.velocity,
        depth_m=DepthMap(stereo.inverse, True).depth if stereo else None,
        inverse_depth_sigma=stereo.bias if stereo else 0.0,
        **odometry,
    )


class DepthStage:
    """Depth from poses, and from disparity on a stereo rig. With `fuse`, `fusion` gets each map."""

    def __init__(self, fuse: bool = False) -> None:
        self.fusion, self._fuse = DepthFusion(), fuse
        self._geometric: dict[Hashable, GeometricDepth] = {}  # for one lens, epoch and unit

    def __call__(self, seen: Observation, pose: CameraPose | None) -> DepthMap | None:
        """Return an image's depth, or None if it has neither a disparity nor a pose."""
        image, stamp_ns, labels, stereo = seen.image, seen.stamp_ns, seen.labels, seen.stereo
        if pose is None:
            return stereo.alone() if stereo else None
        epoch, at = (seen.lens, pose.epoch, pose.metric), pose.odom_from_camera
        if epoch not in self._geometric:
            self._geometric = {epoch: GeometricDepth(seen.lens)}
        found = self._geometric[epoch](image, stamp_ns, at, pose.metric, labels, stereo)
        if self._fuse:
            self.fusion.add(image, seen.lens, found, pose._replace(epoch=epoch), labels)
        return stereo.alone() if stereo and stereo.fixes_scale and not pose.metric else found


def warm_up_slam() -> None:
    """Compile SLAM's kernels, or load them, so that no image has to wait."""
    rays, descriptors = np.zeros((2, 2)), np.zeros((2, 32), np.uint8)
    matching.match_anywhere(descriptors, descriptors)
    matching.match_nearby(descriptors, rays, descriptors, rays, 1)
    seen = reprojection.Observations(np.zeros(2, int), np.arange(2), rays)
    reprojection.bundle_adjust(np.eye(4)[None], np.ones((2, 3)), seen, 1, 1, 1)


def warm_up() -> None:
    """Compile the kernels of masks and depth, or load them, so that no image has to wait."""
    wall = np.random.default_rng(0).integers(0, 256, (16, 20), np.uint8).repeat(4, 0).repeat(4, 1)
    lens = Lens((64, 0, 32, 0, 64, 32, 0, 0, 1), (64, 64))
    segment, depth = MotionSegmenter(), GeometricDepth(lens)
    for step in (0, 3):
        image, pose = wall[:, step : step + 64].copy(), np.eye(4) + step * np.eye(4, k=3)
        depth(image, step, pose, moving=segment(image, step, lens))
