"""ros2 launch bimanual deploy.launch.py [NAME:=VALUE ...]

The graph is declared in the library. This asks the library for it, so `ros2` may run in another Python.
"""

import json
import subprocess
import sys
from difflib import get_close_matches
from os.path import expanduser
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown, TimerAction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "policy": ("box", "A bundle's folder, or a built-in task's name"),
    "task": ("", "A goal to follow in place of the policy's own"),
    "cell": ("", "A cell file. Without one, the simulated cell"),
    "machine": ("", "Start only the nodes that the cell file gives to this machine"),
    "dry_run": ("false", "Run on live sensors and send nothing to the motors"),
    "rviz": ("false", "Also start rviz2 and robot_state_publisher"),
}
PASSED_ON = "policy", "task", "cell", "machine"
STATUS_OUT_S = 1.5


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def start(context: LaunchContext) -> list[Any]:
    refuse_unknown_arguments(context)
    graph = describe(context)

    def on_essential_exit(event: Any, context: LaunchContext) -> list[Any]:
        """The others get a moment to brake and to report why. Nothing is respawned."""
        reason = f"{event.process_name} has ended"
        return [] if context.is_shutdown else [TimerAction(period=STATUS_OUT_S, actions=[Shutdown(reason=reason)])]

    actions = [
        ExecuteProcess(
            cmd=process["command"],
            name=process["name"],
            additional_env=process["environment"],
            output="screen",
            on_exit=on_essential_exit if process["essential"] else None,
        )
        for process in graph["processes"]
    ]
    cell = "the simulated cell" if graph["prefix"] else "a real cell"
    notice = LogInfo(msg=f"Starting {cell}{', as a dry run' * enabled(context, 'dry_run')}.")
    return [notice, *actions, *(viewers(graph) if enabled(context, "rviz") else [])]


def refuse_unknown_arguments(context: LaunchContext) -> None:
    """ros2 launch accepts any name, and a misspelt dry_run must not move the robots.

    A launch file that includes this one has arguments of its own, so then only what resembles dry_run is refused.
    """
    included = all(Path(word).name != Path(__file__).name for word in sys.argv)
    typed = [] if included else [argument.partition(":=")[0] for argument in context.argv]
    alike = [name for name in context.launch_configurations if get_close_matches(name.lower(), ["dry_run"])]
    for name in typed + alike:
        if name not in (*ARGUMENTS, "launch-prefix", "launch-prefix-filter"):
            raise RuntimeError(f"unknown argument '{name}'. Use one of: {', '.join(ARGUMENTS)}.")


def describe(context: LaunchContext) -> dict[str, Any]:
    # A shell leaves the ~ after := as it is.
    given = {name: expanduser(context.launch_configurations[name]) for name in PASSED_ON}  # noqa: PTH111
    command = [str(Path(get_package_prefix("bimanual")) / "lib" / "bimanual" / "deploy"), "--describe"]
    command += [f"--{name}={value}" for name, value in given.items() if value]
    command += ["--dry-run"] if enabled(context, "dry_run") else []
    command += ["--ros-args", *(word for rule in remappings(context) for word in ("--remap", ":=".join(rule)))]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr.strip())
    return json.loads(result.stdout)


def remappings(context: LaunchContext) -> list[tuple[str, str]]:
    """Those that an including launch file has made with SetRemap."""
    return context.launch_configurations.get("ros_remaps", [])


def viewers(graph: dict[str, Any]) -> list[Node]:
    """They join the graph's own domain, and keep their frames apart from those of the robots' drivers."""
    topics = ("/tf", "/tf_static", "joint_states", "robot_description")
    shared = {
        "namespace": graph["prefix"] or None,
        "additional_env": graph["environment"],
        "remappings": [(topic, f"bimanual/{topic.lstrip('/')}") for topic in topics],
    }
    layout = Path(get_package_share_directory("bimanual")) / "rviz" / "bimanual.rviz"
    description = {"robot_description": ParameterValue(graph["urdf"], value_type=str)}
    return [
        Node(
            package="robot_state_publisher",
            executable="robot_state_publisher",
            name="bimanual_state_publisher",
            parameters=[description],
            **shared,
        ),
        Node(package="rviz2", executable="rviz2", arguments=["-d", str(layout)], **shared),
    ]


def enabled(context: LaunchContext, name: str) -> bool:
    return IfCondition(LaunchConfiguration(name)).evaluate(context)
