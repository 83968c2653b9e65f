"""The scene in Isaac Gym's terms. Every figure comes from the MuJoCo model, so that the two cannot drift apart."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell import urdf
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns
from bimanual.cell.robots import COUPLED_JOINTS, SIDES
from bimanual.sim_bridge.scene import J1_PRELOAD_NM, PARTS, frame_sites, servo_joints
from bimanual.sim_bridge.variation import GRAVITY
from bimanual.tasks.objects import HingedObject

DRIVE = [(name, "f4") for name in ("stiffness", "damping", "effort", "armature", "lower", "upper")]
"""The fields of Isaac Gym's DOF properties that the trainer sets."""
_STICKING_SPEED = 0.01
"""In rad/s. PhysX has no constant joint friction, so the hinge's is a damper whose force is capped."""


def write_scene(folder: Path, cell: Cell, item: HingedObject, model: mujoco.MjModel) -> dict[str, Any]:
    """Write the three URDFs, and return the rest of the worker's arguments."""
    for side in SIDES:
        (folder / f"{side}.urdf").write_text(urdf.describe_side(cell, side), encoding="utf-8")
    (folder / "object.urdf").write_text(_object_urdf(folder, item, model), encoding="utf-8")
    filters: dict[str, int] = {}
    for bit, pair in enumerate(model.exclude_signature.tolist()):
        for body in (model.body(number).name for number in divmod(pair, 1 << 16)):
            filters[body] = filters.get(body, 0) | 1 << bit
    return {
        "folder": str(folder),
        "timestep": model.opt.timestep,
        "gravity": GRAVITY.tolist(),
        "furniture": [{"size": box.size, "pose": box.pose.tolist()} for box in furniture(cell)],
        "joints": [model.joint(joint).name for joint in hinges(model)],
        "bodies": [model.body(body).name for body in range(1, model.nbody)],
        "filters": filters,
        "couples": _couples(model).tolist(),
        "preload": J1_PRELOAD_NM,
    }


def furniture(cell: Cell) -> list[Any]:
    return [box for name, box in cell.obstacles.items() if not name.startswith("keep_out")]


def hinges(model: mujoco.MjModel) -> np.ndarray:
    """The robots' joints, then the object's."""
    return np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)


def _couples(model: mujoco.MjModel) -> np.ndarray:
    """J1 and J2 of each coupled finger."""
    return joint_columns(model)[:, COUPLED_JOINTS].reshape(-1, 2)


def drives(model: mujoco.MjModel, fields: dict[str, np.ndarray]) -> np.ndarray:
    """For each world's varied `fields`, a drive on each joint that does what MuJoCo's servo and damper do."""
    joints, driven = hinges(model), servo_joints(model)
    dofs, table = model.jnt_dofadr[joints], np.zeros((len(fields["jnt_range"]), len(joints)), DRIVE)
    table["lower"], table["upper"] = np.moveaxis(fields["jnt_range"][:, joints], -1, 0)
    table["armature"], table["damping"] = model.dof_armature[dofs], fields["dof_damping"][:, dofs]
    table["stiffness"][:, driven] = fields["actuator_gainprm"][..., 0]
    table["damping"][:, driven] += model.actuator_damping - fields["actuator_biasprm"][..., 2]
    table["effort"][:, driven] = model.actuator_forcerange[:, 1]
    # Each joint of a coupled pair takes up half of its motor's error and speed, and bears all of its torque.
    distal, middle = _couples(model).T
    for name, factor in (("stiffness", 2.0), ("damping", 2.0), ("effort", 1.0)):
        table[name][:, distal] = table[name][:, middle] = factor * table[name][:, middle]
    table["effort"][:, -1] = model.dof_frictionloss[-1]
    table["damping"][:, -1] = model.dof_frictionloss[-1] / _STICKING_SPEED
    return table


def frictions(model: mujoco.MjModel, fields: dict[str, np.ndarray], boxes: int) -> np.ndarray:
    """Of each actor. PhysX takes the mean of two shapes', and these give the scene's value for each pair."""
    held = model.body(PARTS[0]).geomadr[0]
    grip, support = fields["geom_friction"][:, [held, model.geom("table").id], 0].T
    own = np.minimum(grip, support)
    exact = np.column_stack([2 * grip - own] * len(SIDES) + [own] + [2 * support - own] * boxes)
    return exact.round(3)  # each value is a material, and PhysX has room for 65,535


def _object_urdf(folder: Path, item: HingedObject, model: mujoco.MjModel) -> str:
    """Not the user's file: this has the scene's origin and inertias. Hulls go in `folder`."""
    robot = Element("robot", name="object")
    for name, part in zip(PARTS, item.parts, strict=True):
        body, link = model.body(name), SubElement(robot, "link", name=name)
        axes = geometry.to_matrix(body.iquat)
        urdf.add_inertial(link, body.mass[0], body.ipos, axes * body.inertia @ axes.T)
        for index, shape in enumerate(part.shapes):
            if shape.hull:
                filename = f"{name}_{index}.obj"
                (folder / filename).write_text(shape.hull.obj(), encoding="utf-8")
                urdf.add_mesh(link, shape.pose, filename)
                continue
            half = shape.half_size
            size = {"box": {"size": 2 * half}, "cylinder": {"radius": half[:1], "length": 2 * half[2:]}}
            urdf.add_solid(link, "collision", shape.pose, shape.kind, **size.get(shape.kind, {"radius": half[:1]}))
    joint = urdf.add_joint(robot, "hinge", *PARTS, item.hinge_pose, "revolute")
    urdf.add_axis(joint, item.hinge_axis, item.hinge_limits, effort=1.0, speed=100.0)
    return tostring(robot, encoding="unicode")


def frames(model: mujoco.MjModel, bodies: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The scene's frame sensors, from Isaac Gym's body states, whose velocities are those of the `centres` of mass."""
    sites = frame_sites(model)
    rows = model.site_bodyid[sites] - 1
    body = bodies[:, rows]
    poses = geometry.compose(body, join(model.site_pos[sites], model.site_quat[sites]))
    velocities = body[..., 7:10] + geometry.cross(body[..., 10:], poses[..., :3] - centres[:, rows])
    return join(poses, velocities, body[..., 10:])
