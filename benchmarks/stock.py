"""The peer for simulator speed: MuJoCo Menagerie's arms and hands as published, in our cell, at their 2 ms step."""

import time

import mujoco
import numpy as np
from mujoco.batch import Batch

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.cell.robots import HAND_MOTORS, JOINTS, SIDES, joint_angles
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.scene import PARTS, build_scene
from tests.rig import REFERENCE_DATA

_TIMESTEP, _SITE_TO_FLANGE_M = 0.002, 0.01655


def rates(cell: Cell, pilot: Pilot, worlds: int) -> dict[str, int]:
    """Control steps a second of bare physics on all cores: through the plan's motion, and standing at its start."""
    model, plan = _scene(cell, pilot), pilot.plan
    times = np.arange(0, plan.duration, _TIMESTEP)
    angles = pilot.arms.reach(plan.wrists_at(geometry.IDENTITY, times))
    motors = np.concatenate([angles, plan.hands_at(times)], axis=-1)
    servos, joints = _columns(model)
    figures = {}
    for name, path in (("same_motion", motors), ("at_rest", motors[[0] * 500])):
        batch, controls = Batch(model, worlds), np.zeros((worlds, len(path), model.nu))
        batch.qpos[:, joints], controls[..., servos] = joint_angles(path[0]), path
        began = time.perf_counter()
        batch.rollout(len(path), controls, record=())
        figures[name] = round(worlds * len(path) * _TIMESTEP * plan.rate_hz / (time.perf_counter() - began))
        assert not batch.warning[..., 1].any(), "the stock scene diverged, so its rate would mean nothing"
    return figures


def _columns(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Of our (2, 26) motors in its controls, and of our (2, 30) joints in its positions."""
    servos, joints = [], []
    for side in SIDES:
        hand = f"{side}/hand/{side[0]}h_"
        arm = [f"{side}/{joint}" for joint in JOINTS[:6]]
        names = [name.removesuffix("_joint") for name in arm] + [f"{hand}A_{motor}" for motor in HAND_MOTORS]
        servos.append([model.actuator(name).id for name in names])
        joints.append([model.joint(name).qposadr[0] for name in arm + [hand + joint for joint in JOINTS[6:]]])
    return np.array(servos), np.array(joints)


def _scene(cell: Cell, pilot: Pilot) -> mujoco.MjModel:
    robots, scene = REFERENCE_DATA / "robots", mujoco.MjSpec()
    scene.option.integrator, scene.option.cone = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, mujoco.mjtCone.mjCONE_ELLIPTIC
    scene.option.impratio, scene.compiler.degree = 10, False
    for name, side in zip(SIDES, cell.sides, strict=True):
        arm = mujoco.MjSpec.from_file(str(robots / "menagerie_ur10e/ur10e.xml"))
        hand = mujoco.MjSpec.from_file(str(robots / f"menagerie_shadow_hand/{name}_hand.xml"))
        forearm = hand.worldbody.first_body()
        arm.worldbody.first_body().quat = [1, 0, 0, 0]
        forearm.pos, forearm.quat = np.add(side.hand.mount.position, [0, 0, _SITE_TO_FLANGE_M]), [1, 0, 0, -1]
        arm.option.cone, arm.option.impratio = hand.option.cone, hand.option.impratio
        arm.attach(hand, site="attachment_site", prefix="hand/")
        scene.attach(arm, frame=scene.worldbody.add_frame(pos=side.arm.base.position), prefix=f"{name}/")
    ours = build_scene(cell, pilot.item, _TIMESTEP)
    bottom = scene.worldbody.add_body()
    bottom.add_freejoint()
    top = bottom.add_body(pos=ours.body("top").pos)
    top.add_joint(axis=pilot.item.hinge_axis, range=pilot.item.hinge_limits, damping=pilot.item.hinge_damping)
    for body, name in ((scene.worldbody, "world"), *zip((bottom, top), PARTS, strict=True)):
        for geom in map(ours.geom, np.flatnonzero(ours.geom_bodyid == ours.body(name).id)):
            mass = ours.body(name).mass[0] / ours.body(name).geomnum[0]
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=geom.size, pos=geom.pos, mass=mass)
    return scene.compile()
