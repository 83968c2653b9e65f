"""What differs between simulated worlds: Table 8's physics, the start pose, and pushes on the object."""

from dataclasses import dataclass, fields, replace

import numpy as np

from bimanual.sim_bridge.scene import SUPPORT_FRICTION
from bimanual.tasks.metric import RESET_RADIUS_M, RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject

GRAVITY = np.array([0.0, 0.0, -9.81])
PUSH_S = 0.1


@dataclass(frozen=True)
class Variation:
    """One row a world. Factors, except for `limits` and `gravity`, which are added."""

    robot_mass: np.ndarray
    robot_friction: np.ndarray
    limits: np.ndarray
    stiffness: np.ndarray
    damping: np.ndarray
    object_mass: np.ndarray
    object_friction: np.ndarray
    object_scale: np.ndarray
    gravity: np.ndarray

    @staticmethod
    def draw(rng: np.random.Generator, count: int) -> "Variation":
        def gains(low: float, high: float) -> np.ndarray:
            """Each hand joint has its own. An arm's joints share one, as they share a controller."""
            factors = np.exp(rng.uniform(np.log(low), np.log(high), (count, 2, 30)))
            factors[..., :6] = factors[..., :1]
            return factors

        return Variation(
            robot_mass=rng.uniform(0.5, 1.5, count),
            robot_friction=rng.uniform(0.7, 1.3, count),
            limits=rng.normal(0, 0.01, (count, 2, 30, 2)),
            stiffness=gains(0.75, 1.5),
            damping=gains(0.3, 3.0),
            object_mass=rng.uniform(0.5, 1.5, count),
            object_friction=rng.uniform(0.5, 1.5, count),
            object_scale=rng.uniform(0.95, 1.05, count),
            gravity=rng.normal(0, 0.4, (count, 3)),
        )

    @staticmethod
    def stack(rows: list["Variation"]) -> "Variation":
        return Variation(*(np.concatenate([getattr(row, field.name) for row in rows]) for field in fields(Variation)))

    def true_to_size(self) -> "Variation":
        """For trials. The tracker is given the object's shape, so the object has that shape."""
        return replace(self, object_scale=np.ones_like(self.object_scale))

    def summary(self) -> np.ndarray:
        """What a critic is told."""
        friction, arm_lag = self.object_friction * self.robot_friction, self.damping / self.stiffness
        return np.column_stack([self.object_mass, friction, self.object_scale, arm_lag[..., 0], self.gravity])


def reset_pose(rng: np.random.Generator) -> np.ndarray:
    """x, y and yaw, uniform over appendix C.3's region."""
    radius, bearing = RESET_RADIUS_M * np.sqrt(rng.uniform()), rng.uniform(0, 2 * np.pi)
    return np.array([radius * np.cos(bearing), radius * np.sin(bearing), rng.uniform(-RESET_YAW_RAD, RESET_YAW_RAD)])


def shove(item: HingedObject, variation: Variation, slide: np.ndarray) -> np.ndarray:
    """The force and torque that, held for `PUSH_S`, would slide a resting object by the horizontal vector `slide`.

    The force acts at the object's foot, so that it slides and does not tip. The torque is about its middle.
    """
    distance = np.linalg.norm(slide, axis=-1, keepdims=True)
    direction, gravity = slide / (distance + 1e-9), GRAVITY + variation.gravity
    braking = (SUPPORT_FRICTION * variation.object_friction * -gravity[:, 2] - (gravity * direction).sum(-1))[:, None]
    braking = np.maximum(braking, 0.1)
    # distance = a T^2 / 2 + (a T)^2 / (2 braking), solved for the net acceleration a
    acceleration = braking / 2 * (np.sqrt(1 + 8 * distance / (braking * PUSH_S**2)) - 1)
    force = item.mass * variation.object_mass[:, None] * (acceleration + braking) * direction
    return np.column_stack([force, np.cross([0.0, 0.0, -item.bottom.bounds[1, 2] / 2], force)])


def action_bias(rng: np.random.Generator, count: int) -> np.ndarray:
    """Table 8's correlated action noise, drawn once an episode."""
    return rng.normal(0, 0.015, (count, 2, 26))


def action_noise(rng: np.random.Generator, count: int) -> np.ndarray:
    """Table 8's uncorrelated action noise, drawn each step."""
    return rng.normal(0, 0.05, (count, 2, 26))
