"""What the teacher sees, does and is paid for."""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, flatten, join, like, namespace, norm, unflatten
from bimanual.cell.robots import HAND_MOTORS, JOINTS_TO_MOTORS
from bimanual.policies.action import GRIP_POINT, Control, encode_hands
from bimanual.sim_bridge.episodes import Episodes
from bimanual.training.drills import Drills
from bimanual.training.reflexes import with_reflexes

SIZE = 527
_FORCE_SCALE_N, FIRM_GRIP_N = 10.0, 40.0
_SYNERGIES = (("FFJ3", "MFJ3", "RFJ3", "LFJ3"), ("FFJ0", "MFJ0", "RFJ0", "LFJ0"))
_CURLS = np.array([[float(motor in group) for motor in HAND_MOTORS] for group in _SYNERGIES])
SYNERGY_ACTIONS = 6 + 1 + 2 * (6 + len(_SYNERGIES))


class Privileged(NamedTuple):
    table: Array
    """Table 5."""
    forces: Array
    smoothed: Array
    blind: Array
    """The plan's own action, with the reflexes if it is traced."""
    phase: Array
    displaced: Array
    """The shift and turn by which the object stands off its goal. It fades out when the hands are to carry it."""


def look(episodes: Episodes, drills: Drills) -> Privileged:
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
    cue = pilot.plan.values_at(drills.cues, time[:, None])[:, 0]
    displaced = episodes.untouched * like([1, 1, 0, 0, 0, 1], time) * cue[:, :1]
    blind = with_reflexes(episodes) if drills.traced else pilot.blind_action(time)
    return Privileged(table, physics.grip_forces, episodes.smoothed + 0, blind, cue[:, 1:], displaced)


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
    extras = flatten(seen.forces, 3) / _FORCE_SCALE_N, flatten(seen.smoothed, 2), flatten(seen.blind, 2), seen.phase
    return join(seen.table, *extras, seen.displaced)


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
    motors = unflatten(table[..., :120], 2, 60)[..., :30] @ like(JOINTS_TO_MOTORS, table)
    bends = encode_hands(motors[..., 6:]) - seen.blind[..., 6:]
    return clip(
        join(
            flatten(unflatten(vectors, -1, 3) @ frames.axes, 2),
            flatten(_misalignment(frames), 2) * 60,
            (table[..., 185:186] - goal[..., 6:]) * 10,
            table[..., 186:187],
            join(coming[..., 6:] * 6, goal[..., 6:], clip(goal[..., 2:3] * 25, 0.0, 1.0)),
            flatten(join(bends[..., :2], bends @ like(_CURLS.T, table) / 4), 2) * 5,
            flatten(seen.smoothed[..., :6], 2) * 3,
            seen.displaced * 40,
            seen.phase,
        ),
        -5.0,
        5.0,
    )


def from_synergies(control: Control, seen: Privileged, synergies: Array) -> Array:
    """A residual on the plan from a few meaningful moves: both hands about the object, a squeeze, then each hand.

    With no output at all, the hands follow an object that stands off its goal. PPO refines that.
    """
    xp, frames = namespace(synergies), _frames(seen.table)
    shift, turn, squeeze = synergies[..., None, :3], synergies[..., None, 3:6], synergies[..., None, 6:7]
    own = unflatten(synergies[..., 7:], 2, -1)
    grips = (_grips(frames.planned) - frames.goal[..., None, :3]) @ frames.axes
    levers = grips - xp.mean(grips, axis=-2, keepdims=True)
    shifts = 0.015 * shift + geometry.cross(0.08 * turn, levers) - 0.015 * squeeze * levers / norm(levers)
    offset, yaw = seen.displaced[..., None, :3], seen.displaced[..., None, 3:]
    shifts = shifts + 0.008 * own[..., :3] + offset + geometry.cross(yaw, grips)
    turns = 0.08 * turn + 0.05 * own[..., 3:6] + yaw
    curls = 0.15 * own[..., 6:] @ like(_CURLS, synergies)
    return seen.blind + join(shifts / control.max_shift_m, turns / control.max_turn_rad, curls)


def reward(errors: Array, weights: tuple[float, float, float], seen: Privileged, actions: Array) -> Array:
    """Equation 1, less for hands that stray from the object together, for a crushing grip and for large actions."""
    xp = namespace(errors)
    astray = norm(xp.mean(_misalignment(_frames(seen.table)), axis=-2))[..., 0]
    crush = clip(norm(seen.forces.sum(-2))[..., 0] / FIRM_GRIP_N - 1, 0.0, 2.0).sum(-1)
    penalty = 15 * astray + crush + 0.3 * xp.mean(actions * actions, axis=-1)
    return xp.exp(-(errors @ like(weights, errors)) - penalty)
