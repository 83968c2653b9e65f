"""The torques that a motion asks of the arms' joints. A UR limits torque, and not acceleration."""

import mujoco
import numpy as np

from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec

RATED_TORQUES = np.array([link.effort for link in robots.ARM])
USABLE = 0.85
"""The fraction of each joint's rated torque that motion and braking may use."""
HELD_KG, _HELD_AT = 1.0, (0.0, -0.04, 0.1)
"""What each hand is taken to hold, and where on its palm."""


class ArmDynamics:
    """Rigid-body inverse dynamics, with each arm's payload from the cell file and an object in each hand."""

    def __init__(self, cell: Cell) -> None:
        spec = robot_spec(cell)
        hand_kg = robots.FOREARM_MASS + sum(link.mass for link in robots.HAND)
        for name, side in zip(robots.SIDES, cell.sides, strict=True):
            _add_mass(spec.body(f"{name}_arm_wrist_3"), side.arm.payload_kg - hand_kg, side.arm.payload_centre_m)
            _add_mass(spec.body(f"{name}_hand_palm"), HELD_KG, _HELD_AT)
        self._model = spec.compile()
        self._data, self._arms = mujoco.MjData(self._model), joint_columns(self._model)[:, :6]
        self._torques = np.zeros(self._model.nv)

    def torques(self, angles: np.ndarray, speeds: np.ndarray, accelerations: np.ndarray) -> np.ndarray:
        """In newton metres, for the (2, 6) joints of both arms."""
        model, data, arms = self._model, self._data, self._arms
        data.qpos[arms], data.qvel[arms], data.qacc[arms] = angles, speeds, accelerations
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, self._torques)
        return self._torques[arms]

    def bears(self, angles: np.ndarray, speeds: np.ndarray, accelerations: np.ndarray) -> bool:
        """Whether every joint keeps within its usable torque at each of these (moments, 2, 6) states."""
        states = zip(angles, speeds, accelerations, strict=True)
        return all((np.abs(self.torques(*state)) <= USABLE * RATED_TORQUES).all() for state in states)


def _add_mass(link: mujoco.MjsBody, kilograms: float, position: robots.Vector) -> None:
    if kilograms > 0:
        point = link.add_body(pos=position, mass=kilograms, inertia=np.full(3, 1e-3 * kilograms), explicitinertial=True)
        point.ipos = np.zeros(3)
