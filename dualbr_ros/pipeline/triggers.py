"""Which live images make a trigger: a pair, or one image once the other camera has gone silent."""

import time
from collections import Counter
from dataclasses import dataclass, field

from dualbr_ros.imaging.camera_info import CameraInfo
from dualbr_ros.imaging.feed import RawImage
from dualbr_ros.imaging.pairing import VIEWS, Pairing, Partners
from dualbr_ros.imaging.timing import Timing, View, start_offset_ns

SILENT_S = 0.5
LEAST_UNANSWERED = 3  # images, as a slow camera's partner is not late after half a second


@dataclass(frozen=True)
class Trigger:
    """What the cameras sent for one exposure."""

    gs: RawImage | None
    rs: RawImage | None
    stamp_ns: int  # the start of the GS exposure
    timing: Timing
    arrived_s: float = field(default_factory=time.monotonic)
    frame_id: str = ""  # the GS camera's, even if it has sent no image
    camera_info: CameraInfo | None = None  # likewise
    previous: "Trigger | None" = None  # the pipeline fills it in


class Triggers:
    """Makes triggers of images. No GS image is used twice, and stamps keep their order.

    Silence counts from the first image that the other camera left unanswered, so two cameras that
    pause together are not taken for one dead camera.
    """

    def __init__(self, pairing: Pairing[RawImage]) -> None:
        self.pairing = pairing
        self.alone = Counter[View]()  # the images that made a trigger by themselves
        self.skew_ns = 0  # of the latest pair
        self.since_pair = dict.fromkeys(VIEWS, 0)  # images
        self._unanswered = 0  # images in a row of one view
        self._view: View | None = None
        self._since_s, self._last_ns = 0.0, 0

    def finish(self) -> list[Trigger]:
        """Count the images that still wait, and start afresh. Returns any last triggers."""
        self._view, self.since_pair = None, dict.fromkeys(VIEWS, 0)
        return list(map(self._paired, self.pairing.finish()))

    def add(self, view: View, image: RawImage, now_s: float, may_be_alone: bool) -> list[Trigger]:
        """Take an image, and return the triggers that it completes."""
        stamp_ns = image.stamp_ns
        repeated = (view, stamp_ns) == (self._view, self._last_ns)
        if view != self._view:
            self._view, self._unanswered, self._since_s = view, 0, now_s
        self._unanswered, self._last_ns = self._unanswered + 1, stamp_ns
        self.since_pair[view] += 1
        silent = self._unanswered >= LEAST_UNANSWERED and now_s - self._since_s >= SILENT_S
        if silent and may_be_alone and not repeated:
            # A late partner would put an older trigger after this one.
            return [*map(self._paired, self.pairing.finish()), self._alone(view, image)]
        return list(map(self._paired, self.pairing.add(view, stamp_ns, image, image.exposure)))

    def _alone(self, view: View, image: RawImage) -> Trigger:
        self.alone[view] += 1
        start_ns = image.stamp_ns + start_offset_ns(self.pairing.rig, view, image.exposure)
        if view == "gs":
            return Trigger(image, None, start_ns, Timing(gs_exposure=image.exposure))
        return Trigger(None, image, start_ns, Timing(rs_exposure=image.exposure))

    def _paired(self, pair: Partners[RawImage]) -> Trigger:
        self.since_pair, self.skew_ns = dict.fromkeys(VIEWS, 0), pair.skew_ns
        return Trigger(pair.gs, pair.rs, pair.stamp_ns, pair.timing)
