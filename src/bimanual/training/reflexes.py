"""Three feedback rules that steady a plan. The search judges grasps under them, and the teacher starts from them.

The hands go to where a free object really stands. They turn a carried one back by as much as it has slipped. And a
hand closes further, or less far, if its fingers meet the surface later or sooner than planned.
"""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, flatten, join, like, norm, unflatten
from bimanual.cell.robots import HAND_MOTORS, JOINTS_TO_MOTORS
from bimanual.planning.hand_model import STIFFNESS
from bimanual.policies.action import GRIP_POINT, encode_hands
from bimanual.policies.grasps import HandPaths
from bimanual.policies.reference import airborne
from bimanual.sim_bridge.episodes import Episodes
from bimanual.tasks.stages import Stage

_RIGHTING, _MAX_SLIP_RAD = 0.7, 0.2
_CLOSING, _CLOSURE_RANGE = 0.6, (-3.0, 3.0)
"""The range is in units of the planned squeeze."""
_FADE_S = 0.8


class Cues(NamedTuple):
    """What the plan says of one moment, for each world."""

    free: Array
    """From 0 while the hands carry the object to 1 while it stands by itself."""
    closed: Array
    squeezes: Array
    rest: Array
    """Whatever else the table has."""


def cue_table(stages: tuple[Stage, ...], times: np.ndarray, paths: HandPaths) -> np.ndarray:
    """A row for each frame, which `read_cues` takes apart."""
    outside = [np.maximum(stage.start + _FADE_S - times, times - stage.end) for stage in stages if stage.carries]
    free = geometry.smoothstep(np.min([0 * times + _FADE_S, *outside], axis=0) / _FADE_S)
    return join(free[:, None], flatten(paths.closed, 2), flatten(paths.squeezes, 2))


def read_cues(episodes: Episodes, tables: np.ndarray) -> Cues:
    """`tables` has one for each of the episodes' plans."""
    row, end = episodes.plans.values_at(tables, episodes.time[:, None])[:, 0], 3 + 2 * len(HAND_MOTORS)
    return Cues(row[:, :1], row[:, 1:3, None], unflatten(row[:, 3:end], 2, -1), row[:, end:])


def with_reflexes(episodes: Episodes, cues: Cues) -> Array:
    """The action that follows the plan under these rules."""
    pilot, control, physics, time = episodes.pilot, episodes.pilot.control, episodes.physics, episodes.time
    expected, planned = episodes.plans.expected_at(episodes.start, time), pilot.planned(episodes.start, time)
    axes = geometry.to_matrix(expected[:, 3:7])
    levers = (geometry.transform(planned, like(GRIP_POINT, time)) - expected[:, None, :3]) @ axes
    displaced = (episodes.untouched * like([1, 1, 0, 0, 0, 1], time) * cues.free)[:, None]
    # What the wrists themselves are off by is no slip.
    wrists = geometry.turn(planned[..., 3:], physics.frames[:, :2, 3:7])
    held = (cues.closed * wrists).sum(1) / clip(cues.closed.sum(1), 1.0, 2.0)
    slip = (geometry.turn(expected[:, 3:7], physics.states[:, 3:7]) - held)[:, None] @ axes
    righting = -_RIGHTING * clip(slip, -_MAX_SLIP_RAD, _MAX_SLIP_RAD) * cues.closed
    righting = righting * clip(airborne(expected)[:, None] + like([0, 0, 1], time), 0.0, 1.0)  # standing, it only yaws
    shifts = displaced[..., :3] + geometry.cross(displaced[..., 3:], levers)
    shifts = shifts + geometry.cross(righting, levers - like(pilot.item.bottom.centre, time))
    hands = pilot.planned_hands(time + control.lead_s + control.smoothing_s)
    bends = _CLOSING * clip(closure(episodes, cues), *_CLOSURE_RANGE) * cues.closed**4 * cues.squeezes
    turns = displaced[..., 3:] + righting
    return join(shifts / control.max_shift_m, turns / control.max_turn_rad, encode_hands(control, hands + bends, hands))


def closure(episodes: Episodes, cues: Cues) -> Array:
    """How far each hand has closed past where it should touch, in units of its planned squeeze: (worlds, 2, 1)."""
    past = deflections(episodes) + cues.squeezes
    weighted = cues.squeezes * like(STIFFNESS**0.5, past)
    return (weighted * like(STIFFNESS**0.5, past) * past).sum(-1)[..., None] / (norm(weighted) ** 2 + 0.01)


def deflections(episodes: Episodes) -> Array:
    """The hands' motor positions less their planned targets."""
    joints = episodes.physics.joints
    return (joints @ like(JOINTS_TO_MOTORS, joints))[..., 6:] - episodes.pilot.planned_hands(episodes.time)
