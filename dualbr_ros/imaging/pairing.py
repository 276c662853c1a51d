"""Which GS image belongs with which RS image, by their stamps."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from dualbr_ros.imaging.rig import Rig

View = Literal["gs", "rs"]
VIEWS: tuple[View, View] = ("gs", "rs")
OTHER: dict[View, View] = {"gs": "rs", "rs": "gs"}
SLOP_PERIODS = 0.25  # well under a half, so that at most one image can be the partner

# Why an image was left unpaired.
NOT_STARTED = "other view not started"
NO_PARTNER = "no partner within the slop"
STOPPED = "other view stalled or ended"
STEPPED_BACK = "stamps stepped back"
REPEATED = "repeated stamp"

T = TypeVar("T")


@dataclass(frozen=True)
class Match(Generic[T]):
    """Two images of one exposure."""

    gs: T
    rs: T
    stamp_ns: int  # the start of the GS exposure: the GS stamp with the rig's offset
    skew_ns: int  # how much later the RS stamp puts that start


@dataclass(frozen=True)
class Waiting(Generic[T]):
    """An image that has no partner yet."""

    time_ns: int  # its stamp with the rig's offset
    item: T
    steps_back: int  # how often stamps had stepped back when it arrived


class StampPairing(Generic[T]):
    """Takes the images of both views as they arrive, and hands back pairs in that order.

    An image is paired at once with the nearest waiting image of the other view, if that is less
    than `slop` seconds away. Whatever arrived before the two is then given up. As that goes by
    arrival and not by stamp, a step back in time costs no pair. At most `depth` images a view wait.
    """

    def __init__(self, rig: Rig, *, slop: float | None = None, depth: int = 10) -> None:
        self.slop_ns = round((slop or rig.frame_period * SLOP_PERIODS) * 1e9)
        self.unpaired: Counter[tuple[View, str]] = Counter()  # by view and cause
        self._depth = depth
        self._offset_ns = {view: stamp_offset_ns(rig, view) for view in VIEWS}
        self._waiting: dict[View, deque[Waiting[T]]] = {view: deque() for view in VIEWS}
        self._first_ns: dict[View, int] = {}
        self._last_ns: dict[View, int] = {}
        self._steps_back = 0

    def add(self, view: View, stamp_ns: int, item: T) -> Match[T] | None:
        """Take an image with its header stamp, and return the pair that it completes."""
        time_ns = stamp_ns + self._offset_ns[view]
        if time_ns == self._last_ns.get(view):
            self.unpaired[view, REPEATED] += 1
            return None
        self._steps_back += time_ns < self._last_ns.get(view, time_ns)
        self._first_ns.setdefault(view, time_ns)
        self._last_ns[view] = time_ns

        arrival = Waiting(time_ns, item, self._steps_back)
        own, others = self._waiting[view], self._waiting[OTHER[view]]
        partner = self._partner(view, arrival)
        if partner is None:
            own.append(arrival)
            self._give_up(view, len(own) - self._depth)
            return None
        self._give_up(view, len(own))
        self._give_up(OTHER[view], next(i for i, other in enumerate(others) if other is partner))
        others.popleft()
        gs, rs = (arrival, partner) if view == "gs" else (partner, arrival)
        return Match(gs.item, rs.item, gs.time_ns, rs.time_ns - gs.time_ns)

    def finish(self) -> None:
        """Count the images that still wait, as no more will come."""
        for view in VIEWS:
            self._give_up(view, len(self._waiting[view]))

    def _partner(self, view: View, arrival: Waiting[T]) -> Waiting[T] | None:
        """The waiting image that goes with a new one. Live nodes ask `message_filters` instead."""

        def gap_ns(other: Waiting[T]) -> int:
            return abs(other.time_ns - arrival.time_ns)

        nearest = min(self._waiting[OTHER[view]], key=gap_ns, default=None)
        return nearest if nearest and gap_ns(nearest) < self.slop_ns else None

    def _give_up(self, view: View, count: int) -> None:
        for _ in range(count):
            self.unpaired[view, self._cause(self._waiting[view].popleft(), OTHER[view])] += 1

    def _cause(self, image: Waiting[T], other: View) -> str:
        if image.steps_back != self._steps_back:
            return STEPPED_BACK
        if other not in self._first_ns:
            return NOT_STARTED
        if image.time_ns < self._first_ns[other] and not self._steps_back:
            return NOT_STARTED
        return STOPPED if image.time_ns > self._last_ns[other] else NO_PARTNER


def stamp_offset_ns(rig: Rig, view: View) -> int:
    """What to add to a header stamp of this view to get the start of the GS exposure."""
    return round((rig.gs if view == "gs" else rig.rs).stamp_offset * 1e9)
