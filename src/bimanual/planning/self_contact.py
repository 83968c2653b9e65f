"""How far a hand's own links are inside each other. The collision guard allows that, but such fingers jam."""

import mujoco
import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.cell.robots import SIDES, joint_angles


class SelfContact:
    def __init__(self, cell: Cell) -> None:
        spec = robot_spec(cell)
        for geom in spec.geoms:  # the hands are mirror images, so the right one serves for both
            geom.contype = geom.conaffinity = int(geom.name.startswith(f"{SIDES[0]}_hand"))
        self._model = spec.compile()
        self._data, self._columns = mujoco.MjData(self._model), joint_columns(self._model)[0]

    def depth(self, hand: np.ndarray, yielded: float = 0.0) -> float:
        """In metres, at these 20 motor positions. `yielded` is the split of J0, as for `joint_angles`."""
        self._data.qpos[self._columns] = joint_angles(np.pad(hand, (6, 0)), yielded)
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        return float(-self._data.contact.dist.min(initial=0.0))
