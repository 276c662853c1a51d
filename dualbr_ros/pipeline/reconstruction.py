"""From one trigger's images to all that is made of them, for the node and the commands alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from dualbr_ros.imaging.rig import Rig
from dualbr_ros.pipeline.troubles import OK, WARN, Status
from dualbr_ros.reconstruct.practice import practice_pairs
from dualbr_ros.reconstruct.reconstructor import Reconstructor
from dualbr_ros.reconstruct.settings import MAX_OUTPUT_RATE, ReconstructSettings
from dualbr_ros.reconstruct.solution import Solution
from dualbr_ros.reconstruct.stream import Frame, Stream


@dataclass(frozen=True, eq=False)
class Result:
    """One trigger's outputs. Each is drawn when it is read, on the thread that reads it."""

    solution: Solution
    times_ns: list[int]  # of the sharp frames
    uniform: Sequence[Frame]  # empty without an `output_rate`
    withheld: bool  # whether `skip_unexplained` leaves out the sharp frames

    @property
    def mid_ns(self) -> int:
        return self.times_ns[len(self.times_ns) // 2]

    @cached_property
    def mid(self) -> np.ndarray:
        """The middle frame, which is never withheld."""
        return self.solution.render([self.mid_ns])[0]

    def sharp(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each frame of the exposure after its stamp. `mid` is not drawn again."""
        if self.withheld:
            return
        middle = len(self.times_ns) // 2
        others_ns = self.times_ns[:middle] + self.times_ns[middle + 1 :]
        frames = list(self.solution.render(others_ns)) if others_ns else []
        frames.insert(middle, self.mid)
        yield from zip(self.times_ns, frames, strict=True)

    def map(self, topic: str) -> np.ndarray:
        """Return `confidence`, `velocity` or `disparity` in the encoding of its topic."""
        values = getattr(self.solution, topic)
        return cv2.convertScaleAbs(values, alpha=255) if topic == "confidence" else values

    @property
    def status(self) -> Status:
        """The content of `reconstruct/status`, which says how the frames were made."""
        solution = self.solution
        values = {
            "sensors": " ".join(solution.sensors),
            "explained": "true" if solution.explained else "false",
            "exposure": f"{solution.exposure:.6g}",
        }
        values |= {f"finding: {each.cause.value}": each.text for each in solution.findings}
        if not solution.explained:
            return Status(WARN, "the frames repeat the GS image", values)
        if "gs" not in solution.sensors:
            return Status(WARN, "the RS image, straightened with the gyro", values)
        return Status(WARN if solution.findings else OK, "reconstructed", values)


class Reconstruction:
    """A `Reconstructor`, and its `Stream` if the settings have an `output_rate`."""

    def __init__(self, rig: Rig, settings: ReconstructSettings) -> None:
        self.settings = settings
        self.reconstructor = Reconstructor.of(rig, settings)
        rate = settings.output_rate
        self._stream = Stream(self.reconstructor, rate) if rate else None

    @property
    def restarts(self) -> int:
        """How often the clock of the even output has started again."""
        return self._stream.restarts if self._stream else 0

    def step(
        self, gs: np.ndarray | None, rs: np.ndarray | None, stamp_ns: int, **timing: Any
    ) -> Result:
        """Solve a trigger. A camera that gave no image is None. `timing` is a `Timing`."""
        solution = self.reconstructor.estimate(gs, rs, stamp_ns, **timing)
        return Result(
            solution,
            solution.frame_times_ns(self.settings.frames),
            self._stream.add(solution) if self._stream else (),
            withheld=self.settings.skip_unexplained and not solution.explained,
        )

    def warm_up(self, shape: tuple[int, ...]) -> None:
        """Compile and allocate for GS images of this shape."""
        self.reconstructor.warm_up(shape)
        if self._stream:
            stream = Stream(self.reconstructor, MAX_OUTPUT_RATE)
            for pair in practice_pairs(self.reconstructor.rig, shape):
                list(stream.push(*pair)[:1])
            self.reconstructor.reset()

    def savings(self, drawing: bool) -> list[str]:
        """What is left to do that would speed up solving, or else drawing."""
        settings = self.settings
        possible = {
            "preset realtime": settings.method == "physics" and settings.preset != "realtime",
            "the physics method": settings.method != "physics" and not drawing,
            "fewer frames": drawing and settings.frames > 1,
            "a lower output_rate": settings.output_rate > 0,
            "smaller images": True,
            "a GPU": self.reconstructor.device.type == "cpu",
        }
        return [remedy for remedy, helps in possible.items() if helps]

    def follow(self, earlier: Reconstruction) -> None:
        """Take over from other settings. The even output keeps its clock if its rate stays."""
        if replace(earlier.settings, output_rate=0.0, skip_unexplained=False) == replace(
            self.settings, output_rate=0.0, skip_unexplained=False
        ):
            self.reconstructor = earlier.reconstructor
        else:
            self.reconstructor.continue_from(earlier.reconstructor)
        if self._stream and earlier._stream and self._stream.rate == earlier._stream.rate:
            self._stream = earlier._stream
        if self._stream:
            self._stream.reconstruct = self.reconstructor
            self._stream.skip_unexplained = self.settings.skip_unexplained
