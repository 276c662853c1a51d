"""The live graph's default companions, without ROS: images in; masks, poses and depth out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.perception.depth import CameraPose, Cloud, OccupancyGrid
from dualbr_ros.perception.pinhole import check_image
from dualbr_ros.perception.segmentation import MotionSegmenter
from dualbr_ros.perception.slam import Slam, SlamEstimate, Trajectory
from dualbr_ros.pipeline.stages import DepthStage, Observation, locate

if TYPE_CHECKING:  # perception alone does not need torch
    from dualbr_ros.reconstruct.moment import Moment
    from dualbr_ros.reconstruct.solution import Solution


@dataclass(frozen=True)
class Percept:
    """What was perceived in one image, or what there was to perceive. None is no result."""

    depth: np.ndarray | None = None  # H×W float32, along the optical axis; NaN where unknown
    labels: np.ndarray | None = None  # H×W uint16: 0 for what stands still, or a lasting id
    world_from_camera: np.ndarray | None = None  # 4×4, of the optical frame; the world has z up
    metric: bool = False  # whether depth is in metres
    estimate: SlamEstimate | None = None  # all that SLAM said


class Perceiver:
    """Takes one camera's images in order, from one thread.

    `rig` gives a stereo baseline and the IMU's mounting. `map_path` is a saved map to start from.
    Without `fuse`, no depth maps are kept, and the cloud stays empty.
    """

    def __init__(
        self, rig: Rig | None = None, *, map_path: str | Path | None = None, fuse: bool = True
    ) -> None:
        self._baseline_m = rig.stereo.baseline if rig and rig.stereo else None
        self._masks, self._depth = MotionSegmenter(), DepthStage(fuse)
        self.slam = Slam(None, map_path, imu=rig.imu if rig else None)

    def add_gyro(self, stamp_ns: int, rate: Sequence[float]) -> None:
        """Take rad/s about the IMU's axes, before the image that they cover."""
        self.slam.imu.add_gyro(stamp_ns, rate)

    def add_accel(self, stamp_ns: int, force: Sequence[float]) -> None:
        """Take m/s² or g along the IMU's axes, likewise."""
        self.slam.imu.add_accel(stamp_ns, force)

    def __call__(
        self,
        image: np.ndarray,
        stamp_ns: int,
        camera_info: CameraInfo | None = None,
        maps: "Moment | Solution | None" = None,
        **odometry: np.ndarray,
    ) -> Percept:
        """Perceive a uint8 image, BGR or grey. Without a calibration there are only labels.

        `maps` is what the image was drawn from. `odometry` is the
        robot's own: the camera's `position_m`, or its whole pose as `odom_from_camera`.
        """
        check_image(image)
        lens = None
        if camera_info and camera_info.calibrated:
            lens = Lens.from_info(camera_info.fitted((image.shape[1], image.shape[0])))
        velocity, stamp_ns = maps.velocity if maps else None, int(stamp_ns)
        labels = self._masks(image, stamp_ns, lens, velocity)
        if lens is None:
            return Percept(labels=labels)
        given = (velocity, maps.confidence, maps.disparity, self._baseline_m) if maps else ()
        seen = Observation(image, stamp_ns, lens, labels, *given)
        estimate, pose = locate(self.slam, seen, **odometry), None
        if (in_odom := estimate.odom_from_camera) is not None:
            pose = CameraPose(in_odom, estimate.metric, estimate.epoch, estimate.number)
        found = self._depth(seen, pose)
        depth, metric = (found.depth, found.metric) if found else (None, False)
        return Percept(depth, labels, estimate.map_from_camera, metric, estimate)

    def trajectory(self) -> Trajectory:
        """Every tracked image's pose, with all corrections since."""
        return self.slam.trajectory()

    def cloud(self) -> Cloud:
        """The place without its moving things, in the trajectory's frame and unit.

        If SLAM has made several maps that never met, it is of the one with the most poses.
        """
        return self._depth.fusion.cloud(self._main_path())

    def grid(self) -> OccupancyGrid | None:
        """The same place as a floor plan. None unless the trajectory is metric and level."""
        path = self._main_path()
        return self._depth.fusion.grid(path) if path.metric and self.slam.level else None

    def _main_path(self) -> Trajectory:
        path = self.trajectory()
        submaps = np.zeros(len(path), int) if path.submaps is None else path.submaps
        return path[submaps == np.bincount(submaps, minlength=1).argmax()]


def map_warnings(slam: Slam) -> list[str]:
    """What a user should know before trusting the trajectory."""
    path = slam.trajectory()
    parts = 1 if path.submaps is None else len(np.unique(path.submaps))
    warnings = {
        "no map: the camera has to move, not only turn, in a scene with texture": not len(path),
        f"the poses are in {parts} submaps that never met, and are joined by a guess": parts > 1,
        "the map is full, so places beyond it were not tracked": slam.map.full,
    }
    return [text for text, applies in warnings.items() if applies]
