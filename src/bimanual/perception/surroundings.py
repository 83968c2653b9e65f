"""What a camera sees that is known not to be the object: the robots, and the cell's furniture."""

from collections import deque

import mujoco
import numpy as np
from numba import njit

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.perception.alignment import View

_ROBOT_MARGIN_M, _FURNITURE_MARGIN_M = 0.006, 0.02
_FLOOR_BAND_M, _ABOVE_FLOOR_M = 0.012, 0.005
_MAX_GAP_S = 0.1
"""How far joint angles are carried past the newest or before the oldest."""


class JointHistory:
    """An image is exposed between two joint readings, or just after the last."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, np.ndarray]] = deque(maxlen=40)

    def add(self, stamp: float, joints: np.ndarray) -> None:
        if self._readings and stamp <= self._readings[-1][0]:  # the clock was set back
            self._readings.clear()
        self._readings.append((stamp, joints))

    def at(self, stamp: float) -> np.ndarray | None:
        readings = self._readings
        if len(readings) < 2 or not readings[0][0] - _MAX_GAP_S <= stamp <= readings[-1][0] + _MAX_GAP_S:
            return None
        index = next((at for at in range(len(readings) - 2, 0, -1) if readings[at][0] <= stamp), 0)
        (start, before), (end, after) = readings[index], readings[index + 1]
        return before + (after - before) * ((stamp - start) / (end - start))


class Surroundings:
    def __init__(self, cell: Cell, world_from_camera: np.ndarray) -> None:
        self._model = model = robot_spec(cell).compile()
        self._data, self._columns = mujoco.MjData(model), joint_columns(model).ravel()
        self._to_world = geometry.to_homogeneous(world_from_camera)
        # Every shape is a box with rounded edges. A capsule is a box of no width.
        capsule = (model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE)[:, None]
        sizes = np.where(
            capsule, model.geom_size[:, [2, 2, 1, 0]] * [0, 0, 1, 1], np.pad(model.geom_size, ((0, 0), (0, 1)))
        )
        moving = model.body_weldid[model.geom_bodyid] > 0
        sizes[:, 3] += np.where(moving, _ROBOT_MARGIN_M, _FURNITURE_MARGIN_M)
        self._sizes, self._robots = sizes, np.flatnonzero(moving)
        self._furniture = np.array([model.geom(name).id for name in ("table", "support") if name in cell.obstacles])
        self._known = False
        mujoco.mj_kinematics(model, self._data)

    def move(self, joints: np.ndarray | None) -> None:
        """To (2, 30) joint angles. With None nothing is masked, and the tracker's gate alone keeps fingers out."""
        self._known = joints is not None
        if joints is not None:
            self._data.qpos[self._columns] = joints.ravel()
            mujoco.mj_kinematics(self._model, self._data)

    def mask(self, view: View) -> None:
        """Make the depth of each pixel on a robot negative."""
        if self._known:
            self._mark(view, self._robots)

    def foreground(self, view: View) -> np.ndarray:
        """The points of a masked view that are not on the furniture, in the camera's frame."""
        marked = View(view.depth.copy(), view.k)
        self._mark(marked, self._furniture)
        points, free = view.points(), marked.depth[view.depth > 0] > 0
        heights = points @ self._to_world[2, :3] + self._to_world[2, 3]
        # A blade is thinner than a calibration is good, so the floor's height is taken from the image.
        floor = heights[~free & (np.abs(heights) < _FLOOR_BAND_M)]
        return points[free | (heights > (np.median(floor) if len(floor) else 0.0) + _ABOVE_FLOOR_M)]

    def _mark(self, view: View, shapes: np.ndarray) -> None:
        _mark(view.depth, view.k, self._to_world, self._data.geom_xpos, self._data.geom_xmat, self._sizes, shapes)


@njit(cache=True, fastmath=True, error_model="numpy")
def _mark(
    depth: np.ndarray,
    k: np.ndarray,
    to_world: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    sizes: np.ndarray,
    shapes: np.ndarray,
) -> None:
    """Pixels whose point lies in a shape. An outline would also cover the object that shows beside a finger."""
    local, box = np.zeros((3, 4)), np.zeros((2, 3))
    for shape in shapes:
        for i in range(3):  # `local` goes from the camera's frame to the shape's, and `box` is around the shape
            for j in range(4):
                local[i, j] = 0.0
                for m in range(3):
                    local[i, j] += axes[shape, 3 * m + i] * (to_world[m, j] - (j == 3) * centres[shape, m])
        for j in range(3):
            middle, half = 0.0, sizes[shape, 3]
            for i in range(3):
                middle, half = middle - local[i, j] * local[i, 3], half + abs(local[i, j]) * sizes[shape, i]
            box[0, j], box[1, j] = middle - half, middle + half
        near, far = max(box[0, 2], 0.05), max(box[1, 2], 0.05)
        left, right = min(box[0, 0] / near, box[0, 0] / far), max(box[1, 0] / near, box[1, 0] / far)
        top, bottom = min(box[0, 1] / near, box[0, 1] / far), max(box[1, 1] / near, box[1, 1] / far)
        for v in range(max(0, int(top * k[1] + k[3])), min(depth.shape[0], int(bottom * k[1] + k[3]) + 1)):
            y = (v - k[3]) / k[1]
            for u in range(max(0, int(left * k[0] + k[2])), min(depth.shape[1], int(right * k[0] + k[2]) + 1)):
                if near < depth[v, u] < far:
                    x, square = (u - k[2]) / k[0], 0.0
                    for i in range(3):
                        along = (local[i, 0] * x + local[i, 1] * y + local[i, 2]) * depth[v, u] + local[i, 3]
                        square += max(0.0, abs(along) - sizes[shape, i]) ** 2
                    if square < sizes[shape, 3] ** 2:
                        depth[v, u] = -1.0
