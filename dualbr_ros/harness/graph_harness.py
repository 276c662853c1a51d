"""Running the simulated graph from a command, with a node of our own that listens to it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from dualbr_ros.errors import InputError
from dualbr_ros.graph.dds import dds_environment, loopback_environment
from dualbr_ros.graph.processes import describe
from dualbr_ros.harness.supervisor import POLL_S, Supervisor
from dualbr_ros.nodes import topics
from dualbr_ros.nodes.topics import Record, from_record

QUEUE = 100  # messages on each topic; more than any burst
LAST_WORDS = 200  # messages that may still wait when the graph has ended


class GraphHarness(ExitStack):
    """A context manager. The graph stays on this machine, in a namespace of its own.

    `arguments` are launch arguments, and `player` the parameters of that node.
    """

    def __init__(self, arguments: Mapping[str, str], player: Mapping[str, Any]) -> None:
        super().__init__()
        self.figures: dict[str, dict[str, Any]] = {"player": {}, "reconstruct": {}}  # the latest
        namespace = f"/dualbr_{os.getpid()}"
        self._processes = describe({"log_level": "error", **arguments, "namespace": namespace})
        next(each for each in self._processes if each.name == "player").parameters.update(player)
        os.environ.update(loopback_environment())
        os.environ.update(dds_environment())
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self.callback(context.shutdown)
        self._node = rclpy.create_node("listener", namespace=namespace, context=context)
        self.callback(self._node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self._node)
        for name in self.figures:
            self.listen(Record, f"{name}/figures", partial(self._on_figures, name))

    def listen(
        self, kind: type, topic: str, callback: Callable[[Any], None], **options: Any
    ) -> Callable[[], None]:
        """Subscribe, and return what ends that subscription."""
        qos = topics.reliable(QUEUE)
        subscription = self._node.create_subscription(kind, topic, callback, qos, **options)
        return partial(self._node.destroy_subscription, subscription)

    def run(self) -> Iterator[Mapping[str, int]]:
        """Run the graph to its end. After each message, yield its processes' ids by name."""
        supervisor = self.enter_context(Supervisor(self._processes))
        while supervisor.keep_running():
            self._executor.spin_once(POLL_S)
            yield supervisor.pids
        if supervisor.interrupted:
            raise KeyboardInterrupt
        supervisor.end(partial(self._executor.spin_once, POLL_S))  # last reports have the totals
        for _ in range(LAST_WORDS):
            self._executor.spin_once(0.001)
        if supervisor.status:
            raise InputError(f"the graph ended with status {supervisor.status}")

    def _on_figures(self, name: str, record: Record) -> None:
        self.figures[name] = from_record(record)
