"""How near the robots come to the object. The collision guard leaves it out, since the hands must touch it."""

import mujoco
import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.cell.robots import joint_angles
from bimanual.tasks.geoms import add_parts
from bimanual.tasks.objects import HingedObject

GRAZE_M = 0.004
"""A fingertip yields this far without moving the object."""


class Nearness:
    def __init__(self, cell: Cell, item: HingedObject, margin: float = 0.0) -> None:
        spec, self._margin = robot_spec(cell), margin
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = 0, int(geom.parent.name != spec.worldbody.name)
        for geom in add_parts(spec, item):
            geom.contype, geom.conaffinity, geom.margin = 1, 0, margin
        self._model = spec.compile()
        self._data, self._columns = mujoco.MjData(self._model), joint_columns(self._model)

    def gap(self, motors: np.ndarray, parts: np.ndarray) -> float:
        """To the object's two parts at these poses: negative inside them, and the margin at most."""
        data = self._data
        data.qpos[self._columns], data.mocap_pos, data.mocap_quat = (
            joint_angles(motors),
            parts[:, :3],
            parts[:, 3:],
        )
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_collision(self._model, data)
        return float(data.contact.dist.min(initial=self._margin))
