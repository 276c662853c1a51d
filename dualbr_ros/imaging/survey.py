"""A first rig from what two cameras say of themselves. The footage has to give the rest."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dualbr_ros.errors import InputError, argument
from dualbr_ros.files import validated
from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.exposures import ExposureJoin, Report
from dualbr_ros.imaging.lens import Lens
from dualbr_ros.imaging.rig import STAMP_SHARE, LensModel, Rig, Stamp, Stereo
from dualbr_ros.imaging.timing import View
from dualbr_ros.imaging.transforms import StaticTransforms

MIN_IMAGES = 3  # of each camera
# Shares of the frame period, in the middle of what cameras do.
ASSUMED_EXPOSURE: dict[View, float] = {"gs": 1 / 4, "rs": 1 / 10}
ASSUMED_READOUT = 0.7
SAME_RATE = 0.05  # of the period
SAME_STAMP_S = 2e-6
LEAST_JITTER_S = 0.5e-3  # stamps that are steadier than this do no harm if they are believed
MAX_TURN = np.radians(45)  # between two cameras that share a view
ASSUMED = "assumed"


@dataclass
class CameraSurvey:
    """What one camera's topics have held."""

    topic: str
    stamps_ns: list[int] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    size: tuple[int, int] | None = None  # width and height
    frame_id: str = ""
    info: CameraInfo | None = None  # as it came

    @property
    def image_from_frame(self) -> np.ndarray:
        """The 4×4 pose of its TF frame in that of its images, which rectification may turn."""
        pose = np.eye(4)
        if self.info:
            pose[:3, :3] = self.info.rectification(self.topic)
        return pose

    def pose_of(self, frame_id: str, transforms: StaticTransforms) -> np.ndarray | None:
        """Another frame's 4×4 pose in that of its images."""
        pose = transforms.lookup(self.frame_id, frame_id)
        return None if pose is None else self.image_from_frame @ pose


class FirstRig(NamedTuple):
    rig: Rig
    origins: dict[str, str]  # by key of the rig file: where its value came from
    warnings: list[str]


@dataclass
class Survey:
    """Filled from a bag, or from live topics."""

    gs: CameraSurvey
    rs: CameraSurvey
    transforms: StaticTransforms = field(default_factory=StaticTransforms)
    imu_frame_id: str = ""

    def first_rig(self, stamp: Stamp | None) -> FirstRig:
        """`stamp` is the instant of an exposure that both cameras' stamps mark."""
        if stamp not in (None, *STAMP_SHARE):
            raise InputError(f"{argument('stamp')} should be start, middle or end, not {stamp!r}")
        draft = _Draft()
        self._find_timing(draft, stamp)
        self._find_lenses(draft)
        self._find_mountings(draft)
        return FirstRig(validated(draft.content, Rig), draft.origins, draft.warnings)

    def _find_timing(self, draft: "_Draft", stamp: Stamp | None) -> None:
        period_s, rs_period_s = _period_s(self.gs), _period_s(self.rs)
        draft.set("frame_period", round(period_s, 7), f"the stamps of {self.gs.topic}")
        cameras: dict[View, CameraSurvey] = {"gs": self.gs, "rs": self.rs}
        for view, camera in cameras.items():
            seconds, origin = ASSUMED_EXPOSURE[view] * period_s, f"{ASSUMED}, as none is reported"
            if known := _exposures(camera, period_s):
                seconds = float(np.median(known))
                origin = f"metadata, from {min(known) * 1e3:g} to {max(known) * 1e3:g} ms"
            draft.set(f"{view}.exposure", max(round(seconds, 6), 1e-6), origin)
            draft.set(f"{view}.stamp", stamp or "start", argument("stamp") if stamp else ASSUMED)
        if not self.rs.size:
            raise InputError(f"no image on {self.rs.topic} can be read")
        rows, readout_s = self.rs.size[1], ASSUMED_READOUT * min(period_s, rs_period_s)
        draft.set("rs.rows", rows, f"the images of {self.rs.topic}")
        draft.set("rs.line_delay", float(f"{min(readout_s / rows, 0.01):.3g}"), ASSUMED)
        # A stamp in the middle of an exposure is taken for the middle row's, others for the top's.
        delay_s = -readout_s / 2 if stamp == "middle" else 0.0

        skews_s = _skews_s(self.gs, self.rs)
        same_rate = abs(rs_period_s / period_s - 1) < SAME_RATE
        if same_rate and _is_jitter(skews_s):
            triggered, why = True, "they only jitter against each other"
            share = STAMP_SHARE[stamp or "start"]
            gs_s, rs_s = (draft.content[view]["exposure"] for view in cameras)
            ahead_s = float(np.median(skews_s)) + share * gs_s
            draft.set("rs.stamp_offset", round(-ahead_s, 6), "the stamps")
            delay_s += share * (gs_s - rs_s)
        elif same_rate and np.abs(skews_s).max() < SAME_STAMP_S and stamp in (None, "start"):
            triggered, why = True, "both cameras' are the same"
        else:
            triggered, why = False, "they show no common start, so each image keeps its own"
        draft.set("triggered", triggered, f"the stamps: {why}")
        draft.set("rs.start_delay", round(float(np.clip(delay_s, -period_s, period_s)), 6), ASSUMED)

    def _find_lenses(self, draft: "_Draft") -> None:
        for view, camera in (("gs", self.gs), ("rs", self.rs)):
            info = camera.info and camera.info.for_topic(camera.topic)
            try:
                if not (info and info.calibrated and camera.size):
                    raise InputError("it has no calibrated camera_info")
                lens = LensModel.of(Lens.from_info(info.fitted(camera.size)))
            except InputError as error:
                draft.warnings.append(
                    f"both cameras are taken to have one field of view, as the lens of "
                    f"{camera.topic} is not known: {error}"
                )
                return
            draft.set(f"{view}.lens", lens.model_dump(), f"the camera_info of {camera.topic}")

    def _find_mountings(self, draft: "_Draft") -> None:
        if (gs_from_imu := self.gs.pose_of(self.imu_frame_id, self.transforms)) is not None:
            draft.set("imu.rotation", gs_from_imu[:3, :3].round(8).tolist(), "/tf_static")
            draft.set("imu.translation", gs_from_imu[:3, 3].round(6).tolist(), "/tf_static")
        if "rs.lens" not in draft.origins:
            return
        try:
            if (gs_from_rs := self.gs.pose_of(self.rs.frame_id, self.transforms)) is None:
                frames = f"{self.gs.frame_id!r} and {self.rs.frame_id!r}"
                raise InputError(f"/tf_static does not join the frames {frames}")
            gs_from_rs = gs_from_rs @ np.linalg.inv(self.rs.image_from_frame)
            if gs_from_rs[2, 2] < np.cos(MAX_TURN):
                raise InputError("/tf_static has them look in different directions")
            draft.set("rs.rotation", gs_from_rs[:3, :3].T.round(8).tolist(), "/tf_static")
            if stereo := Stereo.of(gs_from_rs[:3, 3]):
                draft.set("stereo.baseline", stereo.baseline, "/tf_static")
        except InputError as error:
            draft.warnings.append(f"the cameras are taken to be in one place, as {error}")


