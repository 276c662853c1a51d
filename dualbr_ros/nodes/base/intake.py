"""The thread that takes a node's messages, so that no service or timer holds them up."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from rclpy.callback_groups import CallbackGroup, ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.subscription import Subscription

from dualbr_ros.pipeline.worker import POLL_S

MAX_BATCH = 1000  # messages in one turn, so that a flood cannot shut out the chores


class _Arrival(NamedTuple):
    last: bool
    deliver: Callable[[Any], None]
    message: Any


class Intake(ReentrantCallbackGroup):
    """The callback group of subscriptions, which delivers one message at a time under `lock`.

    DDS keeps the order within a topic only. So each turn takes all that has come, and hands on the
    images after the messages that describe them. `chores` run under the same lock, every `POLL_S`.
    A subscription that a chore destroys is gone at once, so that its topic is free.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.chores: list[Callable[[], None]] = []
        self._arrivals: list[_Arrival] = []
        self._thread: int | None = None

    def can_execute(self, entity: Any) -> bool:
        return threading.get_ident() == self._thread

    def collect(self, deliver: Callable[[Any], None], last: bool, message: Any) -> None:
        """The callback of each subscription in this group."""
        self._arrivals.append(_Arrival(last, deliver, message))

    def run(self, node: Node, stopping: threading.Event) -> None:
        self._thread = threading.get_ident()
        executor, chores_s = _Subscriptions(node, self), 0.0
        while not stopping.is_set():
            # rclpy ends each pass over the topics with an empty call. Only two say that all is in.
            empty_calls = 0 if self._take(executor, POLL_S) else 2
            while empty_calls < 2 and len(self._arrivals) < MAX_BATCH:
                empty_calls = 0 if self._take(executor, 0.0) else empty_calls + 1
            arrivals, self._arrivals = self._arrivals, []
            with self.lock:
                for each in sorted(arrivals, key=lambda each: each.last):
                    each.deliver(each.message)
                if time.monotonic() >= chores_s:
                    chores_s = time.monotonic() + POLL_S
                    for chore in list(self.chores):
                        chore()
        executor.shutdown()

    def _take(self, executor: SingleThreadedExecutor, timeout_s: float) -> bool:
        """Take the next message, and return whether there was one."""
        before = len(self._arrivals)
        with suppress(RuntimeError):  # a message that is cut short, or a destroyed subscription
            executor.spin_once(timeout_s)
        return len(self._arrivals) > before


class _Subscriptions(SingleThreadedExecutor):
    """Waits for one group's subscriptions. `add_node` would take the node from its own executor."""

    def __init__(self, node: Node, group: CallbackGroup) -> None:
        super().__init__(context=node.context)
        self._served, self._group = [node], group

    def get_nodes(self) -> list[Node]:
        return self._served

    def can_execute(self, entity: Any) -> bool:
        return entity.callback_group is self._group and isinstance(entity, Subscription)
