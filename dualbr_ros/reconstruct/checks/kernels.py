"""The two loops of the checks that NumPy cannot do in a fraction of a millisecond."""

import numpy as np

from dualbr_ros.compiled import jit

RADIUS = 8  # of a patch, in pixels
SIDE = 2 * RADIUS
COLUMNS = 8  # of `linearise`


@jit(fastmath=True)
def shrink(image: np.ndarray, factor: int) -> np.ndarray:
    """The green of an H×W×C uint8 image as linear light, averaged over squares of this side."""
    height, width, channels = image.shape[0] // factor, image.shape[1] // factor, image.shape[2]
    rows = image.reshape(len(image), -1)
    small = np.empty((height, width), np.float32)
    sums = np.empty(rows.shape[1], np.uint32)
    for y in range(height):
        sums[:] = 0
        for row in range(y * factor, (y + 1) * factor):
            for i in range(len(sums)):
                sums[i] += np.uint32(rows[row, i]) * np.uint32(rows[row, i])
        for x in range(width):
            total = 0
            for column in range(x * factor, (x + 1) * factor):
                total += sums[column * channels + channels // 2]
            small[y, x] = total / (255 * factor) ** 2
    return small


@jit(fastmath=True, error_model="numpy")
def linearise(
    gs: np.ndarray, rs: np.ndarray, centres: np.ndarray, motions: np.ndarray
) -> np.ndarray:
    """Re-blur N patches of the RS view, each by its own offset and streak: N×4, in pixels.

    `gs` is brightness and `rs` light. For each patch, the result has `COLUMNS` flattened images:
    the re-blur's derivatives by the offset, the streak, a defocus, a gain and a level, and then the
    GS patch. All are 0 for a patch whose streak leaves the RS view.
    """
    columns = np.zeros((len(centres), COLUMNS, SIDE, SIDE), np.float32)
    mean = np.empty((SIDE + 2, SIDE + 2), np.float32)
    moment = np.empty_like(mean)
    half = np.float32(0.5)
    for n in range(len(centres)):
        left, top = centres[n, 0] - RADIUS, centres[n, 1] - RADIUS
        x, y = left - 1 + motions[n, 0], top - 1 + motions[n, 1]
        reach_x, reach_y = abs(motions[n, 2]) / 2, abs(motions[n, 3]) / 2
        if not (
            reach_x <= x < rs.shape[1] - SIDE - 3 - reach_x
            and reach_y <= y < rs.shape[0] - SIDE - 3 - reach_y
        ):
            continue
        samples = int(1.5 * max(reach_x, reach_y)) + 3
        spread = 1 / np.sqrt(samples * samples - 1)  # gives the samples a whole streak's variance
        mean[:], moment[:] = 0, 0
        for k in range(samples):
            time = (k - (samples - 1) / 2) * spread
            at_x, at_y = x + time * motions[n, 2], y + time * motions[n, 3]
            column, row = int(at_x), int(at_y)
            right, down = np.float32(at_x - column), np.float32(at_y - row)
            weight, lever = np.float32(1 / samples), np.float32(time / samples)
            for i in range(SIDE + 2):
                upper, lower = rs[row + i, column:], rs[row + i + 1, column:]
                for j in range(SIDE + 2):
                    near = upper[j] + down * (lower[j] - upper[j])
                    far = upper[j + 1] + down * (lower[j + 1] - upper[j + 1])
                    light = near + right * (far - near)
                    mean[i, j] += weight * light
                    moment[i, j] += lever * light
        for i in range(SIDE + 2):
            for j in range(SIDE + 2):
                mean[i, j] = np.sqrt(mean[i, j])
                moment[i, j] *= half / mean[i, j]
        for i in range(SIDE):
            for j in range(SIDE):
                columns[n, 0, i, j], columns[n, 1, i, j] = _gradient(mean, i, j)
                columns[n, 2, i, j], columns[n, 3, i, j] = _gradient(moment, i, j)
                middle = mean[i + 1, j + 1]
                around = mean[i + 1, j] + mean[i + 1, j + 2] + mean[i, j + 1] + mean[i + 2, j + 1]
                columns[n, 4, i, j] = around - np.float32(4) * middle
                columns[n, 5, i, j] = middle
                columns[n, 6, i, j] = 1
                columns[n, 7, i, j] = gs[top + i, left + j]
    return columns.reshape(len(centres), COLUMNS, SIDE * SIDE)


@jit(fastmath=True, inline="always")
def _gradient(image: np.ndarray, i: int, j: int) -> tuple[float, float]:
    """Of the 3×3 pixels from (i, j) on, weighted so that slanted stripes show none along them."""
    falling, rising = image[i + 2, j + 2] - image[i, j], image[i, j + 2] - image[i + 2, j]
    across, down = image[i + 1, j + 2] - image[i + 1, j], image[i + 2, j + 1] - image[i, j + 1]
    corner, side = np.float32(1 / 12), np.float32(4 / 12)
    return side * across + corner * (falling + rising), side * down + corner * (falling - rising)
