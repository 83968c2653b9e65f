"""What is done to a world from outside: where the object is put, pushes on it, and noise on the actions."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, join, like, namespace, norm
from bimanual.sim_bridge.device import Draws
from bimanual.sim_bridge.scene import SUPPORT_FRICTION
from bimanual.sim_bridge.variation import GRAVITY, Variation
from bimanual.tasks.metric import RESET_RADIUS_M, RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject

PUSH_S = 0.1
_TIPPING_SHARE, _MAX_FOOT_M = 0.8, 0.1
"""A large object overhangs its support, and tips about that edge."""


def level_vectors(length: Array, bearing: Array) -> Array:
    xp = namespace(bearing)
    return xp.stack([length * xp.cos(bearing), length * xp.sin(bearing), 0 * bearing], axis=-1)


def reset_poses(draws: Draws, count: int) -> Array:
    """x, y and yaw, uniform over appendix C.3's region."""
    places = level_vectors(RESET_RADIUS_M * draws.uniform(0, 1, count) ** 0.5, draws.uniform(0, 2 * np.pi, count))
    return join(places[:, :2], draws.uniform(-RESET_YAW_RAD, RESET_YAW_RAD, (count, 1)))


def shove(item: HingedObject, variation: Variation, slide: Array) -> Array:
    """The force and torque that, held for `PUSH_S`, would slide a resting object by the horizontal vector `slide`.

    The torque, about the bottom part's centre, puts the force where it neither tips nor turns the object. An object so
    tall that it would topple as it stops is left alone.
    """
    distance = norm(slide)
    direction, gravity = slide / (distance + 1e-9), like(GRAVITY, slide) + variation.gravity
    braking = (SUPPORT_FRICTION * variation.object_friction * -gravity[:, 2] - (gravity * direction).sum(-1))[:, None]
    braking = clip(braking, 0.1, np.inf)
    # distance = a T^2 / 2 + (a T)^2 / (2 braking), solved for the net acceleration a
    acceleration = braking / 2 * ((1 + 8 * distance / (braking * PUSH_S**2)) ** 0.5 - 1)
    force = item.mass * variation.object_mass[:, None] * (acceleration + braking) * direction
    lowered = like(item.centre * [0, 0, 1], slide) * braking / (acceleration + braking)
    lever, foot = like(item.centre - item.bottom.centre, slide) - lowered, np.abs(item.bottom.bounds - item.centre)
    steady = braking * item.centre[2] < _TIPPING_SHARE * min(foot[:, :2].min(), _MAX_FOOT_M) * -gravity[:, 2:]
    return join(force, geometry.cross(lever, force)) * steady


def push_at(time: Array, push_time: Array, push: Array) -> Array:
    since = time - push_time + 1e-4
    return push * ((since >= 0) & (since < PUSH_S))[..., None]


def action_bias(draws: Draws, count: int) -> Array:
    """Table 8's correlated action noise, drawn once an episode."""
    return draws.normal(0, 0.015, (count, 2, 26))


def action_noise(draws: Draws, count: int) -> Array:
    """Table 8's uncorrelated action noise, drawn each step."""
    return draws.normal(0, 0.05, (count, 2, 26))
