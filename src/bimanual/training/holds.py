"""A hold as a short table of numbers, and the wrist and finger paths that follow from it.

Each hand presses its leading fingertips on one spot of one part, and moves with that part. A hold has a row a hand.
The left hand's row describes its mirror image, so equal rows make a symmetric hold.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.tasks.stages import Stage
from bimanual.tasks.task import Task

STANDOFF_M = 0.05
"""How far from the object the fingertips wait."""
_NEAREST_WAIT = 0.2
"""The share of that which is left in the shortest first pause."""
REACH_IN_S, SETTLE_S, LET_GO_S = 0.6, 0.15, 0.4
FULL_PAUSE_S = 2.0
"""Enough to let go, change to any other hold and reach in, without hurry."""

RANGES = {
    "press": (-STANDOFF_M, 0.035),  # how far inside the surface the fingertips would be if they did not yield
    "follow": (0.3, 1.0),  # the share of the part's rotation that the hand makes too
    "slip": (0.0, 1.0),  # from coming straight at the surface to sliding in along the fingers
    "roll": (-1.7, 1.7),
    "pitch": (0.2, 1.45),  # of the forearm, down from level
    "toe_in": (-0.3, 0.8),
    "WRJ2": (-0.4, 0.15),
    "WRJ1": (-0.4, 0.4),
    "J3": (0.0, 1.2),
    "J0": (0.1, 2.0),
    "spread": (-0.33, 0.05),
    "THJ5": (-0.8, 0.8),
    "THJ4": (0.05, 1.0),
}
"""A row starts with these. Then come the spot and the surface's normal there, with the object at rest, and the part."""
PRESS, FOLLOW, SLIP, ROLL, PITCH, TOE_IN = range(6)
STYLE, POSTURE, RPY = slice(0, len(RANGES)), slice(ROLL, len(RANGES)), slice(ROLL, TOE_IN + 1)
SPOT, NORMAL, PART = slice(len(RANGES), len(RANGES) + 3), slice(len(RANGES) + 3, len(RANGES) + 6), len(RANGES) + 6
LOW, HIGH = np.array(list(RANGES.values())).T
MIRRORS = np.array([[1.0, 1.0, 1.0], [1.0, -1.0, 1.0]])
_FACING_IN = geometry.from_matrix(np.array([[0.0, 0, 1], [0, -1, 0], [1, 0, 0]]))
"""The right wrist with its fingers along x and its palm towards +y."""
_TURN_RAD_S = 0.8
"""What a wrist manages over a whole pause, of which about half goes on letting go and reaching in."""
_TIP_RADIUS_M, _LEADING_M, _CLEAR_M = 0.0075, 0.012, 0.004


def _finger_synergies() -> np.ndarray:
    table = np.zeros((len(RANGES), len(robots.HAND_MOTORS)))
    for row, name in enumerate(RANGES):
        table[row] = [motor == name or (motor[2:] == name and motor[1] == "F") for motor in robots.HAND_MOTORS]
    for motor, share in (("FFJ4", 1.0), ("MFJ4", 0.33), ("RFJ4", 0.33), ("LFJ4", 1.0)):
        table[list(RANGES).index("spread"), robots.HAND_MOTORS.index(motor)] = share
    return table


_SYNERGIES = _finger_synergies()


def hand_targets(holds: np.ndarray) -> np.ndarray:
    return holds[..., STYLE] @ _SYNERGIES


@dataclass(frozen=True)
class Slot:
    """A stage with the pauses around it. The last has none after it, and the hands keep hold."""

    stage: Stage
    before: float
    after: float

    @property
    def opens(self) -> bool:
        """Whether it is the task's first."""
        return self.before == self.stage.start


def slots_around(stages: list[Stage]) -> list[Slot]:
    pauses = np.diff([0.0, *(time for stage in stages for time in (stage.start, stage.end)), stages[-1].end])[::2]
    return [Slot(stage, before, after) for stage, before, after in zip(stages, pauses, pauses[1:], strict=False)]


@dataclass(frozen=True)
class Paths:
    """For several holds: (holds, frames, 2, ...) arrays."""

    wrists: np.ndarray
    hands: np.ndarray
    ease: np.ndarray
    """The move that takes each hand from pressing to just clear of the surface."""
    away: np.ndarray
    """And on from there to where it waits."""


