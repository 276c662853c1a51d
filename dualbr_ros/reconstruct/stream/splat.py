"""Forward warping, which OpenCV lacks."""

import numpy as np

from dualbr_ros.compiled import jit


@jit(fastmath=True)
def splat(flow: np.ndarray, values: np.ndarray, weight: np.ndarray, total: np.ndarray) -> None:
    """Add each cell's C×h×w `values`, by its `weight`, to the four cells around its flow's end."""
    channels, height, width = values.shape
    for y in range(height):
        for x in range(width):
            to_x, to_y = x + flow[0, y, x], y + flow[1, y, x]
            if not (-1 < to_x < width and -1 < to_y < height):
                continue
            left, top = int(to_x + 1) - 1, int(to_y + 1) - 1
            for row in range(max(top, 0), min(top + 2, height)):
                for column in range(max(left, 0), min(left + 2, width)):
                    share = (1 - abs(to_x - column)) * (1 - abs(to_y - row)) * weight[y, x]
                    for channel in range(channels):
                        total[channel, row, column] += np.float32(share) * values[channel, y, x]
