"""The robots along a whole path, without physics: where their links are, what they are near, and how both change."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell import robots
from bimanual.cell.collision import exclude_spaced_links
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.tasks.geoms import add_parts
from bimanual.tasks.metric import RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject

MOTORS = 2 * len(robots.MOTORS)
PAD = np.array([0.0, 0.0, 0.021])
"""The middle of a fingertip, in its last link."""
_OBJECT, _HANDS, _OTHER = 1, {"right": 2, "left": 4}, 8
_SUPPORT_GROWTH_M = np.array([0.012, 0.012, 0.0])


class Gaps(NamedTuple):
    """Between pairs of shapes. A normal points from the first to the second."""

    frames: np.ndarray
    shapes: np.ndarray
    widths: np.ndarray
    places: np.ndarray
    normals: np.ndarray

    def only(self, rows: np.ndarray) -> "Gaps":
        return Gaps(*(column[rows] for column in self))


class Figure:
    """A path moves with the trial's start, so the support is here as it lies for each end of the reset region."""

    def __init__(self, cell: Cell, item: HingedObject) -> None:
        spec = robot_spec(cell)
        support = spec.geom("support")
        for index, turn in enumerate(geometry.from_planar(np.outer([-0.9, 0.0, 0.9], [0, 0, RESET_YAW_RAD]))):
            pose = geometry.compose(turn, join(support.pos, support.quat))
            size = support.size + _SUPPORT_GROWTH_M
            spec.worldbody.add_geom(name=f"support.{index}", type=support.type, size=size, pos=pose[:3], quat=pose[3:])
        add_parts(spec, item)
        exclude_spaced_links(spec)
        for geom in spec.geoms:
            hand = _HANDS[geom.name.split("_")[0]] if "_hand" in geom.name else 0
            geom.contype = _OBJECT if geom.name.startswith("part") else hand or _OTHER
            geom.conaffinity = {_OBJECT: sum(_HANDS.values()), _OTHER: 14}.get(geom.contype, 15 ^ hand)
            geom.margin = 0.004 if geom.contype == _OBJECT else 0.016 if "arm" in geom.name else 0.009
        self.model = model = spec.compile()
        self._data, names = mujoco.MjData(model), np.array([model.geom(index).name for index in range(model.ngeom)])
        self.is_object, self.is_support, self.is_tip, self.is_arm, self.top, self.left = (
            np.char.find(names, word) >= 0 for word in ("part_", "support", "distal", "arm", "part_1", "left")
        )
        fingers = np.array([np.char.find(names, f"_hand_{tip[:2]}") >= 0 for tip in robots.FINGERTIPS])
        self.fingers = np.where(fingers.any(0), fingers.argmax(0), -1)
        self.tips, self.palms = (
            np.array([[model.body(f"{side}_hand_{link}").id for link in links] for side in robots.SIDES])
            for links in (robots.FINGERTIPS, ["palm"])
        )
        self._drives = np.zeros((model.nv, MOTORS))
        self._drives[joint_columns(model).ravel()] = np.kron(np.eye(2), robots.EVEN_SPLIT.T)
        self._carriers = np.zeros((model.nbody, model.nv, 1))
        for body, (parent, first, count) in enumerate(
            zip(model.body_parentid, model.body_dofadr, model.body_dofnum, strict=True)
        ):
            self._carriers[body] = self._carriers[parent]
            self._carriers[body, first : first + count] = 1

    def along(self, motors: np.ndarray, parts: np.ndarray) -> "Posed":
        """For (frames, MOTORS) positions, and the poses of the object's parts."""
        model, data, links, joints, gaps = self.model, self._data, [], [], []
        for frame, angles in enumerate(motors @ self._drives.T):
            data.qpos, data.mocap_pos, data.mocap_quat = angles, parts[frame, :, :3], parts[frame, :, 3:]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            found = data.contact
            links.append(np.hstack([data.xpos, data.xquat]))
            joints.append(np.hstack([data.xanchor, data.xaxis]))
            gaps.append(
                np.column_stack([np.full(data.ncon, frame), found.geom, found.dist, found.pos, found.frame[:, :3]])
            )
        rows = np.concatenate(gaps)
        near = Gaps(rows[:, 0].astype(int), rows[:, 1:3].astype(int), rows[:, 3], rows[:, 4:7], rows[:, 7:])
        return Posed(self, np.array(links), np.array(joints), near)


@dataclass(frozen=True)
class Posed:
    figure: Figure
    links: np.ndarray
    _joints: np.ndarray
    gaps: Gaps

    @property
    def pads(self) -> np.ndarray:
        return geometry.transform(self.links[:, self.figure.tips], PAD)

    def shifts(self, frames: np.ndarray, bodies: np.ndarray, points: np.ndarray) -> np.ndarray:
        """How `points` on `bodies` move with each motor: (..., 3, MOTORS)."""
        joints = self._joints[frames]
        return self._by_motor(np.cross(joints[..., 3:], points[..., None, :] - joints[..., :3]), bodies)

    def turns(self, frames: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        return self._by_motor(self._joints[frames, :, 3:], bodies)

    def _by_motor(self, by_joint: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        return (by_joint * self.figure._carriers[bodies]).swapaxes(-1, -2) @ self.figure._drives

    @property
    def on_object(self) -> Gaps:
        """The least from each part to each of the robots' shapes, which comes second."""
        gaps = self.gaps.only(self.figure.is_object[self.gaps.shapes].any(1))
        swapped = self.figure.is_object[gaps.shapes[:, 1:]]
        shapes = np.where(swapped, gaps.shapes[:, ::-1], gaps.shapes)
        gaps = gaps._replace(shapes=shapes, normals=np.where(swapped, -gaps.normals, gaps.normals))
        gaps = gaps.only(np.argsort(gaps.widths))
        keys = np.column_stack([gaps.frames, self.figure.top[gaps.shapes[:, 0]], gaps.shapes[:, 1]])
        return gaps.only(np.unique(keys, axis=0, return_index=True)[1])

    def fingers_of(self, gaps: Gaps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frame, side and finger of each second shape. A shape of no finger has -1."""
        return gaps.frames, self.figure.left[gaps.shapes[:, 1]].astype(int), self.figure.fingers[gaps.shapes[:, 1]]
