"""Scores sets of grasps by trying each, under the reflexes and action noise, in the same few worlds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bimanual.arrays import norm
from bimanual.cell.kinematics import Arms
from bimanual.planning.hand_model import FINGER_MOTORS
from bimanual.policies.course import Course
from bimanual.policies.grasps import REACH_S, RELEASE_S, Grasp, GraspPhase, HandPaths, grasp_phases, hand_paths
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.policies.reference import expected_states
from bimanual.sim_bridge.batch_stops import BatchStops
from bimanual.sim_bridge.disturbances import action_bias, action_noise, reset_poses
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.plans import Plans
from bimanual.sim_bridge.setups import Setup
from bimanual.sim_bridge.simulator import Simulator
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import SCORING_HZ, TRAINING_HZ
from bimanual.tasks import metric
from bimanual.tasks.stages import Stage
from bimanual.training.problem import Problem
from bimanual.training.reflexes import cue_table, read_cues, with_reflexes

CAUSES = (*(f"object's {error}" for error in metric.ERRORS), "force on a wrist", "margin to a safety stop")
_LIMITS = np.array([0.9, 0.95, 0.7])
"""The fractions of the tolerances at which a rollout fails."""
_HARD_FROM = 6
"""Every second world is the heaviest for its friction among this many."""
_FULL_DRIVE, _LOADED_DRIVE, _SAFE_FORCE = 0.95, 0.15, 0.85


class Scores(NamedTuple):
    """For each set of grasps and each world."""

    costs: np.ndarray
    """Under about 0.5 where the stage is done with a margin, and over 1 where it fails."""
    completions: np.ndarray
    causes: np.ndarray
    """Which of `CAUSES` ended it, if any did."""


def hard_worlds(rng: np.random.Generator, count: int) -> list[Setup]:
    """Trials as any others, but that every second one is slippery and heavy, so that rare failures show."""
    setups = []
    for world in range(count):
        drawn = Variation.draw(rng, 1 if world % 2 else _HARD_FROM).true_to_size()
        row = np.argmax(drawn.object_mass / (drawn.object_friction * drawn.robot_friction))
        setups.append(Setup(Variation(*(each[[row]] for each in drawn)), reset_poses(rng, 1)[0], np.inf, np.zeros(6)))
    return setups


class Rollouts:
    """They run in MuJoCo on the CPU whatever the back end, since their number changes from call to call."""

    def __init__(self, problem: Problem, course: Course, stage: Stage, parked: np.ndarray) -> None:
        self._problem, self._course, self._stage, self._parked = problem, course, stage, parked
        task, rate = course.task, problem.settings.control.rate_hz
        times, self._is_last = task.frame_times(rate), stage is course.stages[-1]
        during = (times >= stage.start - REACH_S - 1e-6) & (times <= stage.end + RELEASE_S)
        self.times, self.expected = times[during], expected_states(course, rate)[during]
        # Where the goal drifts between stages, the object is not there. What is left of the drift still counts.
        self._goal = np.concatenate([self.expected[:1], task.goal(rate)[during][1:]])
        self._arms = Arms(problem.cell)

    def paths(self, grasps: Sequence[Grasp]) -> HandPaths:
        """As if this stage were the first."""
        task = self._course.task
        phases, early = grasp_phases(task, self._stage, grasps, self._is_last), max(0.0, self._stage.start - REACH_S)
        phases = [GraspPhase(grasp, start - early, end - early) for grasp, start, end in phases]
        return hand_paths(task.item, phases, self._parked, self.times - early, self.expected)

    def score(self, paths: Sequence[HandPaths], worlds: list[Setup], as_trials: bool) -> Scores:
        """`as_trials` takes the physics step of trials and the command node's stops, at twice the cost."""
        problem, control, item = self._problem, self._problem.settings.control, self._course.task.item
        plans = [Plan(control.rate_hz, self._goal, each.wrists, each.hands) for each in paths]
        which, steps = np.arange(len(plans)).repeat(len(worlds)), plans[0].steps
        episodes = Episodes(
            problem.cell,
            Pilot(item, plans[0], control, self._arms),
            len(which),
            np.random.default_rng(int(abs(worlds[0].start[2]) * 1e9)),
            SCORING_HZ if as_trials else TRAINING_HZ,
            Simulator(sharers=problem.simulator.sharers),
            Plans.stack(plans, which, expected=[self.expected] * len(plans)),
        )
        episodes.set_up(worlds * len(plans))
        physics = episodes.physics
        assert isinstance(physics, MujocoBackend)
        cues = np.stack([cue_table((self._stage,), self.times, each) for each in paths])
        limits = np.append(_LIMITS * episodes.tolerances, _SAFE_FORCE * problem.cell.safety.wrist_force_n)
        alive, causes = np.ones(len(which), dtype=bool), np.zeros(len(which), dtype=int)
        stops = BatchStops(problem.cell, episodes.worlds) if as_trials else None
        bias = action_bias(episodes.draws, len(worlds))
        lasted, total, worst, strain = np.zeros((4, len(which)))
        for _ in range(steps):
            noise = np.tile(bias + action_noise(episodes.draws, len(worlds)), (len(plans), 1, 1))
            errors = episodes.step(with_reflexes(episodes, read_cues(episodes, cues)) + noise, alive)
            shares = np.nan_to_num(np.column_stack([errors, norm(physics.hand_forces).max((1, 2))]) / limits, nan=9.0)
            causes, largest = np.where(alive, shares.argmax(1), causes), (shares * [1, 1, 1, 0.7]).max(1) ** 2
            alive &= shares.max(1) < 1
            stopped = list(stops.after_step(alive)) if stops and alive.any() else []
            alive[stopped], causes[stopped] = False, len(CAUSES) - 1
            lasted += alive
            total, worst = total + alive * largest, np.maximum(worst, alive * largest)
            at_full_drive, alone = strains(physics.drives)
            strain += alive * (1.5 * at_full_drive.any((1, 2)) + alone.any(1))
            if not alive.any():
                break
        moving = (self.times[1:] > self._stage.start).sum()
        completions = ((lasted - steps + moving) / moving).clip(0)
        margins = (total + strain) / lasted.clip(1)
        costs = np.where(alive, 0.5 * worst, 1.0 + 1.5 * (1 - completions)) + 0.5 * margins
        return Scores(*(each.reshape(len(plans), -1) for each in (costs, completions, causes)))


def strains(drives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a real hand could not be trusted with, from the (worlds, 2, 26) drives.

    Returns which hand motors are at full drive, and which hands have a load on the ring or little finger alone.
    """
    drives = np.abs(drives[..., 6:])
    fingers = (drives[..., None, :] * FINGER_MOTORS).max(-1)
    alone = (fingers[..., 2:4].max(-1) > _LOADED_DRIVE) & (fingers[..., [0, 1, 4]].max(-1) < _LOADED_DRIVE / 3)
    return drives > _FULL_DRIVE, alone
