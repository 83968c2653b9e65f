"""Many worlds of one scene on MuJoCo's thread pool."""

import os
from contextlib import suppress

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from bimanual.sim_bridge.backend import Backend
from bimanual.sim_bridge.device import Device, Rows
from bimanual.sim_bridge.scene import FRAME_VALUES, PARTS, is_pose_sensor, servo_joints
from bimanual.sim_bridge.variation import Variation


class MujocoBackend(Backend):
    varies_quickly = True

    def __init__(self, model: mujoco.MjModel, count: int, sharers: int = 1) -> None:
        """`sharers` is how many processes divide this machine's cores between them."""
        super().__init__(model, count, Device())
        # The same solution, 5% sooner: whenever the hands hold the object, all is one island anyway.
        model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
        log = mujoco.MjLogConfig.get()
        log.logto_file = False  # or a world that diverges leaves MUJOCO_LOG.TXT in the working directory
        log.set()
        self._batch = Batch(model, count, nthread=min(count, max(1, len(os.sched_getaffinity(0)) // sharers)))
        self._qpos, self._qvel = self._batch.bind("qpos"), self._batch.bind("qvel")
        self._sensed, self._forces = self._batch.bind("sensordata"), self._batch.bind("actuator_force")
        self._qacc = self._batch.bind("qacc_warmstart")
        self._push = self._batch.bind("xfrc_applied")[:, model.body(PARTS[0]).id]
        self._is_pose, self._biases = is_pose_sensor(model), self._batch.expand("actuator_biasprm")
        self._driven = servo_joints(model)
        self._max_forces, self._timestep = model.actuator_forcerange[:, 1], model.opt.timestep
        self.memory, self.diverged = [self._batch.state, self._sensors], np.zeros(count, dtype=bool)

    def vary(self, ids: np.ndarray, variation: Variation) -> None:
        self.set_fields(ids, self._varied.fields(variation))

    def set_fields(self, ids: np.ndarray, fields: dict[str, np.ndarray]) -> None:
        for name, values in fields.items():
            self._batch.expand(name)[ids] = values
        self._batch.set_const(ids)

    def reset(self, rows: Rows, motors: np.ndarray, states: np.ndarray) -> None:
        self._batch.reset(rows.ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        rows.put(self._qpos, self._positions(motors, states))
        self._batch.forward(rows.ids, stage=mujoco.mjtStage.mjSTAGE_POS)
        rows.put(self._sensors, np.where(self._is_pose, rows.of(self._sensed), 0.0))

    def step(self, commands: np.ndarray, push: np.ndarray, alive: np.ndarray | None = None) -> None:
        ids = None if alive is None else np.flatnonzero(alive)
        rows = slice(None) if ids is None else ids
        self._push[:], self._batch.warning[:] = push, 0
        if len(commands := commands[rows]):
            with suppress(SimulationError):  # the other worlds have still been stepped
                self._batch.rollout(commands.shape[1], commands.reshape(*commands.shape[:2], -1), record=(), ids=ids)
        self._sensors[rows] = self._sensed[rows]
        self.diverged = self._batch.warning[..., 1].any(-1)
        self.diverged[rows] |= self._batch.status[rows] != 0

    @property
    def joint_efforts(self) -> np.ndarray:
        """What the servos add to holding the robots' own weight.

        MuJoCo reports a servo's force at the start of the step. Unless that is at its limit, the integrator applies the
        force at the step's end, which for a stiff servo on the move is tens of newton metres less.
        """
        driven, biases, efforts = self._driven, self._biases, np.zeros_like(self._qvel)
        rate = biases[..., 1] * self._qvel[:, driven] + biases[..., 2] * self._qacc[:, driven]
        free = np.abs(self._forces) < self._max_forces
        efforts[:, driven] = self._forces + free * self._timestep * rate
        return efforts[:, self._joints]

    @property
    def drives(self) -> np.ndarray:
        """Each motor's effort as a fraction of its limit, (worlds, 2, 26)."""
        return (self._forces / self._max_forces).reshape(self.count, 2, -1)

    @property
    def hand_forces(self) -> np.ndarray:
        """The net force of each hand on the object, the furniture and the other robot, (worlds, 2, 3)."""
        return self._sensors[:, FRAME_VALUES:].reshape(self.count, 2, 2, 2, 3).sum((1, 3))
