"""The live graph. `dualbr_ros.graph` says what runs; `dualbr run` starts the same."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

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
    return [
        Node(
            package="dualbr_ros",
            executable=f"{process.kind}_node",
            name=process.name,
            namespace=process.namespace,
            parameters=[process.params_file, process.parameters],
            remappings=process.remappings,
            ros_arguments=["--log-level", process.log_level],
            additional_env=process.environment,
            respawn=process.respawn,
            respawn_delay=graph.RESPAWN_DELAY_S,
            on_exit=None if process.respawn else Shutdown(reason=f"{process.name} has ended"),
            output="screen",
        )
        for process in graph.describe(given)
    ]
