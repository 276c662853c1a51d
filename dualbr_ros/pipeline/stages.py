"""The stages of perception: masks, then SLAM on what stands still, then depth from its poses.

Each live node runs one of them, and `Perceiver` runs all three.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Stereo
from dualbr_ros.perception.depth import DepthFusion, DepthMap, GeometricDepth, StereoDepth
from dualbr_ros.perception.segmentation import MotionSegmenter
from dualbr_ros.perception.segmentation.labels import new_ids
from dualbr_ros.perception.slam import Estimate, Slam

UNSCALED = "_unscaled"  # ends the name of each frame whose lengths are not metres


@dataclass(frozen=True)
class View:
    """One uint8 image, BGR or grey, and the maps that its reconstruction gave, if any."""

    image: np.ndarray
    stamp_ns: int
    lens: Lens | None = None
    velocity: np.ndarray | None = None
    confidence: np.ndarray | None = None
    disparity: np.ndarray | None = None


class Pose(NamedTuple):
    """Where odometry has the optical frame. Poses of one `epoch` share an origin and a unit."""

    odom_from_camera: np.ndarray
    metric: bool
    epoch: Hashable
    number: int | None = None  # of the image, if the poses will be corrected by number
    in_map: np.ndarray | None = None  # the same pose in a map that is metric and level


class MaskStage:
    """Labels whose ids are not used again when the lens changes."""

    def __init__(self) -> None:
        self._ids = new_ids()
        self._lens: Lens | None = None
        self._segment = MotionSegmenter(None, self._ids)

    def __call__(self, view: View) -> np.ndarray:
        if view.lens != self._lens:
            self._segment, self._lens = MotionSegmenter(view.lens, self._ids), view.lens
        return self._segment(view.image, view.stamp_ns, view.velocity)


def locate(
    slam: Slam,
    view: View,
    labels: np.ndarray | None,
    stereo: Stereo | None,
    **odometry: np.ndarray | None,
) -> Estimate:
    """Track a view. Its disparity gives the scale, or the robot's `odometry` for `Slam.track`."""
    slam.lens, measured = view.lens, _from_disparity(view, stereo)
    return slam.track(
        view.image,
        view.stamp_ns,
        confidence=view.confidence,
        moving=labels,
        velocity=view.velocity,
        depth_m=DepthMap(measured.inverse, True).depth if measured else None,
        inverse_depth_sigma=measured.bias if measured else 0.0,
        **odometry,
    )


class DepthStage:
    """Depth from poses, and from disparity on a stereo rig. `fusion` is given each map."""

    def __init__(self, stereo: Stereo | None, fusion: DepthFusion | None = None) -> None:
        self._stereo, self._fusion = stereo, fusion
        self._geometric: dict[Hashable, GeometricDepth] = {}  # for one lens, epoch and unit

    def __call__(self, view: View, pose: Pose | None, labels: np.ndarray | None) -> DepthMap | None:
        """None without a lens, or without both a disparity and a pose."""
        stereo = _from_disparity(view, self._stereo)
        found = stereo.alone() if stereo else None
        if not (pose and view.lens):
            return found
        epoch = view.lens, pose.epoch, pose.metric
        if epoch not in self._geometric:
            self._geometric = {epoch: GeometricDepth(view.lens)}
        image, stamp_ns, at = view.image, view.stamp_ns, pose.odom_from_camera
        fused = self._geometric[epoch](image, stamp_ns, at, pose.metric, labels, stereo)
        if self._fusion:
            self._fusion.add(
                image, stamp_ns, view.lens, fused, at, epoch, labels, pose.number, pose.in_map
            )
        return found if stereo and stereo.fixes_scale and not pose.metric else fused


def warm_up() -> None:
    """Compile the kernels of masks and depth, or load them, so that no image has to wait."""
    wall = np.random.default_rng(0).integers(0, 256, (16, 20), np.uint8).repeat(4, 0).repeat(4, 1)
    lens = Lens.pinhole(np.array([[64, 0, 32], [0, 64, 32], [0, 0, 1]]), (64, 64))
    masks, depth = MaskStage(), DepthStage(None)
    for step in (0, 3):
        view, pose = View(wall[:, step : step + 64].copy(), step, lens), np.eye(4)
        pose[0, 3] = step
        depth(view, Pose(pose, False, 0), masks(view))


def _from_disparity(view: View, stereo: Stereo | None) -> StereoDepth | None:
    if not (stereo and view.lens) or view.disparity is None:
        return None
    return StereoDepth.of(view.disparity, view.lens.k[0], stereo.baseline)
