"""ros2 launch bimanual arms.launch.py cell:=FILE

Starts Universal Robots' driver for both arms of a cell file, each in its own namespace and on its own ports. The
driver's dashboard client, state helper and script interface are left out, since they can unlock or move an arm.
"""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    SetEnvironmentVariable,
    Shutdown,
    UnsetEnvironmentVariable,
)
from launch.event_handlers import OnShutdown
from launch_ros.actions import Node, PushRosNamespace, SetRemap

CONNECT_S = 60
"""How long the controllers wait for the driver to reach its arm."""


def generate_launch_description() -> LaunchDescription:
    cell = DeclareLaunchArgument("cell", description="A real cell's file, with each arm's address")
    return LaunchDescription([cell, OpaqueFunction(function=start)])


def start(context: LaunchContext) -> list[Any]:
    folder, cell = TemporaryDirectory(prefix="bimanual_arms_"), Path(context.launch_configurations["cell"]).expanduser()
    program = Path(get_package_prefix("bimanual")) / "lib" / "bimanual" / "ur-settings"
    result = subprocess.run([program, f"--cell={cell}", f"--out={folder.name}"], capture_output=True, text=True)
    if result.returncode:
        folder.cleanup()
        raise RuntimeError(result.stderr.strip())
    settings = json.loads(result.stdout)
    cleanup = RegisterEventHandler(OnShutdown(on_shutdown=lambda *_: folder.cleanup()))
    return [cleanup, *(driver(arm, settings["environment"]) for arm in settings["arms"])]


def driver(arm: dict[str, Any], environment: dict[str, str]) -> GroupAction:
    """With the graph's own DDS settings. It takes no argument from outside, which could give both arms one port."""
    description = Path(get_package_share_directory("ur_robot_driver")) / "launch" / "ur_rsp.launch.py"
    manager = f"{arm['namespace']}/controller_manager"
    spawning = ["--controller-manager", manager, "--controller-manager-timeout", str(CONNECT_S)]
    actions = [
        *(SetEnvironmentVariable(name, value) for name, value in environment.items() if value),
        *(UnsetEnvironmentVariable(name) for name, value in environment.items() if not value),
        PushRosNamespace(arm["namespace"]),
        # The driver's description puts each arm's base at the world's origin, which must not reach the shared tree.
        SetRemap("/tf", "tf"),
        SetRemap("/tf_static", "tf_static"),
        IncludeLaunchDescription(str(description), launch_arguments=arm["description"].items()),
        Node(
            package="controller_manager",
            executable="ros2_control_node",
            parameters=[arm["controllers_file"]],
            output="screen",
            on_exit=Shutdown(reason=f"{manager} has ended"),
        ),
        Node(
            package="controller_manager",
            executable="spawner",
            arguments=[*arm["controllers"], *spawning, "--param-file", arm["controllers_file"]],
            output="screen",
        ),
        Node(
            package="ur_robot_driver",
            executable="controller_stopper_node",
            parameters=[{"consistent_controllers": arm["broadcasters"]}],
            output="screen",
        ),
    ]
    return GroupAction(actions, forwarding=False)
