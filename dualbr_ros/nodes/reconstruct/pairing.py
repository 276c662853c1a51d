"""Pairing in which `message_filters` finds the partners, wherever ROS has that package."""

from types import SimpleNamespace

from message_filters import ApproximateTimeSynchronizer, SimpleFilter
from rclpy.time import Time

from dualbr_ros.imaging.pairing import OTHER, StampPairing, T, Waiting
from dualbr_ros.imaging.timing import View

EPOCH_NS = 1 << 62  # added to every stamp: ROS has no times before 0, but an offset can make one


class FilterPairing(StampPairing[T]):
    """A `StampPairing` in which `ApproximateTimeSynchronizer` finds the partners.

    It knows nothing of stamp offsets, counts no drops, and after a step back in time would evict
    each new image as the oldest. So the waiting images stay with the base class, and each arrival
    gets a synchronizer of its own.
    """

    def _partner(self, view: View, arrival: Waiting[T]) -> Waiting[T] | None:
        images, found = [*self._waiting[OTHER[view]], arrival], list[int]()
        waiting, arriving = SimpleFilter(), SimpleFilter()
        matcher = ApproximateTimeSynchronizer([waiting, arriving], len(images), self.slop_ns / 1e9)
        matcher.registerCallback(lambda partner, _: found.append(partner.place))
        for place, image in enumerate(images):  # it is freed late, so it must not hold any pixels
            header = SimpleNamespace(stamp=Time(nanoseconds=image.time_ns + EPOCH_NS))
            source = arriving if image is arrival else waiting
            source.signalMessage(SimpleNamespace(header=header, place=place))
        return images[found[0]] if found else None
