"""The life of a node's process: callbacks on the main thread, its work on another, a clean end."""

import gc
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from dualbr_ros.errors import BAD_INPUT, InputError
from dualbr_ros.graph import dds_environment

RCLError = rclpy_implementation.RCLError
POLL_S = 0.1  # how soon anything that waits notices the end
TIMEOUT_S = 1.0  # for work to end by itself; a solver or a compiler cannot be interrupted


class WorkerNode(Node):
    """A node whose slow part runs off the executor's thread, so that callbacks never wait."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.stopping = threading.Event()
        self.parts: list[Node] = []  # other nodes that live in this one's process

    def work(self) -> None:
        """Run until `stopping` is set. Returning sooner ends the process."""
        raise NotImplementedError

    def ready(self, doing: str) -> None:
        """Say that all is loaded, and spare the collector its long pauses to walk through that."""
        gc.freeze()
        self.get_logger().info(f"ready: {doing}")

    def close(self) -> None:
        """Do what is left to do before the node is destroyed."""


def serve(make_node: Callable[[], WorkerNode]) -> int:
    """Run a node until its work ends or a signal comes, and return the exit status."""
    signals = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    os.environ.update(dds_environment())
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # such as a parameter file that cannot be read
        get_logger("dualbr").fatal(" ".join(str(error).split()))
        return BAD_INPUT
    try:
        node = make_node()
    except InputError as error:
        get_logger("dualbr").fatal(str(error))
        rclpy.shutdown()
        return BAD_INPUT

    executor = SingleThreadedExecutor()
    for part in (node, *node.parts):
        executor.add_node(part)
    work = ThreadPoolExecutor(1).submit(node.work)
    try:
        while not signals and not work.done():
            executor.spin_once(POLL_S)
        if not signals:
            work.result()
    except (InputError, OSError) as error:
        node.get_logger().fatal(str(error))
        return BAD_INPUT
    finally:
        node.stopping.set()
        wait([work], TIMEOUT_S)
        node.close()
        for part in (node, *node.parts):
            part.destroy_node()
        rclpy.shutdown()
    if not work.done():
        os._exit(0)  # Python would wait for it
    return 0
