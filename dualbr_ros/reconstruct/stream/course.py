"""How the camera's motion departs from a straight, even one between two key frames.

In a few hundredths of a second things hardly change their velocity, but a camera's turn does. So
that departure is smooth over the image. `share` runs from 0 at one key frame to 1 at the other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dualbr_ros.imaging.lens import Lens
from dualbr_ros.reconstruct.gyro.optics import GRID, after_turn
from dualbr_ros.reconstruct.gyro.turn import Turn
from dualbr_ros.reconstruct.optical_flow.fields import dominant, grid, length, resized, warped
from dualbr_ros.reconstruct.stream.keys import KeyFrame

Detour = Callable[[float], np.ndarray]  # a share, to each cell's offset from its straight path

# A bend counts half when it is this many times the scatter of the cells that show it. The cubic
# term rests on a small difference between velocity and flow, so it takes more to believe it.
DOUBTS = 1.0, 4.0


@dataclass(frozen=True)
class Gyro:
    """The turn as a gyro measured it, for all of both exposures and the time between."""

    turn: Turn
    lens: Lens

    def flow(self, key: KeyFrame, time_ns: int) -> np.ndarray:
        """How far the turn has carried each cell of a key frame by an instant."""
        points = (grid(*GRID).reshape(-1, 2) + 0.5) / GRID[::-1]
        (rotation,) = self.turn.since(key.time_ns, np.array([(time_ns - key.time_ns) / 1e9]))
        moved = np.nan_to_num(after_turn(self.lens, points, rotation) - points).clip(-2, 2)
        cells = moved.reshape(*GRID, 2) * key.grey.shape[::-1]
        return resized(cells.astype(np.float32), key.grey.shape)


def expected_flow(here: KeyFrame, there: KeyFrame, gyro: Gyro | None) -> np.ndarray:
    """Each cell keeps its velocity, but for the change in the camera's."""
    seconds = (there.time_ns - here.time_ns) / 1e9
    if gyro is None:
        now, then = (dominant(key.velocity, None, 2)[0] for key in (here, there))
        return (here.velocity + (then - now) / 2) * seconds
    start_ns, end_ns = here.exposure_ns
    turning = (gyro.flow(here, end_ns) - gyro.flow(here, start_ns)) * (1e9 / (end_ns - start_ns))
    return (here.velocity - turning) * seconds + gyro.flow(here, there.time_ns)


def measured_detour(here: KeyFrame, there: KeyFrame, gyro: Gyro) -> Detour:
    span_ns, whole = there.time_ns - here.time_ns, gyro.flow(here, there.time_ns)
    return lambda share: gyro.flow(here, here.time_ns + round(share * span_ns)) - share * whole


def cubic_detour(here: KeyFrame, there: KeyFrame, flow: np.ndarray, sure: np.ndarray) -> Detour:
    """The cubic that has each exposure's mean velocity, as the `sure` cells show it."""
    span_ns = there.time_ns - here.time_ns
    slopes = []
    for key in (here, there):
        start, end = ((ns - here.time_ns) / span_ns for ns in key.exposure_ns)
        slopes.append(np.subtract(_bends(end), _bends(start)) / (end - start))
    first, second = (
        velocity * (span_ns / 1e9) - flow
        for velocity in (here.velocity, warped(there.velocity, flow))
    )
    fields = []
    for (of_first, of_second), doubt in zip(np.linalg.inv(slopes).tolist(), DOUBTS, strict=True):
        field, scatter = dominant(first * of_first + second * of_second, sure, 1)
        power = float(np.mean(length(field) ** 2))
        fields.append(field * (power / (power + (doubt * scatter) ** 2 + 1e-9)))
    return lambda share: fields[0] * _bends(share)[0] + fields[1] * _bends(share)[1]


def _bends(share: float) -> tuple[float, float]:
    """A parabola and a cubic that are 0 at both key frames."""
    return share * (share - 1), share * (share - 1) * (2 * share - 1)
