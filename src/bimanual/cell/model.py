"""The cell's description loaded into MuJoCo, as the collision guard and the simulator both start from it."""

import mujoco
import numpy as np

from bimanual.cell import urdf
from bimanual.cell.config import Cell
from bimanual.cell.robots import SIDES

# Links that overlap at a joint but are not parent and child, since a link without a shape lies between them.
_NEIGHBOURS = (
    ("arm_wrist_3", "hand_palm"),
    ("hand_palm", "hand_ffproximal"),
    ("hand_palm", "hand_mfproximal"),
    ("hand_palm", "hand_rfproximal"),
    ("hand_palm", "hand_thproximal"),
    ("hand_lfmetacarpal", "hand_lfproximal"),
    ("hand_lfmetacarpal", "hand_wrist"),
    ("hand_thproximal", "hand_thmiddle"),
)


def robot_spec(cell: Cell) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(urdf.describe(cell))
    spec.compiler.fusestatic = True
    for geom in spec.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_CYLINDER:
            geom.type = mujoco.mjtGeom.mjGEOM_CAPSULE
    for side in SIDES:
        for first, second in _NEIGHBOURS:
            spec.add_exclude(bodyname1=f"{side}_{first}", bodyname2=f"{side}_{second}")
    return spec


def joint_columns(model: mujoco.MjModel) -> np.ndarray:
    """Where the (2, 30) joints are in `qpos` and `qvel`. They agree because the robots precede any free body."""
    return np.array([model.joint(name).qposadr[0] for name in urdf.JOINT_NAMES]).reshape(2, -1)
