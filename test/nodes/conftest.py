"""Real processes and real DDS, on loopback, in a domain of each test's own."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import cv2
import pytest

from dualbr_ros import Rig
from dualbr_ros.config import config_path
from dualbr_ros.graph import loopback_environment
from dualbr_ros.simulate import Simulator

PATIENCE_S = 300  # never reached by a passing test; a cold compiler on a busy machine is slow
DOMAINS = (1 + number % 100 for number in itertools.count(os.getpid() * 7))
DUALBR = Path(sys.executable).with_name("dualbr")


def wait_until(condition, what, still_possible=lambda: True):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        assert still_possible() or condition(), f"the graph ended before {what}"
        time.sleep(0.02)


class Probe:
    """A user's node: it keeps what it hears, by topic."""

    def __init__(self):
        import rclpy.executors

        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node("probe", namespace="dualbr", context=self._context)
        self.heard = defaultdict(list)
        self._executor = rclpy.executors.SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._open = True
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def _spin(self):
        while self._open:
            self._executor.spin_once(0.05)

    def listen(self, kind, *topics):
        for topic in topics:
            self.node.create_subscription(kind, topic, self.heard[topic].append, 1000)

    def wait_for(self, topic, count):
        wait_until(lambda: len(self.heard[topic]) >= count, f"{count} messages on {topic}")
        return self.heard[topic]

    def call(self, kind, service, request=None):
        """The response of a service."""
        client = self.node.create_client(kind, service)
        wait_until(client.service_is_ready, f"the service {service}")
        future = client.call_async(request or kind.Request())
        wait_until(future.done, f"an answer from {service}")
        return future.result()

    def close(self):
        self._open = False
        self._thread.join()
        self.node.destroy_node()
        self._context.shutdown()


class Graph:
    """A running graph, in a process group of its own, as in a terminal."""

    def __init__(self, command, log):
        self._log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=log.parent, start_new_session=True
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_until(self, condition, what):
        wait_until(condition, what, lambda: self.process.poll() is None)

    def wait_for_log(self, text, count=1):
        self.wait_until(lambda: self.log.count(text) >= count, f"{text!r} in the log")

    def ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.end()

    def end(self):
        """The exit status, once the graph has ended with no traceback and no process left."""
        status = self.process.wait(PATIENCE_S)
        assert "Traceback" not in self.log
        with pytest.raises(ProcessLookupError):
            os.killpg(self.process.pid, 0)
        return status


@pytest.fixture
def ros(monkeypatch, tmp_path):
    pytest.importorskip("rclpy")
    from dualbr_ros.nodes.process import use_dds_profile

    settings = {"ROS_DOMAIN_ID": str(next(DOMAINS)), "ROS_LOG_DIR": str(tmp_path / "ros_log")}
    for name, value in (settings | loopback_environment()).items():
        monkeypatch.setenv(name, value)
    use_dds_profile()


@pytest.fixture
def probe(ros):
    probe = Probe()
    yield probe
    probe.close()


@pytest.fixture
def start(ros, tmp_path):
    """Start a graph from launch arguments. `parameters` become a params_file, by node name."""
    graphs = []

    def start(command=(DUALBR, "run"), parameters=None, **arguments):
        if parameters:
            arguments["params_file"] = tmp_path / "parameters.yaml"
            content = {f"/**/{node}": {"ros__parameters": parameters[node]} for node in parameters}
            arguments["params_file"].write_text(json.dumps(content))
        words = [f"{name}:={value}" for name, value in arguments.items()]
        graphs.append(Graph([*command, *words], tmp_path / f"graph{len(graphs)}.log"))
        return graphs[-1]

    yield start
    for graph in graphs:
        print(graph.log)
        with suppress(ProcessLookupError):
            os.killpg(graph.process.pid, signal.SIGKILL)
        graph.process.wait()


@pytest.fixture
def start_node(start):
    """Start one node alone under /dualbr, from its kind, its remappings and its parameters."""

    def start_node(kind, remap=None, **parameters):
        rules = {"__ns": "/dualbr", **(remap or {})}
        words = [word for old, new in rules.items() for word in ("-r", f"{old}:={new}")]
        for name, value in parameters.items():
            words += ["-p", f"{name}:={json.dumps(value, default=str)}"]
        return start((sys.executable, "-m", "dualbr_ros.nodes", kind, "--ros-args", *words))

    return start_node


@pytest.fixture(scope="session")
def simulator():
    return Simulator(Rig.load(config_path("rigs/sim.yaml")), size=(160, 120), seed=1)


@pytest.fixture(scope="session")
def clip(simulator, tmp_path_factory):
    """The launch arguments that play four simulated pairs from two folders."""
    folder = tmp_path_factory.mktemp("clip") / "it's a: clip"
    for view in ("gs", "rs"):
        (folder / view).mkdir(parents=True)
        for index in range(4):
            cv2.imwrite(str(folder / view / f"{index}.png"), getattr(simulator, view)(index))
    rig = config_path("rigs/sim.yaml")
    return {"source": "files", "gs_path": folder / "gs", "rs_path": folder / "rs", "rig": rig}
