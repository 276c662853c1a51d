"""One dense cloud of a place, from the depth maps of a camera that moves through it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.perception import flow
from dualbr_ros.perception.depth.cloud import Cloud
from dualbr_ros.perception.depth.depth_map import DepthMap
from dualbr_ros.perception.depth.occupancy import OccupancyGrid, PointScan
from dualbr_ros.perception.epipolar import EpipolarGeometry
from dualbr_ros.perception.pinhole import colour, pinhole_of
from dualbr_ros.perception.slam.trajectory import Trajectory

MAX_VIEWS = 1000  # of 0.2 MB each. Beyond it, every other one is forgotten
MIN_KNOWN = 0.1  # of a depth map that is worth keeping
MIN_STEP = 0.03  # between kept views, as a share of the scene's depth
TURN_WEIGHT = 0.1  # a radian counts as this much of a step
MOVING_RIM_PX = 3  # around a moving thing, depth may be that thing's
FARTHEST = 2.0  # times a view's median depth; what is farther waits for a nearer view
# Tangents of a surface's angle to the view. A blurred edge looks steeper, and hangs in the air.
MAX_SLANT_ACROSS, MAX_SLANT_DOWN = 3.0, 6.0
WITNESSES = (-5, -3, -1, 1, 3, 5)  # the views before and after one, that check its points
MIN_AGREEING = 2
AGREEMENT = 0.03  # of the depth
VOXEL = 0.008  # of the scene's depth
SWEEP_STRIDE = 3  # one point in this many goes into the grid
SCALE_VIEWS = 10  # on each side of a view, over which the units of two paths are compared


class CameraPose(NamedTuple):
    """Where odometry has the optical frame. Poses of one `epoch` share an origin and a unit."""

    odom_from_camera: np.ndarray
    metric: bool
    epoch: Hashable = None
    number: int | None = None  # the image's, by which a corrected pose is found
    in_map: np.ndarray | None = None  # the same pose for the grid, in metres and with z up


@dataclass(frozen=True)
class _KeptMap:
    inverse: np.ndarray  # small; NaN where unknown
    colour: np.ndarray
    intrinsics: np.ndarray
    typical: float  # the median depth
    given: CameraPose
    world_from_camera: np.ndarray


class DepthFusion:
    """Keeps a depth map now and then, and fuses them when asked. Memory is bounded."""

    def __init__(self) -> None:
        self._views: list[_KeptMap] = []
        self._min_step = MIN_STEP
        self._sweeps: dict[int, tuple[_KeptMap, PointScan]] = {}  # by id, once witnessed in full

    def add(
        self,
        image: np.ndarray,
        lens: Lens,
        depth: DepthMap,
        pose: CameraPose,
        moving: np.ndarray | None = None,
    ) -> None:
        """Take an image, its depth, and its pose in that unit."""
        if self._views and not self._is_new(pose):
            return
        camera = pinhole_of(lens)
        inverse = camera.pick(depth.inverse)
        if moving is not None:
            rim = np.ones((2 * MOVING_RIM_PX + 1,) * 2, np.uint8)
            inverse[cv2.dilate(camera.pick(moving), rim) > 0] = np.nan
        if (known := inverse > 0).mean() < MIN_KNOWN:
            return
        small, typical = colour(camera.shrink(image)), 1 / float(np.median(inverse[known]))
        view = _KeptMap(inverse, small, camera.intrinsics, typical, pose, pose.odom_from_camera)
        self._views = [*self._views, view]  # a new list, so another thread may fuse the old one
        if len(self._views) > MAX_VIEWS:
            self._views, self._min_step = self._views[::-2][::-1], 2 * self._min_step

    def cloud(self, corrected: Trajectory | None = None) -> Cloud:
        """The fused cloud, in the frame of the poses that were given, or of better ones.

        Of the given poses, only those of the latest epoch are used. A point has to be seen in the
        same place by several views, which leaves out wrong depth and most of what moves.
        """
        views = self._views
        if corrected is None:
            views = [view for view in views if view.given.epoch == views[-1].given.epoch]
            metric = any(view.given.metric for view in views)
        else:
            views = _moved(views, corrected)
            metric = corrected.metric
        voxel = VOXEL * float(np.median([view.typical for view in views] or [1]))
        return Cloud.merged((_confirmed(views, i) for i in range(len(views))), voxel, metric)

    def grid(self, corrected: Trajectory | None = None) -> OccupancyGrid | None:
        """The floor plan, by the poses `in_map`, or by better ones that are metric and level."""
        if corrected is not None:
            views = _moved(self._views, corrected)
            return OccupancyGrid.of([_sweep(views, index) for index in range(len(views))])
        kept = [view for view in self._views if view.given.in_map is not None]
        views = [replace(it, world_from_camera=np.asarray(it.given.in_map)) for it in kept]
        sweeps = [
            self._sweeps.get(id(view)) or (view, _sweep(views, index))
            for index, view in enumerate(kept)
        ]
        self._sweeps = {id(each[0]): each for each in sweeps[: -max(WITNESSES)]}
        return OccupancyGrid.of([sweep for _, sweep in sweeps])

    def _is_new(self, pose: CameraPose) -> bool:
        last = self._views[-1]
        step = np.linalg.solve(last.world_from_camera, pose.odom_from_camera)
        turn, travel = np.linalg.norm(cv2.Rodrigues(step[:3, :3])[0]), np.linalg.norm(step[:3, 3])
        change = travel / last.typical + TURN_WEIGHT * turn
        return pose.epoch != last.given.epoch or change > self._min_step


def _moved(views: Sequence[_KeptMap], path: Trajectory) -> list[_KeptMap]:
    """The views that have a pose in a better path, with depth in the unit that it has there."""
    numbers = [] if path.numbers is None else path.numbers.tolist()
    better = dict(zip(numbers, path.map_from_camera, strict=False))
    if len(views := [view for view in views if view.given.number in better]) < 2:
        return []
    poses = np.array([(view.world_from_camera, better[view.given.number]) for view in views])
    steps = np.linalg.norm(np.diff(poses[..., :3, 3], axis=0), axis=2)
    moved, epochs = [], [view.given.epoch for view in views]
    for index, view in enumerate(views):
        near = range(max(index - SCALE_VIEWS, 0), min(index + SCALE_VIEWS, len(steps)))
        own = [i for i in near if epochs[i] == epochs[i + 1] == epochs[index]]
        old, new = steps[own].sum(axis=0).tolist()
        if old and new:
            scaled = {"inverse": view.inverse * (old / new), "typical": view.typical * new / old}
            moved.append(replace(view, world_from_camera=poses[index, 1], **scaled))
    return moved


def _sweep(views: Sequence[_KeptMap], index: int) -> PointScan:
    points = _confirmed(views, index).points[::SWEEP_STRIDE].copy()
    return PointScan(views[index].world_from_camera[:3, 3], points)


def _confirmed(views: Sequence[_KeptMap], index: int) -> Cloud:
    """The points of one view that its neighbours agree with."""
    view = views[index]
    inverse = np.nan_to_num(view.inverse)
    agreeing = np.zeros(inverse.shape, np.uint8)
    for other in (views[index + each] for each in WITNESSES if 0 <= index + each < len(views)):
        other_from_view = np.linalg.solve(other.world_from_camera, view.world_from_camera)
        geometry = EpipolarGeometry(view.intrinsics, other_from_view)
        positions = geometry.predict(inverse)
        theirs = geometry.bring_back(flow.sample(other.inverse, positions, cv2.INTER_NEAREST))
        agreeing += flow.inside(positions) & (abs(theirs - inverse) < AGREEMENT * inverse)
    across, down = flow.gradient(inverse * float(view.intrinsics[0, 0]))
    smooth = np.hypot(across / MAX_SLANT_ACROSS, down / MAX_SLANT_DOWN) < inverse
    kept = smooth & (agreeing >= MIN_AGREEING) & (inverse * view.typical * FARTHEST > 1)
    pixels = np.column_stack([flow.grid(inverse.shape)[kept], np.ones(np.count_nonzero(kept))])
    rotation, centre = view.world_from_camera[:3, :3], view.world_from_camera[:3, 3]
    points = pixels / inverse[kept, None] @ (rotation @ np.linalg.inv(view.intrinsics)).T + centre
    return Cloud(points.astype(np.float32), view.colour[kept])
