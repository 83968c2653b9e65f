"""What a simulator must supply: physics, and nothing else. Every back end keeps its state in the scene's layout."""

from abc import ABC, abstractmethod

import mujoco
import numpy as np

from bimanual.arrays import Array, flatten, join, unflatten
from bimanual.cell.model import joint_columns
from bimanual.cell.robots import joint_angles
from bimanual.sim_bridge.device import Device, Rows
from bimanual.sim_bridge.scene import FRAME_VALUES
from bimanual.sim_bridge.variation import Variation, VariedModel


class Backend(ABC):
    """Many worlds of one scene. Sensor values may be one physics step older than joints and object states."""

    varies_quickly = False
    """Whether `vary` is cheap enough for every reset. If not, a training world keeps its physics for a stage."""
    memory: list[Array]
    """Live arrays, one row a world. Writing back a copy of a row in each rewinds that world."""
    diverged: Array
    """Worlds in which the last step met a bad number or could not be solved."""
    _qpos: Array
    _qvel: Array

    def __init__(self, model: mujoco.MjModel, count: int, device: Device) -> None:
        self.model, self.count, self.device = model, count, device
        self._varied = VariedModel(model)
        self._sensors = device.zeros(count, model.nsensordata)
        self._joints = device.array(joint_columns(model))
        self._object = model.joint("object").qposadr[0]
        self._qpos_order = device.array(np.argsort([*joint_columns(model).ravel(), *range(self._object, model.nq)]))

    @abstractmethod
    def vary(self, ids: np.ndarray, variation: Variation) -> None:
        """Give these worlds, sorted and unique, other physics. Reset them before the next step."""

    @abstractmethod
    def reset(self, rows: Rows, motors: Array, states: Array) -> None:
        """Put the robots at (2, 26) `motors` and the object in `states`, all at rest and with no force sensed."""

    @abstractmethod
    def step(self, commands: Array, push: Array, alive: Array | None = None) -> None:
        """One physics step for each of the (worlds, steps, 2, 26) commands.

        `push` is a force and a torque on the bottom part. Worlds that are not `alive` may be left as they are.
        """

    def check(self) -> None:  # noqa: B027
        """Raise if any step so far was simulated wrongly. It may wait for the device, so call it between rollouts."""

    def _positions(self, motors: Array, states: Array) -> Array:
        return join(flatten(joint_angles(motors), 2), states)[:, self._qpos_order]

    @property
    def joints(self) -> Array:
        return self._qpos[:, self._joints]

    @property
    def joint_speeds(self) -> Array:
        return self._qvel[:, self._joints]

    @property
    def states(self) -> Array:
        return self._qpos[:, self._object :] + 0

    @property
    def hinge_speeds(self) -> Array:
        return self._qvel[:, -1:] + 0

    @property
    def frames(self) -> Array:
        """(worlds, FRAMES, 13)."""
        return unflatten(self._sensors[:, :FRAME_VALUES], -1, 13)

    @property
    def grip_forces(self) -> Array:
        """The net force of each hand on each part, (worlds, 2, 2, 3)."""
        return unflatten(self._sensors[:, FRAME_VALUES : FRAME_VALUES + 12] + 0, 2, 2, 3)
