"""What a seed means: each trial's physics, start pose and push. The simulated cell and `score` share it."""

from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.control.messages import Fault
from bimanual.sim_bridge.disturbances import PUSH_S, level_vectors, reset_poses, shove
from bimanual.sim_bridge.variation import Variation
from bimanual.tasks.stages import stages
from bimanual.tasks.task import Task

NUDGE_M = 0.03
_KNOCK_SPEED = 16.0
"""What a `drop` would give a free object, in m/s. A firm grip takes away much of it."""
_TRIAL_STREAM = 1000
"""Training draws from streams below this one, so no seed makes a trial that training has seen."""


@dataclass(frozen=True)
class Setup:
    variation: Variation
    start: np.ndarray
    """x, y and yaw."""
    push_time: float
    """On the goal's clock."""
    push: np.ndarray


def trial_setup(task: Task, seed: int, trial: int, fault: Fault | None, stream: int = _TRIAL_STREAM) -> Setup:
    rng = np.random.default_rng([seed, stream, trial])
    variation, start = Variation.draw(rng, 1).true_to_size(), reset_poses(rng, 1)[0]
    push_time, push = np.inf, np.zeros(6)
    if fault == "nudge":
        push_time = nudge_time(task)
        push = shove(task.item, variation, level_vectors(NUDGE_M, rng.uniform(0, 2 * np.pi, 1)))[0]
    elif fault == "drop":
        # While the object is high, in pauses too. The knock is away from the robots, out between the hands.
        times = np.arange(0, task.duration - 0.5, 0.1)
        heights = task.goal_at(times)[:, 2]
        push_time = rng.choice(times[heights >= 0.9 * heights.max()])
        direction = geometry.rotate(geometry.from_planar(start)[3:], np.array([1.0, 0.0, 0.0]))
        push = np.concatenate([direction * task.item.mass * _KNOCK_SPEED / PUSH_S, np.zeros(3)])
    return Setup(variation, start, float(push_time), push)


def nudge_time(task: Task) -> float:
    """A third into the first pause in which the hands let go, or else the middle of the task."""
    found = stages(task)
    return (2 * found[0].end + found[1].start) / 3 if len(found) > 1 else task.duration / 2
