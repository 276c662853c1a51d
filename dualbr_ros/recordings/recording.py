"""The one interface to every kind of recording. A format only has to list its images."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import GyroSample
from dualbr_ros.imaging.pairing import VIEWS, Match, StampPairing, View, stamp_offset_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.buffers import GyroBuffer, TruthBuffer
from dualbr_ros.recordings.health import Health
from dualbr_ros.recordings.source import MAX_UNREADABLE_AT_START, Decode, Frame, Role, Source

# These bound memory, and with it how far apart a recorder may have stored what belongs together.
MAX_VIEW_LAG_PAIRS = 64
MAX_TRUTH_LAG_PAIRS = 16  # and the gyro's
GYRO_REACH_PERIODS = 1.5  # an RS readout may run on into the next frame period


@dataclass(frozen=True)
class Truth:
    """What the scene looked like at one instant."""

    stamp_ns: int
    image: np.ndarray


@dataclass(frozen=True)
class Pair:
    """The two images of one exposure, as the cameras gave them."""

    gs: np.ndarray
    rs: np.ndarray
    stamp_ns: int  # the start of the GS exposure
    truth: tuple[Truth, ...] = ()  # every true frame within the exposure
    frame_id: str = ""  # the GS camera's
    camera_info: CameraInfo | None = None  # the GS camera's
    recorded_ns: int | None = None  # when a bag's recorder received the GS image
    gyro: tuple[GyroSample, ...] = ()  # since the last pair, and until both shutters have closed
    truth_between: tuple[Frame, ...] = ()  # the true frames since the last exposure, not decoded


class Recording(Source, ABC):
    """A stream of pairs that can be read any number of times, in constant memory.

    `health` describes the latest pass.
    """

    def __init__(self, name: str, rig: Rig, *, expected_pairs: int | None = None) -> None:
        super().__init__(name)
        self.rig = rig
        self.expected_pairs = expected_pairs  # an estimate, for progress bars
        self.has_truth = False
        self.topics: dict[Role, str] = {}  # of a bag
        self.health = Health()

    @abstractmethod
    def frames(self) -> Iterator[Frame | GyroSample]:
        """Every image, and every gyro sample if it `has_gyro`, in the order of recording."""

    def __iter__(self) -> Iterator[Pair]:
        """The pairs. One that cannot be read is counted and skipped; none at all is an error."""
        health = self.health = Health()
        first_error = None
        truth = TruthBuffer(round(self.rig.gs.exposure * 1e9))
        late_ns = self.rig.imu.time_offset_ns if self.rig.imu else 0
        gyro = GyroBuffer(round(GYRO_REACH_PERIODS * self.rig.period_ns) - late_ns)
        for match in self._matches(health, truth, gyro):
            try:
                pair = self._decode(match, *truth.take(match.stamp_ns))
            except InputError as error:
                first_error = first_error or error
                health.unreadable_pairs += 1
                if not health.pairs and health.unreadable_pairs > MAX_UNREADABLE_AT_START:
                    break
                continue
            health.add_pair(match.skew_ns)
            yield replace(pair, gyro=gyro.take(match.stamp_ns))
        if not health.pairs:
            raise InputError(f"{self.name}: {first_error or self._why_no_pairs()}")
        if first_error:
            self.warn(f"{health.unreadable_pairs} of the pairs could not be read: {first_error}")
        for view in VIEWS:
            for cause, count in getattr(health, view).unpaired.items():
                self.warn(f"{count} of the {view.upper()} images had no pair: {cause}")

    def with_progress(self) -> Iterable[Pair]:
        """The pairs, with a progress bar if there is a terminal to show it."""
        return self._progress(iter(self), self.expected_pairs, "pair")

    def numbered(self, view: View, index: int, decode: Decode) -> Frame:
        """The GS or RS image of pair `index`, for formats that take their time from the rig."""
        return Frame(view, index * self.rig.period_ns - stamp_offset_ns(self.rig, view), decode)

    def _matches(
        self, health: Health, truth: TruthBuffer, gyro: GyroBuffer
    ) -> Iterator[Match[Frame]]:
        """Pair the views, and hold each pair back until its truth and its gyro have passed."""
        pairing = StampPairing[Frame](self.rig, depth=MAX_VIEW_LAG_PAIRS)
        matches: deque[Match[Frame]] = deque()
        awaited = [truth.passed] * self.has_truth + [gyro.passed] * self.has_gyro
        for frame in self.frames():
            if isinstance(frame, GyroSample):
                gyro.add(frame)
            elif frame.role == "truth":
                health.truth.add(frame.stamp_ns, None)
                truth.frames.append(frame)
            else:
                getattr(health, frame.role).add(frame.stamp_ns, self.rig.period_ns)
                if match := pairing.add(frame.role, frame.stamp_ns, frame):
                    matches.append(match)
            while matches and (
                len(matches) > MAX_TRUTH_LAG_PAIRS
                or all(passed(matches[0].stamp_ns) for passed in awaited)
            ):
                yield matches.popleft()
        yield from matches
        pairing.finish()
        for (view, cause), count in sorted(pairing.unpaired.items()):
            getattr(health, view).unpaired[cause] = count

    def _decode(self, match: Match[Frame], between: list[Frame], within: list[Frame]) -> Pair:
        gs, rs = match.gs.decode(), match.rs.decode()
        truth = tuple(Truth(frame.stamp_ns, frame.decode()) for frame in within)
        for height, width in (true.image.shape[:2] for true in truth):
            if (height, width) != gs.shape[:2]:
                raise InputError(
                    f"the GS image is {gs.shape[1]}×{gs.shape[0]}, but the true image is "
                    f"{width}×{height}"
                )
        about = match.gs.frame_id, self._calibration(match.gs, gs), match.gs.recorded_ns
        return Pair(gs, rs, match.stamp_ns, truth, *about, truth_between=tuple(between))

    def _why_no_pairs(self) -> str:
        gs, rs = self.health.gs, self.health.rs
        counts = f"{gs.images} GS and {rs.images} RS images"
        if gs.first_ns is None or rs.first_ns is None:
            return f"no pairs among {counts}"
        return (
            f"no pairs among {counts}, as no stamps agree: the first RS stamp minus the first GS "
            f"stamp is {(rs.first_ns - gs.first_ns) / 1e9:g} s; check the rig's stamp_offset keys"
        )
