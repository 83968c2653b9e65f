"""First guesses at grasps: from the object's geometry, from a person's hands, and near grasps that did well."""

from typing import NamedTuple, Self

import numpy as np

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.planning.hand_model import FINGERS, MOTORS, THUMB, HandModel, posture
from bimanual.planning.roles import Role, Surroundings
from bimanual.tasks.stages import TOP
from bimanual.tasks.task import Task

_SPOTS = 6000
_TIP_M, _WIDEST_PINCH_M, _TOUCHING_M = 0.0075, 0.125, 0.016
_FINGER_SETS = np.array([[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0]], dtype=bool)
_FINGER_SET_ODDS = [0.45, 0.27, 0.2, 0.05, 0.03]
"""The first or the middle finger is always among those that touch."""
_PITCH, _TOE_IN = (-0.1, 1.45), (-0.4, 1.3)
"""Of the forearm, down from level and in from straight ahead: about what the arms can take."""
_RELAXED = posture(FJ3=0.5, FJ0=0.5, THJ5=0.1, THJ4=0.8, THJ2=0.1, THJ1=0.2)


class Guesses(NamedTuple):
    """One row a grasp, in the frame of its part as its role begins."""

    wrists: np.ndarray
    motors: np.ndarray
    tips: np.ndarray
    """Where the middle of each fingertip should be, (grasps, 5, 3)."""
    touches: np.ndarray
    """Which fingertips should touch."""
    follow: np.ndarray
    firmness: np.ndarray
    """A factor on the squeeze that the analysis of forces asks for."""
    press: np.ndarray
    """How far the wrist goes on past the fitted pose, as the hand closes."""
    deepen: np.ndarray

    @property
    def pivots(self) -> np.ndarray:
        return _middle(self.tips, self.touches)

    def only(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


def from_geometry(role: Role, around: Surroundings, model: HandModel, count: int, rng: np.random.Generator) -> Guesses:
    """Fingertips side by side on one spot. Where the part is thin enough, the thumb often opposes them."""
    spots, normals = _spots(role, around, count, rng)
    middle = role.item.part_poses(role.states[len(role.states) // 2])[role.part]
    follow = np.where(rng.uniform(size=count) < 0.4, 1.0, rng.uniform(0.2, 1.0, count))
    forearms = geometry.rotate(geometry.conjugate(middle[3:]), _forearms(role.side, count, rng))
    # The palm turns towards the surface, and the fingers bend until their pads or their ends meet it.
    towards = -normals + 0.2 * rng.normal(size=normals.shape)
    across = np.cross(forearms, towards) * np.where((rng.uniform(size=(count, 1)) < 0.1) & (role.part == TOP), -1, 1)
    across /= norm(across)
    turns = geometry.from_matrix(np.stack([across, np.cross(forearms, across), forearms], axis=-1))
    angle = np.arccos((forearms * -normals).sum(1).clip(-1, 1))
    bend = (angle - rng.uniform(0.3, 1.5, count)).clip(0.0, 2.2)
    wrist, curl = rng.uniform(-0.35, 0.35, count), rng.uniform(0.0, 0.9, count) * (bend + 0.3).clip(max=1)
    curl *= np.where((rng.uniform(size=count) < 0.6) & (role.part == TOP), 0.1, 1.0)  # a light load leaves J1 straight
    opposite, width = _opposite(role, around, spots, normals)
    pinches = (width < _WIDEST_PINCH_M) & (angle > 1.1) & (rng.uniform(size=count) < 0.75)
    motors = posture(
        WRJ2=rng.uniform(-0.3, 0.1, count),
        WRJ1=wrist,
        FJ3=(bend - wrist - curl).clip(0.0, 1.4),
        FJ0=curl,
        THJ5=np.where(pinches, 0.2, rng.uniform(-0.7, 0.3, count)),
        THJ4=np.where(pinches, 1.05, rng.uniform(0.1, 0.8, count)),
        THJ2=0.1,
        THJ1=0.2,
    )
    motors += rng.uniform(0, 0.3, (count, 1)) * posture(FFJ4=-1, MFJ4=-0.33, RFJ4=-0.33, LFJ4=-1)
    touches = np.column_stack([rng.choice(_FINGER_SETS, count, p=_FINGER_SET_ODDS), np.zeros(count, dtype=bool)])
    tips = model.posed(join(0 * spots, turns), motors).centres[:, model.tips]
    shift = spots - _middle(tips, touches)
    tips += shift[:, None]
    tips[pinches, THUMB], touches[:, THUMB] = opposite[pinches], pinches | (rng.uniform(size=count) < 0.2)
    # A fingertip that hooks the top is kept under its edge by a push across the way that it moves.
    moving = np.cross(role.item.hinge_axis, spots)
    inward = (normals * moving).sum(1, keepdims=True) * moving / norm(moving) ** 2 - normals
    hooks = (role.part == TOP) & ~pinches[:, None] & (norm(inward) < 0.95)
    inward *= hooks / norm(inward).clip(0.3)
    press, deepen = rng.uniform(0, 0.003, (count, 1)) * inward, rng.uniform(0.004, 0.016, (count, 1)) * inward
    return Guesses(join(shift, turns), motors, tips, touches, follow, np.ones(count), press, deepen)


def from_a_person(
    task: Task, role: Role, around: Surroundings, model: HandModel, count: int, rng: np.random.Generator
) -> Guesses:
    """The person's grasp at random moments of the role. Those in which the hand is off this part are left out."""
    assert task.wrists is not None
    rows = np.searchsorted(task.times, rng.uniform(*role.span, count)).clip(max=len(task.times) - 1)
    inward = geometry.invert(task.item.part_poses(task.states[rows])[:, role.part])
    wrists, motors = geometry.compose(inward, task.wrists[rows, role.side]), np.tile(_RELAXED, (count, 1))
    own = model.posed(wrists, motors).centres[:, model.tips]
    tips = own if task.fingertips is None else geometry.transform(inward[:, None], task.fingertips[rows, role.side])
    gaps = _surface(role, around, tips.reshape(-1, 3))[0].reshape(count, FINGERS)
    # From wrists alone, the fingertips are known only roughly.
    touches = gaps < (_TOUCHING_M if task.fingertips is not None else 3 * _TOUCHING_M)
    wrists[:, :3] += (tips - own).mean(1)
    guesses = Guesses(wrists, motors, tips, touches, np.ones(count), np.ones(count), *np.zeros((2, count, 3)))
    return varied(guesses.only(touches[:, 0] | touches[:, 1]), 2.0, rng)


def varied(grasps: Guesses, spread: float, rng: np.random.Generator) -> Guesses:
    """Each a little elsewhere, turned and bent, sometimes with a finger more or less."""
    count = len(grasps.wrists)
    scale = spread * rng.uniform(0.2, 1.2, (count, 1))
    turns, pivots = geometry.from_rotvec(0.15 * scale * rng.normal(size=(count, 3))), grasps.pivots
    moves = join(pivots - geometry.rotate(turns, pivots) + 0.008 * scale * rng.normal(size=(count, 3)), turns)
    tips = geometry.transform(moves[:, None], grasps.tips) + 0.003 * scale[..., None] * rng.normal(
        size=grasps.tips.shape
    )
    touches = grasps.touches ^ (rng.uniform(size=grasps.touches.shape) < 0.1 * scale)
    touches[:, 0] |= ~touches[:, :2].any(1)
    together = rng.normal(size=(count, 2)) @ np.array([posture(FJ3=1), posture(FJ0=1)])
    return Guesses(
        geometry.compose(moves, grasps.wrists),
        grasps.motors + 0.1 * scale * (together + 0.6 * rng.normal(size=(count, MOTORS))),
        tips,
        touches,
        (grasps.follow + 0.12 * scale[:, 0] * rng.normal(size=count)).clip(0.0, 1.0),
        *pressing_otherwise(grasps, 0.5 * spread, rng)[-3:],
    )


def pressing_otherwise(grasps: Guesses, spread: float, rng: np.random.Generator) -> Guesses:
    """The same grasps, each pressing a little differently. They need no new fit."""
    firmness = grasps.firmness * np.exp(0.4 * spread * rng.normal(size=grasps.firmness.shape))
    press = grasps.press + 0.002 * spread * rng.normal(size=grasps.press.shape)
    deepen = grasps.deepen + 0.004 * spread * rng.normal(size=grasps.press.shape)
    return grasps._replace(firmness=firmness.clip(0.3, 4.0), press=press, deepen=deepen)


def _middle(tips: np.ndarray, touches: np.ndarray) -> np.ndarray:
    return (tips * touches[..., None]).sum(1) / touches.sum(1, keepdims=True)


def _forearms(side: int, count: int, rng: np.random.Generator) -> np.ndarray:
    pitch, toe_in = rng.uniform(*_PITCH, count), rng.uniform(*_TOE_IN, count) * (1 - 2 * side)
    return np.column_stack([np.cos(pitch) * np.cos(toe_in), np.cos(pitch) * np.sin(toe_in), -np.sin(pitch)])


def _to_parts(role: Role, around: Surroundings, points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Distances and normals of each part as the role begins, for points in the frame of the role's own."""
    poses = role.item.part_poses(role.states[0])
    placements = geometry.compose(geometry.invert(poses[role.part]), poses)[:, None, None]
    found = [part.nearest(points[None], pose, 1.0) for part, pose in zip(around.parts, placements, strict=True)]
    return [(distances[0], normals[0]) for distances, normals in found]


def _surface(role: Role, around: Surroundings, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance and the normal of the surface that this role may touch."""
    bottom, top = parts = _to_parts(role, around, points)
    if role.swings:
        return parts[role.part]
    return np.minimum(bottom[0], top[0]), np.where((top[0] < bottom[0])[:, None], top[1], bottom[1])


def _spots(role: Role, around: Surroundings, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Places for the middle of a fingertip, with their normals. Thin faces are drawn as often as wide ones."""
    item, poses = role.item, role.item.part_poses(role.states[0])
    parts = [role.part] if role.swings else [0, 1]
    corners = np.concatenate([geometry.transform(poses[part], item.parts[part].corners) for part in parts])
    corners = geometry.transform(geometry.invert(poses[role.part]), corners)
    spots = rng.uniform(corners.min(0) - 2 * _TIP_M, corners.max(0) + 2 * _TIP_M, (_SPOTS, 3))
    for _ in range(3):
        distances, normals = _surface(role, around, spots)
        spots = spots - (distances - _TIP_M)[:, None] * normals
    placed, outward = geometry.transform(poses[role.part], spots), geometry.rotate(poses[role.part, 3:], normals)
    odds = (np.min([found[0] for found in _to_parts(role, around, spots)], axis=0) > 0.8 * _TIP_M) * 1.0
    if around.support:
        odds *= around.support.nearest(placed[None], geometry.IDENTITY[None, None], 1.0)[0][0] > 0.8 * _TIP_M
    looks = np.round(1.2 * outward).astype(int) @ [9, 3, 1] + 13
    odds /= (np.bincount(looks, odds)[looks] + 0.003 * _SPOTS) * (1 + np.count_nonzero(np.round(1.2 * outward), 1) ** 2)
    odds *= np.where(outward[:, 1] * (1 - 2 * role.side) > 0.5, 0.15, 1.0)  # the far side is hard to reach
    if role.part == TOP:
        opening = np.cross(item.hinge_axis, spots) * np.sign(max(role.states[:, 7] - role.states[0, 7], key=abs))
        along = (opening * normals).sum(1) / norm(opening)[:, 0]
        odds *= norm(opening)[:, 0] ** 3 * np.interp(along, [-0.5, 0.0, 0.4], [6.0, 1.0, 0.3])
    rows = rng.choice(_SPOTS, count, p=(odds + 1e-30) / (odds + 1e-30).sum())
    return spots[rows], normals[rows]


def _opposite(
    role: Role, around: Surroundings, spots: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first place straight through the surface that has room for the thumb, and how far off that is."""
    depths = np.arange(2 * _TIP_M, _WIDEST_PINCH_M + 0.004, 0.004)
    points = spots[:, None] - depths[:, None] * normals[:, None]
    free = _surface(role, around, points.reshape(-1, 3))[0].reshape(len(spots), -1) > _TIP_M
    return points[np.arange(len(spots)), free.argmax(1)], np.where(free.any(1), depths[free.argmax(1)], np.inf)
