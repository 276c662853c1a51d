"""The one interface to every kind of recording. A format only has to list its images."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.feed import Decode, RawImage, Role
from dualbr_ros.imaging.imu import AccelSample, GyroSample, ImuSample
from dualbr_ros.imaging.pairing import VIEWS, NearestPairing, Pairing, Partners, StampPairing
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import Timing, View, assuming, stamp_offset_ns
from dualbr_ros.recordings.buffers import ImuBuffers, TruthBuffer
from dualbr_ros.recordings.health import Health
from dualbr_ros.recordings.source import Source

MAX_VIEW_LAG_PAIRS = 64  # by which a recorder may have stored one view after the other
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
    truth_between: tuple[RawImage, ...] = ()  # the true frames since the last exposure, not decoded
    accel: tuple[AccelSample, ...] = ()  # like `gyro`
    gs_exposure: float | None = None  # seconds, if the driver reported it
    rs_exposure: float | None = None  # of one row
    rs_stamp_ns: int | None = None  # without a trigger: when the scan starts, less `start_delay`

    @property
    def imu(self) -> list[ImuSample]:
        """Both kinds of sample, in the order of their stamps."""
        samples: list[ImuSample] = [*self.gyro, *self.accel]
        return sorted(samples)

    @property
    def timing(self) -> Timing:
        """The keywords for `Reconstructor` and `Stream.push`."""
        return Timing(
            gs_exposure=self.gs_exposure, rs_exposure=self.rs_exposure, rs_stamp_ns=self.rs_stamp_ns
        )


class Recording(Source[Pair]):
    """Two cameras' images as pairs. `health` describes the latest pass."""

    rig: Rig

    def __init__(self, name: str, rig: Rig | None = None) -> None:
        super().__init__(name)
        if rig:  # or else the format finds it
            self.rig = rig
        self.assumed_exposures = 0.0, 0.0  # GS and RS, in place of the rig's, to read the stamps
        self.has_stamps = True  # or else they are made from the rig
        self.origins: dict[str, str] = {}  # if the rig was made from the recording: by its keys
        self.scan_is_guessed = False  # whether that rig could not be fitted to the footage
        self.has_truth = False
        self.files: dict[Role, str] = {}  # if each camera has its own
        self.health = Health()

    def __iter__(self) -> Iterator[Pair]:
        health = self.health = Health()
        buffers = TruthBuffer(), ImuBuffers()
        yield from self._readable(self._matches(*buffers), partial(self._read, *buffers), "pairs")
        for view in VIEWS:
            for cause, count in getattr(health, view).unpaired.items():
                self.warn(f"{count} of the {view.upper()} images had no pair: {cause}")
        if self.rig.triggered and health.rms_skew_ms > MAX_SKEW_PERIODS * self.rig.period_ns / 1e6:
            self.warn(
                f"the RS stamps are {health.mean_skew_ms:+.1f} ms from the GS stamps on average, "
                f"and up to {health.largest_skew_ms:.1f} ms, which is ignored: if the stamps are "
                "right, set triggered: false in the rig file"
            )

    def numbered(self, view: View, index: int, decode: Decode) -> RawImage:
        """The GS or RS image of pair `index`, for formats that take their time from the rig."""
        return RawImage(view, index * self.rig.period_ns - stamp_offset_ns(self.rig, view), decode)

    def _matches(self, truth: TruthBuffer, imu: ImuBuffers) -> Iterator[Partners[RawImage]]:
        """Pair the views, and hold each pair back until its truth and its gyro have passed."""

        def pair_up(raw: RawImage) -> list[Partners[RawImage]]:
            keeps_period = raw.role == "gs" or (raw.role == "rs" and self.rig.triggered)
            getattr(self.health, raw.role).add(raw.stamp_ns, self.rig.period_ns * keeps_period)
            if raw.role != "truth":
                return pairing.add(raw.role, raw.stamp_ns, raw, raw.exposure)
            truth.frames.append(raw)
            return []

        def is_complete(match: Partners[RawImage]) -> bool:
            has_truth = not self.has_truth or truth.passed(self._exposure_ns(match))
            return has_truth and (not self.has_gyro or imu.gyro.passed(self._imu_until_ns(match)))

        pairing = self._pairing()
        yield from self._held_back(imu, pair_up, is_complete)
        yield from pairing.finish()
        for (view, cause), count in sorted(pairing.unpaired.items()):
            getattr(self.health, view).unpaired[cause] = count

    def _pairing(self) -> Pairing[RawImage]:
        rig = assuming(self.rig, *self.assumed_exposures)
        if not self.has_stamps:
            rig = rig.changed(gs={"stamp": "start"}).model_copy(update={"triggered": True})
        if rig.triggered:
            return StampPairing(rig, depth=MAX_VIEW_LAG_PAIRS)
        return NearestPairing(rig, RawImage.height, depth=MAX_VIEW_LAG_PAIRS)

    def _exposure_ns(self, match: Partners[RawImage]) -> range:
        seconds = match.timing.get("gs_exposure") or self.rig.gs.exposure
        return range(match.stamp_ns, match.stamp_ns + round(seconds * 1e9))

    def _imu_until_ns(self, match: Partners[RawImage]) -> int:
        """By the IMU's clock, an instant after both shutters have closed."""
        start_ns = max(match.stamp_ns, match.timing.get("rs_stamp_ns") or match.stamp_ns)
        late_ns = self.rig.imu.time_offset_ns if self.rig.imu else 0
        return start_ns + round(GYRO_REACH_PERIODS * self.rig.period_ns) - late_ns

    def _read(self, truths: TruthBuffer, imu: ImuBuffers, match: Partners[RawImage]) -> Pair:
        self.health.matches += 1
        between, within = truths.take(self._exposure_ns(match))
        gs, rs = match.gs.decode(), match.rs.decode()
        truth = tuple(Truth(each.stamp_ns, each.decode()) for each in within)
        for height, width in (true.image.shape[:2] for true in truth):
            if (height, width) != gs.shape[:2]:
                raise InputError(
                    f"the GS image is {gs.shape[1]}×{gs.shape[0]}, but the true image is "
                    f"{width}×{height}"
                )
        about = match.gs.frame_id, self._calibration(match.gs, gs), match.gs.recorded_ns
        self._check_mosaic("GS", gs, self.health.pairs)
        self._check_mosaic("RS", rs, self.health.pairs)
        self.health.add_pair(match.skew_ns)
        gyro, accel = imu.take(self._imu_until_ns(match))
        return Pair(
            gs, rs, match.stamp_ns, truth, *about, gyro, tuple(between), accel, **match.timing
        )

    def _why_empty(self) -> str:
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
