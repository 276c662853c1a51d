"""Which GS image belongs with which RS image, by their stamps."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

from dualbr_ros.errors import InputError
from dualbr_ros.imaging.rig import Rig
from dualbr_ros.imaging.timing import Timing, View, stamp_offset_ns, start_offset_ns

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
MAX_GAP_S = 0.25  # or the frame period: an RS image from further away shows another moment
RECENT_INTERVALS = 8


@dataclass(frozen=True)
class Partners(Generic[T]):
    """Two images of one moment."""

    gs: T
    rs: T
    stamp_ns: int  # the start of the GS exposure
    skew_ns: int  # how much later the RS stamp is
    timing: Timing


@dataclass(frozen=True, eq=False)
class Waiting(Generic[T]):
    """An image that has no partner yet."""

    time_ns: int  # the start of its exposure; with a trigger, of the GS exposure
    stamped_ns: int  # its header stamp with the rig's `stamp_offset`
    exposure: float | None
    item: T
    steps_back: int  # how often stamps had stepped back when it arrived


class Pairing(ABC, Generic[T]):
    """Takes the images of both views as they arrive, and hands back pairs in that order.

    Whatever arrived before a pair is given up. As that goes by arrival and not by stamp, a step
    back in time costs no pair. At most `depth` images a view wait.
    """

    def __init__(self, rig: Rig, slop_ns: int, depth: int) -> None:
        self.rig = rig  # replace it to assume other exposures
        self.slop_ns = slop_ns
        self.unpaired: Counter[tuple[View, str]] = Counter()  # by view and cause
        self._depth = depth
        self._waiting: dict[View, deque[Waiting[T]]] = {view: deque() for view in VIEWS}
        self._first_ns: dict[View, int] = {}
        self._last_ns: dict[View, int] = {}
        self._steps_back = 0

    def add(
        self, view: View, stamp_ns: int, item: T, exposure: float | None = None
    ) -> list[Partners[T]]:
        """Take an image with its header stamp, and return the pairs that it completes."""
        stamped_ns = stamp_ns + stamp_offset_ns(self.rig, view)
        if stamped_ns == self._last_ns.get(view):
            self.unpaired[view, REPEATED] += 1
            return []
        self._steps_back += stamped_ns < self._last_ns.get(view, stamped_ns)
        self._first_ns.setdefault(view, stamped_ns)
        self._last_ns[view] = stamped_ns
        time_ns = stamp_ns + start_offset_ns(self.rig, view, exposure)
        return self._take(view, Waiting(time_ns, stamped_ns, exposure, item, self._steps_back))

    def finish(self) -> list[Partners[T]]:
        """Count the images that still wait, as no more will come. Returns any last pairs."""
        for view in VIEWS:
            self._give_up(view, len(self._waiting[view]))
        return []

    @abstractmethod
    def _take(self, view: View, arrival: Waiting[T]) -> list[Partners[T]]:
        """Pair an image, or let it wait."""

    def _match(self, gs: Waiting[T], rs: Waiting[T]) -> Partners[T]:
        timing = Timing(gs_exposure=gs.exposure, rs_exposure=rs.exposure)
        timing["rs_stamp_ns"] = None if self.rig.triggered else rs.time_ns
        alike = self.rig.triggered and rs.stamped_ns == gs.stamped_ns
        skew_ns = 0 if alike else rs.time_ns - gs.time_ns
        return Partners(gs.item, rs.item, gs.time_ns, skew_ns, timing)

    def _give_up(self, view: View, count: int) -> None:
        for _ in range(count):
            self.unpaired[view, self._cause(self._waiting[view].popleft(), OTHER[view])] += 1

    def _cause(self, image: Waiting[T], other: View) -> str:
        if image.steps_back != self._steps_back:
            return STEPPED_BACK
        if other not in self._first_ns:
            return NOT_STARTED
        if image.stamped_ns < self._first_ns[other] and not self._steps_back:
            return NOT_STARTED
        return STOPPED if image.stamped_ns > self._last_ns.get(other, 0) else NO_PARTNER


class StampPairing(Pairing[T]):
    """Pairs the images of cameras on one trigger. Each image is used once.

    An image is paired at once with the waiting one that a driver gave the same stamp, or else with
    the nearest, if that is less than `slop` seconds away.
    """

    def __init__(self, rig: Rig, *, slop: float | None = None, depth: int = 10) -> None:
        super().__init__(rig, round((slop or rig.frame_period * SLOP_PERIODS) * 1e9), depth)

    def _take(self, view: View, arrival: Waiting[T]) -> list[Partners[T]]:
        own, others = self._waiting[view], self._waiting[OTHER[view]]
        alike = (it for it in others if it.stamped_ns == arrival.stamped_ns)
        partner = next((it for it in alike if it.time_ns != arrival.time_ns), None)
        partner = partner or self._partner(view, arrival)
        if partner is None:
            own.append(arrival)
            self._give_up(view, len(own) - self._depth)
            return []
        self._give_up(view, len(own))
        self._give_up(OTHER[view], others.index(partner))
        others.popleft()
        return [self._match(arrival, partner) if view == "gs" else self._match(partner, arrival)]

    def _partner(self, view: View, arrival: Waiting[T]) -> Waiting[T] | None:
        """Return the waiting image for a new one. Live nodes ask `message_filters` instead."""

        def gap_ns(other: Waiting[T]) -> int:
            return abs(other.time_ns - arrival.time_ns)

        nearest = min(self._waiting[OTHER[view]], key=gap_ns, default=None)
        return nearest if nearest and gap_ns(nearest) < self.slop_ns else None


class NearestPairing(Pairing[T]):
    """Pairs cameras with no common trigger by their windows' middles. An RS image may serve again.

    A GS image waits until an RS image has come that lies past it. An `eager` pairing goes on as
    soon as the RS camera's rate rules out a nearer one. If the images come `prepaired`, each GS
    image takes the RS image that is sent with it. `height_of` gives an RS image's rows.
    """

    def __init__(
        self,
        rig: Rig,
        height_of: Callable[[T], int],
        *,
        depth: int = 10,
        eager: bool = False,
        prepaired: bool = False,
    ) -> None:
        super().__init__(rig, round(max(MAX_GAP_S, rig.frame_period) * 1e9), depth)
        self._height_of, self._eager, self._prepaired = height_of, eager, prepaired
        self._rows = rig.rs.rows
        self._rs_ns: deque[int] = deque(maxlen=RECENT_INTERVALS + 1)

    def finish(self) -> list[Partners[T]]:
        """Pair the GS images that still wait, or count them, as no more will come."""
        matches = self._matches(finishing=True)
        self._waiting["rs"].clear()
        return matches + super().finish()

    def _take(self, view: View, arrival: Waiting[T]) -> list[Partners[T]]:
        waiting = self._waiting[view]
        waiting.append(arrival)
        if view == "rs":
            self._rs_ns.append(arrival.stamped_ns)
            with suppress(InputError):  # the pair of a damaged image is dropped later
                self._rows = self._rows or self._height_of(arrival.item)
            if self._prepaired:
                self._last_ns.pop("rs")  # so that the same image may come again
        matches = self._matches()
        self._give_up("gs", len(self._waiting["gs"]) - self._depth)
        if len(self._waiting["rs"]) > self._depth:
            self._waiting["rs"].popleft()  # an RS image that nobody needs is no loss
        return matches

    def _matches(self, finishing: bool = False) -> list[Partners[T]]:
        matches, (gs_images, rs_images) = [], self._waiting.values()
        for gs in list(gs_images):
            gaps_ns = [self._gap_ns(gs, rs) for rs in rs_images]
            if not gaps_ns or (nearest_ns := min(map(abs, gaps_ns))) > self.slop_ns:
                continue  # its time may yet come, as after a step back
            place = list(map(abs, gaps_ns)).index(nearest_ns)
            passed = gaps_ns[place] >= 0 or place < len(gaps_ns) - 1
            if not (passed or finishing or self._prepaired or self._is_near_enough(nearest_ns)):
                break
            matches.append(self._match(gs, rs_images[place]))
            self._give_up("gs", gs_images.index(gs))
            gs_images.popleft()
            for _ in range(place + self._prepaired):
                rs_images.popleft()
        return matches

    def _gap_ns(self, gs: Waiting[T], rs: Waiting[T]) -> int:
        """Return the time from the middle of the GS window to that of the RS window."""
        rig = self.rig
        scan_s = rig.rs.line_delay * (self._rows or 0) + (rs.exposure or rig.rs.exposure)
        middles_s = rig.rs.start_delay + (scan_s - (gs.exposure or rig.gs.exposure)) / 2
        return rs.time_ns - gs.time_ns + round(middles_s * 1e9)

    def _is_near_enough(self, gap_ns: int) -> bool:
        steps_ns = (later - earlier for earlier, later in pairwise(self._rs_ns) if later > earlier)
        return self._eager and 2 * gap_ns <= min(steps_ns, default=self.rig.period_ns)
