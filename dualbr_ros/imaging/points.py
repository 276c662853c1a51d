"""Points as `sensor_msgs/PointCloud2` lays them out."""

import numpy as np


def point_table(points: np.ndarray, bgr: np.ndarray | None) -> tuple[tuple[str, ...], np.ndarray]:
    """The fields and rows of a `PointCloud2`, with uint8 colours packed as RViz reads them."""
    names = ("x", "y", "z") if bgr is None else ("x", "y", "z", "rgb")
    table = np.zeros((len(points), len(names)), "<f4")
    table[:, :3] = points
    if bgr is not None:
        table.view(np.uint8)[:, 12:15] = bgr
    return names, table
