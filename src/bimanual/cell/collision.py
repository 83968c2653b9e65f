"""The collision model: how near the robots come to each other, to themselves and to the cell's obstacles."""

import mujoco
import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.cell.robots import COUPLED_FINGERS, SIDES, joint_angles

_REACH_M = np.array([1.8, 1.8, 1.2, 0.65, 0.6, 0.2] + [0.25, 0.22] + [0.03] * 18)
"""How far any point moves for a radian of each motor. Fingers are branches, so each counts for a share."""
_OTHER, _SUPPORT, _HANDS, _FINGERTIPS = 1, 2, (4, 8), (16, 32)
_ALL = 63
_SPLIT_SWAY_M = 0.012
"""How far the last two links of a coupled finger can be from where the middle split of J0 puts them."""
_SWAYING = tuple(finger.lower() + link for finger in COUPLED_FINGERS for link in ("middle", "distal"))


def _kind_and_foes(shape: str) -> tuple[int, int]:
    """Bit masks. MuJoCo tests a pair if either shape's kind is among the other's foes."""
    for side, hand, tips in zip(SIDES, _HANDS, _FINGERTIPS, strict=True):
        if shape.startswith(f"{side}_hand"):
            return (tips, _ALL ^ hand ^ tips ^ _SUPPORT) if "distal" in shape else (hand, _ALL ^ hand ^ tips)
    return (_SUPPORT, _ALL ^ sum(_FINGERTIPS)) if shape == "support" else (_OTHER, _ALL)


def exclude_spaced_links(spec: mujoco.MjSpec) -> None:
    """These keep their distance at every angle, and it may be under a margin."""
    for side in SIDES:
        spec.add_exclude(bodyname1=f"{side}_arm_wrist_1", bodyname2=f"{side}_arm_wrist_3")
        spec.add_exclude(bodyname1=f"{side}_arm_forearm", bodyname2=f"{side}_arm_wrist_2")


class CollisionModel:
    """Finds shapes nearer than `margin`. The object is not part of the model.

    A hand may touch itself, and its fingertips the support: nothing flat could be picked up otherwise. The next link
    keeps its distance, so a fingertip can be sent no deeper than its own length, to which its weak motors yield.

    One motor drives the last two joints of a finger, and contact decides how they share its angle. So a finger must be
    clear at both ends of that range, and in its middle.
    """

    def __init__(self, cell: Cell, margin: float | None = None) -> None:
        self.margin = cell.safety.clearance_m if margin is None else margin
        spec = robot_spec(cell)
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = _kind_and_foes(geom.name)
            geom.margin = self.margin / 2  # MuJoCo adds the margins of a pair
            geom.margin += _SPLIT_SWAY_M * any(link in geom.name for link in _SWAYING)
        exclude_spaced_links(spec)
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._columns = joint_columns(self._model)

    def nearest(self, motors: np.ndarray) -> tuple[float, str]:
        """The smallest gap at (2, 26) motor positions and who it is between, or the margin and no names."""
        gap, pair = self._closest(joint_angles(motors, 0.5))
        if pair:  # only then can another split come within the margin
            gap, pair = min((gap, pair), *(self._closest(joint_angles(motors, end)) for end in (0.0, 1.0)))
        if gap >= self.margin:
            return self.margin, ""
        return gap, " and ".join(self._model.geom(geom).name.split(".")[0] for geom in pair)

    def _closest(self, joints: np.ndarray) -> tuple[float, list[int]]:
        self._data.qpos[self._columns] = joints
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        if not self._data.ncon:
            return np.inf, []
        found = self._data.contact
        nearest = found.dist.argmin()
        return float(found.dist[nearest]), found.geom[nearest].tolist()

    def first_hit(self, path: np.ndarray) -> str:
        """Who comes within the margin along straight moves through `path`, or nothing.

        No point moves more than the margin between checks, so a clear path keeps half the margin everywhere.
        """
        moves = (np.abs(np.diff(path, axis=0)) @ _REACH_M).sum(-1)
        travelled = np.concatenate([[0.0], np.cumsum(moves)])
        stations = np.linspace(0.0, travelled[-1], int(travelled[-1] / self.margin) + 2)[1:]
        for place in np.interp(stations, travelled, np.arange(len(path))):
            index = min(int(place), len(path) - 2)
            if names := self.nearest(path[index] + (path[index + 1] - path[index]) * (place - index))[1]:
                return names
        return ""
