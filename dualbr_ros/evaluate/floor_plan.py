"""The demo's occupancy grid, as a picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from dualbr_ros.evaluate.album import data_uri
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.pipeline.perceiver import Perceiver
from dualbr_ros.simulate import Simulator

CELL_PX = 3
BLUE = (220, 110, 30)
MARGIN_PX = 10


def floor_plan(simulator: Simulator, middles: Sequence[np.ndarray]) -> str:
    """Its URI, from each pair's middle frame and the IMU. Empty if they give no grid."""
    perceive = Perceiver(simulator.calibrated_rig)
    info = CameraInfo.pinhole(*simulator.size, simulator.intrinsics)
    for index, image in enumerate(middles):
        for rate, force in zip(simulator.gyro(index), simulator.accel(index), strict=True):
            perceive.add_gyro(*rate)
            perceive.add_accel(*force)
        perceive(image, simulator.rig.frame_times_ns(simulator.stamp_ns(index), 1)[0], info)
    if not (grid := perceive.grid()):
        return ""
    picture = cv2.cvtColor(grid.picture().repeat(CELL_PX, 0).repeat(CELL_PX, 1), cv2.COLOR_GRAY2BGR)
    per_m, bottom = CELL_PX / grid.cell_m, len(picture)
    path = (perceive.trajectory().positions - grid.origin_m)[:, :2] * (per_m, -per_m) + (0, bottom)
    cv2.polylines(picture, [path.astype(np.int32)], False, BLUE, 2, cv2.LINE_AA)
    row = bottom - MARGIN_PX
    cv2.line(picture, (MARGIN_PX, row), (MARGIN_PX + round(per_m), row), BLUE, 4)
    return data_uri(picture)
