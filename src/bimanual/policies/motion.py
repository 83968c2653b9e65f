"""The closed-form filter that holds every motor within its position, speed, acceleration and jerk limits.

A motor follows a cubic B-spline whose knots are one control period apart, and `steer` picks its next control point.
A spline stays within the hull of its control points, and so does each derivative, so limiting the points'
differences limits the motion at every instant and at any sampling rate. A target shows two periods later.

The control points follow from position, velocity and acceleration, so a new knot may start at any moment.
One that starts early can exceed the hull slightly, which the two reserves and `_wary_speed` cover.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from bimanual.arrays import Array, clip, join, like, namespace
from bimanual.cell.kinematics import regularity
from bimanual.cell.robots import ARM_ACCELERATIONS, MOTOR_LIMITS, MOTOR_SPEEDS
from bimanual.files import Settings

LAG_PERIODS = 2
_SPEED_RESERVE, _POSITION_RESERVE = 1 / 8, 1 / 4
_REGULAR, _SINGULAR_SPEED = 0.25, 0.2
"""Below this regularity an arm slows in proportion, down to this share of its speed."""


class Limits(Settings):
    """The makers publish no acceleration or jerk limits; these are ours."""

    speed_share: float = Field(default=0.75, gt=0, le=1)
    """Of each motor's rated speed."""
    arm_acceleration: float = Field(default=10.0, gt=0, le=15)
    """No joint gets more than its own in `ARM_ACCELERATIONS`, whatever a bundle asks for."""
    arm_jerk: float = Field(default=1200.0, gt=0, le=2000)
    hand_acceleration: float = Field(default=30.0, gt=0, le=60)
    hand_jerk: float = Field(default=3600.0, gt=0, le=8000)

    @property
    def speed(self) -> np.ndarray:
        return self.speed_share * MOTOR_SPEEDS

    @property
    def acceleration(self) -> np.ndarray:
        return np.append(ARM_ACCELERATIONS.clip(max=self.arm_acceleration), np.full(20, self.hand_acceleration))

    @property
    def jerk(self) -> np.ndarray:
        return np.repeat([self.arm_jerk, self.hand_jerk], [6, 20])

    def smooth_step_s(self, distances: np.ndarray) -> np.ndarray:
        """How long each motor needs to go this far in a smooth step, with a tenth of its limits to spare.

        `distances` may end after the arm's motors.
        """
        speed, acceleration = (0.9 * limit[: distances.shape[-1]] for limit in (self.speed, self.acceleration))
        return np.maximum(1.5 * distances / speed, np.sqrt(6 * distances / acceleration))


class Motion(NamedTuple):
    """One cubic piece for each of (..., 2, 26) motors, valid for one control period."""

    position: Array
    velocity: Array
    acceleration: Array
    jerk: Array

    @staticmethod
    def resting(position: Array) -> "Motion":
        return Motion(position + 0, position * 0, position * 0, position * 0)

    def position_after(self, t: Array) -> Array:
        return self.position + t * (self.velocity + t * (self.acceleration / 2 + t * self.jerk / 6))

    def after(self, t: float) -> "Motion":
        velocity = self.velocity + t * (self.acceleration + t * self.jerk / 2)
        return Motion(self.position_after(t), velocity, self.acceleration + t * self.jerk, self.jerk)


class MotionFilter:
    def __init__(self, limits: Limits, period: float) -> None:
        self.period = period
        # Acceleration swings from one limit to the other in a period at most, which bounds the jerk.
        self._change = np.minimum(limits.acceleration, limits.jerk * period / 2) * period
        self._speed = limits.speed - _SPEED_RESERVE * self._change
        self._range = MOTOR_LIMITS + np.outer([1, -1], _POSITION_RESERVE * self._change * period)

    def steer(self, motion: Motion, target: Array, previous_target: Array, pace: float = 1.0) -> Motion:
        """Start a piece towards `target`. `pace` scales the arms' speed limit."""
        low, high = like(self._range, target)
        target, previous_target = clip(target, low, high), clip(previous_target, low, high)
        point, velocity = self._control_point(motion)
        # Move with the target and close what remains no faster than can be braked, so a steady target has no lag.
        wanted = (target - previous_target) / self.period + self._closing_speed(previous_target - point)
        slowing = clip(regularity(point) / _REGULAR, _SINGULAR_SPEED, 1.0) * pace
        speed = like(self._speed, target) + 0 * point
        speed = join(speed[..., :6] * slowing, speed[..., 6:])
        wanted = clip(wanted, self._wary_speed(low - point), self._wary_speed(high - point))
        return self._piece(motion, velocity, clip(wanted, -speed, speed))

    def brake(self, motion: Motion) -> Motion:
        """Start a piece that slows every motor as hard as its limits allow."""
        velocity = self._control_point(motion)[1]
        return self._piece(motion, velocity, 0 * velocity)

    def braking(self, motion: Motion) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions, velocities and accelerations at each knot, from now until rest, if braking follows `motion`."""
        point, velocity = self._control_point(ending := motion.after(self.period))
        knots = np.arange(int((np.abs(velocity) / self._change).max()) + 3)[:, None, None]
        speeds = np.sign(velocity) * np.maximum(np.abs(velocity) - knots * self._change, 0.0)
        points = point + self.period * (np.cumsum(speeds, axis=0) - velocity)
        points = np.concatenate([[point - self.period * velocity], points])
        return (
            np.concatenate([[motion.position, ending.position], (points[:-2] + 4 * points[1:-1] + points[2:]) / 6]),
            np.concatenate([[motion.velocity, ending.velocity], (speeds[:-1] + speeds[1:]) / 2]),
            np.concatenate([[motion.acceleration, ending.acceleration], np.diff(speeds, axis=0) / self.period]),
        )

    def _control_point(self, motion: Motion) -> tuple[Array, Array]:
        """The newest control point, and its difference from the one before as a velocity."""
        ahead = motion.acceleration * self.period
        return motion.position + self.period * (motion.velocity + ahead / 3), motion.velocity + ahead / 2

    def _closing_speed(self, distance: Array) -> Array:
        """The highest velocity from which braking, a period at a time, stops exactly at `distance`."""
        xp = namespace(distance)
        change = like(self._change, distance)
        units = xp.abs(distance) / (change * self.period)
        periods = xp.floor((xp.sqrt(1 + 8 * units) + 1) / 2)
        return xp.copysign(change * (units / periods + (periods - 1) / 2), distance)

    def _wary_speed(self, distance: Array) -> Array:
        """Towards a position limit. Early knots delay braking, so this plans on half of it, two periods late."""
        xp = namespace(distance)
        change = like(self._change, distance)
        return xp.copysign(xp.sqrt(change * (change + xp.abs(distance) / self.period)) - change, distance)

    def _piece(self, motion: Motion, velocity: Array, wanted: Array) -> Motion:
        acceleration = clip(wanted - velocity, -self._change, self._change) / self.period
        return motion._replace(jerk=(acceleration - motion.acceleration) / self.period)
