"""The live graph. `dualbr_ros.graph` says what runs; `dualbr run` starts the same."""

import shutil
import time
from functools import partial

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    GroupAction,
    OpaqueFunction,
    TimerAction,
)
from launch.events.process import ProcessExited, ShutdownProcess
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from dualbr_ros.errors import InputError
from dualbr_ros.graph.arguments import ARGUMENTS, near_misses
from dualbr_ros.graph.processes import PACKAGE, RESPAWN_DELAY_S, Process, Restarts, describe

# Killed, or on SIGTERM, `ros2 launch` would leave its processes behind.
END_WITH_PARENT = shutil.which("setpriv") and "setpriv --pdeathsig TERM"


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            name, default_value=argument.default, description=argument.description
        )
        for name, argument in ARGUMENTS.items()
    ]
    # Outside a group, our defaults would replace those that a parent declares after including us.
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=Graph().start)])])


class Graph:
    """One rig's processes. They end together, and leave the rest of a robot's launch running."""

    def __init__(self) -> None:
        self._actions: list[Action] = []
        self._ended = False
        self._log = get_logger(PACKAGE)

    def start(self, context: LaunchContext) -> list[Action]:
        given = context.launch_configurations
        for name, meant in near_misses(given).items():
            self._log.warning(f"{name} is not a launch argument, and is ignored: use {meant}")
        try:
            processes = describe({name: given[name] for name in ARGUMENTS})
        except InputError as error:
            self._fail(context, str(error))
            return []
        prefix = None if given.get("launch-prefix") else END_WITH_PARENT
        self._actions = [self._node(process, prefix) for process in processes]
        return list(self._actions)

    def _node(self, process: Process, prefix: str | None) -> Node:
        # With its type stated, a serial number or a pipeline is not read as YAML.
        parameters = {
            name: ParameterValue(value, value_type=type(value))
            for name, value in process.parameters.items()
        }
        # Among `parameters`, the shipped files would win over a parent's `SetParameter`.
        defaults = [word for file in process.default_files for word in ("--params-file", file)]
        return Node(
            package=process.package,
            executable=process.executable,
            exec_name=process.executable,  # in the log, which would show the prefix
            name=process.name,
            namespace=process.namespace,
            arguments=list(process.arguments),
            parameters=[*process.params_files, parameters],
            remappings=process.remappings,
            ros_arguments=["--log-level", process.log_level, *defaults],
            additional_env=process.environment,
            prefix=prefix,
            on_exit=partial(self._on_exit, Restarts(process), time.monotonic()),
            output="screen",
        )

    def _on_exit(
        self,
        restarts: Restarts,
        started_s: float,
        event: ProcessExited,
        context: LaunchContext,
    ) -> list[Action]:
        """`respawn=True` would also restart a node that cannot start, for ever."""
        if context.is_shutdown or self._ended:
            return []
        again, line = restarts.after(event.returncode, time.monotonic() - started_s)
        if restarts.failed:
            self._fail(context, line)
        else:
            self._log.info(line)
        if again:
            respawn = OpaqueFunction(function=self._respawn, args=[restarts, event])
            return [TimerAction(period=RESPAWN_DELAY_S, actions=[respawn])]
        if restarts.process.essential:
            self._ended = True
            return [EmitEvent(event=ShutdownProcess(process_matcher=self._actions.__contains__))]
        return []

    def _respawn(self, _: LaunchContext, restarts: Restarts, ended: ProcessExited) -> list[Action]:
        """Run the same command. A new `Node` would miss what a parent's group has set."""
        if self._ended:
            return []
        action = ExecuteProcess(
            cmd=ended.cmd,
            name=restarts.process.executable,
            cwd=ended.cwd,
            env=ended.env,
            prefix="",
            on_exit=partial(self._on_exit, restarts, time.monotonic()),
            output="screen",
        )
        self._actions.append(action)
        return [action]

    def _fail(self, context: LaunchContext, line: str) -> None:
        """Log a line, and have the launch end with status 1, whenever that is.

        An exception would do that too, but would also shut down everything else at once.
        """
        context.asyncio_loop.call_exception_handler({"message": f"{PACKAGE}: {line}"})
