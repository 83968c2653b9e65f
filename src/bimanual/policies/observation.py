"""The student's 287 inputs (Table 6), and the fixed first layer that makes them relative."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, flatten, join, like, unflatten
from bimanual.policies.action import Control
from bimanual.tasks.objects import HingedObject

WINDOW = 10
EVEN = np.arange(WINDOW, dtype=float)
"""When a window is sampled, in units of its usual gap."""
LAYOUT = {
    "right_hand_joints": 24,
    "left_hand_joints": 24,
    "right_wrist_pose": 7,
    "left_wrist_pose": 7,
    "top_pose": 7,
    "bottom_pose": 7,
    "hinge": 1,
    "goal_window": WINDOW * 7,
    "wrist_window": WINDOW * 14,
}
SIZE = sum(LAYOUT.values())


def window_times(control: Control, time: Array, spacing: Array = EVEN) -> Array:
    return time[..., None] + like(spacing, time) * control.window_gap_s


def carry_forward(seen: Array, goal_then: Array, goal_now: Array) -> Array:
    """An object state seen some time ago, moved on as the goal has moved since. This cancels the cameras' delay."""
    offset = geometry.compose(geometry.invert(goal_then), seen)
    return join(geometry.compose(goal_now, offset), seen[..., 7:] + goal_now[..., 7:] - goal_then[..., 7:])


def windows(state: Array, goals: Array, planned: Array) -> Array:
    """The last 210 values of Table 6, which Table 5 also has."""
    turns = geometry.turn(state[..., None, 3:7], goals[..., 3:7])
    return join(flatten(join(goals[..., :3], turns, goals[..., 7:]), 2), flatten(planned, 3))


def observe(item: HingedObject, joints: Array, wrists: Array, state: Array, ahead: Array) -> Array:
    """Table 6 from (..., 2, 30) joints, wrist poses, the object's state, and `windows`."""
    return join(flatten(joints[..., 6:], 2), flatten(wrists, 2), item.top_pose(state), state, ahead)


def relative(observation: Array) -> Array:
    """Table 6 in the frame of the current goal. The result does not depend on where a trial starts."""
    hands, wrists = observation[..., :48], unflatten(observation[..., 48:62], 2, 7)
    top, bottom, hinge = observation[..., 62:69], observation[..., 69:76], observation[..., 76:77]
    goals, planned = unflatten(observation[..., 77:147], WINDOW, 7), unflatten(observation[..., 147:], WINDOW, 2, 7)
    goal = goals[..., :1, :]
    rotations = geometry.multiply(geometry.from_rotvec(goals[..., 3:6]), bottom[..., None, 3:])
    axes = geometry.to_matrix(rotations[..., 0, :])
    now, later = planned[..., 0, :, :], unflatten(flatten(planned[..., 1:, :, :], 3), 2 * (WINDOW - 1), 7)
    repeated = unflatten(flatten(planned[..., :1, :, :] + 0 * planned[..., 1:, :, :], 3), 2 * (WINDOW - 1), 7)
    vectors = [
        bottom[..., None, :3] - goal[..., :3],
        goal[..., 3:6],
        top[..., None, :3] - goal[..., :3],
        wrists[..., :3] - now[..., :3],
        geometry.turn(now[..., 3:], wrists[..., 3:]),
        now[..., :3] - goal[..., :3],
        *(geometry.to_matrix(now[..., 3:])[..., column] for column in (1, 2)),
        goals[..., 1:, :3] - goal[..., :3],
        geometry.turn(rotations[..., :1, :], rotations[..., 1:, :]),
        later[..., :3] - repeated[..., :3],
        geometry.turn(repeated[..., 3:], later[..., 3:]),
    ]
    turned = unflatten(join(*(flatten(block, 2) for block in vectors)), -1, 3) @ axes
    hinges = join(hinge - goal[..., 0, 6:], goal[..., 0, 6:], goals[..., 1:, 6] - goal[..., 6])
    return join(hands, hinges, goal[..., 0, 2:3], axes[..., 2, :], flatten(turned, 2))
