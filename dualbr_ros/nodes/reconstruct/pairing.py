"""Pairing in which `message_filters` finds the partners, wherever ROS has that package."""

from types import SimpleNamespace

from message_filters import ApproximateTimeSynchronizer, SimpleFilter
from rclpy.time import Time

from dualbr_ros.imaging.pairing import OTHER, VIEWS, StampPairing, T, View, Waiting
from dualbr_ros.imaging.rig import Rig

EPOCH_NS = 1 << 62  # added to every stamp: ROS has no times before 0, but an offset can make one


class FilterPairing(StampPairing[T]):
    """`ApproximateTimeSynchronizer` does the matching.

    It knows nothing of stamp offsets, counts no drops, and after a step back in time would evict
    each new image as the oldest. So those stay with the base class, which says what still waits.
    """

    def __init__(self, rig: Rig, *, slop: float | None = None, depth: int = 10) -> None:
        super().__init__(rig, slop=slop, depth=depth)
        self._inputs = {view: SimpleFilter() for view in VIEWS}
        self._synchronizer = ApproximateTimeSynchronizer(
            list(self._inputs.values()), depth + 1, self.slop_ns / 1e9
        )
        self._matched: dict[View, Waiting[T]] = {}
        self._synchronizer.registerCallback(
            lambda gs, rs: self._matched.update({"gs": gs.image, "rs": rs.image})
        )

    def _partner(self, view: View, arrival: Waiting[T]) -> Waiting[T] | None:
        for waiting, queue in zip(self._waiting.values(), self._synchronizer.queues, strict=True):
            for given_up in queue.keys() - {image.time_ns + EPOCH_NS for image in waiting}:
                del queue[given_up]
        header = SimpleNamespace(stamp=Time(nanoseconds=arrival.time_ns + EPOCH_NS))
        self._matched.clear()
        self._inputs[view].signalMessage(SimpleNamespace(header=header, image=arrival))
        return self._matched.get(OTHER[view])
