"""The nodes that the player waits for: when they are ready, and when they are done with a pair."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from rclpy.publisher import Publisher
from std_msgs.msg import Header

from dualbr_ros.imaging.pixels import in_ns
from dualbr_ros.nodes.base.peer import Peer
from dualbr_ros.nodes.base.process import POLL_S, WorkerNode
from dualbr_ros.nodes.messages import topics

SETTLE_S = 0.5  # the other nodes learn of each other a little later than we do of them
LOCKSTEP_SETTLE_S = 3.5  # and on a busy machine only at DDS's next announcement, 3 s on
APPEARANCE_S = 10.0  # after reconstruction is ready, for a companion to show that it exists
COMPANION_S = 120.0  # for one image; the slowest model takes 30 s on two cores
RECONSTRUCT = "reconstruct"


class LockstepBarrier:
    """The reconstruction node and these companions. Each says on `<name>/done` what it finished.

    A companion that has ended, or is starting again, is not waited for.
    """

    def __init__(self, node: WorkerNode, companions: Sequence[str]) -> None:
        self._node = node
        self._expected_ns: int | None = None
        self._finished: dict[str, Header] = {}  # since the latest pair was sent
        self._progress = threading.Condition()
        self._reconstruct = self._peer(RECONSTRUCT)
        self._companions = {name: self._peer(name) for name in companions}

    def wait_until_ready(self, cameras: Iterable[Publisher], lockstep: bool) -> None:
        """A node subscribes to its images once it has warmed up. A viewer does not count."""
        for camera in cameras:
            self._wait(partial(self._reconstruct.listens, camera.topic_name))
        self._wait(lambda: self._attending() == self._companions, APPEARANCE_S)
        mid = self._node.resolve_topic_name("mid/image_raw")
        self._wait(lambda: all(peer.listens(mid) for peer in self._attending().values()))
        self._node.stopping.wait(LOCKSTEP_SETTLE_S if lockstep else SETTLE_S)

    def expect(self, gs_stamp_ns: int) -> None:
        """Note the pair that is about to be sent."""
        with self._progress:
            self._expected_ns = gs_stamp_ns
            self._finished.clear()

    def wait_until_done(self, limit_s: float = math.inf) -> None:
        """Wait until reconstruction is done with that pair, and each companion with its frame."""
        self._wait(lambda: RECONSTRUCT in self._finished, limit_s)
        if (header := self._finished.get(RECONSTRUCT)) and header.frame_id:
            self._wait(lambda: self._finished.keys() >= self._attending().keys(), COMPANION_S)

    def _peer(self, name: str) -> Peer:
        return Peer(self._node, name, partial(self._on_done, name), topics.latched())

    def _on_done(self, name: str, header: Header) -> None:
        with self._progress:
            if name != RECONSTRUCT or in_ns(header.stamp) == self._expected_ns:
                self._finished[name] = header
                self._progress.notify()

    def _attending(self) -> dict[str, Peer]:
        return {name: peer for name, peer in self._companions.items() if peer.attending}

    def _wait(self, condition: Callable[[], bool], limit_s: float = math.inf) -> None:
        deadline_s, stopping = time.monotonic() + limit_s, self._node.stopping
        with self._progress:
            while not (condition() or stopping.is_set() or time.monotonic() > deadline_s):
                self._progress.wait(POLL_S)
