"""A first rig from what two cameras say of themselves. The footage has to give the rest."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dualbr_ros.errors import InputError, argument
from dualbr_ros.files import validated
from dualbr_ros.imaging.exposures import MAX_PERIODS
from dualbr_ros.imaging.feed import CameraFeed, RawImage, Role
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.pairing import VIEWS
from dualbr_ros.imaging.rig import STAMP_SHARE, LensModel, Rig, Stamp, Stereo
from dualbr_ros.imaging.timing import View
from dualbr_ros.imaging.transforms import StaticTransforms

MIN_IMAGES, MAX_IMAGES = 3, 300  # of each camera
# Shares of the frame period, in the middle of what cameras do.
ASSUMED_EXPOSURE: dict[View, float] = {"gs": 1 / 4, "rs": 1 / 10}
ASSUMED_READOUT = 0.7
SAME_RATE = 0.05  # of the period
SAME_STAMP_S = 2e-6
LEAST_JITTER_S = 0.5e-3  # stamps that are steadier than this do no harm if they are believed
MAX_TURN = np.radians(45)  # between two cameras that share a view
ASSUMED = "assumed"


class RigSurvey:
    """Gathers what the feeds of two cameras show, and makes a first rig of that."""

    def __init__(self, feeds: Mapping[Role, CameraFeed], transforms: StaticTransforms) -> None:
        self.imu_frame_id = ""
        self.stamps_ns = {role: deque[int](maxlen=MAX_IMAGES) for role in feeds}
        self.origins: dict[str, str] = {}  # by key of the rig file: where its value came from
        self.warnings: list[str] = []
        self._feeds, self._transforms = feeds, transforms
        self._exposures = {role: deque[float](maxlen=MAX_IMAGES) for role in feeds}
        self._sizes: dict[Role, tuple[int, int]] = {}
        self._content: dict[str, Any] = {"version": 1}

    def add(self, image: RawImage) -> None:
        self.stamps_ns[image.role].append(image.stamp_ns)
        self._exposures[image.role].extend(filter(None, [image.exposure]))
        if image.role not in self._sizes:
            with suppress(InputError):
                self._sizes[image.role] = image.decode().shape[1::-1]

    @property
    def is_complete(self) -> bool:
        """Whether both calibrations and the mounting have come."""
        gs, rs = self._feeds["gs"], self._feeds["rs"]
        mounted = gs.pose_of(rs.frame_id, self._transforms) is not None
        return mounted and gs.calibrated and rs.calibrated

    def first_rig(self, stamp: Stamp | None) -> Rig:
        """Make the rig. `stamp` is the instant of an exposure that both cameras' stamps mark."""
        if stamp not in (None, *STAMP_SHARE):
            raise InputError(f"{argument('stamp')} should be start, middle or end, not {stamp!r}")
        self._find_timing(stamp)
        self._find_lenses()
        self._find_mountings()
        return validated(self._content, Rig)

    def _find_timing(self, stamp: Stamp | None) -> None:
        period_s, rs_period_s = map(self._period_s, VIEWS)
        self._set("frame_period", round(period_s, 7), f"the stamps of {self._feeds['gs'].topic}")
        for view in VIEWS:
            seconds, origin = ASSUMED_EXPOSURE[view] * period_s, f"{ASSUMED}, as none is reported"
            if known := [each for each in self._exposures[view] if each <= MAX_PERIODS * period_s]:
                seconds = min(float(np.median(known)), period_s - 1e-6)
                origin = f"metadata, from {min(known) * 1e3:g} to {max(known) * 1e3:g} ms"
            self._set(f"{view}.exposure", max(round(seconds, 6), 1e-6), origin)
            self._set(f"{view}.stamp", stamp or "start", "given" if stamp else ASSUMED)
        if "rs" not in self._sizes:
            raise InputError(f"no image on {self._feeds['rs'].topic} can be read")
        rows, readout_s = self._sizes["rs"][1], ASSUMED_READOUT * min(period_s, rs_period_s)
        self._set("rs.rows", rows, f"the images of {self._feeds['rs'].topic}")
        self._set("rs.line_delay", float(f"{min(readout_s / rows, 0.01):.3g}"), ASSUMED)
        # A stamp in the middle of an exposure is taken for the middle row's, others for the top's.
        delay_s = -readout_s / 2 if stamp == "middle" else 0.0

        skews_s = _skews_s(self.stamps_ns["gs"], self.stamps_ns["rs"], period_s)
        same_rate = abs(rs_period_s / period_s - 1) < SAME_RATE
        if same_rate and _is_jitter(skews_s):
            triggered, why = True, "they only jitter against each other"
            share = STAMP_SHARE[stamp or "start"]
            gs_s, rs_s = (self._content[view]["exposure"] for view in VIEWS)
            ahead_s = float(np.median(skews_s)) + share * gs_s
            self._set("rs.stamp_offset", round(-ahead_s, 6), "the stamps")
            delay_s += share * (gs_s - rs_s)
        elif same_rate and np.abs(skews_s).max() < SAME_STAMP_S and stamp in (None, "start"):
            triggered, why = True, "both cameras' are the same"
        else:
            triggered, why = False, "they show no common start, so each image keeps its own"
        self._set("triggered", triggered, f"the stamps: {why}")
        self._set("rs.start_delay", round(float(np.clip(delay_s, -period_s, period_s)), 6), ASSUMED)

    def _find_lenses(self) -> None:
        for view in VIEWS:
            feed = self._feeds[view]
            try:
                if not (feed.camera_info and feed.calibrated and view in self._sizes):
                    raise InputError("it has no calibrated camera_info")
                lens = LensModel.of(Lens.from_info(feed.camera_info.fitted(self._sizes[view])))
            except InputError as error:
                self.warnings.append(
                    f"both cameras are taken to have one field of view, as the lens of "
                    f"{feed.topic} is not known: {error}"
                )
                return
            self._set(f"{view}.lens", lens.model_dump(), f"the camera_info of {feed.topic}")

    def _find_mountings(self) -> None:
        gs, rs = self._feeds["gs"], self._feeds["rs"]
        if (gs_from_imu := gs.pose_of(self.imu_frame_id, self._transforms)) is not None:
            self._set("imu.rotation", gs_from_imu[:3, :3].round(8).tolist(), "/tf_static")
            self._set("imu.translation", gs_from_imu[:3, 3].round(6).tolist(), "/tf_static")
        if "rs.lens" not in self.origins:
            return
        try:
            if (gs_from_rs := gs.pose_of(rs.frame_id, self._transforms)) is None:
                frames = f"{gs.frame_id!r} and {rs.frame_id!r}"
                raise InputError(f"/tf_static does not join the frames {frames}")
            gs_from_rs = gs_from_rs @ np.linalg.inv(rs.image_from_frame)
            if gs_from_rs[2, 2] < np.cos(MAX_TURN):
                raise InputError("/tf_static has them look in different directions")
            self._set("rs.rotation", gs_from_rs[:3, :3].T.round(8).tolist(), "/tf_static")
            if stereo := Stereo.of(gs_from_rs[:3, 3]):
                self._set("stereo.baseline", stereo.baseline, "/tf_static")
        except InputError as error:
            self.warnings.append(f"the cameras are taken to be in one place, as {error}")

    def _set(self, key: str, value: Any, origin: str) -> None:
        section, _, name = key.rpartition(".")
        (self._content.setdefault(section, {}) if section else self._content)[name] = value
        self.origins[key] = origin

    def _period_s(self, view: View) -> float:
        """Return the mean step of a camera's stamps, leaving out those over lost images."""
        steps_s, topic = np.diff(self.stamps_ns[view]) / 1e9, self._feeds[view].topic
        if len(steps_s := steps_s[steps_s > 0]) < MIN_IMAGES - 1:
            raise InputError(f"{topic} has too few images with rising stamps to show its rate")
        usual_s = np.quantile(steps_s, 0.3, method="lower")
        return float(steps_s[(usual_s / 2 < steps_s) & (steps_s < usual_s * 1.5)].mean())


def _skews_s(gs_ns: Sequence[int], rs_ns: Sequence[int], period_s: float) -> np.ndarray:
    """Return the time from each GS stamp to the nearest RS stamp, unless its partner is lost."""
    gaps_s = np.subtract.outer(rs_ns, gs_ns) / 1e9
    skews_s = np.take_along_axis(gaps_s, np.abs(gaps_s).argmin(axis=0)[None], axis=0)[0]
    usual_s = np.quantile(skews_s, 0.5, method="lower")
    return skews_s[np.abs(skews_s - usual_s) < period_s / 2]


def _is_jitter(skews_s: np.ndarray) -> bool:
    """Test whether skews scatter at random. With drift, neighbours differ far less than all."""
    if len(skews_s) < MIN_IMAGES or skews_s.std() < LEAST_JITTER_S:
        return False
    return bool(np.median(np.abs(np.diff(skews_s))) > skews_s.std() / 2)