class HoldBuilder:
    def __init__(self, cell: Cell) -> None:
        self._model = model = robot_spec(cell).compile()
        self._data, self._joints = mujoco.MjData(model), joint_columns(model)[0, 6:]
        self._tips = [model.body(f"right_hand_{tip}").id for tip in robots.FINGERTIPS[:4]]
        self._wrist = Arms(cell).wrists(np.zeros((2, 6)))[0]

    def paths(self, task: Task, stage: Stage, holds: np.ndarray, times: np.ndarray) -> Paths:
        """Hands that stay in each of `holds` at all `times`."""
        item, hands, normals = task.item, hand_targets(holds), holds[..., NORMAL]
        rotation = geometry.multiply(geometry.from_rpy(holds[..., RPY]), _FACING_IN)
        tips, pointing = geometry.rotate(rotation[..., None, :], self._fingertips(hands))
        depths = -(tips * normals[..., None, :]).sum(-1, keepdims=True)
        leading = np.maximum(depths - depths.max(-2, keepdims=True) + _LEADING_M, 0.0)
        leading /= leading.sum(-2, keepdims=True)
        touch = (leading * tips).sum(-2) - normals * (depths.max(-2) - (leading * depths).sum(-2) + _TIP_RADIUS_M)
        press, slip = holds[..., PRESS, None], holds[..., SLIP, None]
        away = (1 - slip) * normals - slip * (leading * pointing).sum(-2)
        ease = normals * np.maximum(press + _CLEAR_M, 0.0)
        spot, touch, ease, away = (
            (vector * MIRRORS)[:, None]
            for vector in (holds[..., SPOT] - press * normals, touch, ease, STANDOFF_M * away / (norm(away) + 1e-9))
        )
        goal = task.goal_at(np.array([stage.start, *np.clip(times, stage.start, stage.end)]))
        moves = geometry.compose(item.part_poses(goal), geometry.invert(item.part_poses(item.rest)))
        moves = moves[:, holds[..., PART].astype(int)].swapaxes(0, 1)
        first, moves = moves[:, :1], moves[:, 1:]
        turned = geometry.interpolate(first, moves, holds[:, None, :, FOLLOW, None])[..., 3:]
        orientation = np.stack([rotation[:, 0], _mirrored(rotation[:, 1])], axis=1)[:, None]
        position = geometry.transform(moves, spot) - geometry.rotate(turned, touch)
        wrists = join(position, geometry.multiply(turned, orientation))
        hands = np.broadcast_to(hands[:, None], (*wrists.shape[:-1], hands.shape[-1]))
        return Paths(wrists, hands, geometry.rotate(moves[..., 3:], ease), geometry.rotate(moves[..., 3:], away))

    def _fingertips(self, hands: np.ndarray) -> np.ndarray:
        """Where the right hand's four fingers end, then which way they point, in its wrist frame."""
        data, frames = self._data, []
        for angles in hands.reshape(-1, hands.shape[-1]) @ robots.EVEN_SPLIT[6:, 6:]:
            data.qpos[self._joints] = angles
            mujoco.mj_kinematics(self._model, data)
            frames.append(join(data.xpos[self._tips], data.xquat[self._tips]))
        poses = geometry.compose(geometry.invert(self._wrist), np.reshape(frames, (*hands.shape[:-1], 4, 7)))
        offset = np.array(robots.FINGERTIP_OFFSET)
        return np.stack([geometry.transform(poses, offset), geometry.rotate(poses[..., 3:], offset / norm(offset))])


def _mirrored(wxyz: np.ndarray) -> np.ndarray:
    """The left wrist's orientation: the world is reflected in y, and the left hand is the right one reflected in x."""
    return geometry.from_matrix(np.diag([1.0, -1, 1]) @ geometry.to_matrix(wxyz) @ np.diag([-1.0, 1, 1]))


def style_bounds(neighbour: np.ndarray | None, pause: float) -> tuple[np.ndarray, np.ndarray]:
    """In a short pause a hand has time to move to another place, but hardly to turn or to change its shape."""
    low, high = np.tile(LOW, (2, 1)), np.tile(HIGH, (2, 1))
    if neighbour is not None:
        leeway = np.minimum((pause / FULL_PAUSE_S) ** 3 * (HIGH - LOW)[POSTURE], _TURN_RAD_S * pause)
        low[:, POSTURE] = np.maximum(low[:, POSTURE], neighbour[:, POSTURE] - leeway)
        high[:, POSTURE] = np.minimum(high[:, POSTURE], neighbour[:, POSTURE] + leeway)
    return low, high


def angles_of(wxyz: np.ndarray) -> np.ndarray:
    """The `RPY` of both rows that give these two wrist orientations."""
    turns = geometry.multiply(np.stack([wxyz[0], _mirrored(wxyz[1])]), geometry.conjugate(_FACING_IN))
    return np.array([geometry.to_rpy(turn) for turn in turns])


def standing_off(paths: Paths, slot: Slot, until: np.ndarray, since: np.ndarray) -> np.ndarray:
    """Wrist poses that reach in ahead of the stage and let go after it, given the time until and since it.

    Two stages share the pause between them. The first has its own, and if that is short the hands wait nearer.
    """
    hurry = min(1.0, (1 + slot.opens) * slot.before / FULL_PAUSE_S), min(1.0, slot.after / FULL_PAUSE_S)
    reach_in = (until - SETTLE_S * hurry[0]) / (REACH_IN_S * hurry[0])
    let_go = (since - SETTLE_S * hurry[1]) / (LET_GO_S * hurry[1]) if slot.after else 0 * since
    share = np.maximum(reach_in, let_go)[:, None, None]
    far = np.where(slot.opens & (until > 0), max(_NEAREST_WAIT, hurry[0] ** 2), 1.0)[:, None, None]
    moves = geometry.smoothstep(share / 0.8) * paths.ease + geometry.smoothstep((share - 0.1) / 0.9) * far * paths.away
    return join(paths.wrists[..., :3] + moves, paths.wrists[..., 3:])
