"""The one interface to every kind of recording. A format only has to list its images."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.imu import AccelSample, GyroSample, ImuSample
from dualbr_ros.imaging.nearest_pairing import NearestPairing
from dualbr_ros.imaging.pairing import VIEWS, Match, Pairing, StampPairing
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import Timing, View, assuming, stamp_offset_ns
from dualbr_ros.recordings.buffers import ImuBuffers, TruthBuffer
from dualbr_ros.recordings.health import Health
from dualbr_ros.recordings.source import (
    CHECKED_IMAGES,
    MAX_UNREADABLE_AT_START,
    Decode,
    Frame,
    Role,
    Source,
)

# These bound memory, and with it how far apart a recorder may have stored what belongs together.
MAX_VIEW_LAG_PAIRS = 64
MAX_TRUTH_LAG_PAIRS = 16  # and the gyro's
GYRO_REACH_PERIODS = 1.5  # an RS readout may run on into the next frame period
MAX_SKEW_PERIODS = 0.05  # of a triggered rig's stamps, beyond which they may mean what they say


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
    accel: tuple[AccelSample, ...] = ()  # like `gyro`
    gs_exposure: float | None = None  # seconds, if the driver reported it
    rs_exposure: float | None = None  # of one row
    rs_stamp_ns: int | None = None  # without a trigger: when the scan starts, less `start_delay`

    @property
    def timing(self) -> Timing:
        """The keywords for `Reconstructor` and `Stream.push`."""
        return Timing(
            gs_exposure=self.gs_exposure, rs_exposure=self.rs_exposure, rs_stamp_ns=self.rs_stamp_ns
        )


class Recording(Source, ABC):
    """A stream of pairs that can be read any number of times, in constant memory.

    `health` describes the latest pass.
    """

    rig: Rig

    def __init__(
        self, name: str, rig: Rig | None = None, *, expected_pairs: int | None = None
    ) -> None:
        super().__init__(name)
        if rig:  # or else the format finds it
            self.rig = rig
        self.assumed_exposures = 0.0, 0.0  # GS and RS, in place of the rig's, to read the stamps
        self.has_stamps = True  # or else they are made from the rig
        self.origins: dict[str, str] = {}  # if the rig was made from the recording: by its keys
        self.scan_is_guessed = False  # whether that rig could not be fitted to the footage
        self.expected_pairs = expected_pairs  # an estimate, for progress bars
        self.has_truth = False
        self.topics: dict[Role, str] = {}  # of a bag
        self.files: dict[Role, str] = {}  # if each camera has its own
        self.health = Health()

    @abstractmethod
    def frames(self) -> Iterator[Frame | ImuSample]:
        """Every image, and every IMU sample if it `has_gyro`, in the order of recording."""

    def __iter__(self) -> Iterator[Pair]:
        """The pairs. One that cannot be read is counted and skipped; none at all is an error."""
        health = self.health = Health()
        first_error = None
        truth, imu = TruthBuffer(), ImuBuffers()
        for match in self._matches(health, truth, imu):
            try:
                pair = self._decode(match, *truth.take(self._exposure_ns(match)))
            except InputError as error:
                first_error = first_error or error
                health.unreadable_pairs += 1
                if not health.pairs and health.unreadable_pairs > MAX_UNREADABLE_AT_START:
                    break
                continue
            health.add_pair(match.skew_ns)
            for view in VIEWS if health.pairs <= CHECKED_IMAGES else ():
                self._check_mosaic(view.upper(), getattr(pair, view))
            until_ns = self._imu_until_ns(match)
            yield replace(pair, gyro=imu.gyro.take(until_ns), accel=imu.accel.take(until_ns))
        if not health.pairs:
            raise InputError(f"{self.name}: {first_error or self._why_no_pairs()}")
        if first_error:
            self.warn(f"{health.unreadable_pairs} of the pairs could not be read: {first_error}")
        for view in VIEWS:
            for cause, count in getattr(health, view).unpaired.items():
                self.warn(f"{count} of the {view.upper()} images had no pair: {cause}")
        if self.rig.triggered and health.rms_skew_ms > MAX_SKEW_PERIODS * self.rig.period_ns / 1e6:
            self.warn(
                f"the RS stamps are {health.mean_skew_ms:+.1f} ms from the GS stamps on average, "
                f"and up to {health.largest_skew_ms:.1f} ms, which is ignored: if the stamps are "
                "right, set triggered: false in the rig file"
            )

    def with_progress(self) -> Iterable[Pair]:
        """The pairs, with a progress bar if there is a terminal to show it."""
        return self._progress(iter(self), self.expected_pairs, "pair")

    def numbered(self, view: View, index: int, decode: Decode) -> Frame:
        """The GS or RS image of pair `index`, for formats that take their time from the rig."""
        return Frame(view, index * self.rig.period_ns - stamp_offset_ns(self.rig, view), decode)

    def _matches(
        self, health: Health, truth: TruthBuffer, imu: ImuBuffers
    ) -> Iterator[Match[Frame]]:
        """Pair the views, and hold each pair back until its truth and its gyro have passed."""

        def is_complete(match: Match[Frame]) -> bool:
            has_truth = not self.has_truth or truth.passed(self._exposure_ns(match))
            return has_truth and (not self.has_gyro or imu.gyro.passed(self._imu_until_ns(match)))

        pairing, matches = self._pairing(), deque[Match[Frame]]()
        for frame in self.frames():
            if not isinstance(frame, Frame):
                imu.add(frame)
            elif frame.role == "truth":
                health.truth.add(frame.stamp_ns, None)
                truth.frames.append(frame)
            else:
                keeps_period = frame.role == "gs" or self.rig.triggered
                getattr(health, frame.role).add(frame.stamp_ns, self.rig.period_ns * keeps_period)
                matches += pairing.add(frame.role, frame.stamp_ns, frame, frame.exposure)
            while matches and (len(matches) > MAX_TRUTH_LAG_PAIRS or is_complete(matches[0])):
                yield matches.popleft()
        yield from (*matches, *pairing.finish())
        for (view, cause), count in sorted(pairing.unpaired.items()):
            getattr(health, view).unpaired[cause] = count

    def _pairing(self) -> Pairing[Frame]:
        rig = assuming(self.rig, *self.assumed_exposures)
        if not self.has_stamps:
            rig = rig.changed(gs={"stamp": "start"}).model_copy(update={"triggered": True})
        if rig.triggered:
            return StampPairing(rig, depth=MAX_VIEW_LAG_PAIRS)
        return NearestPairing(rig, lambda frame: len(frame.decode()), depth=MAX_VIEW_LAG_PAIRS)

    def _exposure_ns(self, match: Match[Frame]) -> range:
        seconds = match.timing.get("gs_exposure") or self.rig.gs.exposure
        return range(match.stamp_ns, match.stamp_ns + round(seconds * 1e9))

    def _imu_until_ns(self, match: Match[Frame]) -> int:
        """By the IMU's clock, an instant after both shutters have closed."""
        start_ns = max(match.stamp_ns, match.timing.get("rs_stamp_ns") or match.stamp_ns)
        late_ns = self.rig.imu.time_offset_ns if self.rig.imu else 0
        return start_ns + round(GYRO_REACH_PERIODS * self.rig.period_ns) - late_ns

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
        return Pair(
            gs, rs, match.stamp_ns, truth, *about, truth_between=tuple(between), **match.timing
        )

    def _why_no_pairs(self) -> str:
        gs, rs = self.health.gs, self.health.rs
        counts = f"{gs.images} GS and {rs.images} RS images"
        if gs.first_ns is None or rs.first_ns is None:
            return f"no pairs among {counts}"
        for view in VIEWS:
            if (own := getattr(self.health, view)).images > 1 and own.rate_hz is None:
                return f"no pairs among {counts}, as the {view.upper()} stamps do not advance"
        return (
            f"no pairs among {counts}, as no stamps agree: the first RS stamp minus the first GS "
            f"stamp is {(rs.first_ns - gs.first_ns) / 1e9:g} s; check the rig's stamp_offset keys"
        )
