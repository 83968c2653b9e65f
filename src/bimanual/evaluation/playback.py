"""The shapes that the report's 3D player draws, frame by frame."""

from typing import Any

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.policies.pilot import Pilot
from bimanual.tasks.objects import BOX_CORNERS


def playback(cell: Cell, pilot: Pilot, start: tuple[float, float, float], frames: list[list[float]]) -> dict[str, Any]:
    """In millimetres. A frame has two ends for each capsule and eight corners for each box, then the goal's boxes."""
    model = robot_spec(cell).compile()
    data, item = mujoco.MjData(model), pilot.item
    names = [model.geom(index).name for index in range(model.ngeom)]
    capsules = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE)
    boxes = [index for index, name in enumerate(names) if index not in capsules and not name.startswith("keep_out")]
    shapes = [(part, shape) for part, each in enumerate(item.parts) for shape in each.shapes]
    owners = [part for part, _ in shapes]
    corners = np.array([geometry.transform(shape.pose, BOX_CORNERS * shape.half_size) for _, shape in shapes])
    outlines = np.array([part.corners for part in item.parts])
    drawn, columns = [], joint_columns(model)
    for time, *values in frames:
        data.qpos[columns] = np.reshape(values[:60], (2, -1))
        mujoco.mj_kinematics(model, data)
        axes, centres = data.geom_xmat.reshape(-1, 3, 3), data.geom_xpos[:, None]
        shafts = axes[capsules, :, 2] * model.geom_size[capsules, 1:2]
        goal = pilot.goal(geometry.from_planar(np.array(start)), np.array(time))
        points = (
            centres[capsules] + np.stack([-shafts, shafts], axis=1),
            centres[boxes] + (BOX_CORNERS * model.geom_size[boxes, None]) @ axes[boxes].swapaxes(1, 2),
            geometry.transform(item.part_poses(np.array(values[60:]))[owners, None], corners),
            geometry.transform(item.part_poses(goal)[:, None], outlines),
        )
        drawn.append(
            [round(time, 2), *np.rint(np.concatenate([each.ravel() for each in points]) * 1000).astype(int).tolist()]
        )
    kinds = ["hand" if "_hand_" in name else "arm" if "_arm_" in name else name for name in names]
    return {
        "capsules": [[round(1000 * model.geom_size[index, 0]), kinds[index]] for index in capsules],
        "boxes": [*(kinds[index] for index in boxes), *(("bottom", "top")[part] for part in owners), "goal", "goal"],
        "frames": drawn,
    }
