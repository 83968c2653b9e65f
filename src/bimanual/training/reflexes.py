"""A rule that steadies a traced plan. The search tunes the plan under it, and the teacher starts from it."""

from bimanual import geometry
from bimanual.arrays import Array, clip, join, like, namespace
from bimanual.cell.robots import ARM_SERVO_LAG_S
from bimanual.policies.action import GRIP_POINT
from bimanual.sim_bridge.episodes import Episodes
from bimanual.training.tracing.touches import airborne

_RIGHTING, _MAX_TURN_RAD = 0.4, 0.15
_CATCHING_UP = 0.7


def with_reflexes(episodes: Episodes) -> Array:
    """The plan's action, with both hands turning a carried object back to its goal, and a sluggish arm sent ahead."""
    pilot, control, variation = episodes.pilot, episodes.pilot.control, episodes.variation
    xp, due = namespace(episodes.time), episodes.time + control.lead_s + control.smoothing_s
    wrists = pilot.plan.wrists_at(episodes.start, xp.stack([due, due + ARM_SERVO_LAG_S], axis=-1))
    goal, grips = pilot.goal(episodes.start, due), geometry.transform(wrists, like(GRIP_POINT, due))
    axes, now = geometry.to_matrix(goal[:, 3:7]), episodes.goal
    askew = geometry.to_rotvec(geometry.compose(geometry.invert(now), episodes.physics.states)[:, 3:])
    turn = (clip(-_RIGHTING * askew, -_MAX_TURN_RAD, _MAX_TURN_RAD) * airborne(goal))[:, None]
    levers = (grips[:, 0] - goal[:, None, :3]) @ axes - like(pilot.item.bottom.centre, due)
    late = _CATCHING_UP * (variation.damping[..., :1] / variation.stiffness[..., :1] - 1)
    shifts = geometry.cross(turn, levers) + late * ((grips[:, 1] - grips[:, 0]) @ axes)
    turns = turn + late * (geometry.turn(wrists[:, 0, :, 3:], wrists[:, 1, :, 3:]) @ axes)
    action = pilot.blind_action(episodes.time)
    return join(shifts / control.max_shift_m, turns / control.max_turn_rad, action[..., 6:])
