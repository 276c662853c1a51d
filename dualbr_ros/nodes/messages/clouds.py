"""Points as a `sensor_msgs/PointCloud2`."""

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from dualbr_ros.imaging.points import point_table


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
