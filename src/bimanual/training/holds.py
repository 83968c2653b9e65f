"""A hold as a short vector of numbers, and the wrist and finger paths that follow from it.

The hands press on opposite sides of a part, mirror images of each other, and move with it.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.cell.model import joint_columns
from bimanual.sim_bridge.scene import build_scene
from bimanual.tasks.stages import Stage
from bimanual.tasks.task import Task

STANDOFF_M = 0.05
"""How far from the object the fingertips wait."""
REACH_IN_S, SETTLE_S, LET_GO_S = 0.6, 0.15, 0.4
FULL_PAUSE_S = 2.0
"""Enough to let go, change to any other hold and reach in, without hurry."""

RANGES = {
    "along": (-1.0, 1.0),  # where the fingertips are on the part's side, from its middle to its edges
    "up": (-1.5, 1.5),
    "press": (0.0, 0.035),  # how far inside the surface they would be if the fingers did not yield
    "roll": (-0.8, 0.8),
    "pitch": (0.0, 1.2),  # of the forearm, down from level
    "toe_in": (-0.1, 0.6),
    "follow": (0.3, 1.0),  # the share of the part's rotation that the hand makes too
    "WRJ2": (-0.4, 0.15),
    "WRJ1": (-0.4, 0.4),
    "J3": (0.0, 1.0),
    "J0": (0.1, 1.6),
    "spread": (-0.25, 0.05),
    "THJ5": (-0.8, 0.8),
    "THJ4": (0.05, 1.0),
}
"""A hold has one value from 0 to 1 for each."""
_PLACE = ("along", "up", "press", "follow")
_LOW, _HIGH = np.array(list(RANGES.values())).T
_FACING_IN = geometry.from_matrix(np.array([[0.0, 0, 1], [0, -1, 0], [1, 0, 0]]))
"""The right wrist with its fingers along x and its palm towards +y."""
_TIP_RADIUS_M = 0.0075


def _finger_synergies() -> np.ndarray:
    table = np.zeros((len(RANGES), len(robots.HAND_MOTORS)))
    for row, name in enumerate(RANGES):
        table[row] = [motor == name or (motor[2:] == name and motor[1] == "F") for motor in robots.HAND_MOTORS]
    for motor, share in (("FFJ4", 1.0), ("MFJ4", 0.33), ("RFJ4", 0.33), ("LFJ4", 1.0)):
        table[list(RANGES).index("spread"), robots.HAND_MOTORS.index(motor)] = share
    return table


@dataclass(frozen=True)
class Paths:
    """For several holds: (holds, frames, 2, ...) arrays."""

    wrists: np.ndarray
    hands: np.ndarray
    away: np.ndarray
    """The move that takes each hand from pressing to waiting."""


class HoldBuilder:
    def __init__(self, cell: Cell, task: Task) -> None:
        self._task, self._synergies = task, _finger_synergies()
        self._model = build_scene(cell, task.item, 1.0)
        self._data = mujoco.MjData(self._model)

    def paths(self, stage: Stage, holds: np.ndarray, times: np.ndarray) -> Paths:
        """Hands that stay in each of `holds` at all `times`."""
        values = _LOW + holds * (_HIGH - _LOW)
        named = dict(zip(RANGES, values.T, strict=True))
        hands = values @ self._synergies
        rotation = geometry.multiply(geometry.from_rpy(values[:, 3:6]), _FACING_IN)
        tips = geometry.rotate(rotation[:, None], np.stack([self._fingertips(hand) for hand in hands]))
        touch = np.column_stack([tips[..., 0].mean(1), tips[..., 1].max(1) + _TIP_RADIUS_M, tips[..., 2].mean(1)])
        item = self._task.item
        goal = item.part_poses(self._task.goal_at(np.array([stage.start, *np.clip(times, stage.start, stage.end)])))
        wrists, away = [], []
        for side, part in enumerate(stage.parts):
            # Holds are laid out in the axes that the part has at rest.
            rest = item.part_poses(item.rest)[part]
            poses = geometry.compose(goal[:, part], geometry.invert(rest))
            corners = geometry.transform(rest, item.parts[part].corners)
            middle, half = corners.mean(0), np.ptp(corners, axis=0) / 2
            mirror = np.array([1.0, 1.0 - 2 * side, 1.0])
            spot = np.column_stack([named["along"] * half[0], named["press"] - half[1], named["up"] * half[2]])
            anchor = geometry.transform(poses[1:], (middle + spot * mirror)[:, None])
            turned = geometry.interpolate(poses[0], poses[1:], named["follow"][:, None, None])[..., 3:]
            orientation = rotation if side == 0 else _mirrored(rotation)
            position = anchor - geometry.rotate(turned, (touch * mirror)[:, None])
            wrists.append(join(position, geometry.multiply(turned, orientation[:, None])))
            outward = geometry.rotate(poses[1:, 3:], -mirror * [0, 1, 0])
            away.append(outward * (STANDOFF_M + named["press"])[:, None, None])
        spread = np.broadcast_to(hands[:, None, None], (len(holds), len(times), 2, hands.shape[-1]))
        return Paths(np.stack(wrists, axis=2), spread, np.stack(away, axis=2))

    def _fingertips(self, hand: np.ndarray) -> np.ndarray:
        """Of the right hand's four fingers, in its wrist frame."""
        self._data.qpos[joint_columns(self._model)[0, 6:]] = hand @ robots.MOTORS_TO_JOINTS[6:, 6:]
        mujoco.mj_kinematics(self._model, self._data)
        wrist = self._data.site("right_wrist")
        tips = np.array([self._data.site(f"right_{tip}").xpos for tip in robots.FINGERTIPS[:4]])
        return (tips - wrist.xpos) @ wrist.xmat.reshape(3, 3)


def _mirrored(wxyz: np.ndarray) -> np.ndarray:
    """The left wrist's orientation: the world is reflected in y, and the left hand is the right one reflected in x."""
    return geometry.from_matrix(np.diag([1.0, -1, 1]) @ geometry.to_matrix(wxyz) @ np.diag([-1.0, 1, 1]))


def hold_bounds(neighbour: np.ndarray | None, pause: float) -> tuple[np.ndarray, np.ndarray]:
    """In a short pause a hand has time to move to another place, but hardly to turn or to change its shape."""
    if neighbour is None:
        return np.zeros(len(RANGES)), np.ones(len(RANGES))
    leeway = np.array([1.0 if name in _PLACE else (pause / FULL_PAUSE_S) ** 3 for name in RANGES])
    return np.maximum(neighbour - leeway, 0.0), np.minimum(neighbour + leeway, 1.0)


def standing_off(paths: Paths, stage: Stage, times: np.ndarray, before: float, after: float) -> np.ndarray:
    """Wrist poses that reach in ahead of the stage and let go after it, given the pauses on both sides.

    Two stages share the pause between them. The first stage has the one before it to itself.
    """
    own = before if before == stage.start else before / 2
    hurry = min(1.0, 2 * own / FULL_PAUSE_S), min(1.0, after / FULL_PAUSE_S)
    reach_in = (stage.start - SETTLE_S * hurry[0] - times) / (REACH_IN_S * hurry[0])
    let_go = (times - stage.end - SETTLE_S * hurry[1]) / (LET_GO_S * hurry[1]) if after else 0 * times
    share = geometry.smoothstep(np.maximum(reach_in, let_go))[:, None, None]
    return join(paths.wrists[..., :3] + share * paths.away, paths.wrists[..., 3:])
