"""Turns targets into a stream of motor commands that keeps every limit and can always brake clear of a collision."""

import numpy as np

from bimanual.cell.collision import CollisionModel
from bimanual.cell.dynamics import ArmDynamics
from bimanual.policies.motion import Motion, MotionFilter

RATE_HZ = 500.0
HAND_EVERY = 4
"""A hand runs at 125 Hz."""
_AT_REST = 1e-9
_GENTLER = (1.0, 0.75, 0.5, 0.25)
"""From the piece that is asked for towards braking."""


def samples_per_period(period: float) -> int:
    """In lockstep, where a whole number must fit."""
    return round(period * RATE_HZ)


class Stream:
    """It has its own clock, which each sample moves on by a fixed step: a late sample delays motion and never jumps.

    A piece starts only if it and the braking after it are clear, and within the arms' torques. When a piece runs
    out, that braking begins.
    """

    def __init__(
        self, motion_filter: MotionFilter, guard: CollisionModel, dynamics: ArmDynamics, motors: np.ndarray
    ) -> None:
        self._filter, self._guard, self._dynamics = motion_filter, guard, dynamics
        self._motion, self._elapsed = Motion.resting(motors), 0.0
        self._target: np.ndarray | None = None
        self.position = motors

    @property
    def moving(self) -> bool:
        return max(np.abs(part).max() for part in self._motion[1:]) > _AT_REST

    def follow(self, target: np.ndarray, pace: float) -> str:
        """Steer towards `target`, or name what would collide and leave the course as it was."""
        previous = target if self._target is None else self._target
        self._target = target
        return self._try(self._filter.steer(self._motion.after(self._elapsed), target, previous, pace))

    def brake(self) -> None:
        """At once if that is clear; otherwise at the end of the piece, from where it is known to be."""
        self._target = None
        self._try(self._filter.brake(self._motion.after(self._elapsed)))

    def sample(self, step: float) -> np.ndarray:
        self._elapsed += step
        if self._elapsed > self._filter.period + 1e-9:
            self._motion = self._filter.brake(self._motion.after(self._filter.period))
            self._elapsed -= self._filter.period
        self.position = self._motion.position_after(self._elapsed)
        return self.position

    def _try(self, piece: Motion) -> str:
        """A piece that asks too much torque is made gentler. If that does not help, the braking under way goes on."""
        braking = self._filter.brake(piece).jerk
        for fraction in _GENTLER:
            tried = piece._replace(jerk=piece.jerk + (1 - fraction) * (braking - piece.jerk))
            states = self._filter.braking(tried)
            if self._dynamics.bears(*(each[1:, :, :6] for each in states)):
                names = self._guard.first_hit(states[0])
                if not names:
                    self._motion, self._elapsed = tried, 0.0
                return names
        return ""
