"""From a policy's output to motor targets. Search, training, scoring and the graph all take this path.

An action has shape (..., 2, 26), from -1 to 1. Each side has a shift and a turn of the planned wrist pose, in the
goal's axes, then 20 hand targets: offsets from the planned ones, or absolute angles as in the paper.
"""

import numpy as np
from pydantic import Field

from bimanual import geometry
from bimanual.arrays import Array, clip, join, like
from bimanual.cell.kinematics import Arms
from bimanual.cell.robots import ARM_SERVO_LAG_S, MOTOR_LIMITS
from bimanual.files import Settings
from bimanual.policies.motion import LAG_PERIODS, Limits

GRIP_POINT = np.array([0.0, -0.04, 0.17])
"""In the wrist frame, about where the fingertips are. Residuals turn about it, so a turn barely moves them."""
_HAND_MIDDLE, _HAND_SPAN = MOTOR_LIMITS[:, 6:].mean(0), np.ptp(MOTOR_LIMITS[:, 6:], axis=0) / 2


class Control(Settings):
    """Everything between the network and the motors that a policy was trained with."""

    rate_hz: float = Field(default=30.0, ge=25, le=120)
    window_gap_s: float = Field(default=0.1, gt=0, le=1)
    """Between the ten samples of the goal and of the wrist plan."""
    max_shift_m: float = Field(default=0.04, gt=0, le=0.1)
    max_turn_rad: float = Field(default=0.2, gt=0, le=0.5)
    max_bend_rad: float | None = Field(default=None, gt=0, le=1)
    """How far an action can take a hand's motor from its planned target. Without this, hand targets are absolute."""
    smoothing_s: float = Field(default=0.08, ge=0, le=1)
    limits: Limits = Limits()

    @property
    def period(self) -> float:
        return 1 / self.rate_hz

    @property
    def lead_s(self) -> float:
        """How long an arm takes to show a target. The plan is read this far ahead."""
        return LAG_PERIODS * self.period + ARM_SERVO_LAG_S


def encode_hands(control: Control, hands: Array, planned: Array) -> Array:
    """The hands' part of the action that gives the targets `hands`, where the plan has `planned`."""
    if control.max_bend_rad:
        return (hands - planned) / control.max_bend_rad
    return (hands - like(_HAND_MIDDLE, hands)) / like(_HAND_SPAN, hands)


def decode_hands(control: Control, action: Array, planned: Array) -> Array:
    """The hands' motor targets in radians, given the planned ones at the same time."""
    if control.max_bend_rad:
        return planned + action[..., 6:] * control.max_bend_rad
    return like(_HAND_MIDDLE, action) + action[..., 6:] * like(_HAND_SPAN, action)


def plain_action(control: Control, hands: Array) -> Array:
    """The action that follows the plan exactly, where that has these hand targets."""
    return join(0 * hands[..., :6], encode_hands(control, hands, hands))


def smooth(control: Control, smoothed: Array, action: Array) -> Array:
    share = control.period / (control.period + control.smoothing_s)
    return smoothed + share * (clip(action, -1.0, 1.0) - smoothed)


def decode_wrists(control: Control, action: Array, planned: Array, goal: Array) -> Array:
    """The wrist poses, given the planned ones and the goal at the same time."""
    axes = geometry.to_matrix(goal[..., 3:7]).swapaxes(-1, -2)
    shift, turn = action[..., :3] @ axes * control.max_shift_m, action[..., 3:6] @ axes * control.max_turn_rad
    grip = like(GRIP_POINT, action)
    rotation = geometry.multiply(geometry.from_rotvec(turn), planned[..., 3:])
    position = geometry.transform(planned, grip) + shift - geometry.rotate(rotation, grip)
    return join(position, rotation)


def motor_targets(arms: Arms, wrists: Array, hands: Array, near: Array) -> Array:
    """Solve the arms from a pose that they are `near`, so that they never change branch."""
    return join(arms.solve(wrists, near[..., :6]), hands)
