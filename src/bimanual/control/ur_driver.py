"""The settings that run Universal Robots' ROS 2 driver once for each arm of a cell. `arms.launch.py` starts it so."""

import io
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from bimanual.cell.config import Cell
from bimanual.cell.fields import resolved
from bimanual.cell.robots import SIDES
from bimanual.cell.sides import Arm
from bimanual.control.drivers import arm_joint_names
from bimanual.control.stream import RATE_HZ
from bimanual.files import InputError, make_folder, write_text

_BROADCASTERS = {
    "joint_state_broadcaster": "joint_state_broadcaster/JointStateBroadcaster",
    "io_and_status_controller": "ur_controllers/GPIOController",
    "speed_scaling_state_broadcaster": "ur_controllers/SpeedScalingStateBroadcaster",
    "force_torque_sensor_broadcaster": "force_torque_sensor_broadcaster/ForceTorqueSensorBroadcaster",
}
_CONTROLLERS = _BROADCASTERS | {"forward_position_controller": "forward_command_controller/ForwardCommandController"}
_PORTS = {"reverse_port": 50001, "script_sender_port": 50002, "trajectory_port": 50003, "script_command_port": 50004}
"""The driver listens on these for its arm. The right arm has the driver's defaults."""
_LEFT_PORT_OFFSET = 10


class ArmDriver(BaseModel):
    namespace: str
    description: dict[str, str]
    """The arguments of the driver's `ur_rsp.launch.py`, which hands the address and ports to its hardware interface."""
    controllers_file: str
    controllers: list[str]
    broadcasters: list[str]
    """The controllers that stay active while the arm's program is not running."""


def write_settings(cell: Cell, folder: Path) -> list[ArmDriver]:
    """Write each arm's controller settings and kinematics into `folder`, and return how to start its driver."""
    _require_launchable(cell)
    make_folder(folder)
    drivers = []
    for index, (name, side) in enumerate(zip(SIDES, cell.sides, strict=True)):
        arm, namespace = side.arm, resolved("", side.arm.namespace)
        description = {"ur_type": "ur10e", "robot_ip": str(arm.address), "tf_prefix": arm.prefix}
        description |= {key: str(port + index * _LEFT_PORT_OFFSET) for key, port in _PORTS.items()}
        # Later releases of the driver report torques unless they are told this. Earlier ones ignore it.
        description["use_currents_as_efforts"] = "true"
        if arm.kinematics:
            chain = arm.kinematics.model_dump() | {"hash": arm.kinematics.hash or "unknown"}
            description["kinematics_params_file"] = _write(folder / f"{name}_kinematics.yaml", {"kinematics": chain})
        nodes = _parameters(arm.prefix, arm_joint_names(cell, index))
        settings = {f"{namespace}/{node}": {"ros__parameters": values} for node, values in nodes.items()}
        drivers.append(
            ArmDriver(
                namespace=namespace,
                description=description,
                controllers_file=_write(folder / f"{name}_controllers.yaml", settings),
                controllers=list(_CONTROLLERS),
                broadcasters=list(_BROADCASTERS),
            )
        )
    return drivers


def _parameters(prefix: str, joints: list[str]) -> dict[str, dict[str, Any]]:
    # The manager would limit each command from the measured position, which trails it. The command node limits them.
    manager = {"update_rate": round(RATE_HZ), "enforce_command_limits": False}
    return {
        "controller_manager": manager | {name: {"type": kind} for name, kind in _CONTROLLERS.items()},
        "io_and_status_controller": {"tf_prefix": prefix},
        "speed_scaling_state_broadcaster": {"tf_prefix": prefix},
        "force_torque_sensor_broadcaster": {
            "sensor_name": f"{prefix}tcp_fts_sensor",
            "frame_id": f"{prefix}tool0_controller",
        },
        "forward_position_controller": {"joints": joints, "interface_name": "position"},
    }


def _require_launchable(cell: Cell) -> None:
    if cell.simulated:
        raise InputError("The cell is simulated, and needs no drivers. Give a real cell's file.")
    for name, side in zip(SIDES, cell.sides, strict=True):
        if not side.arm.address:
            raise InputError(f"{name}.arm.address is missing. Give the IP address of that arm's controller.")
        for field in (field for field in Arm.model_fields if field.endswith("_topic")):
            published = resolved(side.arm.namespace, Arm.model_fields[field].default)
            if (given := side.arm.topic(field.removesuffix("_topic"))) != published:
                raise InputError(f"{name}.arm.{field} is {given}, but this driver has {published}. Remove the line.")
    if cell.right.arm.address == cell.left.arm.address:
        raise InputError(f"Both arms have the address {cell.right.arm.address}. Give each its own controller's.")


def _write(path: Path, content: dict[str, Any]) -> str:
    yaml, text = YAML(typ="safe"), io.StringIO()
    yaml.version = 1, 1  # as ROS reads it, to which 1e-05 would be text
    yaml.default_flow_style, yaml.width = False, 120
    yaml.dump(content, text)
    write_text(path, text.getvalue())
    return str(path.resolve())
