"""The live graph. `dualbr_ros.graph` says what runs; `dualbr run` starts the same."""

import time

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown, TimerAction
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from dualbr_ros import graph


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            name, default_value=argument.default, description=argument.description
        )
        for name, argument in graph.ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: context.launch_configurations[name] for name in graph.ARGUMENTS}
    return [node(process, graph.Restarts(process)) for process in graph.describe(given)]


def node(process: graph.Process, restarts: graph.Restarts) -> Node:
    started_s = time.monotonic()

    def on_exit(event: ProcessExited, context: LaunchContext) -> list[Action]:
        """`respawn=True` would also restart a node that cannot start, for ever."""
        if context.is_shutdown:
            return []
        again, line = restarts.after(event.returncode, time.monotonic() - started_s)
        if again:
            later = TimerAction(period=graph.RESPAWN_DELAY_S, actions=[node(process, restarts)])
            return [LogInfo(msg=line), later]
        return [LogInfo(msg=line), *[Shutdown(reason=line)] * process.essential]

    # With its type stated, a serial number or a pipeline is not read as YAML.
    parameters = {
        name: ParameterValue(value, value_type=type(value))
        for name, value in process.parameters.items()
    }
    return Node(
        package=process.package,
        executable=process.executable,
        name=process.name,
        namespace=process.namespace,
        arguments=list(process.arguments),
        parameters=[*process.params_files, parameters],
        remappings=process.remappings,
        ros_arguments=["--log-level", process.log_level],
        additional_env=process.environment,
        on_exit=on_exit,
        output="screen",
    )
