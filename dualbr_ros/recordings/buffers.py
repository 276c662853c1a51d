"""What waits for the image that it belongs to, as a recorder need not store things in order."""

from collections import deque

from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.recordings.source import Frame

MAX_TRUTH_LEAD_FRAMES = 256
MAX_GYRO_LEAD_SAMPLES = 20_000


class TruthBuffer:
    """The latest true frames, in the order of recording, which need not be that of the stamps."""

    def __init__(self, exposure_ns: int) -> None:
        self.frames: deque[Frame] = deque(maxlen=MAX_TRUTH_LEAD_FRAMES)
        self._exposure_ns = exposure_ns

    def passed(self, start_ns: int) -> bool:
        """Whether the truth has been through this exposure and left it."""
        within = self._within(start_ns)
        return bool(within) and within[-1] < len(self.frames) - 1

    def take(self, start_ns: int) -> tuple[list[Frame], list[Frame]]:
        """Remove and return the frames before this exposure, and those within it."""
        within = self._within(start_ns)
        taken = [self.frames.popleft() for _ in range(within[-1] + 1 if within else 0)]
        before = [frame for frame in taken if frame.stamp_ns < start_ns]
        return before, [taken[index] for index in within]

    def _within(self, start_ns: int) -> list[int]:
        times_ns = (frame.stamp_ns - start_ns for frame in self.frames)
        return [i for i, time_ns in enumerate(times_ns) if 0 <= time_ns < self._exposure_ns]


class GyroBuffer:
    """The samples that no image has taken yet. An image takes those up to `reach_ns` past it."""

    def __init__(self, reach_ns: int) -> None:
        self._reach_ns = reach_ns
        # A new run begins wherever the stamps step back.
        self._runs: deque[deque[GyroSample]] = deque(maxlen=MAX_GYRO_LEAD_SAMPLES)
        self._last_image_ns = 0

    def add(self, sample: GyroSample) -> None:
        if not self._runs or sample.stamp_ns < self._runs[-1][-1].stamp_ns:
            self._runs.append(deque(maxlen=MAX_GYRO_LEAD_SAMPLES))
        self._runs[-1].append(sample)

    def passed(self, image_ns: int) -> bool:
        """Whether all that this image takes has come."""
        return bool(self._runs) and self._runs[-1][-1].stamp_ns > image_ns + self._reach_ns

    def take(self, image_ns: int) -> tuple[GyroSample, ...]:
        runs, end_ns, taken = self._runs, image_ns + self._reach_ns, []
        if runs and image_ns < self._last_image_ns < runs[0][0].stamp_ns:
            runs.popleft()  # what is left from before the images stepped back
        self._last_image_ns = image_ns
        while runs:
            while runs[0] and runs[0][0].stamp_ns <= end_ns:
                taken.append(runs[0].popleft())
            if runs[0]:
                break
            runs.popleft()
        return tuple(taken)
