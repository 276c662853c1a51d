"""The one interface to every kind of recording. A format only has to list its images."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.pairing import VIEWS, Match, StampPairing, View, stamp_offset_ns
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.recordings.camera_info import CameraInfo
from dualbr_ros.recordings.health import Health

# These bound memory, and with it how far apart a recorder may have stored what belongs together.
MAX_VIEW_LAG_PAIRS = 64
MAX_TRUTH_LAG_PAIRS = 16
MAX_TRUTH_LEAD_FRAMES = 256
MAX_UNREADABLE_AT_START = 10  # more than this is a wrong format, not a damaged message

log = logging.getLogger(__name__)

Stream = Literal["gs", "rs", "truth"]


@dataclass(frozen=True)
class Frame:
    """One image of one camera. Only those that find a use are decoded."""

    stream: Stream
    stamp_ns: int  # the header stamp, without the rig's offset; for truth, the instant shown
    decode: Callable[[], np.ndarray]  # gives uint8 BGR or grey, or raises `InputError`
    frame_id: str = ""
    camera_info: CameraInfo | None = None
    recorded_ns: int | None = None  # when a bag's recorder received it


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


class Recording(ABC):
    """A stream of pairs that can be read any number of times, in constant memory.

    `health` describes the latest pass, and `warnings` what was wrong but did not stop it.
    """

    def __init__(self, name: str, rig: Rig, *, expected_pairs: int | None = None) -> None:
        self.name = name
        self.rig = rig
        self.expected_pairs = expected_pairs  # an estimate, for progress bars
        self.has_truth = False
        self.topics: dict[Stream, str] = {}  # of a bag
        self.camera_info: CameraInfo | None = None  # set it to replace the GS camera's own
        self.health = Health()
        self.warnings: list[str] = []

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Every image, in the order of recording."""

    def __iter__(self) -> Iterator[Pair]:
        """The pairs. One that cannot be read is counted and skipped; none at all is an error."""
        health = self.health = Health()
        first_error = None
        for match, truth in self._matches(health):
            try:
                pair = _decode(match, truth, self.camera_info)
            except InputError as error:
                first_error = first_error or error
                health.unreadable_pairs += 1
                if not health.pairs and health.unreadable_pairs > MAX_UNREADABLE_AT_START:
                    break
                continue
            health.add_pair(match.skew_ns)
            yield pair
        if not health.pairs:
            raise InputError(f"{self.name}: {first_error or self._why_no_pairs()}")
        if first_error:
            self.warn(f"{health.unreadable_pairs} of the pairs could not be read: {first_error}")
        for view in VIEWS:
            for cause, count in getattr(health, view).unpaired.items():
                self.warn(f"{count} of the {view.upper()} images had no pair: {cause}")

    def with_progress(self) -> Iterable[Pair]:
        """The pairs, with a progress bar if there is a terminal to show it."""
        name, total = Path(self.name).name, self.expected_pairs
        return tqdm(iter(self), name, total, leave=False, unit="pair", disable=None, delay=1)

    def warn(self, message: str) -> None:
        """Tell the user, once."""
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("warning: %s: %s", self.name, message)

    def numbered(self, view: View, index: int, decode: Callable[[], np.ndarray]) -> Frame:
        """The GS or RS image of pair `index`, for formats that take their time from the rig."""
        return Frame(view, index * self.rig.period_ns - stamp_offset_ns(self.rig, view), decode)

    def _matches(self, health: Health) -> Iterator[tuple[Match[Frame], list[Frame]]]:
        """Pair the views, and hold each pair back until its truth has passed."""
        pairing = StampPairing[Frame](self.rig, depth=MAX_VIEW_LAG_PAIRS)
        matches: deque[Match[Frame]] = deque()
        truth = _TruthBuffer(round(self.rig.gs.exposure * 1e9))
        patience = MAX_TRUTH_LAG_PAIRS if self.has_truth else 0
        for frame in self.frames():
            if frame.stream == "truth":
                health.truth.add(frame.stamp_ns, None)
                truth.frames.append(frame)
            else:
                getattr(health, frame.stream).add(frame.stamp_ns, self.rig.period_ns)
                if match := pairing.add(frame.stream, frame.stamp_ns, frame):
                    matches.append(match)
            while matches and (len(matches) > patience or truth.passed(matches[0].stamp_ns)):
                yield matches[0], truth.take(matches.popleft().stamp_ns)
        for match in matches:
            yield match, truth.take(match.stamp_ns)
        pairing.finish()
        for (view, cause), count in sorted(pairing.unpaired.items()):
            getattr(health, view).unpaired[cause] = count

    def _why_no_pairs(self) -> str:
        gs, rs = self.health.gs, self.health.rs
        counts = f"{gs.images} GS and {rs.images} RS images"
        if gs.first_ns is None or rs.first_ns is None:
            return f"no pairs among {counts}"
        return (
            f"no pairs among {counts}, as no stamps agree: the first RS stamp minus the first GS "
            f"stamp is {(rs.first_ns - gs.first_ns) / 1e9:g} s; check the rig's stamp_offset keys"
        )


class _TruthBuffer:
    """The latest true frames, in the order of recording, which need not be that of the stamps."""

    def __init__(self, exposure_ns: int) -> None:
        self.frames: deque[Frame] = deque(maxlen=MAX_TRUTH_LEAD_FRAMES)
        self._exposure_ns = exposure_ns

    def passed(self, start_ns: int) -> bool:
        """Whether the truth has been through this exposure and left it."""
        within = self._within(start_ns)
        return bool(within) and within[-1] < len(self.frames) - 1

    def take(self, start_ns: int) -> list[Frame]:
        """Remove the frames of this exposure and all before them, and return the former."""
        within = self._within(start_ns)
        taken = [self.frames[index] for index in within]
        for _ in range(within[-1] + 1 if within else 0):
            self.frames.popleft()
        return taken

    def _within(self, start_ns: int) -> list[int]:
        times_ns = (frame.stamp_ns - start_ns for frame in self.frames)
        return [i for i, time_ns in enumerate(times_ns) if 0 <= time_ns < self._exposure_ns]


def _decode(match: Match[Frame], truth: list[Frame], info: CameraInfo | None) -> Pair:
    gs, rs = match.gs.decode(), match.rs.decode()
    true = tuple(Truth(frame.stamp_ns, frame.decode()) for frame in truth)
    sizes = [("the true image is", frame.image.shape[1::-1]) for frame in true]
    if info and max(info.binning) <= 1:
        sizes.append(("the calibration is for", (info.width, info.height)))
    for what, (width, height) in sizes:
        if (height, width) != gs.shape[:2]:
            raise InputError(
                f"the GS image is {gs.shape[1]}×{gs.shape[0]}, but {what} {width}×{height}"
            )
    about, info = match.gs, info or match.gs.camera_info
    return Pair(gs, rs, match.stamp_ns, true, about.frame_id, info, about.recorded_ns)
