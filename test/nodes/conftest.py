"""Real processes and real DDS, on loopback, in a domain of each test's own."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import cv2
import psutil
import pytest

from dualbr_ros import Rig
from dualbr_ros.config import config_path
from dualbr_ros.graph.arguments import COMPANIONS
from dualbr_ros.graph.dds import dds_environment, loopback_environment
from dualbr_ros.simulate import Simulator

PATIENCE_S = 300  # never reached by a passing test; a cold compiler on a busy machine is slow
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
DOMAINS = (1 + 25 * (WORKER % 4) + number % 25 for number in itertools.count(os.getpid()))
DUALBR = (sys.executable, "-c", "from dualbr_ros.cli.main import main; raise SystemExit(main())")
DISCOVERY_S = 30
ROS_PARAMETERS = "use_sim_time|qos_overrides|start_type_description_service"
ROS_TYPES = "rcl_interfaces/(srv|msg/Log)|lifecycle_msgs|type_description_interfaces"
DOCS = Path(__file__).parents[2] / "docs"


def wait_until(condition, what, still_possible=lambda: True):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        assert still_possible() or condition(), f"the graph ended before {what}"
        time.sleep(0.02)


class Probe:
    """A user's node: it keeps what it hears, by topic."""

    wait_until = staticmethod(wait_until)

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
        from rclpy.exceptions import InvalidHandle

        while self._open:
            with suppress(InvalidHandle):  # a test has just destroyed a subscription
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

    def set(self, node, **values):
        """Set parameters together, and return why that was refused: nothing, if it was not."""
        from rcl_interfaces.srv import SetParametersAtomically as Set
        from rclpy.parameter import Parameter

        changes = [Parameter(name, value=v).to_parameter_msg() for name, v in values.items()]
        request = Set.Request(parameters=changes)
        result = self.call(Set, f"{node}/set_parameters_atomically", request).result
        assert result.successful == (not result.reason)
        return result.reason

    def state(self, node):
        from lifecycle_msgs.srv import GetState

        return self.call(GetState, f"{node}/get_state").current_state.label

    def change_state(self, node, *labels):
        """Whether each of these lifecycle transitions succeeded."""
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        requests = (ChangeState.Request(transition=Transition(label=label)) for label in labels)
        return all(self.call(ChangeState, f"{node}/change_state", it).success for it in requests)

    def statuses(self, node):
        """What a node has said on /diagnostics, which has to be listened to."""
        reports = self.heard["/diagnostics"]
        return [each.status[0] for each in reports if each.status[0].name.endswith(f"/{node}")]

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

    def node(self, name):
        """The process of a node."""
        children = psutil.Process(self.process.pid).children()
        (found,) = (child for child in children if f"__node:={name}" in child.cmdline())
        return found

    def wait_for_the_end_of(self, processes):
        def has_ended(process):
            try:
                return process.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        assert processes
        wait_until(lambda: all(map(has_ended, processes)), "the nodes to end")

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


@contextmanager
def own_domain(folder):
    pytest.importorskip("rclpy")
    settings = {"ROS_DOMAIN_ID": str(next(DOMAINS)), "ROS_LOG_DIR": str(folder / "ros_log")}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (settings | loopback_environment() | dds_environment()).items():
            patch.setenv(name, value)
        yield


@contextmanager
def starter(folder):
    graphs = []

    def start(command=(*DUALBR, "run"), parameters=None, **arguments):
        if parameters:
            arguments["params_file"] = folder / f"parameters{len(graphs)}.yaml"
            content = {f"/**/{node}": {"ros__parameters": parameters[node]} for node in parameters}
            arguments["params_file"].write_text(json.dumps(content))
        if arguments:
            arguments = dict.fromkeys(COMPANIONS, "off") | arguments
        words = [f"{name}:={value}" for name, value in arguments.items()]
        graphs.append(Graph([*command, *words], folder / f"graph{len(graphs)}.log"))
        return graphs[-1]

    yield start
    for graph in graphs:
        print(graph.log)
        with suppress(ProcessLookupError):
            os.killpg(graph.process.pid, signal.SIGKILL)
        graph.process.wait()


@pytest.fixture
def ros(tmp_path):
    with own_domain(tmp_path):
        yield


