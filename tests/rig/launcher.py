"""A strict stand-in for `ros2 launch`, which is not on PyPI: `python -m tests.rig.launcher FILE [NAME:=VALUE ...]`.

It has only the actions and the arguments of theirs that deploy.launch.py uses. The processes that it starts are real.
The environment variable SET_REMAP holds the rules of an including file, as JSON.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace


@dataclass
class LaunchContext:
    argv: list
    launch_configurations: dict
    is_shutdown: bool = False
    children: dict = field(default_factory=dict)

    def do(self, actions):
        for action in actions or ():
            self.do(action(self))


def declare_launch_argument(name, *, default_value, description):
    return lambda context: context.launch_configurations.setdefault(name, default_value) and None


def execute_process(*, cmd, name, additional_env, output, on_exit):
    assert output in ("screen", "log", "both") and all(isinstance(word, str) for word in cmd)
    return lambda context: context.children.update(
        {subprocess.Popen(cmd, env=os.environ | additional_env): (name, on_exit)}
    )


def shutdown(*, reason):
    return lambda context: print(f"Shutting down: {reason}") or setattr(context, "is_shutdown", True)


def if_condition(name):
    meanings = {"true": True, "1": True, "false": False, "0": False}
    return SimpleNamespace(evaluate=lambda context: meanings[context.launch_configurations[name].lower()])


def prefix(package):
    return str(next(path for path in map(Path, os.environ["AMENT_PREFIX_PATH"].split(":")) if path.name == package))


MODULES = {
    "ament_index_python": {},
    "ament_index_python.packages": {"get_package_prefix": prefix, "get_package_share_directory": None},
    "launch": {"LaunchContext": LaunchContext, "LaunchDescription": list},
    "launch.actions": {
        "DeclareLaunchArgument": declare_launch_argument,
        "ExecuteProcess": execute_process,
        "LogInfo": lambda *, msg: lambda context: print(msg, flush=True),
        "OpaqueFunction": lambda *, function: function,
        "Shutdown": shutdown,
        "TimerAction": lambda *, period, actions: lambda context: time.sleep(period) or actions,
    },
    "launch.conditions": {"IfCondition": if_condition},
    "launch.substitutions": {"LaunchConfiguration": str},
    "launch_ros": {},
    "launch_ros.actions": {"Node": type("Node", (), {})},
    "launch_ros.parameter_descriptions": {"ParameterValue": None},
}


def main(path, *arguments):
    sys.modules.update({name: SimpleNamespace(**members) for name, members in MODULES.items()})
    context = LaunchContext(list(arguments), dict(argument.split(":=") for argument in arguments))
    if "SET_REMAP" in os.environ:
        context.launch_configurations["ros_remaps"] = [tuple(rule) for rule in json.loads(os.environ["SET_REMAP"])]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(context, "is_shutdown", True))
    try:
        context.do(runpy.run_path(path)["generate_launch_description"]())
        while not context.is_shutdown:
            time.sleep(0.05)
            for child in [child for child in context.children if child.poll() is not None]:
                name, on_exit = context.children.pop(child)
                context.do(on_exit and on_exit(SimpleNamespace(process_name=name), context))
    finally:
        for child in context.children:
            child.send_signal(signal.SIGINT)
        for child in context.children:
            child.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
