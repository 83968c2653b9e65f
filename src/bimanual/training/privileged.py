"""What the teacher sees, does and is paid for."""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, flatten, join, like, namespace, norm, unflatten
from bimanual.planning.hand_model import posture
from bimanual.policies.action import GRIP_POINT, Control, encode_hands
from bimanual.sim_bridge.episodes import Episodes
from bimanual.training.goal_set import GoalSet
from bimanual.training.reflexes import Cues, closure, deflections, read_cues, with_reflexes

SIZE = 527
_FORCE_SCALE_N, FIRM_GRIP_N = 10.0, 40.0
_BENDS = np.array(
    [
        *(posture(**{f"{finger}J3": 1.0, f"{finger}J0": 0.5}) for finger in ("FF", "MF", "RF", "LF")),
        posture(THJ5=1.0),
        posture(THJ4=1.0),
        posture(THJ2=1.0, THJ1=1.0),
    ]
)
"""Each finger bends by itself, and the thumb in three ways."""
SYNERGY_ACTIONS = 6 + 1 + 2 * (6 + 1 + len(_BENDS))


class Privileged(NamedTuple):
    table: Array
    """Table 5."""
    forces: Array
    smoothed: Array
    rule: Array
    """The action of the plan under its reflexes."""
    cues: Cues
    fingers: Array
    """For each hand, how far its motors are from their planned targets, then how far it has closed."""
    displaced: Array
    """The shift and turn by which the object stands off its goal. It fades out when the hands are to carry it."""


def look(episodes: Episodes, goals: GoalSet) -> Privileged:
    physics, pilot, time = episodes.physics, episodes.pilot, episodes.time
    frames, states = physics.frames, physics.states
    table = join(
        flatten(join(physics.joints, physics.joint_speeds), 2),
        flatten(frames[:, :4], 2),  # wrists, the object's base and its top
        frames[:, 2],  # its bottom, which is its base
        states[:, 7:],
        physics.hinge_speeds,
        pilot.windows(episodes.start, time, states),
        flatten(frames[:, 4:], 2),
    )
    cues = read_cues(episodes, goals.cues)
    displaced = episodes.untouched * like([1, 1, 0, 0, 0, 1], time) * cues.free
    fingers, rule = join(deflections(episodes), closure(episodes, cues)), with_reflexes(episodes, cues)
    return Privileged(table, physics.grip_forces, episodes.smoothed + 0, rule, cues, fingers, displaced)


class _Frames(NamedTuple):
    axes: Array
    """The goal's, as columns."""
    goal: Array
    wrists: Array
    planned: Array
    bottom: Array


def _frames(table: Array) -> _Frames:
    bottom, goal = table[..., 146:159], table[..., 187:194]
    axes = geometry.to_matrix(geometry.multiply(geometry.from_rotvec(goal[..., 3:6]), bottom[..., 3:7]))
    return _Frames(axes, goal, unflatten(table[..., 120:146], 2, 13), unflatten(table[..., 257:271], 2, 7), bottom)


def _grips(wrists: Array) -> Array:
    return geometry.transform(wrists, like(GRIP_POINT, wrists))


def _misalignment(frames: _Frames) -> Array:
    """How far each hand is, in the object's frame, from where the plan has it in the goal's."""
    actual = (_grips(frames.wrists) - frames.bottom[..., None, :3]) @ geometry.to_matrix(frames.bottom[..., 3:7])
    return actual - (_grips(frames.planned) - frames.goal[..., None, :3]) @ frames.axes


def raw_inputs(seen: Privileged) -> Array:
    extras = flatten(seen.forces, 3) / _FORCE_SCALE_N, flatten(seen.smoothed, 2), flatten(seen.rule, 2)
    return join(seen.table, *extras, seen.cues.rest, seen.displaced)


def relative_inputs(seen: Privileged) -> Array:
    """A fixed first layer: errors against the goal and the plan, in the goal's axes, each of about unit size."""
    table, frames = seen.table, _frames(seen.table)
    bottom, goal, wrists = frames.bottom, frames.goal, frames.wrists
    coming = table[..., 201:208] - goal  # the goal's change over two steps of its window
    vectors = join(
        coming[..., :3] * 50,
        coming[..., 3:6] * 10,
        (bottom[..., :3] - goal[..., :3]) * 60,
        goal[..., 3:6] * 40,
        bottom[..., 7:10] * 5,
        bottom[..., 10:13] * 1.5,
        flatten(_grips(wrists) - _grips(frames.planned), 2) * 60,
        flatten(geometry.turn(frames.planned[..., 3:], wrists[..., 3:7]), 2) * 15,
        flatten(wrists[..., 7:10], 2) * 3,
        flatten(seen.forces, 3) / _FORCE_SCALE_N,
    )
    bends, closed = seen.fingers[..., :-1], seen.fingers[..., -1:]
    return clip(
        join(
            flatten(unflatten(vectors, -1, 3) @ frames.axes, 2),
            flatten(_misalignment(frames), 2) * 60,
            (table[..., 185:186] - goal[..., 6:]) * 10,
            table[..., 186:187],
            join(coming[..., 6:] * 6, goal[..., 6:], clip(goal[..., 2:3] * 25, 0.0, 1.0)),
            flatten(join(bends[..., :2] * 15, bends @ like(_BENDS.T, table) * 10, closed / 2, seen.cues.closed), 2),
            flatten(seen.smoothed[..., :6], 2) * 3,
            seen.displaced * 40,
            seen.cues.rest,
        ),
        -5.0,
        5.0,
    )


def from_synergies(control: Control, seen: Privileged, synergies: Array) -> Array:
    """A residual on the reflexes from a few meaningful moves: both hands about the object, a squeeze between them, and
    then each hand's wrist, its grasp's squeeze, and its fingers."""
    xp, frames = namespace(synergies), _frames(seen.table)
    shift, turn, squeeze = synergies[..., None, :3], synergies[..., None, 3:6], synergies[..., None, 6:7]
    own = unflatten(synergies[..., 7:], 2, -1)
    grips = (_grips(frames.planned) - frames.goal[..., None, :3]) @ frames.axes
    levers = grips - xp.mean(grips, axis=-2, keepdims=True)
    shifts = 0.015 * shift + geometry.cross(0.06 * turn, levers) - 0.004 * squeeze * levers / norm(levers)
    shifts, turns = shifts + 0.005 * own[..., :3], 0.06 * turn + 0.03 * own[..., 3:6]
    bends = own[..., 6:7] * seen.cues.squeezes + 0.06 * own[..., 7:] @ like(_BENDS, synergies)
    hands = encode_hands(control, bends, 0 * bends) - encode_hands(control, 0 * bends, 0 * bends)
    return seen.rule + join(shifts / control.max_shift_m, turns / control.max_turn_rad, hands)


def reward(errors: Array, weights: tuple[float, float, float], seen: Privileged, actions: Array) -> Array:
    """Equation 1, less for hands that stray from the object together, for a crushing grip and for large actions."""
    xp = namespace(errors)
    astray = norm(xp.mean(_misalignment(_frames(seen.table)), axis=-2))[..., 0]
    crush = clip(norm(seen.forces.sum(-2))[..., 0] / FIRM_GRIP_N - 1, 0.0, 2.0).sum(-1)
    penalty = 15 * astray + crush + 0.3 * xp.mean(actions * actions, axis=-1)
    return xp.exp(-(errors @ like(weights, errors)) - penalty)