@pytest.fixture
def probe(ros):
    with closing(Probe()) as probe:
        yield probe


@pytest.fixture
def start(ros, tmp_path):
    """Start a graph from launch arguments, with no companion unless one is named.

    `parameters` become a params_file, by node name.
    """
    with starter(tmp_path) as start:
        yield start


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    """A `start` and a `probe` for a graph that serves all the tests of a module."""
    folder = tmp_path_factory.mktemp("lasting")
    with own_domain(folder), closing(Probe()) as probe, starter(folder) as start:
        yield start, probe


@pytest.fixture
def dualbr(start):
    """Start a subcommand."""
    return lambda *words: start((*DUALBR, *map(str, words)))


@pytest.fixture(params=["dualbr run", "ros2 launch"])
def runner(request):
    """The keyword that has `start` use each of the two ways to start the graph."""
    if request.param == "dualbr run":
        return {}
    return {"command": request.getfixturevalue("ros2_launch")}


@pytest.fixture(scope="session")
def ros2_launch():
    """The command that launches the graph."""
    pytest.importorskip("launch_ros")
    if not shutil.which("ros2") or subprocess.call(["ros2", "pkg", "prefix", "dualbr_ros"]):
        pytest.skip("ros2 does not know dualbr_ros: build and source the workspace")
    return "ros2", "launch", "dualbr_ros", "pipeline.launch.py"


@pytest.fixture
def check_reference(probe):
    """Compare a node's block in the manual with the running node and its parameter classes."""

    def check(name, page, *classes, heading=None):
        tables = reference_tables(page, heading or name)
        rows = [parameter_row(*each) for kind in classes for each in described(kind)]
        wanted = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        assert sorted(tables["Parameter"]) == sorted(rows), (
            f"the parameters in {page} should be\n{wanted}"
        )

        from rcl_interfaces.srv import ListParameters

        declared = probe.call(ListParameters, f"{name}/list_parameters").result.names
        ours = {f"`{each}`" for each in declared if not re.match(ROS_PARAMETERS, each)}
        assert ours == {row[0] for row in rows}
        for title, ask in (
            ("Subscribed", probe.node.get_subscriber_names_and_types_by_node),
            ("Published", probe.node.get_publisher_names_and_types_by_node),
            ("Service", probe.node.get_service_names_and_types_by_node),
        ):
            listed = {(row[0], row[1]) for row in tables[title]}
            always = {(row[0], row[1]) for row in tables[title] if not row[2].startswith("Only")}
            deadline = time.monotonic() + DISCOVERY_S
            while not always <= (live := endpoints(ask(name, "/dualbr"))):
                assert time.monotonic() < deadline, f"{page} lists {always - live} in vain"
                time.sleep(0.1)
            assert live <= listed, f"{page} lacks {live - listed} under {title}"

    return check


def reference_tables(page, name):
    """By its first heading, the rows of each table in the sections that name a node."""
    text = (DOCS / page).read_text(encoding="utf-8")
    section = rf"^#+ [^\n]*`{name}`[^\n]*$(.*?)(?=^## |\Z)"
    block = "".join(re.findall(section, text, re.MULTILINE | re.DOTALL))
    tables = defaultdict(list)
    for table in re.findall(r"(?:^\|.*\n)+", block, re.MULTILINE):
        head, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
        tables[head[0]] += rows
    return tables


def described(kind):
    return kind.model_json_schema()["properties"].items()


def parameter_row(name, schema):
    kind = {"integer": "int", "number": "double", "boolean": "bool"}.get(schema["type"], "string")
    span = ", ".join(f"`{choice}`" for choice in schema.get("enum", ()))
    if "minimum" in schema:
        span = f"{schema['minimum']:.10g} to {schema['maximum']:.10g}"
    default = json.dumps(schema["default"]).strip('"')
    meaning = schema["description"] + " Live." * ("live" in schema)
    return [f"`{name}`", kind, f"`{default}`" if default else "", span, meaning]


def endpoints(names_and_types):
    return {
        (f"`{name.removeprefix('/dualbr/')}`", f"`{re.sub('/(msg|srv)/', '/', kinds[0])}`")
        for name, kinds in names_and_types
        if name != "/parameter_events" and not re.match(ROS_TYPES, kinds[0])
    }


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
