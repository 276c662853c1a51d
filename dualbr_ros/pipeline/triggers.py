"""Which live images make a trigger: a pair, or one image once the other camera has gone silent."""

from collections import Counter
from dataclasses import dataclass
from typing import Generic

from dualbr_ros.imaging.pairing import OTHER, VIEWS, StampPairing, T, View, stamp_offset_ns
from dualbr_ros.imaging.rig import Rig

SILENT_S = 0.5
LEAST_UNANSWERED = 3  # images, as a slow camera's partner is not late after half a second


@dataclass(frozen=True)
class Images(Generic[T]):
    """Those of one trigger."""

    gs: T | None
    rs: T | None
    stamp_ns: int  # the start of the GS exposure


class Triggers(Generic[T]):
    """No image is used twice, and stamps keep their order.

    Silence counts from the first image that the other camera left unanswered, so two cameras that
    pause together are not taken for one dead camera.
    """

    def __init__(self, rig: Rig, pairing: StampPairing[T]) -> None:
        self.pairing, self._rig = pairing, rig
        self.alone = Counter[View]()  # the images that made a trigger by themselves
        self.skew_ns = 0  # of the latest pair
        self.since_pair = dict.fromkeys(VIEWS, 0)  # images
        self._unanswered = 0  # images in a row of one view
        self._view: View | None = None
        self._since_s, self._last_ns = 0.0, 0

    def finish(self) -> None:
        """Count the images that still wait, and start afresh."""
        self.pairing.finish()
        self._view = None

    def add(
        self, view: View, stamp_ns: int, image: T, now_s: float, may_be_alone: bool
    ) -> Images[T] | None:
        """Take an image with its header stamp, and return the trigger that it completes."""
        repeated = (view, stamp_ns) == (self._view, self._last_ns)
        if view != self._view:
            self._view, self._unanswered, self._since_s = view, 0, now_s
        self._unanswered, self._last_ns = self._unanswered + 1, stamp_ns
        self.since_pair[view] += 1
        silent = self._unanswered >= LEAST_UNANSWERED and now_s - self._since_s >= SILENT_S
        if silent and may_be_alone and not repeated:
            self.pairing.finish()  # a late partner would put an older trigger after this one
            self.alone[view] += 1
            images = {view: image, OTHER[view]: None}
            return Images(images["gs"], images["rs"], stamp_ns + stamp_offset_ns(self._rig, view))
        if not (pair := self.pairing.add(view, stamp_ns, image)):
            return None
        self.since_pair, self.skew_ns = dict.fromkeys(VIEWS, 0), pair.skew_ns
        return Images(pair.gs, pair.rs, pair.stamp_ns)
