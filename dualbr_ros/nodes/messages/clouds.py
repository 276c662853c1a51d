"""Points as a `sensor_msgs/PointCloud2`, and a floor plan as a `nav_msgs/OccupancyGrid`."""

import numpy as np
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from dualbr_ros.imaging.points import point_table
from dualbr_ros.perception import depth


def point_cloud(points: np.ndarray, header: Header, bgr: np.ndarray | None = None) -> PointCloud2:
    """A message of N×3 finite points, with their N×3 uint8 colours."""
    names, table = point_table(points, bgr)
    message = PointCloud2(
        header=header,
        height=1,
        width=len(table),
        fields=[
            PointField(name=name, offset=4 * column, datatype=PointField.FLOAT32, count=1)
            for column, name in enumerate(names)
        ],
        point_step=4 * len(names),
        row_step=table.nbytes,
        is_dense=True,
    )
    message.data.frombytes(table.tobytes())
    return message


def occupancy_grid(grid: depth.OccupancyGrid, header: Header) -> OccupancyGrid:
    message = OccupancyGrid(header=header)
    info, corner = message.info, message.info.origin.position
    info.map_load_time, info.resolution = header.stamp, grid.cell_m
    info.height, info.width = grid.cells.shape
    corner.x, corner.y, corner.z = grid.origin_m.tolist()
    message.data.frombytes(grid.cells.tobytes())
    return message