class _Draft:
    def __init__(self) -> None:
        self.content: dict[str, Any] = {"version": 1}
        self.origins: dict[str, str] = {}
        self.warnings: list[str] = []

    def set(self, key: str, value: Any, origin: str) -> None:
        section, _, name = key.rpartition(".")
        (self.content.setdefault(section, {}) if section else self.content)[name] = value
        self.origins[key] = origin


def _period_s(camera: CameraSurvey) -> float:
    """The mean step of the stamps, leaving out those over lost images."""
    steps_s = np.diff(camera.stamps_ns) / 1e9
    if len(steps_s := steps_s[steps_s > 0]) < MIN_IMAGES - 1:
        raise InputError(f"{camera.topic} has too few images with rising stamps to show its rate")
    usual_s = np.quantile(steps_s, 0.3, method="lower")
    return float(steps_s[(usual_s / 2 < steps_s) & (steps_s < usual_s * 1.5)].mean())


def _exposures(camera: CameraSurvey, period_s: float) -> list[float]:
    join, images = ExposureJoin[None](period_s, patience=1), []
    for report in camera.reports:
        images += join.report(report) + join.add(report.stamp_ns, None)
    return [image.exposure for image in images if image.exposure]


def _skews_s(gs: CameraSurvey, rs: CameraSurvey) -> np.ndarray:
    """From each GS stamp to the nearest RS stamp, but for those whose own partner is lost."""
    gaps_s = np.subtract.outer(rs.stamps_ns, gs.stamps_ns) / 1e9
    skews_s = np.take_along_axis(gaps_s, np.abs(gaps_s).argmin(axis=0)[None], axis=0)[0]
    usual_s = np.quantile(skews_s, 0.5, method="lower")
    return skews_s[np.abs(skews_s - usual_s) < _period_s(gs) / 2]


def _is_jitter(skews_s: np.ndarray) -> bool:
    """Whether they scatter at random. Two clocks drift, so neighbours differ far less than all."""
    if len(skews_s) < MIN_IMAGES or skews_s.std() < LEAST_JITTER_S:
        return False
    return bool(np.median(np.abs(np.diff(skews_s))) > skews_s.std() / 2)
