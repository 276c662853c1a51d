"""The thread that takes a node's messages.

An rclpy executor walks all of a node's services, timers and events for each message, which costs
more than an image's copy. This waits on the subscriptions alone, as `rclpy.wait_for_message` does.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.exceptions import InvalidHandle
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription

from dualbr_ros.pipeline.worker import POLL_S

RCLError = rclpy_implementation.RCLError
MAX_BATCH = 1000  # messages of one topic in one turn, so that a flood cannot shut out the others


class Intake(CallbackGroup):
    """Calls back for one message at a time, in the order of arrival, while it holds `lock`.

    No executor touches the subscriptions in this group. `chores` run under the same lock, every
    `POLL_S`. A subscription that a chore destroys is gone at once, so that its topic is free.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.chores: list[Callable[[], None]] = []

    def can_execute(self, entity: Any) -> bool:
        return False

    def beginning_execution(self, entity: Any) -> bool:
        return False

    def ending_execution(self, entity: Any) -> None:
        pass

    def run(self, node: Node, stopping: threading.Event) -> None:
        while not stopping.is_set():
            with self.lock:
                for chore in list(self.chores):
                    chore()
            with ExitStack() as in_use:
                subscriptions = {}
                for each in list(node.subscriptions):
                    if each.callback_group is self:
                        with suppress(InvalidHandle):  # another thread has just destroyed it
                            in_use.enter_context(each.handle)
                            subscriptions[each.handle.pointer] = each
                if subscriptions:
                    self._serve(node, subscriptions)
                else:
                    stopping.wait(POLL_S)

    def _serve(self, node: Node, subscriptions: dict[int, Subscription]) -> None:
        wait_set = rclpy_implementation.WaitSet(
            len(subscriptions), 0, 0, 0, 0, 0, node.context.handle
        )
        end_s = time.monotonic() + POLL_S
        while (left_s := end_s - time.monotonic()) > 0:
            wait_set.clear_entities()
            for each in subscriptions.values():
                wait_set.add_subscription(each.handle)
            wait_set.wait(round(left_s * 1e9))
            order, arrivals = count(), []
            for pointer in wait_set.get_ready_entities("subscription"):
                subscription = subscriptions[pointer]
                for message, about in _take_all(subscription):
                    arrivals.append(
                        (about["received_timestamp"], next(order), subscription, message)
                    )
            with self.lock:
                for *_, subscription, message in sorted(arrivals):
                    if subscription in node.subscriptions:
                        subscription.callback(message)


def _take_all(subscription: Subscription) -> list[Any]:
    taken: list[Any] = []
    with suppress(RCLError):  # a message that is cut short
        while len(taken) < MAX_BATCH and (
            each := subscription.handle.take_message(subscription.msg_type, subscription.raw)
        ):
            taken.append(each)
    return taken
