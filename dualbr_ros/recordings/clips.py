"""Recordings in plain files: each camera is a video, a folder of images, a stack or one image."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dualbr_ros.errors import InputError, argument, warn
from dualbr_ros.imaging.feed import Decode, RawImage, Role
from dualbr_ros.imaging.imu import ImuSample
from dualbr_ros.imaging.pairing import SLOP_PERIODS, VIEWS
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import View, stamp_offset_ns
from dualbr_ros.recordings.image_files import IMAGE_SUFFIXES, ImageFiles
from dualbr_ros.recordings.imu_file import attach_imu, with_imu
from dualbr_ros.recordings.recording import Recording
from dualbr_ros.recordings.timeline import (
    DELAYED_VIDEO,
    TIMES_FILE,
    VIDEO,
    mostly_agree,
    paired_slots,
    read_times,
)
from dualbr_ros.recordings.video_file import VideoFile

SAME_RATE = 0.01  # as 29.97 and 30 fps are


class Clip:
    """One camera's images. Iterating gives uint8 arrays, BGR or grey, and can be repeated."""

    def __init__(
        self,
        path: str | Path,
        *,
        bits: int | None = None,
        warn: Callable[[str], None] = warn,
    ) -> None:
        self.path, self._bits, self._warn = Path(path), bits, warn
        if not self.path.exists():
            raise InputError(f"{path}: no such file or folder")
        is_video = not self.path.is_dir() and self.path.suffix.lower() not in IMAGE_SUFFIXES
        self._stored = VideoFile(self.path) if is_video else ImageFiles(self.path)
        self.files = self._stored.files if isinstance(self._stored, ImageFiles) else []
        self.inputs = [self.path, self.path / TIMES_FILE, *self.files]
        self.timeline = self._stored.timeline
        self.count = len(self.timeline.ticks)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (decode() for _, decode in self.numbered())

    def numbered(self) -> Iterator[tuple[int, Decode]]:
        """Yield each image's place in the timeline, and the function that decodes it."""
        return self._stored.images(self._bits, self._warn)

    def listed_stamps_ns(self) -> list[int] | None:
        """Return the stamps in a folder's `times.csv`, if it has one."""
        listed = (times := self.path / TIMES_FILE).is_file() and self.count == len(self.files)
        return read_times(times, [file.name for file in self.files]) if listed else None

    def stamps_ns(self, fps: float | None) -> list[int]:
        """When each image was taken: by a `times.csv`, by `fps`, or by names or timestamps."""
        counted_ns = [round(slot / fps * 1e9) for slot in self.timeline.slots] if fps else None
        if not (stamps_ns := self.listed_stamps_ns() or counted_ns or self.timeline.stamps_ns()):
            raise InputError(
                f"{self.path} has no {TIMES_FILE}: give its frame rate with {argument('fps')}"
            )
        return stamps_ns


