"""Many worlds of one scene on MuJoCo's thread pool. It supplies physics and nothing else."""

import os

import mujoco
import numpy as np
from mujoco.batch import Batch

from bimanual.cell.model import joint_columns
from bimanual.cell.robots import MOTORS_TO_JOINTS
from bimanual.sim_bridge.scene import FRAMES, GRIP_FRICTION, PARTS, SUPPORT_FRICTION
from bimanual.sim_bridge.variation import GRAVITY, Variation

_FRAME_VALUES = 13 * len(FRAMES)


class MujocoBackend:
    """`ids` are always sorted and unique. Sensor values are one physics step older than joints and object states."""

    def __init__(self, model: mujoco.MjModel, count: int) -> None:
        self.model, self.count = model, count
        self._batch = Batch(model, count, nthread=min(count, len(os.sched_getaffinity(0))))
        self._qpos, self._qvel, self._ctrl = (self._batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self._sensors, self._efforts = self._batch.bind("sensordata"), self._batch.bind("qfrc_actuator")
        self._parts = np.array([model.body(part).id for part in PARTS])
        self._push = self._batch.bind("xfrc_applied")[:, self._parts[0]]
        self._joints = joint_columns(model)
        self._object = model.joint("object").qposadr[0]
        self.snapshot = self._batch.state
        """One live row a world. Writing back a copy rewinds that world."""

    def vary(self, ids: np.ndarray, variation: Variation) -> None:
        model, v = self.model, variation
        robot_bodies = np.arange(1, self._parts[0])
        geoms = np.flatnonzero(np.isin(model.geom_bodyid, self._parts))
        volumes = np.concatenate([model.body_bvhadr[p] + np.arange(model.body_bvhnum[p]) for p in self._parts])
        joints, servos = self._joints.ravel(), np.arange(model.nu)
        stiffness, damping = (gains.reshape(len(ids), -1) for gains in (v.stiffness, v.damping))
        driven = model.actuator_trnid[:, 0]
        kp, kv = stiffness[:, driven], damping[:, driven]
        for name, rows, factor in (
            ("body_mass", robot_bodies, v.robot_mass),
            ("body_inertia", robot_bodies, v.robot_mass),
            ("body_mass", self._parts, v.object_mass),
            ("body_inertia", self._parts, v.object_mass * v.object_scale**2),
            ("body_pos", self._parts, v.object_scale),
            ("body_ipos", self._parts, v.object_scale),
            ("bvh_aabb", volumes, v.object_scale),
            *((name, geoms, v.object_scale) for name in ("geom_size", "geom_pos", "geom_rbound", "geom_aabb")),
            ("dof_damping", joints, damping),
            ("actuator_gainprm", servos, kp),
        ):
            nominal = getattr(model, name)[rows]
            factor = factor.reshape(factor.shape + (1,) * (nominal.ndim + 1 - factor.ndim))
            self._batch.expand(name)[np.ix_(ids, rows)] = nominal * factor
        self._batch.expand("actuator_biasprm")[ids, :, 1:3] = model.actuator_biasprm[:, 1:3] * np.stack([kp, kv], -1)
        self._batch.expand("jnt_range")[np.ix_(ids, joints)] = model.jnt_range[joints] + v.limits.reshape(-1, 60, 2)
        friction = self._batch.expand("geom_friction")[..., 0]
        friction[np.ix_(ids, geoms)] = (GRIP_FRICTION * v.object_friction * v.robot_friction)[:, None]
        friction[np.ix_(ids, model.geom_bodyid == 0)] = (SUPPORT_FRICTION * v.object_friction)[:, None]
        self._batch.expand("opt.gravity")[ids] = GRAVITY + v.gravity
        self._batch.set_const(ids)

    def reset(self, ids: np.ndarray, motors: np.ndarray, states: np.ndarray) -> None:
        """Everything at rest, with the servos holding `motors`."""
        self._batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._qpos[ids[:, None, None], self._joints] = motors @ MOTORS_TO_JOINTS
        self._qpos[ids, self._object :] = states
        self._ctrl[ids] = motors.reshape(len(ids), -1)
        self.refresh(ids)

    def refresh(self, ids: np.ndarray) -> None:
        """Recompute the sensors after a write to `snapshot`."""
        self._batch.warning[ids] = 0
        self._batch.forward(ids)

    def step(self, commands: np.ndarray, push: np.ndarray | float = 0.0, ids: np.ndarray | None = None) -> None:
        """One physics step for each of the (worlds, steps, 2, 26) commands. `push` is a wrench on the bottom part."""
        self._push[:] = push
        commands = commands if ids is None else commands[ids]
        self._batch.rollout(commands.shape[1], commands.reshape(*commands.shape[:2], -1), record=(), ids=ids)

    @property
    def diverged(self) -> np.ndarray:
        """Worlds in which MuJoCo met a bad number or ran out of room for contacts."""
        return self._batch.warning[..., 1].any(-1)

    @property
    def joints(self) -> np.ndarray:
        return self._qpos[:, self._joints]

    @property
    def joint_speeds(self) -> np.ndarray:
        return self._qvel[:, self._joints]

    @property
    def joint_efforts(self) -> np.ndarray:
        """What the servos add to holding the robots' own weight."""
        return self._efforts[:, self._joints]

    @property
    def states(self) -> np.ndarray:
        return self._qpos[:, self._object :].copy()

    @property
    def hinge_speeds(self) -> np.ndarray:
        return self._qvel[:, -1:].copy()

    @property
    def frames(self) -> np.ndarray:
        """(worlds, FRAMES, 13)."""
        return self._sensors[:, :_FRAME_VALUES].reshape(self.count, -1, 13)

    @property
    def grip_forces(self) -> np.ndarray:
        """The net force of each hand on each part, (worlds, 2, 2, 3)."""
        return self._sensors[:, _FRAME_VALUES : _FRAME_VALUES + 12].reshape(self.count, 2, 2, 3)

    @property
    def hand_forces(self) -> np.ndarray:
        """The net force of each hand on all that it touches, (worlds, 2, 3)."""
        return self._sensors[:, _FRAME_VALUES + 12 :].reshape(self.count, 2, 3)