class ClipRecording(Recording):
    """Pairs from two clips, by the stamps in their names or else by their places.

    The pair in place i then starts at i frame periods. A lost frame keeps its place.

    A truth clip comes from a camera that starts with the first exposure and runs at `truth_fps`.
    With `truth_in_exposure` it instead holds evenly spaced frames of each exposure, and no others.
    """

    def __init__(
        self,
        gs: str | Path,
        rs: str | Path,
        rig: Rig,
        *,
        truth: str | Path | None = None,
        truth_fps: float | None = None,
        truth_in_exposure: bool = False,
        bits: int | None = None,
        imu: str | Path | None = None,
    ) -> None:
        super().__init__(str(gs), rig)
        paths: dict[Role, str | Path | None] = {"gs": gs, "rs": rs, "truth": truth}
        self._clips = {
            role: Clip(path, bits=bits, warn=self.warn) for role, path in paths.items() if path
        }
        self.expected_count = min(self._clips[view].count for view in VIEWS)
        self.inputs = [path for clip in self._clips.values() for path in clip.inputs]
        self.files = {role: str(clip.path) for role, clip in self._clips.items()}
        self.has_truth = bool(truth)
        # When each exposure starts, and for the truth the instant shown. That goes by the rig.
        self._times_ns: dict[Role, Sequence[int]] = {}
        if truth or not (self._take_own_stamps() or self._take_video_times()):
            self.has_stamps = False
            places = self._take_places(closed_up=bool(truth) and not truth_fps)
            if truth:
                self._times_ns["truth"] = self._truth_ns(places, truth_fps, truth_in_exposure)
        self._imu = attach_imu(self, imu)

    def raw_images(self) -> Iterator[RawImage | ImuSample]:
        def timed(role: Role) -> Iterator[tuple[int, RawImage]]:
            offset_ns = 0 if role == "truth" else stamp_offset_ns(self.rig, role)
            for index, decode in self._clips[role].numbered():
                time_ns = self._times_ns[role][index]
                yield time_ns, RawImage(role, time_ns - offset_ns, decode)

        merged = heapq.merge(*map(timed, self._clips), key=lambda each: each[0])
        return with_imu((image for _, image in merged), self._imu, self.warn)

    def _take_own_stamps(self) -> bool:
        """Treat names or a `times.csv` as header stamps, if both views have such that pair."""
        period_ns, times_ns = self.rig.period_ns, dict[View, list[int]]()
        for view in VIEWS:
            clip, stamps_ns = self._clips[view], None
            try:
                stamps_ns = clip.listed_stamps_ns()
            except InputError as error:
                self.warn(f"left aside {error}")
            if not (stamps_ns := stamps_ns or clip.timeline.stamps_ns(period_ns)):
                return False
            times_ns[view] = [stamp_ns + stamp_offset_ns(self.rig, view) for stamp_ns in stamps_ns]
        gs_ns, rs_ns = map(sorted, times_ns.values())
        slop_periods = SLOP_PERIODS if self.rig.triggered else 1
        if not mostly_agree(gs_ns, rs_ns, round(slop_periods * period_ns)):
            self.warn(
                "the stamps of the two views disagree, so the images are paired in their order: "
                f"the RS view starts {(rs_ns[0] - gs_ns[0]) / 1e9:g} s after "
                "the GS view; check the rig's stamp_offset keys"
            )
            return False
        self._times_ns = {view: times_ns[view] for view in VIEWS}
        return True

    def _take_video_times(self) -> bool:
        """Go by the timestamps of two videos that last about as long, but differ in their rates."""
        gs, rs = lines = [self._clips[view].timeline for view in VIEWS]
        if not all(line.clock in (VIDEO, DELAYED_VIDEO) and line.tick_ns for line in lines):
            return False
        rates = abs(math.log(gs.step / rs.step))
        lengths = abs(math.log((gs.slots[-1] + 1) * gs.step / ((rs.slots[-1] + 1) * rs.step)))
        if min(len(gs.ticks), len(rs.ticks)) < 2 or rates < SAME_RATE or lengths > rates / 2:
            return False
        differ = f"the GS video has {1e9 / gs.step:.4g} fps and the RS video {1e9 / rs.step:.4g}"
        if all(abs(line.step / self.rig.period_ns - 1) > SAME_RATE for line in lines):
            self.warn(f"{differ}, and neither is the rig's rate, so frames may be paired wrongly")
            return False
        self.warn(f"{differ}, so they are paired by their times, as if both began at once")
        for view, line in zip(VIEWS, lines, strict=True):
            self._times_ns[view] = [tick - line.ticks[0] for tick in line.ticks]
        return True

    def _take_places(self, *, closed_up: bool) -> int:
        """Time the images by the rig, and return how many frame periods the GS clip spans."""
        gs, rs = self._clips["gs"], self._clips["rs"]
        if not (paired := paired_slots(gs.timeline, rs.timeline)):
            raise InputError(
                f"{gs.path} has {gs.count} images and {rs.path} has {rs.count}, and their names do "
                "not say which are missing: name them by their stamps, or remove the spare ones"
            )
        gs_slots, rs_slots = paired
        if DELAYED_VIDEO in (gs.timeline.clock, rs.timeline.clock) and gs_slots != rs_slots:
            self.warn(
                "the videos have lost different frames, and their format may not show just which: "
                "pairs may be off by a frame, which MP4 or Matroska files would prevent"
            )
        if closed_up and gs_slots == rs_slots:  # whole pairs were taken out, with their truth
            gs_slots = rs_slots = list(range(gs.count))
        for view, slots in zip(VIEWS, (gs_slots, rs_slots), strict=True):
            self._times_ns[view] = [slot * self.rig.period_ns for slot in slots]
        return gs_slots[-1] + 1

    def _truth_ns(self, pairs: int, fps: float | None, in_exposure: bool) -> list[int]:
        truth = self._clips["truth"]
        if fps:
            return [round((slot + 0.5) / fps * 1e9) for slot in truth.timeline.slots]
        per_pair, left_over = divmod(truth.count, pairs)
        if left_over or not per_pair:
            raise InputError(
                f"{truth.path} has {truth.count} frames, which is no multiple of {pairs} pairs: "
                "give its camera's rate with --truth-fps"
            )
        exposure, period = self.rig.gs.exposure, self.rig.frame_period
        per_exposure = per_pair * exposure / period
        # Frames that tile both the period and the exposure come from a camera locked to the rig.
        if not in_exposure and abs(per_exposure - round(per_exposure)) > 0.01:
            raise InputError(
                f"{truth.path} has {per_pair} frames a pair: pass --truth-in-exposure if they all "
                f"lie within the exposure, or --truth-fps {per_pair / period:g} if they fill the "
                "frame period"
            )
        step_ns = (exposure if in_exposure else period) * 1e9 / per_pair
        places = (divmod(index, per_pair) for index in range(truth.count))
        return [pair * self.rig.period_ns + round((k + 0.5) * step_ns) for pair, k in places]
